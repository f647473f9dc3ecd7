"""The smoothed share of misses, and one run of L-BFGS down it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.descent.axes import Axes

_CURVATURES = np.array([[3.0], [0.75]])
"""About how fast the share of misses bends with the centre and the width, in units of the mean width."""
_OWN_SHARE = 0.7
"""How far a row's bandwidth follows its own width, and not the mean width."""
_LEVERAGE_BANDWIDTH = 0.2
"""The further bandwidth of a row that alone decides its own fit."""
_STEPS = 15


@dataclass(frozen=True, eq=False)
class SmoothedLoss:
    """The chance of a miss when each target has logistic noise added, plus the penalties.

    Attributes:
        rows: the rows, with the penalties l1 and l2.
        anchor: (2, 1 + d) coefficients that the slopes are held near.
        ridges: (2, 1) the ridge on each output's distance from the anchor, in units of the mean width.
    """

    rows: Problem
    axes: Axes
    anchor: Array
    ridges: Array

    @cached_property
    def _leverage_variances(self) -> Array:
        """(m,) the variance of the further bandwidth on rows of high leverage, which are too easy to fit."""
        if not self.ridges.any():
            return np.zeros(len(self.rows))
        values = self.rows.design @ self.axes.directions
        values *= values
        spreads = self.axes.variances + self.ridges.max() / _CURVATURES[0]
        return np.asarray(_LEVERAGE_BANDWIDTH**2 * np.minimum(values @ (1 / spreads) * self.rows.shares, 1))

    def misses(
        self, coefficients: Array, mean_width: float, bandwidth: Array, soft: float
    ) -> tuple[float, Array]:
        """The smoothed share of misses with the widths rescaled to `mean_width`, and its gradient.

        Args:
            bandwidth: (m,) each row's bandwidth, as a share of its width.
            soft: the range over which max(0, width) is rounded off, so that a row given up can return.
        """
        rows, shares = self.rows, self.rows.shares
        centre, width = coefficients @ rows.design.T
        rounded = np.sqrt(width * width + soft * soft)
        kept = (width + rounded) / 2
        # The mean of the linear part is known exactly, also where the rows are a sample.
        spent = self.axes.means @ coefficients[1] + shares @ (kept - width)
        half = kept * (mean_width / 2 / max(spent, 1e-9 * mean_width))
        scale = (1 - _OWN_SHARE) * mean_width + 2 * _OWN_SHARE * half
        sharpness = 0.5 / (bandwidth * scale)

        over, under = rows.upper - centre - half, centre - half - rows.lower
        above, below = np.tanh(over * sharpness), np.tanh(under * sharpness)
        sharpness *= shares / 2
        up, down = (1 - above * above) * sharpness, (1 - below * below) * sharpness

        by_half = -(up + down) - (up * over + down * under) * (2 * _OWN_SHARE / scale)
        multiplier, slope = by_half @ half, kept / rounded
        by_width = (by_half * (mean_width / 2) - multiplier * shares) * slope + multiplier * shares
        gradient = np.array([down - up, by_width]) @ rows.design
        gradient[1] = (gradient[1] - multiplier * self.axes.means) / max(spent, 1e-9 * mean_width)
        return 1 + float(shares @ (above + below)) / 2, gradient

    def descend(self, start: Array, mean_width: float, temperature: float, stop: Callable[[], bool]) -> Array:
        """(2, 1 + d) coefficients further down than `start`, whose widths have this mean."""
        axes, l2 = self.axes, self.rows.l2
        bandwidth = np.sqrt(temperature**2 + self._leverage_variances)
        ridges = self.ridges / mean_width**2 * axes.tails

        def loss(coefficients: Array) -> tuple[float, Array]:
            value, gradient = self.misses(coefficients, mean_width, bandwidth, 2 * temperature * mean_width)
            slopes, away = coefficients * axes.sloped, coefficients - self.anchor
            penalty = np.sum(l2 * slopes**2 + ridges * away**2) / 2
            return value + float(penalty), gradient + l2 * slopes + ridges * away

        if self.rows.l1:
            return self._with_zeros(loss, start, mean_width, stop)
        bends = _CURVATURES * axes.variances + self.ridges * axes.sloped + l2 * mean_width**2 * axes.lengths
        sizes = mean_width / np.sqrt(bends + 1e-8)
        sizes[1, 0] = 0  # The widths are rescaled anyway, and a penalty would shrink them all to nothing.

        def moved(steps: Array) -> Array:
            return np.asarray(start + (steps.reshape(2, -1) * sizes) @ axes.directions.T)

        def along_axes(steps: Array) -> tuple[float, Array]:
            value, gradient = loss(moved(steps))
            return value, (gradient @ axes.directions * sizes).ravel()

        return moved(_minimise(along_axes, np.zeros(start.size), _STEPS, stop))

    def _with_zeros(
        self,
        loss: Callable[[Array], tuple[float, Array]],
        start: Array,
        size: float,
        stop: Callable[[], bool],
    ) -> Array:
        """Descend with each coefficient as a positive less a negative part, so that l1 can make it 0."""
        size /= 2
        costs = np.tile(self.rows.l1 * size * self.axes.sloped, 4)

        def joined(parts: Array) -> Array:
            coefficients: Array = size * np.subtract(*parts.reshape(2, 2, -1))
            coefficients[1, 0] = start[1, 0]
            return coefficients

        def by_parts(parts: Array) -> tuple[float, Array]:
            value, gradient = loss(joined(parts))
            gradient[1, 0] = 0
            return value + float(costs @ parts), size * np.ravel([gradient, -gradient]) + costs

        parts = np.maximum([start, -start], 0).ravel() / size
        return joined(_minimise(by_parts, parts, 4 * _STEPS, stop, [(0, None)] * len(parts)))


def _minimise(
    loss: Callable[[Array], tuple[float, Array]],
    start: Array,
    steps: int,
    stop: Callable[[], bool],
    bounds: list[tuple[int, None]] | None = None,
) -> Array:
    from scipy.optimize import minimize

    def check(_: Array) -> None:
        if stop():
            raise StopIteration

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, callback=check, options=options)
    return np.asarray(found.x)
