"""A convex problem as plain data, for the interior-point solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from intframe.contract.constraints import LinearConstraints
from intframe.contract.problem import Array, Indices, Problem


@dataclass(frozen=True, eq=False)
class Piece:
    """`slopes . outputs_i + offset_i` on row i.

    Attributes:
        slopes: one number for each output.
        offset: a number, or one for each row. `-inf` leaves the piece out of that row.
    """

    slopes: Sequence[float]
    offset: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Largest:
    """`factor` times the weighted mean over rows of the largest piece. Every row needs a finite piece.

    Attributes:
        pieces: a few affine pieces.
        squared: take `max(0, largest piece) ** 2` instead.
        factor: a multiplier, at least 0.
        rows: the rows that contribute, if not all. The offsets then have one entry for each of these,
            and the others count as 0 in the mean.
    """

    pieces: Sequence[Piece]
    squared: bool = False
    factor: float = 1.0
    rows: Indices | None = None


@dataclass(frozen=True, eq=False)
class Limit:
    """The constraint `term <= at_most`. The term is not squared."""

    term: Largest
    at_most: float


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Minimise the sum of `losses` and the problem's penalty over linear `outputs`.

    Attributes:
        outputs: the names of the linear functions, as in `Result`.
        losses: the terms of the objective.
        nonnegative: pieces that must be at least 0 on every row.
        limits: constraints on means.
        radius_scale: above 0, every piece of a loss or limit is taken at its worst point in the row's
            box, with the radii multiplied by this.
        constraints: linear constraints on these outputs' coefficients. The core fills in the user's.
    """

    outputs: tuple[str, ...]
    losses: Sequence[Largest]
    nonnegative: Sequence[Piece] = ()
    limits: Sequence[Limit] = ()
    radius_scale: float = 0.0
    constraints: LinearConstraints | None = None

    def loss(self, problem: Problem, coefficients: Array) -> float:
        """The objective without the penalty, counted from the data."""
        outputs = problem.outputs(coefficients)
        return sum(self._mean(term, problem, coefficients, outputs) for term in self.losses)

    def violation(self, problem: Problem, coefficients: Array) -> float:
        """The most by which any constraint is broken; 0 if none is."""
        if not (self.nonnegative or self.limits):
            return 0.0
        outputs = problem.outputs(coefficients)
        on_rows = (-np.min(np.dot(piece.slopes, outputs) + piece.offset) for piece in self.nonnegative)
        on_means = (
            self._mean(limit.term, problem, coefficients, outputs) - limit.at_most for limit in self.limits
        )
        return float(np.max([0.0, *on_rows, *on_means]))

    def _mean(self, term: Largest, problem: Problem, coefficients: Array, outputs: Array) -> float:
        rows = slice(None) if term.rows is None else term.rows
        own_outputs = outputs[:, rows]

        def values(piece: Piece) -> Array:
            value: Array = np.dot(piece.slopes, own_outputs) + piece.offset
            if self.radius_scale and any(piece.slopes):
                reach = self.radius_scale * np.abs(np.dot(piece.slopes, coefficients[:, 1:]))
                value += (problem.radii @ reach)[rows]
            return value

        largest = reduce(np.maximum, map(values, term.pieces))
        if term.squared:
            largest = np.square(np.maximum(largest, 0))
        return term.factor * float(problem.shares[rows] @ largest)
