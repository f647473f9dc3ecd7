"""What the learners of the boosted basis learn from: the rows in their folds, and the targets.

Each row is predicted by a model that was trained on the other folds.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from intframe.contract import Array, BasisContext, Dataset, Gradient, Indices, Mask, folds, target_scale
from intframe_plugins.bases.arrays import robust_scale, single

_FOLDS, _MANY_ROWS, _FOLDS_OF_MANY = 5, 20_000, 3
_HURRIED_ROWS, _LEAST_ROWS = 2_000, 50
_FREE_CELLS, _CELLS_A_SECOND = 40_000, 1_000_000
"""A learner's first step cannot be stopped, so it gets no more of the table than the time allows."""
_FIRST_MARGIN, _MARGINS = 0.3, np.geomspace(1e-3, 3, 40)


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows to learn from, their folds, and the clock.

    A learner makes one fit without each fold, and then one to all the rows, which is the one that it keeps.

    Attributes
    ----------
    points : ndarray of shape (m, d)
        The rows' coordinates.
    weights : ndarray of shape (m,)
        With a mean of 1.
    folds : ndarray of shape (m,)
        Each row's fold, from 0.
    context
        Once it has no time left, a learner ends with the least model that works.
    """

    points: Array
    weights: Array
    folds: Indices
    context: BasisContext

    @classmethod
    def of(cls, rows: Dataset, points: Array, context: BasisContext) -> Self:
        """Cut the rows into folds. Neighbours in time are alike, so they stay together, as a group does."""
        count = _FOLDS if len(rows) < _MANY_ROWS else _FOLDS_OF_MANY
        groups = np.arange(len(rows)) * count // len(rows) if len(rows.times) else rows.groups
        held_out = folds(len(rows), count, groups, rows.labels, context.seed)
        return cls(points, rows.weights / rows.weights.mean(), np.argmax(held_out, axis=0), context)

    @cached_property
    def training(self) -> Mask:
        """(fits, m) the rows that each fit may learn from."""
        return np.asarray(self.folds != np.arange(self.folds.max() + 2)[:, None])

    def out_of_fold(self, predictions: Array) -> Array:
        """From the (fits, m, ...) predictions of all fits, each row's from the fit that did not see it."""
        return predictions[self.folds, np.arange(len(self.folds))]

    def with_time(self, share: float) -> Self:
        """The same rows and folds, with this share of the time that is left."""
        left = self.context.remaining()
        kept = (1 - share) * left if left < inf else 0.0
        context = replace(self.context, remaining=lambda: max(self.context.remaining() - kept, 0.0))
        return replace(self, context=context)

    def sample(self, most: int) -> Indices:
        """The positions of at most so many rows, in random order."""
        seconds = self.context.remaining()
        affordable = max((_FREE_CELLS + _CELLS_A_SECOND * seconds) / self.points.shape[1], _LEAST_ROWS)
        most = int(min(most, affordable, inf if seconds else _HURRIED_ROWS))
        return np.random.default_rng(self.context.seed).permutation(len(self.folds))[:most]

    @contextmanager
    def threads(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` that uses the threads which the user allows."""
        with ThreadPoolExecutor(self.context.jobs) as pool:
            yield pool.map if self.context.jobs > 1 else map


@dataclass(frozen=True, eq=False)
class Targets:
    """Scaled intervals, with equal ends for a point. The loss is the squared distance to them.

    The plain distance is 0 anywhere inside an interval, so a flexible learner stops as soon as it has
    crossed the nearer end, and new rows then fall just outside. Here the distance is averaged over logistic
    noise of scale `margin`, which leaves least squares as it is for a point.
    """

    lower: Array
    upper: Array
    margin: float

    @classmethod
    def scaled(cls, rows: Dataset) -> Self:
        """The targets in units and in single precision. An open end stays open, and no other becomes so."""
        (centre, unit), ends = target_scale(rows), np.array([rows.lower, rows.upper])
        lower, upper = single(np.where(np.isinf(ends), ends, np.clip((ends - centre) / unit, -1e30, 1e30)))
        return cls(lower, upper, _FIRST_MARGIN)

    @cached_property
    def are_points(self) -> bool:
        """Whether no row is an interval."""
        return np.array_equal(self.lower, self.upper)

    def take(self, rows: Indices | Mask) -> Self:
        """Some of the rows."""
        return replace(self, lower=self.lower[rows], upper=self.upper[rows])

    def excess(self, predictions: Array) -> Array:
        """How far above its interval each prediction is; negative below."""
        return predictions - np.clip(predictions, self.lower, self.upper)

    def repulsion(self, predictions: Array) -> Array:
        """What the margin adds to the gradient: `softplus(x) - max(x, 0)` at each end."""
        upper, lower = (np.exp(-np.abs(predictions - end) / self.margin) for end in (self.upper, self.lower))
        return np.asarray(self.margin * (np.log1p(upper) - np.log1p(lower)))

    def imputed(self, predictions: Array) -> Array:
        """One gradient step from the predictions. Least squares on these points lowers the loss."""
        if self.are_points:
            return np.broadcast_to(self.lower, predictions.shape)
        return np.clip(predictions, self.lower, self.upper) - self.repulsion(predictions)

    def gradient(self, weights: Array, own: Gradient | None = None) -> Gradient:
        """That of a method's `own` loss with the margin added, or else of Huber's loss, to limit outliers."""
        if own:
            return lambda predictions: own(predictions) + self.repulsion(predictions)
        limit = 2 * robust_scale(self.excess(np.zeros(len(weights))), weights)
        return lambda predictions: np.clip(predictions - self.imputed(predictions), -limit, limit)

    def winsorised(self, predictions: Array, limit: float) -> Self:
        """With the ends within `limit` of the predictions: far points move, and far intervals extend."""
        least, greatest = predictions - limit, predictions + limit
        points, wide = np.clip(self.lower, least, greatest), self.lower < self.upper
        lower = np.where(wide, np.minimum(self.lower, greatest), points)
        upper = np.where(wide, np.maximum(self.upper, least), points)
        return replace(self, lower=single(lower), upper=single(upper))

    def with_margin_for(self, predictions: Array, weights: Array) -> Self:
        """With the margin at the maximum likelihood scale of logistic noise around held-out predictions.

        Beside many exact rows it is twice that. A prediction at a censoring limit is then pulled by its
        expected residual, ``2 log(2) scale``, as it must be for the two kinds of row to weigh alike.
        """
        if self.are_points:
            return self
        below, above, widths = self.lower - predictions, predictions - self.upper, self.upper - self.lower

        def deviance(scale: float) -> float:
            # P(lower < y < upper) = F(-below / s) F(-above / s) (1 - exp(-width / s)); for a point, 1 / s.
            mass = np.where(widths > 0, -np.expm1(-widths / scale), 1 / scale)
            tails = np.logaddexp(0, below / scale) + np.logaddexp(0, above / scale)
            return float(weights @ (tails - np.log(mass)))

        exact = np.average(widths == 0, weights=weights)
        return replace(self, margin=float(min(_MARGINS, key=deviance) * min(1 + 2 * exact, 2)))
