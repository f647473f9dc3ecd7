"""Prediction intervals on the fitted scale, and their rescaling to a budget in the target's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, InputError, covered, setting
from intframe.fit.target import TargetScale

FLOOR = 0.1
"""Before calibration, no width is taken as less than this share of the mean training width."""


@dataclass(frozen=True, eq=False)
class Band:
    """`centre ± half` for each row, with `half >= 0`."""

    centre: Array
    half: Array
    target: TargetScale

    def edges(self) -> tuple[Array, Array]:
        """The lower and upper edges in the target's own units."""
        return self.target.restore(self.centre - self.half), self.target.restore(self.centre + self.half)

    def mean_width(self, weights: Array) -> float:
        """The mean width in the target's own units."""
        lower, upper = self.edges()
        return float(np.average(upper - lower, weights=weights))

    def error(self, rows: Dataset, unit: float) -> float:
        """The weighted share of these rows that is not covered."""
        return float(np.average(~covered(*self.edges(), rows.lower, rows.upper, unit), weights=rows.weights))

    def error_at_width(self, rows: Dataset, unit: float, width: float) -> float | None:
        """The error once the mean width is `width`, if the target's limits allow that."""
        try:
            return self.with_mean_width(width, rows.weights).error(rows, unit)
        except InputError:
            return None

    def with_mean_width(self, budget: float, weights: Array) -> "Band":
        """The widths multiplied alike, so that their mean is `budget`. If all are 0, they become equal."""
        least, greatest = self.target.limits
        if not 0 <= budget < np.inf or budget > greatest - least:
            raise InputError(
                f"The budget is a mean width, so it cannot be {budget:g}. "
                f"Give 0 or more, and no more than the range from {setting('min')} to {setting('max')}."
            )
        shape = self.half if self.half.any() else np.ones_like(self.half)

        def stretched(factor: float) -> "Band":
            return replace(self, half=factor * shape)

        if not len(shape):
            return self
        if self.target == TargetScale() or budget == 0:
            return stretched(budget / 2 / float(np.average(shape, weights=weights)))

        from scipy.optimize import brentq

        enough = next((2.0**k for k in range(60) if stretched(2.0**k).mean_width(weights) >= budget), None)
        if enough is None:
            raise InputError(
                f"Within the target's limits, no mean width of {budget:g} can be reached. Give less."
            )
        return stretched(
            brentq(lambda f: stretched(f).mean_width(weights) - budget, 0, enough, xtol=1e-300, maxiter=500)
        )


def largest_stretch(mean_width: Callable[[float], float], budget: float) -> float:
    """The largest factor at which a mean width, which may rise in steps, is within the budget."""
    low, high = 0.0, 1.0
    while high < 1e6 and mean_width(high) <= budget:
        low, high = high, 2 * high
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if mean_width(middle) <= budget else (low, middle)
    return low
