"""Point masses: a least or greatest value that many targets share, such as 0 or a cap.

An edge that reaches such a value can miss no row. It stays there when calibration stretches the interval, and
the other edge takes all the misses.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from intframe.contract import Array, Bands, Dataset, Mask, weighted_quantile
from intframe.fit.scaling import TargetScale

Edge = Literal["lower", "upper"]

_LEAST_SHARE, _LEAST_ROWS = 0.02, 10
_BINS, _BIN_ROWS = 20, 30
_REACHES, _NEAR = 0.02, 0.5
"""An edge stays at the mass if it is this close to it, in half-widths; or near, where the mass is likely."""


@dataclass(frozen=True, eq=False)
class Mass:
    """One point mass.

    Attributes
    ----------
    value : float
        In the target's own units.
    side : {"lower", "upper"}
        The end of the target's range that it is at.
    centres, chances : ndarray of shape (k,)
        The chance that a target has the value, as a piecewise-linear function of the fitted centre.
    tail : float
        The share of misses that an edge was fitted for.
    slack : float
        How many half-widths the other edge moves in, since it takes both edges' misses.
    """

    value: float
    side: Edge
    centres: Array
    chances: Array
    tail: float
    slack: float = 0.0

    @classmethod
    def learn(cls, rows: Dataset, bands: Bands, target: TargetScale, side: Edge, level: float) -> Self | None:
        """The mass at one end of the rows' targets, if there is one. `bands` are the rows' own."""
        from scipy.optimize import isotonic_regression

        ends, other = (rows.lower, rows.upper) if side == "lower" else (rows.upper, rows.lower)
        value = float(ends.min() if side == "lower" else ends.max())
        there = other == value
        if not max(_LEAST_ROWS, _LEAST_SHARE * len(rows)) <= there.sum() < len(rows):
            return None
        bins = np.array_split(np.argsort(bands.centre), np.clip(len(rows) // _BIN_ROWS, 1, _BINS))
        centres, shares = (
            np.array([np.average(values[own], weights=rows.weights[own]) for own in bins])
            for values in (bands.centre, there)
        )
        chances = isotonic_regression(shares, increasing=side == "upper").x
        mass = cls(value, side, centres, chances, (1 - level) / 2)
        held = mass.holds(bands, target) & (mass.chance(bands) < level)
        if held.sum() < _BIN_ROWS:
            return mass
        scores = bands.score(target.forward(other), "upper" if side == "lower" else "lower")
        reached = weighted_quantile(np.where(there, 0, scores)[held], rows.weights[held], level)
        return replace(mass, slack=float(np.clip(1 - reached, 0, 1)))

    def chance(self, bands: Bands) -> Array:
        """(m,) the chances that the rows' targets have the value."""
        return np.interp(bands.centre, self.centres, self.chances)

    def holds(self, bands: Bands, target: TargetScale) -> Mask:
        """(m,) whether each row's edge stays at the value."""
        beyond_edge = bands.score(float(target.forward(np.array(self.value))), self.side) - 1
        return np.asarray(beyond_edge <= np.where(self.chance(bands) > self.tail, _NEAR, _REACHES))

    def slacks(self, bands: Bands, target: TargetScale) -> Array:
        """(m, 2) what the mass adds to `Bands.slack`."""
        own = (-np.inf, self.slack) if self.side == "lower" else (self.slack, -np.inf)
        return np.where(self.holds(bands, target)[:, None], own, 0)

    def exceeded_by(self, rows: Dataset) -> bool:
        """Whether some target lies beyond the value, which is then no end of the range."""
        return bool((rows.lower < self.value if self.side == "lower" else rows.upper > self.value).any())
