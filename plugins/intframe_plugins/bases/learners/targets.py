"""The learners' loss: the squared distance to an interval, with a soft margin inside its ends."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask
from intframe_plugins.bases.coordinates import single

_MARGINS = np.geomspace(1e-3, 3, 40)


@dataclass(frozen=True, eq=False)
class Targets:
    """Scaled intervals, with equal ends for a point.

    The plain distance is 0 anywhere inside an interval, so a flexible learner stops as soon as it has
    crossed the nearer end, and new rows then fall just outside. Here the distance is averaged over logistic
    noise of scale `margin`, which leaves least squares as it is for a point.
    """

    lower: Array
    upper: Array
    margin: float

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
