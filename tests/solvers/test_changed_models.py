"""The Pyomo model is the truth: a change to it is kept, whatever shortcut the method has."""

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe import InputError, IntervalPredictor
from intframe.contract import Method, PluginError, Result, Status
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe.testing import run_checks
from intframe_plugins.prediction_intervals.baselines import LinReg, Svr
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from support.methods import BUILT_IN
from support.problems import fan, problem


def flatten(model):
    slope = model.component(f"{model.outputs.first()}_slope")
    model.flat = pyo.Constraint(expr=slope[model.features.first()] == 0)


def whole(model):
    model.centre_intercept.domain = pyo.Integers


def subclass(parent, change=flatten):
    @dataclass(frozen=True)
    class Changed(parent):
        def build(self, problem):
            model = super().build(problem)
            change(model)
            return model

    return Changed()


def test_a_changed_loss_is_not_recounted_as_the_old_one():
    def double(model):
        model.loss.expr = 2 * model.loss.expr

    posed = problem(*fan(30), budget=1.0)
    result, plain = (
        solve_checked(method, posed, open_session()) for method in (subclass(Svr, double), Svr())
    )
    assert (result.status, result.bound) == (Status.OPTIMAL, pytest.approx(2 * plain.objective))


@pytest.mark.parametrize("read_first", [False, True])
@pytest.mark.parametrize("copy", [lambda m: m, lambda m: m.clone()], ids=["itself", "clone"])
def test_a_changed_value_of_an_output_is_kept_whether_or_not_its_terms_were_read(copy, read_first):
    posed = problem(*fan(30), budget=1.0)
    model = Surrogate().build(posed)
    if read_first:
        assert model.centre[0].polynomial_degree() == 1
    model.centre[0] = 100
    model = copy(model)
    result = open_session().solve_model(model, posed)
    assert model.hinge[0].value > 90
    assert pyo.value(model.centre[1]) == pytest.approx(posed.design[1] @ result.coefficients[0])


def test_a_proof_about_a_changed_objective_gives_no_bound_on_the_loss():
    def tilt(model):
        model.objective.expr += 0.2 * model.centre_intercept

    result = solve_checked(subclass(Svr, tilt), problem(*fan(30), budget=1.0), open_session())
    assert (result.status, result.bound) == (Status.OPTIMAL, None)


@dataclass(frozen=True)
class Delegates(LinReg):
    def solve(self, problem, session):
        return session.solve(LinReg(), replace(problem, amend=None))


@dataclass(frozen=True)
class SolvesAnotherModel(LinReg):
    def solve(self, problem, session):
        return session.solve_model(LinReg().build(problem), problem)


@dataclass(frozen=True)
class CallsItsBuild(LinReg):
    def solve(self, problem, session):
        return replace(session.solve_model(self.build(problem), problem), details={"steps": 2})


@pytest.mark.parametrize("parent", [Delegates, SolvesAnotherModel, CallsItsBuild])
def test_a_plugins_own_solve_is_refused_if_it_ignores_the_users_function(parent):
    with pytest.raises(PluginError, match=r"^The method linreg .* breaks the Pyomo model.*model_changed"):
        IntervalPredictor(parent, budget=1, l2=0, constraints=flatten).fit(*fan(30, 2))


@pytest.mark.parametrize("parent", [Delegates, SolvesAnotherModel])
def test_a_plugins_own_solve_is_refused_if_it_ignores_a_subclass(parent):
    with pytest.raises(PluginError, match="breaks the Pyomo model"):
        solve_checked(subclass(parent), problem(*fan(30, 2), budget=1.0), open_session())


def test_a_plugins_own_solve_is_used_if_it_knows_the_change():
    result = solve_checked(subclass(CallsItsBuild), problem(*fan(30, 2), budget=1.0), open_session())
    assert (result.coefficients[0, 1], result.details) == (pytest.approx(0, abs=1e-8), {"steps": 2})


@dataclass(frozen=True)
class ClosedForm(LinReg):
    def solve(self, problem, session):
        draft = Result(
            ("centre",), np.linalg.lstsq(problem.design, problem.y)[0][None], 0, Status.OPTIMAL, "own"
        )
        return replace(draft, objective=self.objective(problem, draft))


@dataclass(frozen=True)
class OnlyClosedForm(Method):
    name, task, takes = "closed", LinReg.task, LinReg.takes

    def solve(self, problem, session):
        return ClosedForm().solve(problem, session)


@pytest.mark.parametrize("parent", [ClosedForm, Delegates])
def test_a_solve_that_ignores_a_changed_objective_loses_its_proof(parent):
    def tilt(model):
        model.objective.expr += 0.2 * model.centre_intercept

    result = solve_checked(subclass(parent, tilt), problem(*fan(30), budget=1.0), open_session())
    assert (result.status, result.bound) == (Status.FEASIBLE, None)
    assert "not proved optimal for the changed" in result.notes[-1]


@pytest.mark.parametrize("method", [ClosedForm, OnlyClosedForm])
def test_a_solve_that_ignores_text_constraints_is_refused(method):
    with pytest.raises(InputError, match=r"cannot keep the constraint 'centre\[x1\] >= 5'.* solve\(\)"):
        IntervalPredictor(method, budget=1, l2=0, constraints="centre[x1] >= 5").fit(*fan(30))


def test_a_named_solver_that_cannot_take_the_change_refuses():
    with pytest.raises(InputError, match=r"interior-point cannot take .* Try solver='auto'"):
        IntervalPredictor(subclass(Surrogate, whole), budget=3, l2=0, solver="interior-point").fit(*fan(30))


def test_a_check_of_constraints_that_has_no_model_to_check_is_skipped():
    outcomes = {check.name: check for check in run_checks(BUILT_IN["tobit"])}
    assert outcomes["keeps its constraints"].outcome == "skipped"
    assert "no Pyomo model" in outcomes["keeps its constraints"].detail
