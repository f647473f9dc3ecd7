"""A `Piecewise` in one shape: every loss, limit and row constraint is a `Term`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from intframe.contract import Array, Indices, Largest, Piece, Piecewise, Problem


class Kind(Enum):
    """What a row does with its largest piece."""

    LINEAR = auto()
    """Pays for it."""
    SQUARED = auto()
    """Pays for its square. Piece 0 is the constant 0."""
    HARD = auto()
    """Keeps it at 0. Piece 0 is the constant 0."""


@dataclass(frozen=True, eq=False)
class Term:
    """Some rows, each with the same few pieces.

    Attributes:
        slopes: (pieces, outputs).
        offsets: for each piece, (n,) offsets.
        rows: (n,) positions in the problem, or None for all rows.
        costs: (n,) what each row's largest piece is multiplied by.
        account: 0 for the objective, or 1 + the number of the limit.
        radius_scale: as in `Piecewise`.
    """

    kind: Kind
    slopes: Array
    offsets: Sequence[Array]
    rows: Indices | None
    costs: Array
    account: int = 0
    radius_scale: float = 0.0

    def positions(self, own: Indices) -> Indices:
        """Where some of the term's own rows are in the problem."""
        return own if self.rows is None else self.rows[own]


def read_terms(piecewise: Piecewise, problem: Problem) -> list[Term]:
    """The terms of a statement, without those that cannot matter."""
    zero = Piece([0.0] * len(piecewise.outputs))
    radius_scale = piecewise.radius_scale if problem.radii.any() else 0.0

    def arrays(pieces: Sequence[Piece], rows: int) -> tuple[Array, list[Array]]:
        slopes = np.array([piece.slopes for piece in pieces], dtype=float)
        return slopes, [np.broadcast_to(np.asarray(piece.offset, dtype=float), rows) for piece in pieces]

    def read(largest: Largest, account: int) -> Term:
        shares = problem.shares if largest.rows is None else problem.shares[largest.rows]
        costs = shares if largest.factor == 1 else largest.factor * shares
        kind, pieces = Kind.LINEAR, largest.pieces
        if largest.squared:
            useful = [piece for piece in pieces if any(piece.slopes) or np.any(np.greater(piece.offset, 0))]
            kind, pieces = Kind.SQUARED, [zero, *useful]
        return Term(kind, *arrays(pieces, len(costs)), largest.rows, costs, account, radius_scale)

    terms = [read(loss, 0) for loss in piecewise.losses]
    terms += [read(limit.term, account) for account, limit in enumerate(piecewise.limits, 1)]
    for piece in piecewise.nonnegative:
        offset = np.where(np.isfinite(piece.offset), np.negative(piece.offset), -np.inf)
        negated = Piece([-slope for slope in piece.slopes], offset)
        terms.append(Term(Kind.HARD, *arrays([zero, negated], len(problem)), None, problem.shares))
    return [term for term in terms if term.costs.any()]
