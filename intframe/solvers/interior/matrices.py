"""Symmetric matrices in the shape of an arrowhead, and their factors.

The first unknowns are the *head*. The others fall into *tails* of one size, each of which is coupled only to
itself and to the head. So a matrix is stored as its lower triangle in a table with a row for each unknown:
the entries against the head, and then those against the unknown's own tail.

The factors are `L' D^-1 L`, with `D` on the diagonal of `L`. They are found from the last row to the first,
which eliminates the tails before the head and fills in nothing between them.
"""

from functools import partial
from typing import Annotated

import numba
import numpy as np

from intframe.contract import Array
from intframe.contract.compiled import Table, Vector, inner, kernel
from intframe.solvers.interior.chunks import chunks, slices

Stack = Annotated[Array, numba.float64[:, :, ::1]]

_PANEL = 32
"""The rows that are eliminated by plain loops at a time. BLAS carries them to the other rows."""
ROUNDING = 1e-15
"""A pivot is lifted by this share of all that was subtracted from it, which is its rounding error."""

vectorised = partial(inner, fastmath={"reassoc", "contract"})


@vectorised
def dot(left: Vector, right: Vector) -> float:
    """The inner product, over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@vectorised
def add(total: Vector, factor: float, vector: Vector) -> None:
    """`total += factor * vector`, over the length of `vector`."""
    for i in range(len(vector)):
        total[i] += factor * vector[i]


@inner
def assign(target: Vector, factor: float, vector: Vector) -> None:
    """`target[:] = factor * vector`."""
    for i in range(len(vector)):
        target[i] = factor * vector[i]


@inner
def _extent(matrix: Table, head: int, i: int) -> tuple[int, int]:
    """The number of a row's entries against the head, and against the unknowns just before it in its tail."""
    return min(i, head), max(i - head, 0) % (matrix.shape[1] - head)


@vectorised
def _row_dot(matrix: Table, head: int, i: int, vector: Vector) -> float:
    """The product of a vector with a row, up to the diagonal."""
    shared, own = _extent(matrix, head, i)
    return dot(matrix[i, :shared], vector) + dot(vector[i - own : i], matrix[i, shared:])


@vectorised
def _add_row(matrix: Table, head: int, i: int, factor: float, total: Vector) -> None:
    """Add a multiple of a row, up to the diagonal."""
    shared, own = _extent(matrix, head, i)
    add(total, factor, matrix[i, :shared])
    add(total[i - own :], factor, matrix[i, shared : shared + own])


@kernel
def add_product(matrix: Table, head: int, vector: Vector, total: Vector) -> None:
    """`total += matrix @ vector`."""
    for i in range(len(matrix)):
        shared, own = _extent(matrix, head, i)
        total[i] += _row_dot(matrix, head, i, vector) + matrix[i, shared + own] * vector[i]
        _add_row(matrix, head, i, vector[i], total)


@kernel
def solve(factors: Table, head: int, vector: Vector) -> None:
    """Replace a vector by the one that the factorised matrix takes to it."""
    for i in range(len(factors) - 1, -1, -1):
        shared, own = _extent(factors, head, i)
        vector[i] /= factors[i, shared + own]
        _add_row(factors, head, i, -vector[i], vector)
    for i in range(len(factors)):
        shared, own = _extent(factors, head, i)
        vector[i] -= _row_dot(factors, head, i, vector) / factors[i, shared + own]


def factorise(matrix: Array, head: int, shifts: Array, negative: int) -> None:
    """Replace a matrix by its factors. It is positive semidefinite but for the first `negative` unknowns.

    Each pivot is moved away from 0 by its entry of `shifts`, which are used up too.
    """
    if len(matrix) > head:
        size = matrix.shape[1] - head
        tails = matrix[head:].reshape(-1, size, head + size)
        eliminate(tails, shifts[head:].reshape(-1, size), head)
        roots = np.sqrt(tails.diagonal(head, 1, 2)).reshape(-1, 1)
        for part in chunks(len(roots), head):  # The Schur complement of the tails.
            scaled = matrix[head:, :head][part] / roots[part]
            update = scaled.T @ scaled
            matrix[:head, :head] -= update
            shifts[:head] += ROUNDING * update.diagonal()
    eliminate(matrix[None, :head], shifts[None, :head], 0, negative)


def eliminate(blocks: Array, shifts: Array, offset: int, negative: int = 0) -> None:
    """Factorise a stack of matrices in place. Any columns before `offset` get the same row operations."""
    size = blocks.shape[1]
    for panel in slices(size, _PANEL):
        first, last = max(size - panel.stop, 0), size - panel.start
        if last < size:
            done, pivots = blocks[:, last:, : offset + last], blocks.diagonal(offset, 1, 2)[:, last:, None]
            update = (done[:, :, offset + first :] / pivots).swapaxes(1, 2) @ done
            blocks[:, first:last, : offset + last] -= update
            shifts[:, first:last] += ROUNDING * np.abs(update.diagonal(offset + first, 1, 2))
        eliminate_panel(blocks, shifts, offset, first, last, negative)


@kernel
def eliminate_panel(blocks: Stack, shifts: Table, offset: int, first: int, last: int, negative: int) -> None:
    """As `eliminate`, among the rows `first` to `last` alone."""
    for number in range(len(blocks)):
        block = blocks[number]
        for i in range(last - 1, first - 1, -1):
            pivot = abs(block[i, offset + i]) + shifts[number, i]  # The wrong sign is rounding error.
            block[i, offset + i] = pivot = -pivot if i < negative else pivot
            for j in range(first, i):
                factor = block[i, offset + j] / pivot
                shifts[number, j] += ROUNDING * abs(factor * block[i, offset + j])
                add(block[j], -factor, block[i, : offset + j + 1])
