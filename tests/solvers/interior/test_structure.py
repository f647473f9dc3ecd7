"""Large categories and wide tables have the optimum of the plain route, in far less memory."""

import time
import tracemalloc
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from intframe.contract import Status
from intframe.contract.design import SparseDesign
from intframe.solvers.interior import coordinates, newton, program
from intframe.solvers.interior.coordinates import LevelCoordinates
from support.problems import fan
from support.statements import SHAPES, budget, constrained, fan_rows, rows_of, simplex_optimum, solve, total


def with_categories(rows, *levels, **changes):
    """Dummies for every level, even unseen ones, and a last column that follows from the first category."""
    rng, (features, target) = np.random.default_rng(0), fan(rows, 2)
    codes = [rng.integers(number - 1, size=rows) for number in levels]
    dummies = [np.eye(number)[code] for number, code in zip(levels, codes, strict=True)]
    target = target + rng.standard_normal(levels[0])[codes[0]]
    return rows_of(np.column_stack([features, *dummies, codes[0] % 7]), target, **changes)


def peak_bytes(statement, rows):
    tracemalloc.start()
    result = solve(statement, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.status is Status.OPTIMAL
    return peak


@pytest.mark.parametrize("levels", [(60,), (30, 70), (60, 12)])
def test_a_sparse_design_is_the_same_matrix_with_the_largest_category_last(levels):
    design = with_categories(900, *levels).design
    found, weights = SparseDesign.of(design), np.random.default_rng(0).random((2, 900))
    np.testing.assert_allclose(found.outputs(np.eye(design.shape[1])), design.T, atol=1e-12)
    assert found.sums(weights) == pytest.approx(weights @ design, abs=1e-9)
    assert found.levels >= max(levels)
    assert (found.sparse[:, -found.levels :] != 0).sum(axis=1).max() == 1


def test_a_dense_design_is_left_alone():
    assert SparseDesign.of(fan_rows(100, 60).design) is None


@pytest.mark.parametrize(
    ("shape", "levels", "changes"),
    [
        ("budget", (55,), {}),
        ("max_loss", (55,), {"l1": 0.002, "weighted": True}),
        ("distance", (50, 30), {}),
    ],
)
def test_sparse_levels_have_the_optimum_of_the_simplex_method(shape, levels, changes):
    rows = with_categories(240, *levels, **changes)
    assert LevelCoordinates.of(rows) is not None
    statement = constrained(SHAPES[shape](rows), rows, (0.3, {(0, 4): 1, (-1, 9): -1}, 0.3))
    assert total(solve(statement, rows), rows) == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)


@pytest.mark.parametrize(
    ("shape", "l2"), [("least_squares", 0), ("coverage", 0.01), ("squared_four_classes", 0.01)]
)
def test_sparse_levels_give_the_slopes_that_dense_columns_give(shape, l2, monkeypatch):
    rows = with_categories(300, 50, 25, l2=l2)
    statement = replace(SHAPES[shape](rows), radius_scale=0)
    sparse = solve(statement, rows)
    monkeypatch.setattr(LevelCoordinates, "of", lambda _: None)
    assert sparse.coefficients[:, 1:] == pytest.approx(solve(statement, rows).coefficients[:, 1:], abs=2e-5)


def test_a_large_category_needs_less_memory_than_half_its_dummies():
    rows = with_categories(2000, 700, l2=0.01)
    assert peak_bytes(budget(rows), rows) < rows.design.nbytes / 2


@pytest.mark.parametrize("changes", [{"l2": 0.1}, {"l1": 0.1}])
def test_a_wide_table_needs_no_matrix_of_features_by_features(changes):
    rows = fan_rows(12, 3000, **changes)
    assert peak_bytes(budget(rows), rows) < 15 * rows.design.nbytes


def test_least_squares_on_a_wide_table_has_the_slopes_of_least_norm():
    rows = fan_rows(300, 400)
    expected = np.linalg.lstsq(rows.features, rows.y - rows.y.mean())[0]
    assert solve(SHAPES["least_squares"](rows), rows).coefficients[0, 1:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("shape", ["budget", "clipped", "distance"])
def test_a_working_set_of_features_has_the_optimum_of_the_simplex_method(shape):
    rows = fan_rows(15, 150, l1=0.05, weighted=True)
    statement = constrained(SHAPES[shape](rows), rows, (0.3, {(0, 100): 1}, np.inf))
    assert total(solve(statement, rows), rows) == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)


def test_the_routes_for_thousands_of_features_give_the_same_answer(monkeypatch):
    expected = solve(budget(rows := fan_rows(200, 140, l2=0.05)), rows).coefficients
    monkeypatch.setattr(coordinates, "MAX_EIGENPROBLEM", 10)
    monkeypatch.setattr(program, "MAX_PRODUCTS", 10)
    fresh = replace(rows, design=rows.design.copy())
    assert solve(budget(fresh), fresh).coefficients == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("shape", ["budget", "max_loss", "squared_distance"])
def test_steps_in_one_compiled_call_end_where_single_steps_do(shape, monkeypatch):
    rows = fan_rows(200, l1=0.01, l2=0.01)
    expected = solve(SHAPES[shape](rows), rows).coefficients
    monkeypatch.setattr(newton, "_SMALL_PRODUCTS", 0)
    assert solve(SHAPES[shape](rows), rows).coefficients == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("ticks", [1, 150])
@pytest.mark.parametrize("changes", [{}, {"l1": 0.02}])
def test_the_deadline_may_pass_at_any_stage_of_a_wide_solve(ticks, changes, monkeypatch):
    rows = fan_rows(30, 200, l2=0.1, **changes)
    monkeypatch.setattr(newton, "_SMALL_PRODUCTS", 0)  # As on a large table, where the clock is needed.
    monkeypatch.setattr(time, "monotonic", count().__next__)
    result = solve(budget(rows), rows, deadline=ticks / (1 if changes else 5))
    assert (result.status, result.coefficients.shape) == (Status.FEASIBLE, (2, 201))
