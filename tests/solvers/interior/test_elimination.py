"""The elimination of small blocks from a sparse matrix, against the same matrix written out in full."""

import numpy as np
import pytest
from scipy import sparse

from intframe.solvers.interior import elimination


@pytest.mark.parametrize("seed", range(20))
def test_the_complement_and_the_solution_are_those_of_the_full_matrix(seed):
    rng, size, count = np.random.default_rng(seed), 60, [0, 25, 45][seed % 3]
    rows, factors = (sparse.random_array((n, size), density=0.04, rng=rng, format="csr") for n in (50, 10))
    matrix, weights = factors.T @ factors + sparse.eye_array(size), rng.exponential(size=50)
    full = (matrix + rows.T @ (rows * weights[:, None])).toarray()
    own, rest = slice(count), slice(count, None)
    complement = full[rest, rest] - full[rest, own] @ np.linalg.solve(full[own, own], full[own, rest])

    factor, half = elimination.with_fill(matrix.tocsr(), rows, count), np.empty_like(complement)
    elimination.factorise(factor, elimination.SparseRows.of(rows), weights, count, 0.0)
    elimination.half_product(factor, count, count, np.eye(size - count), half)
    assert half + half.T == pytest.approx(complement)

    expected = rng.standard_normal(size)
    vector = full @ expected
    elimination.forward(factor, count, vector)
    vector[rest] = np.linalg.solve(complement, vector[rest])
    elimination.backward(factor, count, vector)
    assert vector == pytest.approx(expected)
