"""Screening changes the time that a solve takes, and never its optimum."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from intframe.contract import Penalty
from intframe.solvers.interior import screening
from intframe.solvers.interior.newton import Start, solve_program
from intframe.solvers.interior.program import KeptRows, Program
from intframe.solvers.interior.routes import attempts_on_all_rows
from intframe.solvers.interior.standard_form import StandardForm
from support.problems import fan
from support.statements import SHAPES, budget, constrained, coverage, fan_rows, rows_of, solve


def assert_screening_is_exact(piecewise, rows):
    statement = StandardForm(piecewise, rows)
    with np.errstate(all="ignore"):
        screened = screening.solve_screened(statement).coefficients
        whole = next(filter(None, attempts_on_all_rows(statement))).coefficients
    assert piecewise.loss(rows, screened) == pytest.approx(piecewise.loss(rows, whole), rel=2e-7)
    assert piecewise.violation(rows, screened) <= 1e-8


def awkward(kind, count=4000):
    rng = np.random.default_rng(1)
    features, target = fan(count, 4)
    if kind == "sorted":
        return features[np.argsort(target)], np.sort(target)
    if kind == "heavy tails":
        features = rng.standard_t(1.5, features.shape)
        return features, features[:, 0] + rng.standard_cauchy(count)
    if kind == "rare categories":
        features[:, 1:] = np.arange(count)[:, None] < [1, 4, 30]
        return features, target + features[:, 1:] @ [50, -20, 10]
    return np.round(features), np.round(target)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "changes", [{}, {"l1": 0.01, "l2": 0.01, "weighted": True}], ids=["plain", "penalised"]
)
def test_every_shape_has_the_same_optimum_screened(shape, changes):
    rows = fan_rows(3500, 2, **changes)
    assert_screening_is_exact(SHAPES[shape](rows), rows)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_a_limit_that_does_not_bind_takes_no_further_rounds(monkeypatch, l2):
    rows, solves = fan_rows(3500, 2, l1=l2, l2=l2, weighted=True), []
    monkeypatch.setattr(
        screening, "solve_program", lambda *a, **k: solves.append(a) or solve_program(*a, **k)
    )
    assert_screening_is_exact(SHAPES["two_limits"](rows), rows)
    assert len(solves) <= 3


@pytest.mark.parametrize("shape", ["budget", "max_loss", "squared_distance", "four_classes"])
def test_many_rows_have_the_same_optimum_after_rounds_on_samples(shape):
    rows = fan_rows(12_000, 2)
    assert_screening_is_exact(SHAPES[shape](rows), rows)


@pytest.mark.parametrize("shape", ["budget", "max_loss", "squared_boxes"])
def test_side_constraints_and_separate_penalties_have_the_same_optimum_screened(shape):
    rows = fan_rows(3500, 2, l1=0.01, l2=0.01)
    statement = constrained(SHAPES[shape](rows), rows, (0.1, {(0, 1): 1}, 0.1), (0.05, {(-1, 2): 1}, np.inf))
    if len(statement.outputs) == 2:
        statement = replace(statement, penalties=[Penalty("lower", (1, -0.5)), Penalty("upper", (1, 0.5), 9)])
    assert_screening_is_exact(statement, rows)


@pytest.mark.parametrize("shape", ["budget", "distance", "squared_distance", "boxes"])
@pytest.mark.parametrize("kind", ["sorted", "heavy tails", "rare categories", "ties"])
def test_awkward_rows_have_the_same_optimum_screened(shape, kind):
    rows = rows_of(*awkward(kind))
    assert_screening_is_exact(SHAPES[shape](rows), rows)


@pytest.mark.parametrize("shape", ["budget", "squared_distance", "boxes"])
def test_a_sample_whose_optimum_is_far_off_is_put_right(shape, monkeypatch):
    def misleading(program, start, iterations, *rest, **keywords):
        solution = solve_program(program, start, iterations, *rest, **keywords)
        return solution if rest else replace(solution, coefficients=1.5 * solution.coefficients)

    monkeypatch.setattr(screening, "solve_program", misleading)
    rows = fan_rows(2000)
    assert_screening_is_exact(SHAPES[shape](rows), rows)


@pytest.mark.parametrize("count", [200, 5000], ids=["whole", "screened"])
@pytest.mark.parametrize("hint", ["a neighbour", "far off", "another shape", "not finite"])
def test_a_start_is_only_a_hint(hint, count):
    rows = fan_rows(count)
    start = {
        "a neighbour": solve(budget(rows, 1.2), rows).coefficients,
        "far off": np.full((2, 4), -1e5),
        "another shape": np.ones((1, 9)),
        "not finite": np.full((2, 4), np.nan),
    }[hint]
    expected = solve(budget(rows), rows).objective
    assert solve(budget(rows), replace(rows, start=start)).objective == pytest.approx(expected, rel=1e-7)


def test_a_gentle_slope_towards_a_far_outlier_is_not_taken_for_the_optimum():
    features, target = fan(150, 1)
    rows = rows_of(features, np.append(-1e12, target[1:]))
    piecewise = coverage(rows, 0.999)
    statement = StandardForm(piecewise, rows)
    program = Program(statement, [KeptRows.everything(term) for term in statement.terms])
    on_the_way = Start(np.array([[0, 0], [1e8, 0]]), slack=10.0)
    assert not solve_program(program, on_the_way, iterations=3).converged


def test_new_weights_on_the_same_design_are_not_mistaken_for_the_old():
    rows = fan_rows(100)
    solve(budget(rows), rows)
    reweighted = replace(rows, weights=np.exp(rows.features[:, 0]))
    fresh = replace(reweighted, design=rows.design.copy())
    assert solve(budget(rows), reweighted).objective == pytest.approx(solve(budget(rows), fresh).objective)


@pytest.mark.parametrize("shape", ["budget", "squared_distance", "boxes"])
def test_a_large_solve_needs_less_memory_than_a_copy_of_the_design(shape):
    rows = fan_rows(100_000, 20)
    statement = SHAPES[shape](rows)
    solve(statement, rows)
    tracemalloc.start()
    solve(statement, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.design.nbytes
