"""Solvers that Pyomo drives: stand-ins that record what they get, and the real ones that are installed."""

from dataclasses import replace

import pyomo.environ as pyo
import pytest
from pyomo.opt import Solution, SolverResults, TerminationCondition

from intframe import InputError
from intframe.contract import Status
from intframe.solvers.external import PyomoSolver
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe.testing import check_solver
from intframe_plugins.prediction_intervals.baselines import Svr
from support.problems import fan, problem

POSED = problem(*fan(15), budget=1.0)


def whole(model):
    model.centre_slope["x1"].domain = pyo.Integers


@pytest.fixture
def stand_in():
    """A solver under any name, which solves with HiGHS and records its options."""
    names = []

    class StandIn:
        options = {}  # noqa: RUF012
        ending, gap, lacks = TerminationCondition.optimal, 0.0, ()

        def __init__(self, **_):
            pass

        def available(self, _):
            return True

        def has_capability(self, name):
            return name not in self.lacks

        def solve(self, model, tee, **_):
            if tee:
                print("Warning: unknown parameter 'bogus'" if "bogus" in self.options else "a line of log")
            pyo.SolverFactory("highs").solve(model)
            answer = SolverResults()
            answer.solution.insert(Solution())
            answer.solver.termination_condition = self.ending
            answer.problem.lower_bound = pyo.value(model.objective) * (1 - self.gap)
            model.solutions.load_from = lambda _: None
            return answer

    def register(name):
        names.append(name)
        return pyo.SolverFactory.register(name)(StandIn)

    yield register
    for name in names:
        pyo.SolverFactory.unregister(name)


@pytest.mark.parametrize(
    ("name", "key"),
    [("gurobi_fake", "TimeLimit"), ("scip_fake", "limits/time"), ("ipopt_fake", "max_cpu_time")],
)
def test_the_time_limit_arrives_as_the_solvers_own_option(stand_in, name, key):
    solver = stand_in(name)
    assert solve_checked(Svr(), POSED, open_session(name, 1_000)).notes == ()
    assert 500 < solver.options[key] <= 1_000


def test_a_solver_that_the_time_limit_cannot_reach_gets_a_warning(stand_in):
    stand_in("stranger")
    assert "cannot be passed" in solve_checked(Svr(), POSED, open_session("stranger", 1_000)).notes[0]
    assert solve_checked(Svr(), POSED, open_session("stranger")).notes == ()


def test_the_users_options_win_and_the_log_is_kept(stand_in, tmp_path):
    solver = stand_in("gurobi_fake")
    solve_checked(
        Svr(), POSED, open_session("gurobi_fake", 99, options={"timelimit": "7"}, log=tmp_path / "log")
    )
    assert (solver.options["timelimit"], "TimeLimit" in solver.options) == (7, False)
    assert "a line of log" in (tmp_path / "log").read_text()
    with pytest.raises(InputError, match="does not take the option bogus=1"):
        open_session("gurobi_fake", options={"bogus": "1"})


def test_an_optimal_status_with_an_open_gap_is_only_a_bound(stand_in):
    stand_in("gurobi_fake").gap = 0.01
    result = solve_checked(Svr(), replace(POSED, amend=whole), open_session("gurobi_fake"))
    assert (result.status, result.gap) == (Status.FEASIBLE, pytest.approx(0.01))


def test_what_a_solver_can_take_is_asked_of_it(stand_in):
    stand_in("stranger").lacks = ("integer",)
    with pytest.raises(InputError, match=r"stranger cannot take .* no integer variables"):
        solve_checked(Svr(), replace(POSED, amend=whole), open_session("stranger"))


@pytest.mark.parametrize("name", ["scip", "scip_direct", "ipopt", "glpk", "gurobi", "gurobi_direct", "cbc"])
def test_an_installed_solver_conforms_and_keeps_a_constraint_in_tiny_units(name):
    if not PyomoSolver(name).installed():
        pytest.skip(f"{name} is not installed")
    check_solver(name)

    def tiny(model):
        model.tiny = pyo.Constraint(expr=1e-10 * model.centre_slope["x1"] >= 3e-10)

    result, own = (solve_checked(Svr(), replace(POSED, amend=tiny), open_session(s)) for s in (name, "auto"))
    assert result.coefficients[0, 1] == pytest.approx(3)
    assert "scip" in name or result.duals == pytest.approx(own.duals, rel=1e-5)
