"""HiGHS: its options and log, what it leaves behind, and the models that it solves by tangents."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import brentq

from intframe import InputError, IntervalPredictor, IntframeWarning, SolveError
from intframe.contract import Job, Status
from intframe.solvers import session as session_module
from intframe.solvers.highs import engine
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.baselines import LinReg, Svr
from support.problems import fan, problem

POSED = problem(*fan(20), budget=1.0)


@pytest.fixture(autouse=True)
def no_outside_solver(monkeypatch):
    monkeypatch.setattr(session_module, "_EXTERNAL_SOLVERS", ())


def ridge(columns, l2):
    """The coefficients on the intercept and these columns, by the normal equations, and their objective."""
    design = POSED.design[:, [0, *columns]]
    penalty = l2 / 2 * np.diag([0] + [1] * len(columns))
    found = np.linalg.solve(design.T @ design / len(design) + penalty, design.T @ POSED.y / len(design))
    return found, np.mean((POSED.y - design @ found) ** 2) + found @ penalty @ found


def at_most_two_slopes(model):
    model.used = pyo.Var(model.features, within=pyo.Binary)
    model.link = pyo.Constraint(
        model.features, [-1, 1], rule=lambda m, j, sign: sign * m.centre_slope[j] <= 10 * m.used[j]
    )
    model.few = pyo.Constraint(expr=sum(model.used.values()) <= 2)


@pytest.mark.parametrize("solver", ["auto", "highs"])
def test_a_quadratic_program_with_integers_has_the_optimum_of_brute_force(solver):
    posed = replace(POSED, l2=0.1, amend=at_most_two_slopes)
    result = solve_checked(LinReg(), posed, open_session(solver))
    best = min(ridge(pair, 0.1)[1] for pair in combinations((1, 2, 3), 2))
    assert result.status is Status.OPTIMAL
    assert result.objective + posed.penalty(result.coefficients) == pytest.approx(best)


@pytest.mark.parametrize("sign", [1, -1])
def test_slopes_in_a_ball_are_those_of_a_ridge_whose_penalty_is_the_dual_price(sign):
    def ball(model):
        size = sum(slope**2 for slope in model.centre_slope.values())
        model.ball = pyo.Constraint(expr=size <= 0.1 if sign > 0 else -size >= -0.1)

    result = solve_checked(LinReg(), replace(POSED, amend=ball), open_session("highs"))
    l2 = brentq(lambda l2: np.square(ridge((1, 2, 3), l2)[0][1:]).sum() - 0.1, 0, 1e3)
    assert result.coefficients[0] == pytest.approx(ridge((1, 2, 3), l2)[0], abs=1e-3)
    assert (result.status, result.duals["ball"]) == (Status.OPTIMAL, pytest.approx(-sign * l2 / 2, rel=1e-3))


def test_a_quadratic_program_that_the_active_set_method_fails_on_is_still_solved(monkeypatch):
    made = engine.new_highs
    monkeypatch.setattr(engine, "new_highs", lambda options: made({**options, "qp_iteration_limit": 1}))
    posed = replace(POSED, l2=0.1)
    slow, fast = (solve_checked(Svr(), posed, open_session(solver)) for solver in ("highs", "auto"))
    assert (slow.status, slow.objective) == (Status.OPTIMAL, pytest.approx(fast.objective, rel=1e-4))


def sos(model):
    model.one = pyo.SOSConstraint(var=model.centre_slope, sos=1)


def concave(model):
    model.objective.expr -= model.centre_slope["x1"] * model.centre_slope["x2"]


@pytest.mark.parametrize(
    ("amend", "cause"),
    [
        (sos, "no special ordered sets"),
        (concave, "the objective is not convex"),
        (lambda m: m.add_component("c", pyo.Constraint(expr=m.centre_intercept**2 == 1)), "c is not convex"),
        (lambda m: m.add_component("c", pyo.Constraint(expr=pyo.exp(m.centre_intercept) <= 1)), "nonlinear"),
        (
            lambda m: m.add_component("c", pyo.LogicalConstraint(expr=pyo.BooleanConstant(True))),
            "Transformation",
        ),
        (lambda m: m.objective.set_sense(pyo.maximize), "must be minimised"),
    ],
)
def test_a_part_that_no_solver_takes_is_refused_and_never_dropped(amend, cause):
    with pytest.raises(InputError, match=cause):
        solve_checked(Svr(), replace(POSED, amend=amend), open_session())


def test_options_reach_highs_and_its_log_reaches_the_file(tmp_path):
    session = open_session("highs", options={"simplex_iteration_limit": "1"}, log=tmp_path / "log")
    with pytest.raises(SolveError, match="iteration limit"):
        solve_checked(Svr(), POSED, session)
    assert "LP has 40 rows" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("solver", "options", "cause"),
    [
        ("highs", {"presolv": "off"}, "no option 'presolv'. Did you mean 'presolve'"),
        ("appsi_highs", {"presolv": "off"}, "no option 'presolv'"),
        ("highs", {"presolve": "perhaps"}, "cannot be 'perhaps'"),
        ("interior-point", {"presolve": "off"}, "no option 'presolve'"),
        ("auto", {"presolve": "off"}, "name it, as in solver='highs'"),
    ],
)
def test_a_bad_option_is_refused_before_any_solve(solver, options, cause):
    with pytest.raises(InputError, match=cause):
        open_session(solver, options=options)


def test_ctrl_c_does_not_wait_for_a_run_that_has_gone_deaf(monkeypatch):
    released, main = threading.Event(), threading.get_ident()

    class Deaf(highspy.Highs):
        def run(self):
            signal.pthread_kill(main, signal.SIGINT)
            released.wait()

    monkeypatch.setattr(engine, "_GRACE_SECONDS", 0.01)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            engine.run(Deaf(), Job(POSED, None, pyo.ConcreteModel)).point()
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)


def test_a_fit_leaves_the_size_of_highs_thread_pool_open():
    def fit_then_run():
        IntervalPredictor("exact", budget=1).fit(*fan(12, 2))
        highs = engine.new_highs({"threads": 4})
        highs.addVar(0, 1)
        return highs.run()

    with ThreadPoolExecutor(1) as pool:  # each thread has its own pool, so this one starts without
        assert pool.submit(fit_then_run).result() == highspy.HighsStatus.kOk


def test_nearly_dependent_terms_are_solved_without_a_vertex_and_without_a_proof():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 1))
    y = X[:, 0] + rng.standard_normal(50)
    linear = IntervalPredictor("svr", budget=1, l2=0, solver="highs").fit(X, y).result_
    bumps = np.c_[X, np.exp(-np.square(X - np.linspace(-2, 2, 40)) / 2)]
    with pytest.warns(IntframeWarning) as caught:
        kernel = IntervalPredictor("svr", budget=1, l2=0, solver="highs").fit(bumps, y).result_
    assert any("nearly dependent" in str(each.message) for each in caught)
    assert (linear.status, kernel.status) == (Status.OPTIMAL, Status.FEASIBLE)
    assert kernel.objective < linear.objective
