"""A `Piecewise` in one shape: every loss, limit and row constraint is a `Term`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Largest, Piece, Piecewise, Problem
from intframe.solvers.interior.chunks import Float32Array, Rows, chunks, pick, times


class TermKind(Enum):
    """How a row's largest piece enters the problem."""

    LINEAR = auto()
    """It is the row's cost."""
    SQUARED = auto()
    """Its square is the row's cost. Piece 0 is the constant 0."""
    CONSTRAINT = auto()
    """It must be at most 0. Piece 0 is the constant 0."""


@dataclass(frozen=True, eq=False)
class Term:
    """n rows, each with the same few pieces. `own` always means positions among these rows.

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
    """

    kind: TermKind
    slopes: Array
    offsets: Sequence[Array]
    rows: Indices | None
    costs: Array
    function: int = 0
    radius_scale: float = 0.0

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def kinked(self) -> bool:
        """Whether the term is a cost with a choice of pieces."""
        return len(self.slopes) > 1 and self.kind is not TermKind.CONSTRAINT

    def positions(self, own: Indices) -> Indices:
        """Where some of the term's rows are in the problem."""
        return own if self.rows is None else self.rows[own]

    def sample(self, size: int, importance: Float32Array, draws: Float32Array) -> Self:
        """About `size` rows, with costs that stand for all. The arrays are (m,), and the draws uniform."""
        chances = self.costs * (importance if self.rows is None else importance[self.rows])
        chances *= size / chances.sum()
        own = np.flatnonzero(draws[: len(self)] < chances)
        offsets, costs = [each[own] for each in self.offsets], self.costs[own] / np.minimum(chances[own], 1)
        return replace(self, offsets=offsets, rows=self.positions(own), costs=costs)

    def values(self, lines: Array, design: Array, radii: Array, own: Rows) -> Array:
        """(pieces, rows) the pieces on the `own` rows, whose design and radii are given.

        `lines` has each piece's coefficients on the design, then on the radii if the term uses them.
        """
        products = times(design, lines[:, : design.shape[1]])
        if self.radius_scale:
            products += times(radii, lines[:, design.shape[1] :])
        values = np.empty(products.shape[::-1])
        for piece, offsets in enumerate(self.offsets):
            np.add(products[:, piece], offsets[own], out=values[piece])
        return values

    def lines(self, coefficients: Array, epsilon: float = 0.0) -> Array:
        """What `values` takes. An absolute slope `|w|` is smoothed to `hypot(w, epsilon)`."""
        lines: Array = self.slopes @ coefficients
        if not self.radius_scale:
            return lines
        sizes = np.hypot(lines[:, 1:], epsilon) * self.slopes.any(axis=1, keepdims=True)
        return np.hstack([lines, self.radius_scale * sizes])

    def data(self, problem: Problem, own: Rows) -> tuple[Array, Array]:
        """The design and the radii of the `own` rows. The radii have no columns if the term uses none."""
        rows = own if self.rows is None else self.rows[own]
        design = pick(problem.design, rows)
        return design, pick(problem.radii, rows) if self.radius_scale else design[:, :0]


def with_zero_limits_on_rows(piecewise: Piecewise) -> Piecewise:
    """The statement with each limit of the form `mean max(0, pieces) <= 0` as constraints on the rows.

    Such a limit has no interior, so its multiplier would grow without end.
    """
    on_rows, limits = list(piecewise.nonnegative), []
    for limit in piecewise.limits:
        term = limit.term
        others = [piece for piece in term.pieces if not is_zero(piece)]
        plain = term.factor and term.rows is None and not piecewise.radius_scale
        if plain and limit.at_most == 0 and len(others) < len(term.pieces):
            on_rows += map(negated, others)
        else:
            limits.append(limit)
    return replace(piecewise, nonnegative=on_rows, limits=limits)


def is_zero(piece: Piece) -> bool:
    """Whether the piece is 0 on every row."""
    return not (any(piece.slopes) or np.any(piece.offset))


def negated(piece: Piece) -> Piece:
    """Minus the piece."""
    return Piece([-slope for slope in piece.slopes], -piece.offset)


def has_boxes(piecewise: Piecewise, problem: Problem) -> bool:
    """Whether any radius counts. The first rows usually settle that."""
    return bool(piecewise.radius_scale and (problem.radii[:64].any() or problem.radii.any()))


def read_terms(piecewise: Piecewise, problem: Problem) -> list[Term]:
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


class LargestPieces:
    """The two largest pieces of each of a term's rows, found in one pass.

    Attributes
    ----------
    largest : ndarray of shape (n,)
        The number of each row's largest piece.
    margins : ndarray of shape (n,)
        By how much it exceeds the next largest.
    """

    def __init__(self, problem: Problem, term: Term, coefficients: Array, epsilon: float = 0.0) -> None:
        self._problem, self.term, self.lines = problem, term, term.lines(coefficients, epsilon)
        self.largest = np.zeros(len(term), np.min_scalar_type(len(term.slopes)))
        self.margins = np.empty(len(term), np.float32)
        for own in chunks(len(term), problem.design.shape[1]):
            # `argmax` and `partition` are many times slower than this on so short an axis.
            first, *others = self.values(own)
            second, largest = np.full_like(first, -np.inf), self.largest[own]
            for number, piece in enumerate(others, 1):
                np.maximum(largest, (piece > first) * largest.dtype.type(number), out=largest)
                np.maximum(second, np.minimum(first, piece), out=second)
                np.maximum(first, piece, out=first)
            self.margins[own] = first - second

    def values(self, own: Rows) -> Array:
        """(pieces, rows) the pieces on some of the term's rows."""
        return self.term.values(self.lines, *self.term.data(self._problem, own), own)
