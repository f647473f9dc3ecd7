"""Stacking: out-of-fold predictions of boosted trees and other learners, and a prediction of their error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    BasisContext,
    Dataset,
    InputError,
    folds,
    group_codes,
    require_extra,
    setting,
)
from intframe_plugins.bases.categories import MOST_DUMMIES, Category
from intframe_plugins.bases.coordinates import Coordinates
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.kernel import Kernel
from intframe_plugins.bases.learners.network import Network
from intframe_plugins.bases.learners.ridge import Line
from intframe_plugins.bases.learners.trees import Trees
from intframe_plugins.bases.stacking import Stack, error_features

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Boosted(Basis):
    """Each learner has one model for each fold, and predicts the scaled target.

    A training row gets its terms from the models that did not see it, and a new row the mean over all folds.

    Attributes
    ----------
    errors
        Boosters of the half-width that a row needs, from its coordinates and the other terms. A model of
        interval targets has no width, and so neither these nor the forests' spread.
    networks
        None unless a trial showed that they help.
    categories
        Those with many levels that tell something about the target.
    tails
        Whether the forests' lowest and highest trees are terms. Files of format 1 have no such terms.
    lines
        None for a very wide table, or where they add nothing.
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

    def __post_init__(self) -> None:
        if not len(self.boosters) == len(self.kernels) == len(self.forests) > 0:
            raise ValueError("a fold's model is missing")

    @classmethod
    def offer(cls, rows: Dataset) -> int:
        _check(rows)
        return 9

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        _check(rows)
        # Neighbours in time are alike, so they stay together, as a group does.
        groups = np.arange(len(rows)) * _FOLDS // len(rows) if len(rows.times) else rows.groups
        held_out = folds(len(rows), _FOLDS, groups, rows.labels, context.seed)
        blocks = [block for block in rows.dummies if block[1] - block[0] > MOST_DUMMIES]
        blocks.sort(key=lambda block: rows.names[block[0]])
        coordinates = Coordinates.learn(rows, without=[j for block in blocks for j in range(*block)])
        points = _points(coordinates, rows.features)
        fitting = CrossFitting(points, rows.weights / rows.weights.mean(), held_out, context)

        stack = Stack.from_pilot(rows, fitting.with_time(0.2))
        learned = [Category.learn(rows.features, block, stack.residuals(), fitting) for block in blocks]
        categories = tuple(category for category, _ in filter(None, learned))
        fitting = replace(fitting, points=np.column_stack([points, *(e for _, e in filter(None, learned))]))
        coded = np.column_stack([fitting.points, *(category.codes(rows.features) for category in categories)])

        kernels, smooth = stack.kernels(fitting.with_time(0.3))
        forests, forest = stack.forests(fitting.with_time(0.25))
        lines, linear = stack.lines(fitting.with_time(0.15), np.c_[smooth, forest[:, 0]])
        others = np.column_stack([smooth, *linear, forest[:, 0]])
        networks, neural = stack.networks(fitting.with_time(0.4), others)
        with_codes = replace(fitting.with_time(0.8), points=coded, categorical=len(categories))
        boosters, boosted = stack.boosters(with_codes, np.column_stack([others, *neural]))
        predictions = np.column_stack([boosted, smooth, *linear, *neural, forest[:, 0]])
        if context.gradient:
            return cls(
                coordinates, boosters, kernels, forests, (), networks, categories, lines=lines
            ), predictions
        errors, sizes = stack.errors(fitting, predictions, forest[:, 1])
        basis = cls(
            coordinates, boosters, kernels, forests, errors, networks, categories, tails=True, lines=lines
        )
        return basis, np.column_stack([predictions, forest[:, 1:], sizes])

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        linear = ["ridge regression"] if self.lines else []
        neural = ["neural network"] if self.networks else []
        tails = ["forest low", "forest high"] if self.tails else []
        widths = ["forest spread", *tails, "boosted error"] if self.errors else []
        return ["boosted trees", "kernel regression", *linear, *neural, "forest mean", *widths]

    def transform(self, features: Array) -> Array:
        codes = [category.codes(features) for category in self.categories]
        effects = [category.effects[own] for category, own in zip(self.categories, codes, strict=True)]
        points = np.column_stack([_points(self.coordinates, features), *effects])
        boosted = _mean([booster.total for booster in self.boosters], np.column_stack([points, *codes]))
        smooth = _mean([kernel.predict for kernel in self.kernels], points)
        linear = [_mean([line.predict for line in self.lines], points)] if self.lines else []
        neural = [_mean([network.predict for network in self.networks], points)] if self.networks else []
        forest = _mean([forest.summary for forest in self.forests], points)
        predictions = np.column_stack([boosted, smooth, *linear, *neural, forest[:, 0]])
        if not self.errors:
            return predictions
        sizes = _mean(
            [trees.total for trees in self.errors], error_features(points, predictions, forest[:, 1])
        )
        return np.column_stack([predictions, forest[:, 1 : 4 if self.tails else 2], sizes])


def _check(rows: Dataset) -> None:
    require_extra("boost", "The boosted basis")
    if not rows.names or not group_codes(len(rows), rows.groups).any():
        raise InputError(
            "The boosted basis needs a feature, and at least two rows or groups to fit on. "
            f"Use {setting('basis', 'linear')}."
        )


def _points(coordinates: Coordinates, features: Array) -> Array:
    """The learners need a column, even if every feature belongs to a large category."""
    return coordinates.of(features) if len(coordinates.medians) else np.zeros((len(features), 1))


def _mean(models: Sequence[Callable[[Array], Array]], points: Array) -> Array:
    return np.asarray(np.mean([model(points) for model in models], axis=0))
