"""The rows as the slope search sees them: whitened features, and the ends that each edge must cover."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.search.arrays import Rows
from intframe_plugins.search.rows import Frame

_ROUNDING, _COARSEST = 2e-14, 1e-8
_LARGEST_TARGET = 1e25
_REWEIGHTINGS, _FAR = 6, 4.0

_MOST_UNITS = 2**16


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
        frame = Frame.of(problem)
        mean = problem.shares @ problem.features
        centred = (problem.features - mean) * np.sqrt(problem.shares)[:, None]
        _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
        # One far row makes the others' differences look like rounding, unless each row is given one length.
        design = frame.design(problem)
        rank = (
            int(np.linalg.matrix_rank(design / np.linalg.norm(design, axis=1, keepdims=True), rtol=1e-14)) - 1
        )
        if not rank or rank > np.count_nonzero(sizes > 1e-6 * sizes[0]):
            return None
        whitening = axes[:rank].T / sizes[:rank]
        # Of all whitenings, take the nearest to some of the columns: a dummy should stay on one axis.
        whitening = whitening @ _nearest_rotation(axes[:rank])
        whitening = whitening @ _bulk_whitening((problem.features - mean) @ whitening, problem.shares)
        stretch = float(sizes[0] * np.linalg.norm(whitening, 2))
        precision = _ROUNDING * stretch + 10 * frame.precision

        fitted = problem.design @ centre
        upper, lower = problem.upper - fitted, problem.lower - fitted
        error = 1e-15 * (np.abs(problem.design) @ np.abs(centre))
        scale = max(width, float(np.median(np.abs(upper))), 1e-5)
        if precision > _COARSEST or max(upper.max(), -lower.min()) > _LARGEST_TARGET * scale:
            return None
        basis = np.block([[np.ones((1, 1)), -mean @ whitening], [np.zeros((len(mean), 1)), whitening]])
        x = (problem.features - mean) @ whitening
        return cls(x, (upper - error) / scale, (lower + error) / scale, basis, centre, scale, precision)

    def model(self, upper: Array, negated_lower: Array) -> Array:
        """(2, 1 + d) the centre and the width between two edges, each an intercept and slopes."""
        centre, width = (
            self.scale * np.array([(upper - negated_lower) / 2, upper + negated_lower]) @ self.basis.T
        )
        return np.array([self.centre + centre, width])

    def edges(self, problem: Problem, model: Array) -> Array:
        """(2, rank) the slopes of a model's upper edge and negated lower edge."""
        centre, width = (model - [self.centre, 0 * self.centre]) @ problem.design.T
        values = np.column_stack([width / 2 + centre, width / 2 - centre]) / self.scale
        fit: Array = np.linalg.lstsq(np.column_stack([np.ones(len(self.x)), self.x]), values)[0]
        return fit[1:].T


def _bulk_whitening(x: Array, shares: Array) -> Array:
    """What whitens these whitened rows again, with little weight on far ones: Huber's estimate of scatter."""
    total = np.eye(x.shape[1])
    for _ in range(_REWEIGHTINGS):
        rows = x @ total
        lengths = np.square(rows).sum(axis=1) / (_FAR * len(total))
        values, vectors = np.linalg.eigh(rows.T * (shares / np.maximum(lengths, 1)) @ rows)
        total = total @ (vectors / np.sqrt(values)) @ vectors.T
    return total


def _nearest_rotation(axes: Array) -> Array:
    from scipy.linalg import polar, qr

    independent = np.sort(qr(axes, mode="r", pivoting=True)[1][: len(axes)])
    rotation: Array = polar(axes[:, independent])[0]
    return rotation


def rare_groups(problem: Problem, allowance: float) -> list[Indices]:
    """Sets of rows that a model could give up whole, but of which some optimum covers at least one.

    They are the rows on which a column leaves its usual value, as those of a rare category do. Were they all
    missed, that column could move both edges together until one is covered, which changes nothing else.
    Without this, one edge alone could give them up and tilt without limit.
    """
    groups = []
    for column in () if problem.constraints else problem.features.T:
        values, codes = np.unique(column, return_inverse=True)
        rows = np.flatnonzero(column != values[np.bincount(codes, problem.shares).argmax()])
        points = np.array_equal(problem.lower[rows], problem.upper[rows])
        if points and 0 < problem.shares[rows].sum() <= 2 * allowance:
            groups.append(rows)
    return groups


def padded(groups: list[Indices]) -> Indices:
    """(groups, size) the groups, each repeated to fill a line."""
    size = max(map(len, groups), default=1)
    return np.array([np.resize(group, size) for group in groups], np.intp).reshape(-1, size)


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
        Each row's positions among the points.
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
        points, positions = np.unique(
            np.column_stack([np.tile(coordinates.x, (2, 1)), ends]), axis=0, return_inverse=True
        )
        outers, inners = positions.reshape(2, -1)
        members = padded([outers[group] for group in groups])
        return cls(points, outers, inners, problem.shares * units, members, coordinates.precision)

    def rows(self, twice: Mask | bool = True) -> Rows:
        """The rows, where those in `twice` may be missed by both edges. Rounding a weight down is safe."""
        positions = np.append(self.outer, np.where(twice, self.inner, self.outer))
        weights = np.floor(np.bincount(positions, np.tile(self.units / 2, 2), len(self.points)) * (1 + 1e-13))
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
