from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from intframe.contract import Status
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch
from intframe_plugins.search.rows import Node
from support.brute_force import awkward_problem, best_value
from support.intervals import solve
from support.problems import fan, problem


def close_to(value):
    return pytest.approx(value, rel=1e-6, abs=1e-8)


@cache
def known(seed):
    task = awkward_problem(seed, rows=7)
    return task, best_value(task)


@pytest.mark.parametrize("branch", ["rows", "slopes"])
@pytest.mark.parametrize("seed", range(45))
def test_a_small_problem_is_proved_and_equals_brute_force(seed, branch):
    task, truth = known(seed)
    result = solve(Exact(branch=branch), task)
    assert all(point["bound"] <= truth * (1 + 1e-6) + 1e-8 for point in result.trace)
    assert result.trace[-1]["bound"] == result.trace[-1]["objective"] == close_to(truth)
    assert result.status is Status.OPTIMAL
    assert result.objective == result.bound == close_to(truth)
    width = task.design @ result.coefficients[1]
    assert width.min() >= (-1e-9 if task.constraints else 0)
    assert task.budget is None or task.mean(width) <= task.budget * (1 + 1e-9)


def test_the_tree_finds_the_optimum_with_no_help_from_heuristics():
    for task, truth in map(known, range(30)):
        search = IntervalSearch(task)
        assert search.branch_and_bound([Node()])
        assert search.value == close_to(truth)


def test_the_bound_from_conflicts_is_never_above_the_optimum():
    bounds = []
    for task, truth in map(known, range(45)):
        search = IntervalSearch(task)
        search.bound_by_conflicts()
        assert search.bound <= truth + 1e-12
        bounds.append(search.bound)
    assert np.count_nonzero(bounds) > 10


def assert_the_tree_of_rows_agrees_with_the_slopes(task):
    search, result = IntervalSearch(task), solve(Exact(branch="slopes"), task)
    assert search.branch_and_bound([Node()])
    assert (result.status, result.objective) == (Status.OPTIMAL, close_to(search.value))


@pytest.mark.parametrize("goal", [{"coverage": 0.9}, {"budget": 1.6}])
def test_both_searches_agree_beyond_the_reach_of_brute_force(goal):
    assert_the_tree_of_rows_agrees_with_the_slopes(problem(*fan(40, 2), **goal))


@pytest.mark.parametrize("seed", range(4))
def test_both_searches_agree_on_tied_targets(seed):
    features, y = fan(30, 1, seed)
    assert_the_tree_of_rows_agrees_with_the_slopes(problem(features, (0.7 * y).round(), coverage=0.8))


def test_a_quick_proof_gives_up_on_a_tree_that_only_looks_small(monkeypatch):
    task = problem(*fan(30, 1), budget=1.0)
    right = solve(Exact(), task)
    monkeypatch.setattr(IntervalSearch, "tree_size", lambda self: 1)
    monkeypatch.setattr("intframe_plugins.search.rows.QUICK_NODES", 1)
    search = IntervalSearch(task)
    search.descend(None, search.bandwidths[1:], task)
    assert (search.prove_if_quick(), search.proved) == (False, False)
    again = solve(Exact(), task)
    assert (again.status, again.objective) == (Status.OPTIMAL, right.objective)


@pytest.mark.parametrize("goal", [{"coverage": 0.8}, {"budget": 1.0}])
def test_how_far_out_the_missed_rows_lie_makes_no_difference(goal):
    features, y = fan(20, 2)
    near, far = (
        solve(Exact(), problem(features, [size, -1000 * size, *y[2:]], **goal)) for size in (1e3, 1e12)
    )
    assert near.status is far.status is Status.OPTIMAL
    assert far.objective == close_to(near.objective)


@pytest.mark.parametrize("seed", range(10))
def test_with_l1_the_proof_is_about_the_penalised_problem_and_gives_no_bound(seed):
    task = replace(awkward_problem(seed, rows=6), l1=0.05)
    result = solve(Exact(), task)
    assert (result.status, result.bound) == (Status.OPTIMAL, None)
    assert result.objective + task.penalty(result.coefficients) == close_to(best_value(task))


@pytest.mark.parametrize("seed", range(4))
def test_at_budget_zero_the_misses_are_the_equations_outside_the_largest_feasible_subsystem(seed):
    rng = np.random.default_rng(seed)
    system, right = rng.integers(-2, 3, (8, 2)), rng.integers(-2, 3, 8)
    largest = max(
        len(rows)
        for size in range(1, 9)
        for rows in map(list, combinations(range(8), size))
        if np.linalg.matrix_rank(system[rows])
        == np.linalg.matrix_rank(np.column_stack([system, right])[rows])
    )
    # Theorem 3 has no intercept. A row at the origin that outweighs all the others holds it at 0.
    task = problem(np.vstack([system, [0, 0]]), [*right, 0], budget=0, weights=[1] * 8 + [9])
    result = solve(Exact(), task)
    assert result.status is Status.OPTIMAL
    assert result.objective * 17 == pytest.approx(8 - largest)


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9, 1e12, 1e14])
def test_a_far_off_feature_never_gives_a_false_proof(far):
    x = np.append(np.arange(9.0), far)
    y = np.append(np.arange(9.0) + np.resize([0.1, -0.1], 9), 0)
    result = solve(Exact(), problem(x[:, None], y, budget=0.3))
    assert result.bound <= 0.1 + 1e-12
    assert result.objective == pytest.approx(0.1) or (far > 1e9 and result.status is Status.FEASIBLE)


@pytest.mark.parametrize(("short", "missed"), [(0, 0), (1e-6, 0), (1e-5, 1 / 3)])
def test_the_proof_counts_the_edge_tolerance(short, missed):
    task = problem(np.zeros((3, 1)), [-1, 0, 1], budget=2 - short)
    result = solve(Exact(), task)
    assert result.status is Status.OPTIMAL
    assert result.objective == pytest.approx(missed)
