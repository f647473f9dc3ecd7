"""The vector of unknowns, and the symmetric matrices over it.

The vector starts with the *head*: each output's coefficients. A term over boxes adds a *tail* of its own:
for each piece, d bounds on the absolute values of that piece's slopes, which the radii multiply.
A tail is coupled only to itself and to the head, so the matrices have the shape of an arrowhead.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from intframe.contract import Array
from intframe.solvers.interior.chunks import MAX_PRODUCTS, chunks, gram, slices

_MAX_COLUMNS_AT_ONCE = 1_000
"""With more, the pieces' Gram matrices would decide the peak of memory, so they are made one at a time."""
_SMALL_CELLS = 2**15
"""On columns of up to so many cells, the time of a Gram matrix is mostly that of calling numpy."""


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
        head: Array = self.slopes.dot(unknowns[: self.slopes.shape[1] * self.rank].reshape(-1, self.rank))
        if not self.tail:
            return head
        bounds = unknowns[self.tail.start : self.tail.stop].reshape(self.radius_mix.shape[1], -1)
        return np.hstack([head, self.radius_mix @ bounds])

    def add_gradient(self, sums: Array, gradient: Array) -> None:
        """The transpose of `read`: add (pieces, columns) sums over rows to a gradient."""
        head = self.slopes.T.dot(sums[:, : self.rank]).ravel()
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
        if self.matrix.size <= _SMALL_CELLS:
            return np.asarray((self.matrix * weights[:, None]) @ self.matrix.T)
        return np.array([gram(self.matrix.T, each) for each in weights])


@dataclass(eq=False)
class ArrowheadMatrix:
    """A positive semidefinite matrix over the unknowns.

    Attributes
    ----------
    head
        The head against itself.
    tails
        For each tail, its rows against the head and against itself.
    """

    head: Array
    tails: dict[range, tuple[Array, Array]] = field(default_factory=dict)

    def copy(self) -> Self:
        """A matrix that shares no memory with this one."""
        tails = {tail: (cross.copy(), own.copy()) for tail, (cross, own) in self.tails.items()}
        return type(self)(self.head.copy(), tails)

    def add(self, piece_map: PieceMap, grams: Array) -> None:
        """Add the curvature of `c @ gram @ c / 2` for each piece, where `c` is what the piece reads."""
        design, radii, size = slice(piece_map.rank), slice(piece_map.rank, None), len(piece_map.tail)
        _add_products(self.head, piece_map.slopes, piece_map.slopes, grams[:, design, design])
        if size:
            if piece_map.tail not in self.tails:
                self.tails[piece_map.tail] = np.zeros((size, len(self.head))), np.zeros((size, size))
            cross, own = self.tails[piece_map.tail]
            _add_products(cross, piece_map.radius_mix, piece_map.slopes, grams[:, radii, design])
            _add_products(own, piece_map.radius_mix, piece_map.radius_mix, grams[:, radii, radii])

    def add_rows(self, piece_map: PieceMap, columns: Columns, weights: Array) -> None:
        """Add the curvature of `weights . piece^2 / 2` for each piece, given (pieces, n) weights."""
        if len(columns.matrix) <= _MAX_COLUMNS_AT_ONCE:
            self.add(piece_map, columns.grams(weights))
            return
        for piece, own in zip(np.eye(len(weights)), weights, strict=True):
            self.add(piece_map.mix(piece[None]), gram(columns.matrix.T, own)[None])

    def times(self, vector: Array) -> Array:
        """The product with a vector."""
        product, head = np.zeros_like(vector), slice(len(self.head))
        product[head] = self.head @ vector[head]
        for tail, (cross, own) in self.tails.items():
            part = slice(tail.start, tail.stop)
            product[head] += vector[part] @ cross
            product[part] = cross @ vector[head] + own @ vector[part]
        return product

    def factorise(self, shift: Array) -> "Cholesky":
        """Factorise the matrix, with (head,) `shift` added to its diagonal. This uses the matrix up."""
        return Cholesky(self, shift)


def _add_products(matrix: Array, left: Array, right: Array, grams: Array) -> None:
    """Add the sum over pieces of `kron(outer(left, right), gram)`."""
    pieces, rows, columns = grams.shape
    pairs = (left[:, :, None] * right[:, None, :]).reshape(pieces, -1)
    view = matrix.reshape(left.shape[1], rows, -1, columns)
    for part in slices(rows, 256):
        blocks = np.dot(pairs.T, grams[:, part].reshape(pieces, -1))
        view[:, part] += blocks.reshape(left.shape[1], right.shape[1], -1, columns).transpose(0, 2, 1, 3)


class Cholesky:
    """Solves equations in an `ArrowheadMatrix`, by eliminating the tails first."""

    def __init__(self, matrix: ArrowheadMatrix, shift: Array) -> None:
        self._tails = []
        diagonal = matrix.head.diagonal().copy()
        for tail, (cross, own) in matrix.tails.items():
            factor = factorise(own, own.diagonal())
            for part in chunks(len(matrix.head), len(own)):
                cross[:, part] = blas.dtrsm(1.0, factor, cross[:, part], lower=True)
            subtract_gram(matrix.head, cross)  # The Schur complement of this tail.
            self._tails.append((slice(tail.start, tail.stop), factor, cross))
        self._head = factorise(matrix.head, diagonal, shift)

    def half_solve(self, right: Array, transposed: bool = False) -> Array:
        """`inverse(L) @ right`, or the same with `L.T`, for a matrix `L @ L.T` with no tails."""
        solution: Array = blas.dtrsm(1.0, self._head, right, lower=True, trans_a=transposed)
        return solution

    def solve(self, right: Array) -> Array:
        """The vector that the matrix takes to `right`."""
        solution, head = right.copy(), slice(len(self._head))
        for part, factor, reduced in self._tails:
            solution[part] = blas.dtrsv(factor, right[part], lower=True)
            solution[head] -= solution[part] @ reduced
        solution[head] = lapack.dpotrs(self._head, solution[head], lower=True)[0]
        for part, factor, reduced in self._tails:
            solution[part] -= reduced @ solution[head]
            solution[part] = blas.dtrsv(factor, solution[part], lower=True, trans=1)
        return solution


def inverse_factors(blocks: Array, shift: Array) -> Array:
    """The inverses of the Cholesky factors of (k, k, n) blocks, whose diagonals get a (k, n) shift."""
    size = len(blocks)
    work = np.concatenate([blocks, np.broadcast_to(np.eye(size)[:, :, None], blocks.shape)], axis=1)
    for row in range(size):  # Gaussian elimination in [block, I].
        work[row] /= np.sqrt(np.maximum(work[row, row], 0) + 1e-15 * blocks[row, row] + shift[row])
        work[row + 1 :] -= work[row, row + 1 : size, None] * work[row]
    return work[:, size:]


def subtract_gram(matrix: Array, rows: Array) -> None:
    """Subtract `rows.T @ rows` in place."""
    for part in chunks(*rows.shape):
        matrix -= rows[part].T @ rows[part]


def factorise(matrix: Array, diagonal: Array, shift: Array | float = 0.0) -> Array:
    """The lower Cholesky factor, after shifting the diagonal and lifting it clear of its rounding error.

    `diagonal` is the matrix's own from before any Schur complement, which is what that error follows.
    """
    sizes = diagonal + 1e-12 * (diagonal.max() or 1.0)
    for lift in (1e-15, 1e-13, 1e-11, 1e-8):
        lifted = matrix.copy()
        lifted.ravel()[:: len(matrix) + 1] += lift * sizes + shift
        if _cholesky_in_place(lifted.T):
            return lifted.T
    raise np.linalg.LinAlgError("Newton's equations are not positive definite.")


def _cholesky_in_place(matrix: Array) -> bool:
    """Whether it succeeded. A large matrix goes a panel of columns at a time, so that the clock can tick."""
    size = len(matrix)
    if size**3 <= 3 * MAX_PRODUCTS:
        return not lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]
    for panel in slices(size, 256):
        done, rest = slice(panel.start), slice(panel.start, None)
        matrix[rest, panel] -= matrix[rest, done] @ matrix[panel, done].T
        corner, failed = lapack.dpotrf(matrix[panel, panel], lower=True)
        if failed:
            return False
        matrix[rest, panel] = blas.dtrsm(1.0, corner, matrix[rest, panel], side=1, lower=True, trans_a=True)
    return True
