"""The smoothed share of misses, and one run of L-BFGS down it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.descent.goal import Fit, Projection
from intframe_plugins.prediction_intervals.descent.starts import Axes

_CURVATURES = (3.0, 0.75)
"""The usual curvature of the share of misses in the centre and in the width, in units of the mean width."""
_OWN_SHARE = 0.7
"""How far a row's bandwidth follows its own width, and not the mean width."""
_LEVERAGE_BANDWIDTH = 0.2
"""The extra bandwidth of a row whose leverage is 1."""
_STIFFNESS = 30.0
"""The weight of the squared distance to the constraints, beside a loss whose curvature is about 1."""
_STEPS = 15

Loss = Callable[[Array], tuple[float, Array]]
"""Gives a value and its gradient."""


@dataclass(frozen=True, eq=False)
class SmoothedLoss:
    """The chance of a miss when each target has logistic noise added, plus the penalties.

    Attributes
    ----------
    rows : Problem
        The rows, with the penalties l1 and l2 and the constraints.
    means : ndarray of shape (1 + d,)
        The mean of the whole problem's design, of which `rows` may be a sample.
    axes : two Axes
        The centre's and the width's.
    anchor : ndarray of shape (2, 1 + d)
        The coefficients that the slopes are held near.
    ridges : ndarray of shape (2,)
        The ridge on each output's distance from the anchor, in units of the mean width.
    """

    rows: Problem
    means: Array
    axes: tuple[Axes, Axes]
    anchor: Array
    ridges: Array

    @cached_property
    def projection(self) -> Projection | None:
        """Onto the constraints, by the move that costs the least under the loss's usual curvature."""
        constraints = self.rows.constraints
        return None if constraints is None else Projection(constraints, self._steps(0.0, 1e-4))

    def _steps(self, l2: float, least_curvature: float) -> list[Array]:
        """For each output, the directions scaled so that the loss has a curvature of about 1 along each."""
        return [
            axes.directions
            / np.sqrt(curvature * axes.with_ridge(ridge / curvature) + l2 * axes.lengths + least_curvature)
            for axes, curvature, ridge in zip(self.axes, _CURVATURES, self.ridges, strict=True)
        ]

    @cached_property
    def _leverage_variances(self) -> Array:
        """(m,) the squared extra bandwidth of rows of high leverage, which are too easy to fit."""
        if not self.ridges.any():
            return np.zeros(len(self.rows))
        values = self.rows.outputs(self.axes[0].directions.T)
        values *= values
        spreads = self.axes[0].variances + self.ridges[0] / _CURVATURES[0]
        return np.asarray(_LEVERAGE_BANDWIDTH**2 * np.minimum((1 / spreads) @ values * self.rows.shares, 1))

    def misses(
        self, coefficients: Array, mean_width: float, bandwidth: Array, soft: float
    ) -> tuple[float, Array]:
        """The smoothed share of misses with the widths rescaled to `mean_width`, and its gradient.

        `bandwidth` is a share of each row's width. max(0, width) is rounded off over a range of `soft`,
        so that a row given up can return.
        """
        rows, shares = self.rows, self.rows.shares
        centre, width = rows.outputs(coefficients)
        rounded = np.sqrt(width * width + soft * soft)
        kept = (width + rounded) / 2
        # The mean of the linear part is known exactly, also where the rows are a sample.
        spent = max(self.means @ coefficients[1] + shares @ (kept - width), 1e-9 * mean_width)
        half = kept * (mean_width / 2 / spent)
        scale = (1 - _OWN_SHARE) * mean_width + 2 * _OWN_SHARE * half
        sharpness = 0.5 / (bandwidth * scale)

        # sigmoid(z) = (1 + tanh(z / 2)) / 2, for each edge's excess over its bandwidth.
        over, under = rows.upper - centre - half, centre - half - rows.lower
        above, below = np.tanh(over * sharpness), np.tanh(under * sharpness)
        sharpness *= shares / 2
        up, down = (1 - above * above) * sharpness, (1 - below * below) * sharpness

        # Widening one row narrows all through the rescaling, at the budget's Lagrange multiplier.
        by_half = -(up + down) - (up * over + down * under) * (2 * _OWN_SHARE / scale)
        multiplier, slope = by_half @ half, kept / rounded
        by_width = (by_half * (mean_width / 2) - multiplier * shares) * slope + multiplier * shares
        gradient = rows.sums(np.array([down - up, by_width]))
        gradient[1] = (gradient[1] - multiplier * self.means) / spent
        return 1 + float(shares @ (above + below)) / 2, gradient

    def descend(self, fit: Fit, temperature: float, remaining: Callable[[], float]) -> Array:
        """(2, 1 + d) coefficients with a lower loss than the fit's, and about the same mean width."""
        start, mean_width = fit.coefficients, fit.mean_width
        bandwidth = np.sqrt(temperature**2 + self._leverage_variances)
        ridges = self.ridges[:, None] / mean_width**2 * [axes.penalties for axes in self.axes]
        l2 = self.rows.l2 * (np.arange(start.shape[1]) > 0)

        def loss(coefficients: Array) -> tuple[float, Array]:
            value, gradient = self.misses(coefficients, mean_width, bandwidth, 2 * temperature * mean_width)
            away = coefficients - self.anchor
            value += float(np.sum(l2 * coefficients**2 + ridges * away**2)) / 2
            gradient += l2 * coefficients + ridges * away
            if self.projection is not None:
                distance, outward = self.projection.distance(coefficients)
                value += _STIFFNESS / mean_width**2 * distance
                gradient += _STIFFNESS / mean_width**2 * outward
            return value, gradient

        if self.rows.l1:
            return _minimise_with_l1(loss, start, self.rows.l1, mean_width / 2, remaining)
        centre, width = (mean_width * own for own in self._steps(self.rows.l2 * mean_width**2, 1e-8))
        width = width[:, 1:]  # The widths are rescaled anyway, and a penalty would shrink them all to 0.
        split = centre.shape[1]

        def moved(steps: Array) -> Array:
            return np.asarray(start + np.array([centre @ steps[:split], width @ steps[split:]]))

        def along_axes(steps: Array) -> tuple[float, Array]:
            value, gradient = loss(moved(steps))
            return value, np.concatenate([gradient[0] @ centre, gradient[1] @ width])

        count = _STEPS if self.projection is None else 2 * _STEPS
        return moved(_minimise(along_axes, np.zeros(split + width.shape[1]), count, remaining))


def _minimise_with_l1(
    loss: Loss, start: Array, l1: float, size: float, remaining: Callable[[], float]
) -> Array:
    """Write each coefficient as `size` times a positive less a negative part, so that l1 can make it 0."""
    costs = np.tile(l1 * size * (np.arange(start.shape[1]) > 0), 4)

    def joined(parts: Array) -> Array:
        coefficients: Array = size * np.subtract(*parts.reshape(2, 2, -1))
        coefficients[1, 0] = start[1, 0]
        return coefficients

    def by_parts(parts: Array) -> tuple[float, Array]:
        value, gradient = loss(joined(parts))
        gradient[1, 0] = 0
        return value + float(costs @ parts), size * np.ravel([gradient, -gradient]) + costs

    parts = np.maximum([start, -start], 0).ravel() / size
    return joined(_minimise(by_parts, parts, 4 * _STEPS, remaining, nonnegative=True))


def _minimise(
    loss: Loss, start: Array, steps: int, remaining: Callable[[], float], nonnegative: bool = False
) -> Array:
    from scipy.optimize import minimize

    def check(_: Array) -> None:
        if remaining() <= 0:
            raise StopIteration

    bounds = [(0, None)] * len(start) if nonnegative else None
    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=check, options=options)
    return np.asarray(found.x)
