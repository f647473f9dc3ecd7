"""Choosing solvers, and not trusting them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe import InputError, IntervalPredictor, IntframeWarning, SolveError
from intframe.contract import Solver, Status, add_linear, minimise, new_model
from intframe.solvers.highs import Highs
from intframe.solvers.interior import InteriorPoint
from intframe.solvers.model import built_model
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.problems import fan, problem


@pytest.fixture
def posed():
    return problem(*fan(40), budget=1.0)


@dataclass
class Lying(Solver):
    change: object
    name = "lying"

    def solve(self, job):
        return self.change(Highs().solve(job))


def test_a_failed_interior_point_falls_back_to_highs_and_says_so(posed, monkeypatch):
    right = solve_checked(Surrogate(), posed, open_session())

    def fail(self, job):
        raise SolveError("The interior point did not converge.")

    monkeypatch.setattr(InteriorPoint, "solve", fail)
    result = solve_checked(Surrogate(), posed, open_session())
    assert (result.solver, result.objective) == ("highs", pytest.approx(right.objective))
    assert "did not converge. The solver highs took its place" in result.notes[0]


def test_a_false_objective_is_recounted_and_loses_its_proof(posed):
    result = solve_checked(Surrogate(), posed, open_session(Lying(lambda r: replace(r, objective=0.0))))
    assert (result.status, result.bound) == (Status.FEASIBLE, None)
    assert result.objective == pytest.approx(solve_checked(Surrogate(), posed, open_session()).objective)


@pytest.mark.parametrize(("factor", "cause"), [(2, "broke a constraint"), (np.nan, "not finite")])
def test_an_answer_that_breaks_the_constraints_is_refused(posed, factor, cause):
    liar = Lying(lambda result: replace(result, coefficients=factor * result.coefficients))
    with pytest.raises(SolveError, match=cause):
        solve_checked(Surrogate(), posed, open_session(liar))


def test_a_proof_with_a_penalty_gives_no_bound(posed):
    result = solve_checked(Surrogate(), replace(posed, l2=0.1), open_session())
    assert (result.status, result.bound, result.gap) == (Status.OPTIMAL, None, None)


def small_model(posed):
    model = new_model(posed)
    add_linear(model, posed, "centre")
    return model


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (lambda x: x <= np.inf, "unbounded"),
        (lambda x: 1e16 * x >= 1, "1e15"),
        (lambda x: (1, x - x, 2), "No model meets"),
    ],
)
def test_highs_never_calls_a_hopeless_model_solved(posed, constraint, cause):
    model = small_model(posed)
    model.only = pyo.Constraint(expr=constraint(model.centre_intercept))
    minimise(model, posed, model.centre_intercept)
    with pytest.raises(SolveError, match=cause):
        open_session("highs").solve_model(model, posed)


def test_a_variable_in_no_constraint_is_zero(posed):
    model = small_model(posed)
    minimise(model, posed, (model.centre_intercept - 2) ** 2)
    result = open_session().solve_model(model, posed)
    assert result.coefficients[0] == pytest.approx([2, 0, 0, 0], abs=1e-6)


def test_a_solver_says_why_it_cannot_take_a_problem(posed):
    with pytest.raises(InputError, match="interior-point cannot take this problem, because"):
        open_session("interior-point").solve_model(Exact(big_m=20.0).build(posed), posed)


def test_a_method_that_does_without_the_chosen_solver_says_so():
    with pytest.warns(IntframeWarning, match="comes from descent, and not from the solver highs"):
        IntervalPredictor(budget=1, solver="highs").fit(*fan(30))


def test_ctrl_c_in_a_plugins_search_over_integers_keeps_the_best_model():
    posed = problem(*fan(150, 5), budget=1.0)
    model = Exact(big_m=20.0).build(posed)

    def interrupt(text):
        assert "gap" in text
        raise KeyboardInterrupt

    result = open_session(report=interrupt).solve_model(model, posed)
    assert (result.interrupted, result.status) == (True, Status.FEASIBLE)


def test_a_pyomo_model_past_the_limit_is_refused_before_it_is_built(posed):
    huge = replace(posed, design=np.broadcast_to(1.0, (10_000_000, 4)))
    with pytest.raises(InputError, match="past the limit of 20,000,000 cells"):
        built_model(Surrogate(), huge)


def test_an_unknown_solver_is_refused():
    with pytest.raises(InputError, match="no solver 'nosuch'"):
        open_session("nosuch")


@pytest.mark.parametrize(
    "name", ["appsi_highs", *(n for n, program in [("glpk", "glpsol")] if shutil.which(program))]
)
def test_another_pyomo_solver_is_reached_by_name(posed, name):
    result, right = (solve_checked(Surrogate(), posed, open_session(solver, 30)) for solver in (name, "auto"))
    assert (result.solver, result.objective) == (name, pytest.approx(right.objective, rel=1e-6))


@pytest.mark.parametrize(
    ("method", "solver", "rows"),
    [("surrogate", "highs", 80), ("surrogate", "auto", 80), ("exact", "auto", 14)],
)
def test_threads_that_fit_at_once_neither_hang_nor_mix(method, solver, rows):
    def fit(seed):
        return (
            IntervalPredictor(method, budget=1, l2=0, solver=solver)
            .fit(*fan(rows, 2, seed))
            .result_.objective
        )

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fit, range(6), timeout=120))
    assert together == pytest.approx([fit(seed) for seed in range(6)])


def test_nearly_dependent_terms_are_not_called_optimal_without_a_penalty():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((166, 1))
    X, y = np.exp(-np.square(x - np.linspace(-2, 2, 40)) / 2), x[:, 0] + rng.standard_normal(166)
    free, penalised = (IntervalPredictor("surrogate", budget=1, l2=l2).fit(X, y) for l2 in (0, 1e-4))
    assert (free.result_.status, penalised.result_.status) == ("feasible", "optimal")
