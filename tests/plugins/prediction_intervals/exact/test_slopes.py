"""The search over slopes at sizes past brute force."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from intframe.contract import InfeasibleError, LinearConstraints, Status
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.exact import Exact, slopes
from support.brute_force import KINDS, awkward_problem
from support.intervals import solve
from support.problems import fan, problem


@pytest.mark.parametrize(("rows", "columns", "optimum"), [(200, 2, 1.496009132), (100, 5, 1.178744698)])
def test_optima_that_two_other_programs_agree_on(rows, columns, optimum):
    task = problem(*fan(rows, columns), coverage=0.9)
    result = solve_checked(Exact(), task, open_session(jobs=2))
    assert (result.status, result.solver) == (Status.OPTIMAL, "slope-search")
    assert result.objective * task.unit == pytest.approx(optimum, abs=1e-9)


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
def test_slopes_and_rows_agree(seed):
    task = awkward_problem(seed, rows=15)
    by_slopes, by_rows = (solve(Exact(branch=branch), task) for branch in ("slopes", "rows"))
    assert by_slopes.status is by_rows.status is Status.OPTIMAL
    assert by_slopes.objective == pytest.approx(by_rows.objective, rel=1e-6)


@pytest.mark.parametrize("kind", ["crossing", "intervals"])
@pytest.mark.parametrize("seed", range(3))
def test_branching_on_crossings_and_the_joint_search_agree(kind, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x, noise = rng.standard_normal((2, 80))
    y = noise * (np.maximum(x, 0.02) if kind == "crossing" else 1)
    task = problem(x[:, None], y, y + rng.random(80) * (kind == "intervals"), coverage=0.85)
    joint = solve(Exact(branch="slopes"), task)
    monkeypatch.setattr(slopes, "MAX_JOINT_SLOPES", 0)
    apart = solve(Exact(branch="slopes"), task)
    assert {(each.status, each.solver) for each in (joint, apart)} == {(Status.OPTIMAL, "slope-search")}
    assert apart.objective == pytest.approx(joint.objective, rel=1e-6)


def test_one_search_gives_each_budget_its_own_optimum():
    task, budgets = problem(*fan(80, 2), budget=1), [0.9, 1.3, 1.7, 2.1, 9.0]
    curve = Exact().solve_budgets(task, budgets, open_session())
    alone = [solve(Exact(), replace(task, budget=budget)).objective for budget in budgets]
    assert {result.status for result in curve} == {Status.OPTIMAL}
    assert (
        [result.objective for result in curve] == [result.bound for result in curve] == pytest.approx(alone)
    )


def test_a_gap_ends_the_search_early_with_a_trace_that_closes_in():
    task = problem(*fan(500, 5), coverage=0.9)
    result = solve_checked(Exact(), task, open_session(gap=0.15))
    assert (result.status, result.notes) == (Status.FEASIBLE, ())
    assert 0 < result.gap <= 0.15
    assert result.bound <= 1.499997083 / task.unit <= result.objective
    assert (result.trace[-1]["objective"], result.trace[-1]["bound"]) == (result.objective, result.bound)
    for earlier, later in pairwise(result.trace):
        assert earlier["seconds"] <= later["seconds"]
        assert earlier["bound"] <= later["bound"] <= later["objective"] <= earlier["objective"]


def test_a_tie_in_misses_is_broken_alike_in_any_order_and_units():
    features, y = fan(60, 3, seed=2)
    plain = problem(features, y, budget=1.2)
    other = problem(features[:, ::-1] * [37.3, 0.01, 5] + 5, 1000 * y + 3, budget=1200)
    first, second = (task.outputs(solve(Exact(), task).coefficients) for task in (plain, other))
    assert first == pytest.approx(second, abs=1e-7)


def held(task, output, column, lower, upper):
    matrix = np.zeros((1, 2, task.design.shape[1]))
    matrix[0, output, column] = 1
    return replace(
        task, constraints=LinearConstraints(("held",), matrix, np.array([lower]), np.array([upper]))
    )


def test_a_constant_width_is_the_least_quantile_of_squares():
    features, y = fan(60, 1)
    task = held(problem(features, y, coverage=0.8), 1, 1, 0.0, 0.0)
    x, (first, second) = task.features[:, 0], np.triu_indices(60, 1)
    residuals = np.sort(task.y - np.outer((task.y[first] - task.y[second]) / (x[first] - x[second]), x))
    result = solve(Exact(), task)
    assert result.status is Status.OPTIMAL
    assert result.objective == pytest.approx((residuals[:, 47:] - residuals[:, :13]).min())


def test_a_binding_constraint_is_proved_where_the_search_improves_on_the_heuristics():
    result = solve(Exact(), held(problem(*fan(150, 3, seed=3), coverage=0.9), 1, 1, 0.0, 0.0))
    assert (result.status, result.solver) == (Status.OPTIMAL, "slope-search")
    assert result.objective == pytest.approx(2.24858, abs=1e-5)


def test_constraints_that_the_budget_cannot_meet_are_infeasible():
    with pytest.raises(InfeasibleError):
        solve(Exact(), held(problem(*fan(20, 1), budget=1), 1, 0, 5.0, np.inf))


def test_targets_too_wide_for_the_budget_are_all_missed():
    features, y = fan(40, 2)
    result = solve(Exact(), problem(features, y, y + 90, budget=1))
    assert (result.status, result.objective) == (Status.OPTIMAL, pytest.approx(1))
