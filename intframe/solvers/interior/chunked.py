"""Passes over many rows, a cache-sized chunk at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices
from intframe.solvers.interior.clock import tick

Rows = Indices | slice
Float32Array = NDArray[np.float32]
"""Numbers for each row that only steer the search, at half the memory."""

_CELLS = 2**17
_LEAST_ROWS = 1024
MOST_PRODUCTS = 5 * 10**9
"""The most multiplications in one call of BLAS, which neither the clock nor Ctrl-C can stop."""


def slices(count: int, step: int) -> Iterator[slice]:
    """Slices that cover a range. The clock ticks before each."""
    for first in range(0, count, step):
        tick()
        yield slice(first, first + step)


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Slices that cover the rows of a matrix."""
    columns = max(columns, 1)
    return slices(rows, min(max(_CELLS // columns, _LEAST_ROWS), MOST_PRODUCTS // columns**2 + 1))


def product(left: Array, right: Array) -> Array:
    """`left @ right` for matrices, in parts that each take a fraction of a second."""
    result = np.empty((len(left), right.shape[1]))
    for part in slices(right.shape[1], MOST_PRODUCTS // max(left.size, 1) + 1):
        np.matmul(left, right[:, part], out=result[:, part])
    return result


def pick(matrix: Array, rows: Rows) -> Array:
    """`matrix[rows]`. For a list of rows, `take` is twice as fast."""
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)


def times(matrix: Array, lines: Array) -> Array:
    """`matrix @ lines.T`. On a chunk, BLAS is three times as fast if the small factor is contiguous."""
    return matrix @ np.ascontiguousarray(lines.T)


def mean_squares(matrix: Array, lines: Array, rows: Indices | None = None) -> Float32Array:
    """For each of the rows, the mean square of its products with the lines."""
    means = np.empty(len(matrix if rows is None else rows), np.float32)
    shares = np.full(len(lines), 1 / len(lines))
    for part in chunks(len(means), 2 * matrix.shape[1]):
        products = times(pick(matrix, part if rows is None else rows[part]), lines)
        means[part] = np.square(products, out=products) @ shares
    return means


def gram(matrix: Array, weights: Array, rows: Indices | None = None) -> Array:
    """`matrix[rows].T @ diag(weights) @ matrix[rows]`, for weights of at least 0."""
    total = np.zeros((matrix.shape[1],) * 2)
    for part in chunks(len(weights), matrix.shape[1]):
        scaled = pick(matrix, part if rows is None else rows[part]) * np.sqrt(weights[part, None])
        total += scaled.T @ scaled
    return total
