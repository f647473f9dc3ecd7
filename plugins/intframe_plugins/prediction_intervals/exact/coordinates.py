"""The rows as the slope search sees them: whitened features, and the ends that each edge must cover."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.search.kernel import Rows
from intframe_plugins.search.rows import RobustScaling

_ROUNDING, _WORST_PRECISION = 2e-14, 1e-8
_MAX_TARGET = 1e25
_MAX_UNITS = 2**16


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Whitened features with a weighted mean of 0, and targets less a rough centre, in units of `scale`.

    An edge's mean over the rows is then its intercept, so the slopes have left the objective.

    Attributes
    ----------
    x : ndarray of shape (m, rank)
    upper, lower : ndarray of shape (m,)
        The targets' ends, each moved inwards by its rounding error.
    basis : ndarray of shape (1 + d, 1 + rank)
        Turns an intercept and slopes of `x` into coefficients of the problem's design.
    centre : ndarray of shape (1 + d,)
    precision : float
        The relative error of `x`.
    """

    x: Array
    upper: Array
    lower: Array
    basis: Array
    centre: Array
    scale: float
    precision: float

    @classmethod
    def of(cls, problem: Problem, centre: Array, width: float) -> Self | None:
        """Coordinates around a model, or None if they would lose too many digits for a proof."""
        from scipy.linalg import polar, qr

        scaling, mean = RobustScaling(problem), problem.shares @ problem.features
        centred = problem.features - mean
        _, sizes, axes = np.linalg.svd(centred * np.sqrt(problem.shares)[:, None], full_matrices=False)
        # One far row makes the others' differences look like rounding, unless each row is given one length.
        unit_rows = scaling.design / np.linalg.norm(scaling.design, axis=1, keepdims=True)
        rank = int(np.linalg.matrix_rank(unit_rows, rtol=1e-14)) - 1
        if not rank or rank > np.count_nonzero(sizes > 1e-6 * sizes[0]):
            return None
        # Of all whitenings, take the nearest to some of the columns, so that a dummy stays on one axis.
        independent = np.sort(qr(axes[:rank], mode="r", pivoting=True)[1][:rank])
        whitening = axes[:rank].T / sizes[:rank] @ polar(axes[:rank, independent])[0]
        precision = _ROUNDING * float(sizes[0] * np.linalg.norm(whitening, 2)) + 10 * scaling.precision

        fitted = problem.design @ centre
        upper, lower = problem.upper - fitted, problem.lower - fitted
        error = 1e-15 * (np.abs(problem.design) @ np.abs(centre))
        scale = max(width, float(np.median(np.abs(upper))), 1e-5)
        if precision > _WORST_PRECISION or max(upper.max(), -lower.min()) > _MAX_TARGET * scale:
            return None
        basis = np.block([[np.ones((1, 1)), -mean @ whitening], [np.zeros((len(mean), 1)), whitening]])
        x = centred @ whitening
        return cls(x, (upper - error) / scale, (lower + error) / scale, basis, centre, scale, precision)

    def model(self, upper: Array, negated_lower: Array) -> Array:
        """(2, 1 + d) the centre and the width between two edges, each an intercept and slopes."""
        own = np.array([(upper - negated_lower) / 2, upper + negated_lower])
        centre, width = self.scale * own @ self.basis.T
        return np.array([self.centre + centre, width])

    def edges(self, problem: Problem, model: Array) -> Array:
        """(2, rank) the slopes of a model's upper edge and negated lower edge."""
        centre, width = (model - [self.centre, 0 * self.centre]) @ problem.design.T
        values = np.column_stack([width / 2 + centre, width / 2 - centre]) / self.scale
        fit: Array = np.linalg.lstsq(np.column_stack([np.ones(len(self.x)), self.x]), values)[0]
        return fit[1:].T


def rare_groups(problem: Problem, allowance: float) -> Indices:
    """(groups, size) sets of rows that a model could give up whole, but of which some optimum covers one.

    They are the rows on which a column leaves its usual value, as those of a rare category do. Were they all
    missed, that column could move both edges together until one is covered, which changes nothing else.
    Without this, one edge alone could give them up and tilt without limit. Repeats pad the smaller sets.
    """
    groups = []
    for column in () if problem.constraints else problem.features.T:
        values, codes = np.unique(column, return_inverse=True)
        rows = np.flatnonzero(column != values[np.bincount(codes, problem.shares).argmax()])
        points = np.array_equal(problem.lower[rows], problem.upper[rows])
        if points and 0 < problem.shares[rows].sum() <= 2 * allowance:
            groups.append(rows)
    size = max(map(len, groups), default=1)
    return np.array([np.resize(group, size) for group in groups], np.intp).reshape(-1, size)


def whole_units(problem: Problem, allowance: float) -> float:
    """How many units the total weight is cut into: as few as make each row's whole, or else many."""
    shares = problem.shares / np.where(problem.lower < problem.upper, 2, 1)
    coarsest, most = 1 / shares.min(), _MAX_UNITS / float(np.clip(allowance, 1e-9, 1))
    for units in coarsest * np.arange(1, 13):
        if units <= most and np.allclose(shares * units, np.round(shares * units), rtol=5e-14, atol=0):
            return float(units)
    return min(8 * len(problem) * max(min(allowance, 1) * len(problem), 8), most)


class Endpoints:
    """The targets' distinct ends, as the upper edge (side 0) sees them or, negated, the lower (side 1).

    Both edges can miss one interval target, which must then count once. So while that is possible, half of
    its weight lies on the end further out and half on the other. `outer` and `inner` are their positions.
    """

    def __init__(self, problem: Problem, coordinates: Coordinates, side: int, units: float, groups: Indices):
        upper, lower = coordinates.upper, coordinates.lower
        outer, inner = (-lower, -upper) if side else (upper, lower)
        ends = np.append(outer, np.where(problem.lower == problem.upper, outer, inner))
        points = np.column_stack([np.tile(coordinates.x, (2, 1)), ends])
        points, positions = np.unique(points, axis=0, return_inverse=True)
        self.outer, self.inner = positions.reshape(2, -1)
        self._halves = np.tile(problem.shares * units / 2, 2)
        columns, y = points[:, :-1].T.copy(), points[:, -1].copy()
        self._rows = Rows(columns, y, np.zeros(len(y)), 0, self.outer[groups], coordinates.precision)

    def rows(self, twice: Mask | bool = True) -> Rows:
        """The rows, where those in `twice` may be missed by both edges. Rounding a weight down is safe."""
        positions = np.append(self.outer, np.where(twice, self.inner, self.outer))
        weights = np.bincount(positions, self._halves, len(self._rows.y))
        return self._rows._replace(weights=np.floor(weights * (1 + 1e-13)))
