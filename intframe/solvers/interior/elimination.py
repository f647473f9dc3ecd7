"""A sparse symmetric matrix whose first unknowns fall into small blocks, and the elimination of those."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from intframe.contract.compiled import Table, Vector, inner, kernel
from intframe.solvers.interior.coordinates import SparseRows
from intframe.solvers.interior.matrices import ROUNDING, add
from intframe.solvers.matrices import Matrix, selection


def with_fill(matrix: Matrix, rows: Matrix, count: int) -> SparseRows:
    """The upper triangle of a matrix, with room for all that `factorise` adds to it."""
    pattern = abs(matrix) + abs(rows).T @ abs(rows) + sparse.eye_array(matrix.shape[0])
    # Eliminating a block ties together all the unknowns that it touches.
    blocks, labels = connected_components(pattern[:count, :count], directed=False)
    touched = selection(labels, blocks).T @ pattern[:count].sign()
    return SparseRows.of(sparse.triu(matrix + 1e-100 * (pattern + touched.T @ touched).sign(), format="csr"))


@inner
def _add_outer(upper: SparseRows, factor: float, rows: SparseRows, first: int, last: int) -> None:
    """Add a multiple of the outer product of some entries of one row."""
    for a in range(first, last):
        place, end = upper.starts[rows.columns[a]], upper.starts[rows.columns[a] + 1]
        scaled = factor * rows.entries[a]
        for b in range(a, last):
            if upper.columns[place] != rows.columns[b]:
                place += np.searchsorted(upper.columns[place:end], rows.columns[b])
            upper.entries[place] += scaled * rows.entries[b]
            place += 1


@kernel
def factorise(upper: SparseRows, rows: SparseRows, weights: Vector, count: int, shift: float) -> None:
    """Add `rows' diag(weights) rows`, and eliminate the first `count` unknowns with their pivots shifted.

    Their rows become those of the factor, and the other rows hold the Schur complement.
    """
    for i in range(len(weights)):
        _add_outer(upper, weights[i], rows, rows.starts[i], rows.starts[i + 1])
    for i in range(count):
        upper.entries[upper.starts[i]] += shift + ROUNDING * upper.entries[upper.starts[i]]
    for i in range(count):
        upper.entries[upper.starts[i]] = pivot = max(abs(upper.entries[upper.starts[i]]), shift)
        _add_outer(upper, -1 / pivot, upper, upper.starts[i] + 1, upper.starts[i + 1])


@kernel
def forward(factor: SparseRows, count: int, vector: Vector) -> None:
    """Eliminate the same unknowns from a right-hand side."""
    for i in range(count):
        vector[i] /= factor.entries[factor.starts[i]]
        for k in range(factor.starts[i] + 1, factor.starts[i + 1]):
            vector[factor.columns[k]] -= factor.entries[k] * vector[i]


@kernel
def backward(factor: SparseRows, count: int, vector: Vector) -> None:
    """Find those unknowns, once the rest of the vector is the solution."""
    for i in range(count - 1, -1, -1):
        for k in range(factor.starts[i] + 1, factor.starts[i + 1]):
            vector[i] -= factor.entries[k] * vector[factor.columns[k]] / factor.entries[factor.starts[i]]


@kernel
def half_product(upper: SparseRows, row: int, column: int, right: Table, out: Table) -> None:
    """`out = upper[row:, column:] @ right`, with the diagonal halved, as far as the two tables reach."""
    out.fill(0.0)
    for i in range(len(out)):
        for k in range(upper.starts[row + i], upper.starts[row + i + 1]):
            j = upper.columns[k] - column
            if 0 <= j < len(right):
                add(out[i], upper.entries[k] / (2 if upper.columns[k] == row + i else 1), right[j])
