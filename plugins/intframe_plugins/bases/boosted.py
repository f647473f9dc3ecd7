"""Stacking: out-of-fold predictions of boosted trees and other learners, and a prediction of their error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset, InputError, folds, group_codes, setting
from intframe_plugins.bases.categories import MOST_DUMMIES, Category
from intframe_plugins.bases.coordinates import Coordinates, robust_scale
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.kernel import Kernel
from intframe_plugins.bases.learners.network import Network
from intframe_plugins.bases.learners.ridge import Line
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.learners.trees import MIN_LEAF_ROWS, Trees
from intframe_plugins.bases.stacking import Stack, error_features, scaled_targets

_FOLDS, _MANY_ROWS, _FOLDS_OF_MANY = 5, 20_000, 3
_RARE_SHARE = 0.01
"""A level with a smaller share of the rows gets no 0/1 feature, and acts through its category's effect."""


@dataclass(frozen=True, eq=False)
class Boosted(Basis):
    """Learners that each predict the scaled target. Where one has several models, their mean counts.

    A training row gets its terms from fits that did not see it.

    Attributes
    ----------
    errors
        Boosted trees of the half-width that a row needs, from its coordinates and the other terms. A model of
        interval targets has no width, and so neither these nor the forest's spread.
    networks, lines
        Empty where they were not worth their time.
    categories
        Those with many levels that tell something about the target.
    shares
        With these, the learners' predictions are blended into one term, and `errors` predict a logarithm.
    tails
        Whether the forest's lowest and highest trees are terms, as they are in files of format 2.
    smooth
        The kernel's coordinates, if it has its own.
    """

    name = "boosted"
    remark = "The terms are predictions of other learners, on a standardised scale."
    uses_gradient = True
    cross_fitted = True

    coordinates: Coordinates
    boosters: tuple[Trees, ...]
    kernels: tuple[Kernel, ...]
    forests: tuple[Trees, ...]
    errors: tuple[Trees, ...]
    networks: tuple[Network, ...] = ()
    categories: tuple[Category, ...] = ()
    tails: bool = False
    lines: tuple[Line, ...] = ()
    shares: Array | None = None
    smooth: Coordinates | None = None

    def __post_init__(self) -> None:
        if not len(self.boosters) == len(self.kernels) == len(self.forests) > 0 or (
            self.shares is not None and not self.errors
        ):
            raise ValueError("a learner is missing")

    @classmethod
    def offer(cls, rows: Dataset) -> int | None:
        return 5 if _can_learn(rows) else None

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        if not _can_learn(rows):
            raise InputError(
                "The boosted basis needs a feature, and at least two rows or groups to fit on. "
                f"Use {setting('basis', 'linear')}."
            )
        ends = targets = scaled_targets(rows)
        if not context.gradient:  # A band's learners predict the middle of an interval.
            targets = replace(ends, lower=(ends.lower + ends.upper) / 2, upper=(ends.lower + ends.upper) / 2)
        coordinates = Coordinates.learn(rows, without=_rare_levels(rows))
        fitting = _cross_fitting(rows, _points(coordinates, rows.features), context)
        categories, effects = _categories(rows, targets, fitting)
        fitting = replace(fitting, points=np.column_stack([fitting.points, *effects]))

        smooth = coordinates.symmetric(rows.features)
        stack = Stack.learn(fitting.with_time(0.85), _points(smooth, rows.features, effects), targets)
        learners = (stack.booster,), (stack.kernel,), (stack.forest,)
        basis = cls(coordinates, *learners, (), stack.networks, categories, lines=stack.lines, smooth=smooth)
        if context.gradient:
            return basis, stack.predictions
        errors, sizes = stack.errors(fitting, ends)
        basis = replace(basis, errors=(errors,), shares=stack.shares)
        return basis, _blended(stack.predictions, stack.shares, stack.spread, sizes)

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        if self.shares is not None:
            return ["blended prediction", "disagreement", "forest spread", "boosted error"]
        linear = ["ridge regression"] if self.lines else []
        neural = ["neural network"] if self.networks else []
        tails = ["forest low", "forest high"] if self.tails else []
        widths = ["forest spread", *tails, "boosted error"] if self.errors else []
        return ["boosted trees", "kernel regression", *linear, *neural, "forest mean", *widths]

    def transform(self, features: Array) -> Array:
        codes = [category.codes(features) for category in self.categories]
        effects = [category.effects[own] for category, own in zip(self.categories, codes, strict=True)]
        points = _points(self.coordinates, features, effects)
        smooth_points = points if self.smooth is None else _points(self.smooth, features, effects)
        boosted = _mean([booster.total for booster in self.boosters], np.column_stack([points, *codes]))
        smooth = _mean([kernel.predict for kernel in self.kernels], smooth_points)
        linear = [_mean([line.predict for line in self.lines], points)] if self.lines else []
        neural = [_mean([network.predict for network in self.networks], points)] if self.networks else []
        forest = _mean([partial(forest.summary, tails=self.tails) for forest in self.forests], points)
        predictions = np.column_stack([boosted, smooth, *linear, *neural, forest[:, 0]])
        if not self.errors:
            return predictions
        blend = [] if self.shares is None else [predictions @ self.shares]
        inputs = np.column_stack([error_features(points, predictions, forest[:, 1]), *blend])
        sizes = _mean([trees.total for trees in self.errors], inputs)
        if self.shares is None:
            return np.column_stack([predictions, forest[:, 1:], sizes])
        return _blended(predictions, self.shares, forest[:, 1], sizes)


def _can_learn(rows: Dataset) -> bool:
    return bool(rows.names) and bool(group_codes(len(rows), rows.groups).any())


def _cross_fitting(rows: Dataset, points: Array, context: BasisContext) -> CrossFitting:
    count = _FOLDS if len(rows) < _MANY_ROWS else _FOLDS_OF_MANY
    # Neighbours in time are alike, so they stay together, as a group does.
    groups = np.arange(len(rows)) * count // len(rows) if len(rows.times) else rows.groups
    held_out = folds(len(rows), count, groups, rows.labels, context.seed)
    return CrossFitting(points, rows.weights / rows.weights.mean(), np.argmax(held_out, axis=0), context)


def _rare_levels(rows: Dataset) -> list[int]:
    counts, least = (rows.features == 1).sum(axis=0), max(MIN_LEAF_ROWS, _RARE_SHARE * len(rows))
    return [
        j
        for first, last in rows.dummies
        for j in range(first, last)
        if counts[j] < (least if last - first > MOST_DUMMIES else MIN_LEAF_ROWS)
    ]


def _categories(
    rows: Dataset, targets: Targets, fitting: CrossFitting
) -> tuple[tuple[Category, ...], list[Array]]:
    """The large categories that matter, and each one's (m,) out-of-fold effects."""
    blocks = [block for block in rows.dummies if block[1] - block[0] > MOST_DUMMIES]
    blocks.sort(key=lambda block: rows.names[block[0]])
    target = targets.imputed(np.zeros(len(rows)))
    limit = 2 * robust_scale(target, fitting.weights)
    learned = [Category.learn(rows.features, block, target.clip(-limit, limit), fitting) for block in blocks]
    return tuple(each[0] for each in learned if each), [each[1] for each in learned if each]


def _points(coordinates: Coordinates, features: Array, effects: Sequence[Array] = ()) -> Array:
    """The learners need a column, even if every feature is a rare level."""
    points = coordinates.of(features) if len(coordinates.medians) else np.zeros((len(features), 1))
    return np.column_stack([points, *effects])


def _blended(predictions: Array, shares: Array, spread: Array, log_sizes: Array) -> Array:
    return np.column_stack([predictions @ shares, predictions.std(axis=1), spread, np.exp(log_sizes)])


def _mean(models: Sequence[Callable[[Array], Array]], points: Array) -> Array:
    return np.asarray(sum(model(points) for model in models) / len(models))
