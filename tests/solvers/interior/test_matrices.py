"""Arrowhead matrices, against the same matrices written out in full."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from intframe.solvers.interior import matrices


@pytest.mark.parametrize(("head", "tails", "size"), [(7, 0, 1), (80, 0, 1), (9, 20, 2), (40, 2, 70)])
def test_products_and_solutions_are_those_of_the_full_matrix(head, tails, size):
    rng, border, whole = np.random.default_rng(0), 3, head + tails * size
    full = np.tril(rng.standard_normal((whole, whole)))
    full[head:, head:] *= block_diag(*np.ones((tails, size, size))) if tails else 0
    full += full.T + 2 * whole * np.eye(whole)
    full[:border, :border] = 0  # Equations on the other unknowns.
    stored = np.zeros((whole, head + size))
    stored[:, :head] = np.tril(full)[:, :head]
    for first in range(head, whole, size):
        stored[first : first + size, head:] = np.tril(full)[first : first + size, first : first + size]

    vector, product = rng.standard_normal(whole), np.zeros(whole)
    matrices.add_product(stored, head, vector, product)
    assert product == pytest.approx(full @ vector)
    matrices.factorise(stored, head, np.zeros(whole), border)
    matrices.solve(stored, head, product)
    assert product == pytest.approx(vector)
