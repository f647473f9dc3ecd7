"""The data that a method sees, with the user's side constraints."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract.design import SparseDesign, row_blocks
from intframe.contract.errors import InfeasibleError, PluginError

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

EDGE_TOLERANCE = 1e-6
"""How far outside an edge, in units of the target's scale, a row still counts as covered."""

_FROM_OUTPUT = {"centre": (1.0, 0.0), "width": (0.0, 1.0), "lower": (0.5, -1.0), "upper": (0.5, 1.0)}
"""What each output adds to the centre and to the width."""


class Task(StrEnum):
    """What a method learns."""

    PREDICTION_INTERVALS = "prediction-intervals"
    INTERVAL_TARGETS = "interval-targets"
    INTERVAL_FEATURES = "interval-features"

    @property
    def has_classes(self) -> bool:
        """Whether the target is a class rather than a number."""
        return self is Task.INTERVAL_FEATURES

    @property
    def takes_counts(self) -> bool:
        """Whether one row can stand for several without being repeated."""
        return self is Task.INTERVAL_TARGETS


def absent() -> Any:
    """The default of a per-row field that a task does not use: an empty array."""
    return field(default_factory=lambda: np.empty(0))


def take_rows(holder: Any, rows: Indices | Mask | slice) -> dict[str, Any]:
    """The chosen rows of each array among a dataclass's fields, but for absent ones and those not by row.

    Fields that share one array, as the ends of a point target do, go on sharing one.
    """
    own = {f.name: getattr(holder, f.name) for f in fields(holder) if f.metadata.get("by_row", True)}
    arrays = {name: values for name, values in own.items() if isinstance(values, np.ndarray) and len(values)}
    taken = {key: values[rows] for key, values in {id(values): values for values in arrays.values()}.items()}
    return {name: taken[id(values)] for name, values in arrays.items()}


def covered(lower: Array, upper: Array, target_lower: Array, target_upper: Array, unit: float = 1.0) -> Mask:
    """Tell which intervals contain the whole of their target, to within `EDGE_TOLERANCE`.

    Optima of linear programs put rows exactly on an edge, so a count without a tolerance is arbitrary.

    Parameters
    ----------
    lower, upper : ndarray of shape (m,)
        The intervals' edges.
    target_lower, target_upper : ndarray of shape (m,)
        The targets' ends, equal for a point.
    unit : float, default=1.0
        The target's scale, which is 1 in a `Problem`.

    Returns
    -------
    ndarray of bool, of shape (m,)

    Examples
    --------
    >>> y = np.array([1 + 1e-9, 1.1])
    >>> covered(np.zeros(2), np.ones(2), y, y).tolist()
    [True, False]
    """
    slack = EDGE_TOLERANCE * unit
    return (lower - slack <= target_lower) & (target_upper <= upper + slack)


def products(lines: Array, matrix: Array) -> Array:
    """(k, m) `lines @ matrix.T`. For a few lines, blocks that stay in the cache are three times faster."""
    values, columns = np.empty((len(lines), len(matrix))), np.ascontiguousarray(lines.T)
    for rows in row_blocks(*matrix.shape):
        values[:, rows] = (matrix[rows] @ columns).T
    return values


def as_fraction(share: float) -> Fraction:
    """Return the fraction that a user means by a float. Counts of rows come out wrong in floats.

    Parameters
    ----------
    share : float

    Returns
    -------
    fractions.Fraction

    Examples
    --------
    >>> int((1 - 0.9) * 10), int((1 - as_fraction(0.9)) * 10)
    (0, 1)
    """
    return Fraction(share).limit_denominator(10**9)


@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """``lower <= values(coefficients) <= upper``, in the problem's scaled units.

    Attributes
    ----------
    names : tuple of str
        Each constraint as the user wrote it.
    matrix : ndarray of shape (k, outputs, 1 + d)
        What multiplies each output's intercept and slopes. Each constraint's entries have a norm of 1.
    lower, upper : ndarray of shape (k,)
        Infinite where there is no limit, and equal for an equation.
    """

    names: tuple[str, ...]
    matrix: Array
    lower: Array
    upper: Array

    def values(self, coefficients: Array) -> Array:
        """Return the (k,) left-hand sides at coefficients of shape (outputs, 1 + d)."""
        return np.tensordot(self.matrix, coefficients, 2)

    def slack(self, coefficients: Array) -> Array:
        """Return the (k,) distances to the nearer limit, which are negative where a constraint is broken."""
        values = self.values(coefficients)
        return np.minimum(values - self.lower, self.upper - values)

    def violation(self, coefficients: Array) -> float:
        """Return the most by which these coefficients break a constraint, or 0."""
        return float(np.max(-self.slack(coefficients), initial=0.0))

    def conflict(self, infeasible: Callable[[Self], bool]) -> tuple[str, ...]:
        """Name an irreducible infeasible subset, by dropping each constraint that it can do without.

        Parameters
        ----------
        infeasible : callable
            Tests a subset. It holds for the whole.

        Returns
        -------
        tuple of str
        """
        kept = np.ones(len(self.names), bool)
        for k in range(len(kept)):
            kept[k] = False
            kept[k] = not infeasible(self.take(kept))
        return self.take(kept).names

    def take(self, kept: Mask) -> Self:
        """Return the constraints that a (k,) mask marks."""
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        return type(self)(names, self.matrix[kept], self.lower[kept], self.upper[kept])

    def on(self, outputs: tuple[str, ...], budget: float | None = None) -> Self | None:
        """Restate constraints on the centre and the width for a method's own outputs.

        Parameters
        ----------
        outputs : tuple of str
            ``centre`` and ``width``, ``lower`` and ``upper``, or ``centre`` alone with a constant width.
            Any others are the method's own scalars.
        budget : float, optional
            That constant width. If the method sets it later, the constraints that depend on it are left out.

        Returns
        -------
        LinearConstraints or None
            Those that still limit a coefficient, with the same dual values and so without a norm of 1.

        Raises
        ------
        InfeasibleError
            If the constant width breaks a constraint.
        """
        if self.matrix.shape[1] == 1:  # Any further outputs are the method's own helpers.
            return replace(self, matrix=np.pad(self.matrix, ((0, 0), (0, len(outputs) - 1), (0, 0))))
        matrix = np.array([_FROM_OUTPUT.get(name, (0.0, 0.0)) for name in outputs]) @ self.matrix
        by_constant = self.matrix[:, 1, 0] * (_FROM_OUTPUT.keys() & outputs == {"centre"})
        shift = by_constant * float(budget or 0.0) if by_constant.any() else 0.0
        restated = replace(self, matrix=matrix, lower=self.lower - shift, upper=self.upper - shift)
        known, empty = (by_constant == 0) | (budget is not None), ~matrix.any(axis=(1, 2))
        if restated.take(known & empty).violation(np.zeros(matrix.shape[1:])) > 1e-9:
            raise InfeasibleError("No model meets the constraints.")
        return restated.take(known & ~empty) if (known & ~empty).any() else None


@dataclass(frozen=True, eq=False, kw_only=True)
class RowData:
    """The optional fields that a `Dataset` and a `Problem` share. They are described with those."""

    radii: Array = absent()
    labels: Indices = absent()
    classes: tuple[str, ...] = ()
    groups: Indices = absent()
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    def mean(self: Any, values: Array | Mask) -> float:
        """Take the weighted mean over the rows.

        Parameters
        ----------
        values : ndarray of shape (m,)

        Returns
        -------
        float
        """
        # Both subclasses have `weights`. Declaring it here would change the order of their arguments.
        return float(self.weights @ values / self.weights.sum())

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Return a copy with some of the rows.

        Parameters
        ----------
        rows : ndarray of positions, mask or slice

        Returns
        -------
        Dataset or Problem
            Whichever this is.
        """
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, **take_rows(self, rows))


@dataclass(frozen=True, eq=False)
class Problem(RowData):
    """One fit, on standardised features and a target centred on its median and divided by `unit`.

    Attributes
    ----------
    design : ndarray of shape (m, 1 + d)
        A column of ones, then the features, or the centres of the boxes. Never write to it: solvers
        remember what they have worked out from it.
    names : tuple of str
        The features' names.
    weights : ndarray of shape (m,)
        Positive row weights. A weight of 2 counts as the row twice.
    lower, upper : ndarray of shape (m,)
        The target's ends, equal for a point and infinite where open.
    radii : ndarray of shape (m, d)
        The boxes' radii, for interval features.
    labels : ndarray of shape (m,)
        Positions in `classes`, for interval features.
    classes : tuple of str
        The class names.
    groups : ndarray of shape (m,)
        Codes of rows that stay on one side of every split; empty if there are none.
    budget : float or None
        The limit on the mean width, divided by `unit`. At most one of this and `coverage` is set.
    coverage : float or None
        The share of rows to cover.
    l1, l2 : float
        The penalty ``l2/2 |w|^2 + l1 |w|_1`` on every slope, added to the mean loss.
    unit : float
        What the target was divided by.
    seed : int
        For any random choice.
    start : ndarray or None
        Coefficients from a similar problem, such as the last one on a grid, as a warm start.
    constraints : LinearConstraints or None
        The user's linear constraints, on the centre and the width or on the one prediction.
    amend : callable or None
        The user's function that changes the Pyomo model. `Session.build` applies both.
    columns : mapping of str to ndarray of shape (m,)
        Those that `Method.side_columns` names, unscaled: floats, or else text.

    Examples
    --------
    >>> y = np.array([0.0, 1.0, 5.0])
    >>> problem = Problem(np.ones((3, 1)), (), np.ones(3), lower=y, upper=y, budget=2.0)
    >>> problem.covered(centre=np.zeros(3), width=np.full(3, 2.0)).tolist()
    [True, True, False]
    """

    design: Array
    names: tuple[str, ...]
    weights: Array
    lower: Array = absent()
    upper: Array = absent()
    _: KW_ONLY
    budget: float | None = None
    coverage: float | None = None
    l1: float = 0.0
    l2: float = 0.0
    unit: float = 1.0
    seed: int = 0
    start: Array | None = field(default=None, metadata={"by_row": False})
    constraints: LinearConstraints | None = None
    amend: Callable[[Any], None] | None = None

    def __len__(self) -> int:
        return len(self.design)

    @property
    def features(self) -> Array:
        """(m, d) the design without its column of ones."""
        return self.design[:, 1:]

    @cached_property
    def y(self) -> Array:
        """(m,) the target of a method that takes only point targets."""
        if self.lower is not self.upper and not np.array_equal(self.lower, self.upper):
            raise PluginError("The target is an interval, so there is no problem.y. Read lower and upper.")
        return self.lower

    @cached_property
    def shares(self) -> Array:
        """(m,) the weights, summing to 1."""
        return self.weights / float(self.weights.sum())

    @property
    def penalised(self) -> bool:
        """Whether there is any penalty."""
        return self.l1 > 0 or self.l2 > 0

    def outputs(self, coefficients: Array) -> Array:
        """Evaluate linear outputs on the rows.

        Parameters
        ----------
        coefficients : ndarray of shape (outputs, 1 + d)

        Returns
        -------
        ndarray of shape (outputs, m)
        """
        sparse = SparseDesign.of(self.design)
        return products(coefficients, self.design) if sparse is None else sparse.outputs(coefficients)

    def sums(self, weights: Array) -> Array:
        """Sum the design's rows with weights, as a gradient needs: the transpose of `outputs`.

        Parameters
        ----------
        weights : ndarray of shape (k, m)

        Returns
        -------
        ndarray of shape (k, 1 + d)
        """
        sparse = SparseDesign.of(self.design)
        return weights @ self.design if sparse is None else sparse.sums(weights)

    def penalty(self, coefficients: Array) -> float:
        """Count the l1 and l2 penalties on the slopes.

        Parameters
        ----------
        coefficients : ndarray of shape (outputs, 1 + d)

        Returns
        -------
        float
        """
        slopes = coefficients[:, 1:]
        return float(self.l2 / 2 * np.square(slopes).sum() + self.l1 * np.abs(slopes).sum())

    def reach(self, centre: Array) -> Array:
        """Return each row's absolute residual: the half-width that it needs in order to be covered.

        Parameters
        ----------
        centre : ndarray of shape (m,)

        Returns
        -------
        ndarray of shape (m,)
        """
        return np.maximum(centre - self.lower, self.upper - centre)

    def covered(self, centre: Array, width: Array) -> Mask:
        """Tell which rows ``centre ± width / 2`` covers. A negative width is a point.

        Parameters
        ----------
        centre, width : ndarray of shape (m,)

        Returns
        -------
        ndarray of bool, of shape (m,)
        """
        half = np.maximum(width, 0) / 2
        return covered(centre - half, centre + half, self.lower, self.upper)
