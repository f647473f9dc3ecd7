"""A `Piecewise` and its data as an objective and constraints over one vector of unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Largest, Mask, Penalty, Piece, Piecewise, Problem
from intframe.solvers.interior.chunks import Rows
from intframe.solvers.interior.coordinates import Coordinates, LevelCoordinates
from intframe.solvers.interior.iteration import one_sided
from intframe.solvers.interior.kernels import Layout

_NO_SIDES = one_sided(np.empty(0), np.empty(0))


class TermKind(Enum):
    """How a row's largest piece `t` enters the problem. The value is the curvature of the cost in `t`."""

    LINEAR = 0.0
    """It is the row's cost."""
    SQUARED = 2.0
    """Its square is the row's cost. Piece 0 is the constant 0."""
    CONSTRAINT = 1e100
    """It must be at most 0. Piece 0 is the constant 0."""


@dataclass(eq=False)
class Term:
    """A loss, a limit or a constraint on n rows, each with the same few pieces.

    `own` always means positions among these rows.

    Attributes
    ----------
    slopes : ndarray of shape (pieces, outputs)
    offsets
        For each piece, (n,) offsets.
    rows : ndarray of shape (n,)
        Positions in the problem, or None for all its rows.
    costs : ndarray of shape (n,)
        What each row's largest piece is multiplied by.
    function
        The function that it is part of: 0 for the objective, or 1 + the number of the limit.
    radius_scale
        As in `Piecewise`.
    mixes, tail
        What its pieces read and where its bounds start, as in `Blocks`. `StandardForm` sets them.
    """

    kind: TermKind
    slopes: Array
    offsets: Sequence[Array]
    rows: Indices | None
    costs: Array
    function: int = 0
    radius_scale: float = 0.0
    mixes: Array = field(init=False)
    tail: int = field(init=False)

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def kinked(self) -> bool:
        """Whether the term is a cost with a choice of pieces."""
        return len(self.slopes) > 1 and self.kind is not TermKind.CONSTRAINT

    @property
    def bounded(self) -> Mask:
        """(pieces,) which have bounds on their absolute slopes, for the radii to multiply."""
        return np.asarray(self.slopes.any(axis=1) & (self.radius_scale > 0))

    def positions(self, own: Rows = slice(None)) -> Any:
        """Where some of the term's rows are in the problem, or all of them."""
        return own if self.rows is None else self.rows[own]

    def finite(self, own: Rows) -> Mask:
        """(pieces, rows) which pieces some of the rows have."""
        return np.array([offsets[own] > -np.inf for offsets in self.offsets])


def _with_zero_limits_on_rows(piecewise: Piecewise) -> Piecewise:
    """The statement with each limit of the form `mean max(0, pieces) <= 0` as constraints on the rows.

    Such a limit has no interior, so its multiplier would grow without end.
    """
    on_rows, limits = list(piecewise.nonnegative), []
    for limit in piecewise.limits:
        term = limit.term
        others = [piece for piece in term.pieces if not _is_zero(piece)]
        plain = term.factor and term.rows is None and not piecewise.radius_scale
        if plain and limit.at_most == 0 and len(others) < len(term.pieces):
            on_rows += map(negated, others)
        else:
            limits.append(limit)
    return replace(piecewise, nonnegative=on_rows, limits=limits)


def _is_zero(piece: Piece) -> bool:
    """Whether the piece is 0 on every row."""
    return not (any(piece.slopes) or np.count_nonzero(piece.offset))


def negated(piece: Piece) -> Piece:
    """Minus the piece."""
    return Piece([-slope for slope in piece.slopes], -piece.offset)


def has_boxes(piecewise: Piecewise, problem: Problem) -> bool:
    """Whether any radius counts. The first rows usually settle that."""
    return bool(piecewise.radius_scale and (problem.radii[:64].any() or problem.radii.any()))


def _read_terms(piecewise: Piecewise, problem: Problem) -> list[Term]:
    """The terms of a statement, without those that cannot matter."""
    zero = Piece([0.0] * len(piecewise.outputs))
    radius_scale = piecewise.radius_scale if has_boxes(piecewise, problem) else 0.0

    def arrays(pieces: Sequence[Piece], rows: int) -> tuple[Array, list[Array]]:
        slopes = np.array([piece.slopes for piece in pieces], dtype=float)
        return slopes, [np.broadcast_to(np.asarray(piece.offset, dtype=float), rows) for piece in pieces]

    def read(largest: Largest, function: int) -> Term:
        shares = problem.shares if largest.rows is None else problem.shares[largest.rows]
        costs = shares if largest.factor == 1 else largest.factor * shares
        kind, pieces = TermKind.LINEAR, largest.pieces
        if largest.squared:
            useful = [piece for piece in pieces if any(piece.slopes) or np.any(np.greater(piece.offset, 0))]
            kind, pieces = TermKind.SQUARED, [zero, *useful]
        return Term(kind, *arrays(pieces, len(costs)), largest.rows, costs, function, radius_scale)

    terms = [read(loss, 0) for loss in piecewise.losses]
    terms += [read(limit.term, function) for function, limit in enumerate(piecewise.limits, 1)]
    for piece in piecewise.nonnegative:
        excess = negated(Piece(piece.slopes, np.where(np.isinf(piece.offset), np.inf, piece.offset)))
        terms.append(Term(TermKind.CONSTRAINT, *arrays([zero, excess], len(problem)), None, problem.shares))
    return [term for term in terms if len(term) and term.costs[0] > 0]


class StandardForm:
    """The terms, and the unknowns that they share.

    The problem is to minimise f_0 subject to f_i <= 0. There is an i for each limit, and then for each side
    constraint; the last `sides.equations` have f_i = 0. Each *function* is a sum of terms and a linear part.

    Attributes
    ----------
    axes : ndarray of shape (1 + d, rank)
        The coordinates of each output.
    layout, size
        Where the functions and the unknowns are in Newton's equations, and their number.
    outputs : slice
        Where the outputs' coordinates are among those.
    sides
        The side constraints, one by one.
    constants : ndarray of shape (functions,)
        What each function has beside its `terms` and its linear part.
    inequalities
        The number of functions that must be at most 0.
    terms
        The terms that need their rows.
    means
        The other terms, which are linear.
    fixed : ndarray of shape (size,)
        What never moves: the objective's multiplier, which is 1, and the slopes of scalars, which are 0.
    shifts : ndarray of shape (size,)
        What each pivot is moved by. A huge one keeps its unknown from moving.
    l1_mixes : ndarray of shape (k, outputs)
        The l1 penalty is `l1` times the absolute slopes of these mixes.
    """

    def __init__(self, piecewise: Piecewise, problem: Problem) -> None:
        self.piecewise = piecewise = _with_zero_limits_on_rows(piecewise)
        self.problem, self.start = problem, usable_start(piecewise, problem)
        self.sides, self._normals = _NO_SIDES, np.empty((0, 0, problem.design.shape[1]))
        if side := piecewise.constraints:
            self.sides = one_sided(side.lower, side.upper)
            self._normals = self.sides.signs[:, None, None] * side.matrix[self.sides.sources]
        terms = _read_terms(piecewise, problem)
        self.terms = [term for term in terms if not _is_plain_mean(term)]
        self.means = list(filter(_is_plain_mean, terms))
        self.boxes = any(term.radius_scale for term in terms)
        levels = None if self.boxes else LevelCoordinates.of(problem)
        normals = self._normals.reshape(-1, problem.design.shape[1])
        self.coordinates = levels or Coordinates(problem, problem.l1 > 0 or self.boxes, normals)
        self.axes = self.coordinates.axes
        limits = [limit.at_most for limit in piecewise.limits]
        self.constants = -np.array([0.0, *limits, *self.sides.signs * self.sides.limits])
        self.inequalities = len(self.constants) - 1 - self.sides.equations
        for term in self.means:
            self.constants[term.function] += (term.costs * term.offsets[0]).sum()
        self._lay_out()
        penalties = piecewise.penalties or Penalty.on_each(piecewise.outputs)
        mixes = np.array([each.mix for each in penalties], float)
        weighted = np.array([[each.factor] for each in penalties]) * mixes
        self.l1_mixes = weighted[weighted.any(axis=1)] if problem.l1 and problem.names else ()
        self._ridge_mix = problem.l2 * mixes.T @ weighted

    def _lay_out(self) -> None:
        functions, outputs, rank = len(self.constants), len(self.piecewise.outputs), self.axes.shape[1]
        self.outputs = slice(functions, functions + outputs * rank)
        self.size, levels = self.outputs.stop, self.coordinates.levels
        self.layout = Layout(functions, outputs, rank, rank - levels, self.size - levels * outputs, outputs)
        for term in self.terms:
            term.mixes, term.tail = term.slopes, self.size
        if self.boxes:  # Every tail has room for as many bounds as the largest.
            bounds, features = max(int(term.bounded.sum()) for term in self.terms), len(self.problem.names)
            self.layout = self.layout._replace(shared=rank + features, tail=max(bounds * features, 1))
            for term in self.terms:
                own = np.zeros((len(term.slopes), bounds))
                own[term.bounded] = term.radius_scale * np.eye(term.bounded.sum(), bounds)
                term.mixes = np.hstack([term.slopes, own])
                if own.any():
                    term.tail, self.size = self.size, self.size + self.layout.tail
        self.fixed = np.zeros(self.size, bool)
        self.by_output(self.fixed)[outputs - self.piecewise.scalars :, 1:] = self.fixed[0] = True
        self.shifts = np.where(self.fixed, 1e100, 1e-100)

    def by_output(self, vector: NDArray[Any]) -> NDArray[Any]:
        """(outputs, rank) a view of the outputs' part of a vector of the whole size."""
        return vector[self.outputs].reshape(-1, self.layout.outputs).T

    def bounds(self, vector: Array, tail: int) -> Array:
        """(bounds, d) a view of the part of such a vector that bounds the slopes of a term's pieces."""
        return vector[tail : tail + self.layout.tail].reshape(len(self.problem.names), -1).T

    def coefficients(self, vector: Array) -> Array:
        """(outputs, 1 + d) the outputs' part of such a vector, in the problem's own coordinates."""
        return np.ascontiguousarray(self.by_output(np.where(self.fixed, 0.0, vector)) @ self.axes.T)

    def vector(self, coefficients: Array, room: float) -> Array:
        """The inverse of `coefficients`, with the bounds at `hypot(slope, room)`."""
        vector = np.zeros(self.size)
        self.by_output(vector)[:] = coefficients @ self.coordinates.inverse
        vector[self.fixed] = 0
        for term in self.terms:
            if self.boxes and term.bounded.any():
                slopes = term.slopes[term.bounded] @ self.coefficients(vector)[:, 1:]
                self.bounds(vector, term.tail)[: len(slopes)] = np.hypot(slopes, room)
        return vector

    def matrix(self) -> Array:
        """The l2 penalty's Hessian as an arrowhead matrix, bordered by the functions' linear parts."""
        head, outputs = self.layout.head, self.layout.outputs
        matrix = np.zeros((self.size, head + self.layout.tail))
        for function, normal in enumerate(self._normals, 1 + len(self.piecewise.limits)):
            self.by_output(matrix[:, function])[:] = normal @ self.axes
        for term in self.means:
            slopes = term.costs.sum() * term.slopes.T
            self.by_output(matrix[:, term.function])[:] += slopes * self.coordinates.mean_row
        if self.problem.l2:  # The axes' slopes are orthogonal.
            rows = self.by_output(np.arange(self.size))
            columns = np.minimum(rows, head + np.arange(outputs)[:, None])
            matrix[rows[:, None], columns] = self._ridge_mix[:, :, None] * (self.axes[1:] ** 2).sum(axis=0)
        return matrix

    def has_zero_cost(self, coefficients: Array) -> bool:
        """Whether the coefficients keep every constraint at no cost, where no cost can be negative."""
        piecewise, problem = self.piecewise, self.problem
        floored = all(term.squared or any(map(_is_zero, term.pieces)) for term in piecewise.losses)
        if problem.penalised or not floored or piecewise.loss(problem, coefficients):
            return False
        return piecewise.violation(problem, coefficients) <= (1e-12 if self.sides.equations else 0)

    def least_norm(self, coefficients: Array) -> Array:
        """The least of the optima that give every piece the same values as this one does.

        The slopes of collinear columns move straight towards the least, until a side constraint stops them.
        """
        if not (len(self._normals) or self.piecewise.scalars):
            slopes = tuple(tuple(piece) for term in self.terms + self.means for piece in term.slopes.tolist())
            free = slice(1 if self.problem.penalised else None)
            coefficients[:, free] -= _unread_mixes(slopes, len(coefficients)) @ coefficients[:, free]
        if self.problem.penalised or self.boxes or not (directions := self.coordinates.null_space()).size:
            return coefficients
        change: Array = -coefficients[:, 1:] @ directions[1:] @ directions.T
        if side := self.piecewise.constraints:
            rates = side.values(change)
            room = np.where(rates > 0, side.upper, side.lower) - side.values(coefficients)
            change *= np.clip(room / rates, 0, 1)[np.abs(rates) > 1e-9].min(initial=1)
        return coefficients + change


@lru_cache(64)
def _unread_mixes(slopes: tuple[tuple[float, ...], ...], outputs: int) -> Array:
    """The projection on the mixes of outputs that no piece reads, such as the sum of the classes' scores."""
    matrix = np.reshape(slopes, (-1, outputs))
    squares, mixes = np.linalg.eigh(matrix.T @ matrix)
    unread: Array = mixes[:, squares <= 1e-15 * squares.sum()]
    return unread @ unread.T


def usable_start(piecewise: Piecewise, problem: Problem) -> Array | None:
    """The problem's `start`, if it is finite and has the shape of an answer, or has further outputs."""
    start, shape = problem.start, (len(piecewise.outputs), problem.design.shape[1])
    start = None if start is None else start[: shape[0]]
    return start if start is not None and np.shape(start) == shape and np.isfinite(start).all() else None


def _is_plain_mean(term: Term) -> bool:
    one_piece = term.kind is TermKind.LINEAR and len(term.slopes) == 1
    return one_piece and term.rows is None and not term.radius_scale
