"""Passes over many rows, a cache-sized chunk at a time."""

import numpy as np

from intframe.contract import Array

_CELLS = 2**16
_LEAST_ROWS = 512


def chunks(rows: int, columns: int) -> list[slice]:
    """Slices that cover the rows of a matrix."""
    step = max(_CELLS // max(columns, 1), _LEAST_ROWS)
    return [slice(first, first + step) for first in range(0, rows, step)]


def gram(matrix: Array, weights: Array) -> Array:
    """`matrix.T @ diag(weights) @ matrix`, for weights of at least 0."""
    total = np.zeros((matrix.shape[1],) * 2)
    for rows in chunks(*matrix.shape):
        scaled = matrix[rows] * np.sqrt(weights[rows, None])
        total += scaled.T @ scaled
    return total
