"""Degenerate problems, extreme targets, and solves that cannot finish."""

import time
from dataclasses import replace

import numpy as np
import pytest

from intframe.contract import InfeasibleError, Largest, Piece, Piecewise, SolveError, Status
from support import statements
from support.problems import fan
from support.statements import SHAPES, budget, fan_rows, rows_of, simplex_optimum, solve

SIZES = pytest.mark.parametrize("count", [60, 6000], ids=["whole", "screened"])


@SIZES
@pytest.mark.parametrize("shape", ["budget", "pinball", "squared_distance"])
def test_copies_of_a_column_share_its_slope_and_a_constant_gets_none(shape, count):
    features, target = fan(count)
    plain = rows_of(features, target)
    padded = rows_of(np.column_stack([features, features[:, 0], np.full(count, 7.0)]), target)
    result = solve(SHAPES[shape](padded), padded)
    assert result.objective == pytest.approx(solve(SHAPES[shape](plain), plain).objective, rel=1e-7)
    assert result.coefficients[:, 1] == pytest.approx(result.coefficients[:, 4], abs=1e-9)
    assert result.coefficients[:, 5] == pytest.approx(0, abs=1e-9)


def test_nearly_collinear_powers_have_the_optimum_of_an_orthogonal_basis():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1, 200)
    target = np.sin(9 * points) + 0.1 * rng.standard_normal(200)
    powers = rows_of(points[:, None] ** np.arange(1, 10), target)
    orthogonal = rows_of(np.polynomial.legendre.legvander(2 * points - 1, 9)[:, 1:], target)
    expected = simplex_optimum(budget(orthogonal, 0.3), orthogonal)
    assert solve(budget(powers, 0.3), powers).objective == pytest.approx(expected, rel=1e-7)


@SIZES
@pytest.mark.parametrize("shape", [budget, statements.clipped])
def test_a_budget_of_zero_is_median_regression(shape, count):
    rows = fan_rows(count)
    result = solve(shape(rows, 0.0), rows)
    assert result.objective == pytest.approx(
        2 * solve(statements.pinball(rows, 0.5), rows).objective, rel=1e-7
    )
    assert shape(rows, 0.0).violation(rows, result.coefficients) <= 1e-8


def test_a_limit_on_the_loss_may_have_a_large_dual():
    rng = np.random.default_rng(0)
    rows = rows_of(rng.standard_normal((400, 2)), rng.standard_cauchy(400) ** 3)
    statement = statements.max_loss(rows, 0.01)
    assert solve(statement, rows).objective == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_slight_l1_penalty_on_separable_classes_is_solved(seed):
    rows = fan_rows(12, 20, seed, l1=1e-4)
    result = solve(statements.boxes(rows, 4, squared=True), rows)
    at_no_loss = simplex_optimum(statements.boxes(rows, 4), rows)
    assert 0.99 * at_no_loss < statements.total(result, rows) <= at_no_loss


def test_a_loss_of_zero_covers_every_row():
    rows = fan_rows(100)
    statement = statements.max_loss(rows, 0.0)
    result = solve(statement, rows)
    assert result.objective == pytest.approx(simplex_optimum(statement, rows), rel=1e-7)
    assert statement.violation(rows, result.coefficients) <= 1e-8


@SIZES
@pytest.mark.parametrize("shape", ["slack budget", "open above", "separable"])
def test_an_unbounded_set_of_optima_gives_a_moderate_and_repeatable_answer(shape, count):
    rows = fan_rows(count)
    if shape == "slack budget":
        statement = budget(rows, 1e9)
    elif shape == "open above":
        statement = Piecewise(("prediction",), [Largest([Piece((0,)), Piece((-1,), rows.y)])])
    else:
        rows = rows_of(rows.features + 2 * np.sign(rows.y)[:, None] * [9, 0, 0], rows.y)
        statement = statements.boxes(rows)
    result = solve(statement, rows)
    assert result.objective == pytest.approx(0, abs=1e-12)
    assert np.abs(result.coefficients).max() < 100
    assert np.array_equal(solve(statement, rows).coefficients, result.coefficients)


@SIZES
@pytest.mark.parametrize("size", [1e6, 1e12])
def test_how_far_out_an_outlier_lies_does_not_move_the_fit(size, count):
    features, target = fan(count)
    fits = []
    for outlier in (100.0, size):
        rows = rows_of(features, np.append(outlier, target[1:]))
        fits.append(solve(budget(rows), rows).coefficients)
    assert fits[1] == pytest.approx(fits[0], abs=1e-5)


@SIZES
@pytest.mark.parametrize(("shape", "power"), [("pinball", 1), ("least_squares", 2)])
def test_a_tiny_objective_is_right_in_proportion(shape, power, count):
    rows = fan_rows(count)
    target = rows.design @ [0.3, 1, -2, 0.5] + 1e-4 ** (1.5 / power) * rows.y
    nearly_exact = replace(rows, lower=target, upper=target)
    expected = 1e-6 * solve(SHAPES[shape](rows), rows).objective
    assert solve(SHAPES[shape](nearly_exact), nearly_exact).objective == pytest.approx(expected, rel=1e-7)


def test_a_weight_of_two_is_the_row_twice_even_among_many_optima():
    rows = fan_rows(6, 10)
    twice, heavy = (
        rows.take(np.array([0, 0, 1, 2, 3, 4, 5])),
        replace(rows, weights=np.array([2.0, *[1] * 5])),
    )
    expected = solve(budget(twice), twice).coefficients
    assert solve(budget(heavy), heavy).coefficients == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("conflict", ["limit", "rows"])
def test_conflicting_constraints_are_proved_infeasible(conflict):
    rows = fan_rows(40)
    on_rows = [Piece((0, 1), -2.0)] if conflict == "limit" else [Piece((0, 1), -1.0), Piece((0, -1), 0.5)]
    with pytest.raises(InfeasibleError):
        solve(replace(budget(rows, 1.5), nonnegative=on_rows), rows)


def test_an_unbounded_objective_is_a_failure_but_not_infeasible():
    rows = fan_rows(40)
    with pytest.raises(SolveError, match="did not converge"):
        solve(Piecewise(("prediction",), [Largest([Piece((1,), rows.y), Piece((2,))])]), rows)


@SIZES
def test_a_passed_deadline_gives_a_point_without_proof(count):
    rows = fan_rows(count)
    result = solve(budget(rows), rows, deadline=time.monotonic())
    assert result.status is Status.FEASIBLE
    assert result.objective == budget(rows).loss(rows, result.coefficients)


def test_a_long_solve_reports_progress(monkeypatch):
    monkeypatch.setattr("intframe.solvers.interior.chunks._REPORT_SECONDS", 0)
    monkeypatch.setattr("intframe.solvers.interior.newton._SMALL_PRODUCTS", 0)
    rows, lines = fan_rows(60), []
    solve(budget(rows), rows, report=lines.append)
    assert "241 inequalities" in lines[-1]
