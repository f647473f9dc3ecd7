"""The rows that one edge is counted against."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates, padded
from intframe_plugins.slope_search.arrays import Rows

_MOST_UNITS = 2**16


@dataclass(frozen=True, eq=False)
class Ends:
    """The targets' ends without repeats, as the upper edge sees them or, negated, the lower.

    Both edges can miss one interval target, which must then count once. So while that is possible, half of
    its weight lies on the end nearer the edge, its `outer` one, and half on its `inner` one.

    Attributes
    ----------
    points : ndarray of shape (n, rank + 1)
        The features, and then the end.
    outer, inner : ndarray of shape (m,)
        Each row's places among the points.
    units : ndarray of shape (m,)
        Each row's weight.
    """

    points: Array
    outer: Indices
    inner: Indices
    units: Array
    groups: Indices
    precision: float

    @classmethod
    def of(
        cls, problem: Problem, coordinates: Coordinates, side: int, units: float, groups: list[Indices]
    ) -> "Ends":
        """The ends for side 0, the upper edge, or for side 1."""
        outer, inner = (
            (-coordinates.lower, -coordinates.upper) if side else (coordinates.upper, coordinates.lower)
        )
        ends = np.append(outer, np.where(problem.lower == problem.upper, outer, inner))
        points, places = np.unique(
            np.column_stack([np.tile(coordinates.x, (2, 1)), ends]), axis=0, return_inverse=True
        )
        outers, inners = places.reshape(2, -1)
        members = padded([outers[group] for group in groups])
        return cls(points, outers, inners, problem.shares * units, members, coordinates.precision)

    def rows(self, twice: Mask | bool = True) -> Rows:
        """The rows, where those in `twice` may be missed by both edges. Rounding a weight down is safe."""
        places = np.append(self.outer, np.where(twice, self.inner, self.outer))
        weights = np.floor(np.bincount(places, np.tile(self.units / 2, 2), len(self.points)) * (1 + 1e-13))
        return Rows(
            self.points[:, :-1].T.copy(), self.points[:, -1].copy(), weights, 0, self.groups, self.precision
        )


def whole_units(problem: Problem, allowance: float) -> float:
    """How many units the total weight is cut into: as few as make each row's whole, or else many."""
    shares = problem.shares / np.where(problem.lower < problem.upper, 2, 1)
    coarsest, most = 1 / shares.min(), _MOST_UNITS / max(allowance, 1e-9)
    for units in coarsest * np.arange(1, 13):
        if units <= most and np.allclose(shares * units, np.round(shares * units), rtol=5e-14, atol=0):
            return float(units)
    return min(8 * len(problem) * max(allowance * len(problem), 8), most)
