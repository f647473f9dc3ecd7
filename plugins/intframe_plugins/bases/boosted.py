"""Out-of-fold predictions of boosted trees and of two other learners, and a prediction of their error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    BasisContext,
    Dataset,
    Gradient,
    InputError,
    Mask,
    folds,
    require_extra,
    setting,
    target_scale,
    weighted_median,
)
from intframe_plugins.bases.coordinates import Coordinates, robust_scale, single
from intframe_plugins.bases.learners.boosting import boost
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.forest import grow_forests
from intframe_plugins.bases.learners.kernel import Kernel, fit_kernels
from intframe_plugins.bases.learners.trees import Trees

_FOLDS = 5
_NAMES = ("boosted trees", "kernel regression", "forest mean", "forest spread", "boosted error")
_PREDICTIONS = 3
"""So many of the terms predict the target. The others are for widths."""

_ERROR_BOOSTER = {"num_leaves": 8, "min_child_samples": 20, "extra_trees": True}
"""The size of an error is mostly noise, so its trees are small and their thresholds random."""

_INSET = 0.3
"""A forest needs points. They are taken this far inside each interval, in units of the target's scale."""


@dataclass(frozen=True, eq=False)
class Boosted(Basis):
    """Each learner has one model for each fold, and predicts the scaled target.

    A training row gets its terms from the models that did not see it, and a new row the mean over all folds.

    Attributes:
        errors: boosters of the half-width that a row needs, from its coordinates and the other terms.
            A model of interval targets has no width, and so neither these nor the forests' spread.
    """

    name = "boosted"
    remark = "The terms are predictions of other learners, on a standardised scale."
    uses_gradient = True

    coordinates: Coordinates
    boosters: tuple[Trees, ...]
    kernels: tuple[Kernel, ...]
    forests: tuple[Trees, ...]
    errors: tuple[Trees, ...]

    def __post_init__(self) -> None:
        if not len(self.boosters) == len(self.kernels) == len(self.forests) > 0:
            raise ValueError("a fold's model is missing")

    @classmethod
    def offer(cls, rows: Dataset) -> int:
        require_extra("boost", "The boosted basis")
        return len(_NAMES)

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        require_extra("boost", "The boosted basis")
        held_out = folds(len(rows), _FOLDS, rows.groups, rows.labels, context.seed)
        if not held_out or not rows.names:
            raise InputError(
                "The boosted basis needs a feature, and at least two rows or groups to fit on. "
                f"Use {setting('basis', 'linear')}."
            )
        coordinates, weights = Coordinates.learn(rows), rows.weights / rows.weights.mean()
        fitting = CrossFitting(
            coordinates.of(rows.features), weights, held_out, context.seed, context.report, context.remaining
        )
        centre, unit = target_scale(rows)
        lower, upper = _scaled(rows.lower - centre, unit), _scaled(rows.upper - centre, unit)
        # A band must cover both ends, so its centre belongs in the middle.
        ends = (lower, upper) if context.gradient else ((lower + upper) / 2,) * 2

        boosters, fitted = boost(
            fitting.with_time(0.5), context.gradient or _huber(ends[0], weights), "boosting"
        )
        boosted = fitting.out_of_fold([booster.total for booster in boosters])
        near = _winsorised(*ends, fitted, 4 * robust_scale(boosted - np.clip(boosted, *ends), weights))
        kernels = fit_kernels(fitting.with_time(0.3), *near)
        forests = grow_forests(fitting.with_time(0.5), _inside(*near, fitted))
        terms = np.column_stack(
            [
                boosted,
                fitting.out_of_fold([kernel.predict for kernel in kernels]),
                fitting.out_of_fold([forest.mean_and_spread for forest in forests]),
            ]
        )
        errors: tuple[Trees, ...] = ()
        if context.gradient:
            terms = terms[:, :_PREDICTIONS]
        else:
            blend = _blend(terms[:, :_PREDICTIONS], near[0].mean(axis=0), weights)
            errors, sizes = _boost_errors(fitting, terms, np.maximum(blend - lower, upper - blend))
            terms = np.column_stack([terms, sizes])
        return cls(coordinates, boosters, kernels, forests, errors), terms

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return _NAMES if self.errors else _NAMES[:_PREDICTIONS]

    def transform(self, features: Array) -> Array:
        points = self.coordinates.of(features)
        terms = np.column_stack(
            [
                _mean([booster.total for booster in self.boosters], points),
                _mean([kernel.predict for kernel in self.kernels], points),
                _mean([forest.mean_and_spread for forest in self.forests], points),
            ]
        )
        if not self.errors:
            return terms[:, :_PREDICTIONS]
        return np.column_stack(
            [terms, _mean([trees.total for trees in self.errors], _error_features(points, terms))]
        )


def _mean(models: Sequence[Callable[[Array], Array]], points: Array) -> Array:
    return np.asarray(np.mean([model(points) for model in models], axis=0))


def _scaled(distances: Array, unit: float) -> Array:
    """In units and in single precision. An open end stays open, and no other becomes so."""
    return single(np.where(np.isinf(distances), distances, np.clip(distances / unit, -1e30, 1e30)))


def _huber(target: Array, weights: Array) -> Callable[[Mask], Gradient]:
    """Least squares for a target with a median of 0, but with a limit to the pull of an outlier."""
    limit = 2 * robust_scale(target, weights)

    def gradient_on(rows: Mask) -> Gradient:
        own = target[rows]
        return lambda predictions: np.clip(predictions - own, -limit, limit)

    return gradient_on


def _winsorised(lower: Array, upper: Array, fitted: Array, limit: float) -> tuple[Array, Array]:
    """(folds, m) ends within `limit` of each fold's booster: far points move, and far intervals extend."""
    points = np.clip(lower, fitted - limit, fitted + limit)
    return (
        np.where(lower < upper, np.minimum(lower, fitted + limit), points),
        np.where(lower < upper, np.maximum(upper, fitted - limit), points),
    )


def _inside(lower: Array, upper: Array, fitted: Array) -> Array:
    inset = np.minimum(_INSET, (upper - lower) / 2)
    return np.clip(fitted, lower + inset, upper - inset)


def _blend(predictions: Array, target: Array, weights: Array) -> Array:
    """The best combination of the predictions with no negative part."""
    from scipy.optimize import nnls

    roots = np.sqrt(weights)
    return np.asarray(predictions @ nnls(predictions * roots[:, None], target * roots, maxiter=100)[0])


def _boost_errors(fitting: CrossFitting, terms: Array, needed: Array) -> tuple[tuple[Trees, ...], Array]:
    """Boosters of the half-width that each row needed, less its median; and their out-of-fold term."""
    fitting = replace(fitting, points=_error_features(fitting.points, terms))
    excess = single(needed - weighted_median(needed, fitting.weights))
    errors, _ = boost(fitting, _huber(excess, fitting.weights), "boosting the errors", **_ERROR_BOOSTER)
    return errors, fitting.out_of_fold([trees.total for trees in errors])


def _error_features(points: Array, terms: Array) -> Array:
    """What an error is predicted from: the row, its terms, and how much the learners disagree."""
    return single(np.column_stack([points, terms, terms[:, :_PREDICTIONS].std(axis=1)]))
