from dataclasses import replace

import numpy as np
import pytest

from intframe.contract import InputError, Solver, Status
from intframe.solvers.highs import Highs
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.cases import FOLDER, cases_of, expected
from support.interrupts import solve_until_ctrl_c
from support.intervals import solve
from support.problems import fan, problem


class Named(Solver):
    """HiGHS under another name, as a user's own solver."""

    name = "named"

    def solve(self, job):
        return replace(Highs().solve(job), solver=self.name)


def case_problem(case):
    table = np.loadtxt(FOLDER / case["file"], delimiter=",", skiprows=1)
    return problem(table[:, :-1], table[:, -1], **case["params"])


def in_own_units(result, task):
    return result.objective * task.unit ** Exact().objective_degree(task)


def surrogate_misses(task):
    return Exact().objective(task, solve(Surrogate(), task))


@pytest.mark.parametrize("solver", ["auto", Named()], ids=["auto", "named"])
@pytest.mark.parametrize("case", cases_of("exact"))
def test_a_reference_case_is_right_and_optimal(case, solver):
    result = solve(Exact(), task := case_problem(case), solver)
    assert result.status is Status.OPTIMAL
    assert result.solver in (("row-search", "slope-search") if solver == "auto" else ("named",))
    assert in_own_units(result, task) == expected(case)


@pytest.mark.parametrize("case", cases_of("exact"))
def test_the_pyomo_model_has_the_reference_optimum(case):
    task = case_problem(case)
    assert in_own_units(open_session().solve_model(Exact().build(task), task), task) == expected(case)


def test_a_row_beyond_any_usable_big_m_is_given_up_in_the_model():
    features, y = fan(12, 1)
    y[0] = 1e18
    task = problem(features, y, budget=10)
    assert open_session().solve_model(Exact().build(task), task).objective == pytest.approx(1 / 12)


def test_the_textbook_model_never_claims_a_proof_or_a_bound():
    result = solve(Exact(big_m=10.0), problem(*fan(12, 1), budget=100))
    assert (result.objective, result.status, result.bound) == (0, Status.FEASIBLE, None)
    assert result.solver == "highs"


def test_a_textbook_big_m_that_is_too_small_keeps_the_heuristics_model():
    task = problem(*fan(12, 1), budget=0.3)
    result = solve(Exact(big_m=1e-3), task)
    assert result.objective <= surrogate_misses(task)
    assert "gave no answer" in result.notes[0]


def test_the_interior_point_solver_refuses_it():
    with pytest.raises(InputError, match="interior-point cannot take"):
        solve(Exact(), problem(*fan(12, 1), budget=1), "interior-point")


@pytest.mark.parametrize("goal", [{"budget": 0.8}, {"coverage": 0.8}])
def test_a_weight_of_two_equals_a_repeated_row(goal):
    features, y = fan(14, 2)
    weights = np.resize([2, 1, 1], 14)
    weighted = solve(Exact(), problem(features, y, weights=weights, **goal))
    repeated = solve(Exact(), problem(features.repeat(weights, axis=0), y.repeat(weights), **goal))
    assert weighted.objective == pytest.approx(repeated.objective)


def test_the_same_seed_gives_the_same_model():
    task = problem(*fan(40, 2), budget=1.2)
    assert np.array_equal(solve(Exact(), task).coefficients, solve(Exact(), task).coefficients)


@pytest.mark.parametrize("seconds", [0.0, 1.0])
def test_a_time_limit_leaves_a_model_no_worse_than_the_surrogates(seconds):
    task = problem(*fan(500, 8), budget=1.5)
    result = solve_checked(Exact(), task, open_session(seconds=seconds))
    assert result.status is Status.FEASIBLE
    assert result.bound < result.objective <= surrogate_misses(task)


def test_ctrl_c_keeps_the_best_model():
    task = problem(*fan(500, 8), budget=1.5)
    result = solve_until_ctrl_c(Exact(), task)
    assert result.interrupted
    assert result.status is Status.FEASIBLE
    assert result.objective <= surrogate_misses(task)


def test_progress_shows_the_width_in_the_targets_units():
    features, y = fan(30, 1)
    lines = []
    solve_checked(Exact(), problem(features, 1000 * y, coverage=0.9), open_session(report=lines.append))
    first = next(line for line in lines if line.startswith("best mean width"))
    assert 500 < float(first.split()[3].rstrip(",")) < 5000


def test_past_the_size_limit_it_only_descends_and_says_so(monkeypatch):
    monkeypatch.setattr("intframe_plugins.prediction_intervals.exact.rows._MAX_CELLS", 100)
    task = problem(*fan(200), budget=1.5)
    result = solve(Exact(), task)
    assert result.status is Status.FEASIBLE
    assert result.objective < surrogate_misses(task)
    assert "only its descent" in result.notes[0]
