"""The compiled search against scipy's linear programs and brute force."""

from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import linprog

from intframe_plugins.search.kernel import Rows, lowest_edge
from intframe_plugins.search.slopes import Edge, Workers, enclosing_radius


def rows_of(x, y, weights=None, groups=()):
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    groups = np.array(groups, np.intp).reshape(len(groups), -1 if groups else 1)
    return Rows((x - weights @ x / weights.sum()).T.copy(), y, weights, 0, groups, 1e-13)


def lowest_by_vertices(rows, top):
    """U(k), as the lowest of all the planes through d + 1 rows."""
    design = np.column_stack([np.ones(len(rows.y)), rows.columns.T])
    bases = np.array(list(combinations(range(len(design)), design.shape[1])))
    bases = bases[np.abs(np.linalg.det(design[bases])) > 1e-9]
    planes = np.linalg.solve(design[bases], rows.y[bases][..., None])[..., 0]
    missed = (rows.y > planes @ design.T + 1e-10) @ rows.weights
    return np.array([planes[missed <= k, 0].min() for k in range(top + 1)])


@pytest.mark.parametrize("seed", range(10))
def test_the_simplex_method_agrees_with_scipy(seed):
    rng, d = np.random.default_rng(seed), 1 + seed % 5
    x, y, radius = rng.standard_normal((30, d)).round(seed % 3), rng.standard_normal(30), rng.random(d)
    point, support = np.empty(d + 1), np.empty(d + 1, np.intp)
    bound = lowest_edge(x, y, radius, np.inf, point, support, np.empty((d + 2, d + 1)))
    limits = [*zip(-radius, radius, strict=True), (None, None)]
    assert bound == pytest.approx(linprog(np.eye(d + 1)[d], -np.c_[x, np.ones(30)], -y, bounds=limits).fun)
    assert point[d] == pytest.approx(bound)


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_and_proves_the_whole_curve_from_a_poor_start(seed, jobs):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((36, 2 + seed % 2)), 0.3 * rng.standard_normal(36)
    x, y = (x.round(), (4 * y).round() / 4) if seed >= 6 else (x, y)
    rows, workers = rows_of(x, y, rng.integers(1, 2 + seed // 4, 36)), Workers(jobs, lambda work: None)
    edge = Edge(rows, 5, enclosing_radius(rows, 5, 1.5, workers), workers)
    edge.offer(np.zeros(x.shape[1]))
    edge.search(lambda: edge.best - 1e-8)
    truth = lowest_by_vertices(rows, 5)
    assert (edge.proved <= truth).all()
    assert edge.proved == pytest.approx(truth, abs=1e-7)


def test_a_rare_category_is_unbounded_unless_one_of_its_rows_is_kept():
    rng, workers = np.random.default_rng(0), Workers(1, lambda work: None)
    x, y = np.c_[rng.standard_normal(60), np.arange(60) < 3], 0.3 * rng.standard_normal(60)
    assert enclosing_radius(rows_of(x, y), 2, 1.5, workers) < np.inf
    assert enclosing_radius(rows_of(x, y), 3, 1.5, workers) == np.inf
    assert enclosing_radius(rows_of(x, y, groups=[[0, 1, 2]]), 3, 1.5, workers) < np.inf
