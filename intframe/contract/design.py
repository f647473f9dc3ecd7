"""What is worked out once for a design matrix: above all, which of its columns are sparse."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_SPARSE_COLUMNS = 48
"""With fewer, dense arithmetic is as fast."""
_MOST_CHANGES = 0.22
"""A column is sparse if two random rows differ in it no more often than this: one entry in eight."""
_MEMOS: dict[int, dict[Any, Any]] = {}


def row_blocks(rows: int, columns: int, cells: int = 2**16) -> list[slice]:
    """Return slices that cover a table's rows. By default each block of them stays in the cache."""
    step = max(cells // max(columns, 1), 512)
    return [slice(first, first + step) for first in range(0, rows, step)]


def memo(design: NDArray[np.float64]) -> dict[Any, Any]:
    """Return a dictionary that lives as long as this array does. The fits on a grid share one design."""
    if id(design) not in _MEMOS:
        weakref.finalize(design, _MEMOS.pop, id(design), None)
    return _MEMOS.setdefault(id(design), {})


@dataclass(frozen=True, eq=False)
class SparseDesign:
    """A design in which many columns have one value on most rows, as standardised dummies do.

    ``design[:, order]`` is ``dense``, followed by ``base + sparse``.

    Attributes
    ----------
    order : ndarray of shape (1 + d,)
        The dense columns, with the column of ones first, and then the sparse ones.
    dense : ndarray of shape (m, p)
        The dense columns' values.
    base : ndarray of shape (s,)
        Each sparse column's usual value.
    sparse : csr_array of shape (m, s)
        The differences from that value.
    levels : int
        No row has an entry in two of the last ``levels`` sparse columns. They are the largest category.
    """

    order: NDArray[np.intp]
    dense: NDArray[np.float64]
    base: NDArray[np.float64]
    sparse: csr_array
    levels: int

    @classmethod
    def of(cls, design: NDArray[np.float64]) -> SparseDesign | None:
        """Return the design in this form, or None if too few of its columns are sparse."""
        if design.shape[1] <= _LEAST_SPARSE_COLUMNS or not len(design):
            return None
        known = memo(design)
        if cls not in known:
            known[cls] = _find(design)
        found: SparseDesign | None = known[cls]
        return found

    def outputs(self, coefficients: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return ``coefficients @ design.T``."""
        on_dense, on_sparse = np.split(coefficients[:, self.order], [self.dense.shape[1]], axis=1)
        on_dense[:, 0] += on_sparse @ self.base
        values: NDArray[np.float64] = on_dense @ self.dense.T
        values += (self.sparse @ on_sparse.T).T
        return values

    def sums(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return ``weights @ design``, for weights of shape (k, m)."""
        on_dense, sums = weights @ self.dense, np.empty((len(weights), len(self.order)))
        sums[:, self.order] = np.hstack([on_dense, weights @ self.sparse + on_dense[:, :1] * self.base])
        return sums


def _find(design: NDArray[np.float64]) -> SparseDesign | None:
    """Choose the sparse columns on a sample of the rows, and collect their entries in one pass."""
    rows, width = design.shape
    sample = design[np.random.default_rng(0).integers(rows, size=127)]
    is_sparse = (sample[1:] != sample[:-1]).mean(axis=0) <= _MOST_CHANGES
    is_sparse[0] = False
    if is_sparse.sum() < _LEAST_SPARSE_COLUMNS:
        return None
    from scipy.sparse import csr_array

    base, blocks = np.sort(sample, axis=0)[len(sample) // 2], row_blocks(rows, width)
    cells = [own.start * width + np.flatnonzero((design[own] != base) & is_sparse) for own in blocks]
    row, column = np.divmod(np.concatenate(cells), width)
    is_level = _longest_exclusive_run(row, column, is_sparse)
    if is_sparse.sum() - is_level.sum() < _LEAST_SPARSE_COLUMNS / 2:  # A small category is faster dense.
        is_sparse, row, column = is_level, row[is_level[column]], column[is_level[column]]
    order = np.argsort(is_sparse.astype(int) + is_level, kind="stable")
    dense = width - int(is_sparse.sum())
    entries = design[row, column] - base[column], (row, np.argsort(order)[column] - dense)
    sparse = csr_array(entries, shape=(rows, width - dense))
    levels = int(is_level.sum())
    return SparseDesign(order, design.take(order[:dense], 1), base[order[dense:]], sparse, levels)


def _longest_exclusive_run(
    row: NDArray[np.intp], column: NDArray[np.intp], is_sparse: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The most adjacent sparse columns of which no row has two, given the entries in row-major order."""
    width, same_row = len(is_sparse), row[1:] == row[:-1]
    # A run must stop before the first column that shares a row with any column from its start on.
    stops = np.full(width, width)
    np.minimum.at(stops, column[:-1][same_row], column[1:][same_row])
    stops = np.minimum.accumulate(stops[::-1])[::-1]
    before = np.append(0, np.cumsum(is_sparse))
    first = np.argmax(before[stops] - before[:-1])
    run = np.zeros(width, bool)
    run[first : stops[first]] = True
    return is_sparse & run
