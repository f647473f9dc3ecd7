"""Where the unknowns sit in one vector, and how pieces read them.

The vector starts with the *head*: each output's coefficients. A term over boxes adds a *tail* of its own:
for each piece, d bounds on the absolute values of that piece's slopes, which the radii multiply.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunked import gram


@dataclass(frozen=True, eq=False)
class PieceMap:
    """The linear map from the unknowns to each piece's coefficients on the columns `[design, radii]`.

    Attributes
    ----------
    slopes : ndarray of shape (pieces, outputs)
        The mix of outputs in each piece.
    rank
        The number of design columns.
    radius_mix : ndarray of shape (pieces, bounds)
        The mix of the tail's bounds in each piece.
    tail
        Where the tail is among the unknowns; empty without boxes.
    """

    slopes: Array
    rank: int
    radius_mix: Array
    tail: range = range(0)

    @property
    def bounded(self) -> Array:
        """(bounds, outputs) the slopes of the pieces that have bounds."""
        slopes: Array = self.slopes[self.radius_mix.any(axis=1)]
        return slopes

    def mix(self, matrix: Array) -> Self:
        """The map of linear combinations of the pieces."""
        return replace(self, slopes=matrix @ self.slopes, radius_mix=matrix @ self.radius_mix)

    def read(self, unknowns: Array) -> Array:
        """(pieces, columns) coefficients."""
        head = self.slopes @ unknowns[: self.slopes.shape[1] * self.rank].reshape(-1, self.rank)
        if not self.tail:
            return head
        bounds = unknowns[self.tail.start : self.tail.stop].reshape(self.radius_mix.shape[1], -1)
        return np.hstack([head, self.radius_mix @ bounds])

    def add_gradient(self, sums: Array, gradient: Array) -> None:
        """The transpose of `read`: add (pieces, columns) sums over rows to a gradient."""
        head = (self.slopes.T @ sums[:, : self.rank]).ravel()
        gradient[: len(head)] += head
        if self.tail:
            gradient[self.tail.start : self.tail.stop] += (self.radius_mix.T @ sums[:, self.rank :]).ravel()


class Columns:
    """(columns, n) what the pieces' coefficients multiply on some rows: the design, then any radii."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def values(self, lines: Array) -> Array:
        """(k, n) `lines @ matrix`."""
        return lines @ self.matrix

    def sums(self, weights: Array) -> Array:
        """(k, columns) `weights @ matrix.T`."""
        return weights @ self.matrix.T

    def grams(self, weights: Array) -> Array:
        """`matrix @ diag(w) @ matrix.T` for each `w` of the (k, n) weights."""
        return np.array([gram(self.matrix.T, each) for each in weights])
