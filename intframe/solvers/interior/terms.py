"""A `Piecewise` in one shape: every loss, limit and row constraint is a `Term`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from intframe.contract import Array, Indices, Largest, Mask, Piece, Piecewise, Problem
from intframe.solvers.interior.chunks import Rows, pick


class TermKind(Enum):
    """How a row's largest piece `t` enters the problem. The value is the curvature of the cost in `t`."""

    LINEAR = 0.0
    """It is the row's cost."""
    SQUARED = 2.0
    """Its square is the row's cost. Piece 0 is the constant 0."""
    CONSTRAINT = 1e100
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

    @property
    def places(self) -> Rows:
        """Where all of them are."""
        return slice(None) if self.rows is None else self.rows

    def finite(self, own: Rows) -> Mask:
        """(pieces, rows) which pieces some of the rows have."""
        return np.array([offsets[own] > -np.inf for offsets in self.offsets])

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
