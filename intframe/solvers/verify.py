"""Running a whole method, which may call several solvers, and checking its result against the data."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    InfeasibleError,
    InputError,
    IntframeError,
    LinearConstraints,
    Method,
    PluginError,
    Problem,
    Result,
    Session,
    SolveError,
    Status,
    Task,
)
from intframe.contract.modelling import TOLERANCE
from intframe.contract.result import centre_and_width
from intframe.solvers.model import compiled
from intframe.solvers.session import MethodRun, SolverSession, reusing, well_formed
from intframe.solvers.threads import highs_threads_released

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


_TRIAL_SECONDS = 2.0
"""For each solve that looks for a conflict. One that runs out of time counts as feasible."""


def confirmed(
    search: Callable[[Session], tuple[Problem, Result]], session: Session
) -> tuple[Problem, Result]:
    """Run a search that reuses compiled models, and again without if its answer is not that of `build`."""
    shared = reusing(session)
    assert shared.models is not None
    try:
        problem, result = search(shared)
        if all(model.confirms(problem) for model in shared.models.values()):
            return problem, result
    except SolveError:
        if not any(model.served for model in shared.models.values()):
            raise
    return search(replace(shared, models=None))


@highs_threads_released()
def solve_checked(method: Method, problem: Problem, session: Session) -> Result:
    """Run a method, and return a checked answer to the model that `to_pyomo` gives."""
    try:
        return _solve(method, problem, session)
    except InfeasibleError:
        if problem.constraints is None:
            raise
        raise _conflict_error(method, problem, problem.constraints, session) from None


def _solve(method: Method, problem: Problem, session: Session) -> Result:
    assert isinstance(session, SolverSession)
    run = MethodRun(method, problem)
    answer = well_formed(method.solve(problem, replace(session, run=run)), problem)
    result, by_model = checked_result(method, problem, answer), False
    if run.job and run.result:
        by_model, kept = run.job.piecewise is None, answer.coefficients[: len(run.result.outputs)]
        if run.is_own and np.array_equal(kept, run.result.coefficients):  # The session has checked it.
            return _bound_on_loss(result, run.job.model) if by_model else result
    if not method.model_changed(problem):
        return result

    # The method's own `solve` may have ignored the change to its Pyomo model.
    model = session.build(method, problem)
    result = _bound_on_loss(result, model)
    if result.status is Status.OPTIMAL and not by_model and compiled(model).is_plain:
        note = f"The answer of {result.solver} is not proved optimal for the changed Pyomo model."
        result = replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, note))
    if not session.admits(_linear_part(model), problem, result):
        raise PluginError(
            "Its answer breaks the Pyomo model, which a subclass or a function has changed. Where "
            "self.model_changed(problem) is true, solve() must return session.solve(self, problem)."
        )
    return result


def _bound_on_loss(result: Result, model: ConcreteModel) -> Result:
    """A proof about a changed objective bounds nothing about the loss, which is what is reported."""
    return result if model.objective.expr is model.loss else replace(result, bound=None)


def _linear_part(model: ConcreteModel) -> ConcreteModel:
    """The model with only its linear constraints on continuous variables left active.

    The others may need a search or another solver, and a right answer may lie beyond a big M.
    """
    import pyomo.environ as pyo
    from pyomo.core.expr import identify_variables

    for each in model.component_data_objects(pyo.Constraint, active=True):
        integers = any(variable.is_integer() for variable in identify_variables(each.body))
        if integers or each.body.polynomial_degree() not in (0, 1):
            each.deactivate()
    for each in model.component_data_objects(pyo.SOSConstraint):
        each.deactivate()
    return model


def _conflict_error(
    method: Method, problem: Problem, constraints: LinearConstraints, session: Session
) -> InfeasibleError:
    """The error that names the side constraints without which the method would have an answer."""

    def infeasible(kept: LinearConstraints) -> bool:
        brief = reusing(session).automatic().at_least(_TRIAL_SECONDS).within(_TRIAL_SECONDS)
        try:
            _solve(method, replace(problem, constraints=kept if kept.names else None), brief)
        except IntframeError as error:
            return isinstance(error, InfeasibleError)
        return False

    names = constraints.conflict(infeasible)
    if not names:
        return InfeasibleError("No model meets the constraints, even without those given as text.")
    goal = "" if problem.budget is None else f" within the budget of {problem.budget * problem.unit:.4g}"
    added = ", with what the function adds" if problem.amend else ""
    involved = " together with ".join(map(repr, names))
    return InfeasibleError(
        f"No model of the method {method.name}{goal}{added} meets {involved}. "
        f"Loosen {'that constraint' if len(names) == 1 else 'one of these constraints'}."
    )


def checked_result(method: Method, problem: Problem, result: Result) -> Result:
    """A method's result, with its objective and its budget recounted from the data."""
    _check_side_constraints(method, problem, result)
    if method.task is Task.PREDICTION_INTERVALS:
        result = _within_budget(result, problem)
    elif len(result.outputs) != (wanted := len(problem.classes) if len(problem.classes) > 2 else 1):
        raise PluginError(f"The number of outputs is {len(result.outputs)}, and must be {wanted} here.")

    # A recount that was written for another model may count another loss.
    counter = "piecewise" if type(method).objective is Method.objective else "objective"
    recount = None if method.model_changed(problem, counter) else method.objective(problem, result)
    if recount is not None:
        slack = TOLERANCE * max(abs(recount), 1)
        if result.status is Status.OPTIMAL and abs(recount - result.objective) > slack:
            note = "The solver's objective differs from a recount on the data, so it is not taken as proved."
            result = replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, note))
        result = replace(result, objective=recount)
    return replace(result, bound=_valid_bound(result, problem))


def _check_side_constraints(method: Method, problem: Problem, result: Result) -> None:
    """Refuse a result that breaks a side constraint, and name the one that it breaks the most."""
    if problem.constraints is None:
        return
    intervals = method.task is Task.PREDICTION_INTERVALS
    coefficients = centre_and_width(result, problem.budget) if intervals else result.coefficients
    slack = problem.constraints.slack(coefficients) / max(np.abs(coefficients).max(), 1)
    if slack.min() < -TOLERANCE:
        raise InputError(
            f"The method {method.name} cannot keep the constraint "
            f"{problem.constraints.names[slack.argmin()]!r}, because it sets those coefficients outside its "
            "optimisation. Use another method, or have its solve() keep problem.constraints."
        )


def _valid_bound(result: Result, problem: Problem) -> float | None:
    """A proof about the penalised objective bounds nothing about the reported one."""
    if problem.penalised:
        return None
    if result.status is Status.OPTIMAL:
        return result.objective
    if result.bound is None or not math.isfinite(result.bound):
        return None
    refuted = result.bound > result.objective + TOLERANCE * max(abs(result.objective), 1)
    return None if refuted else min(result.bound, result.objective)


def _within_budget(result: Result, problem: Problem) -> Result:
    """Refuse a result over the budget, and scale the widths down if they exceed it only by rounding."""
    width = centre_and_width(result, problem.budget)[1]
    if problem.budget is None:
        return result
    spent = problem.mean(np.maximum(problem.outputs(width[None])[0], 0))
    if spent > problem.budget + 10 * TOLERANCE * max(problem.budget, 1):
        raise SolveError(
            f"The answer has a mean width of {spent * problem.unit:g}, "
            f"which breaks the budget of {problem.budget * problem.unit:g}."
        )
    if spent <= problem.budget or "width" not in result.outputs:
        return result
    factors = [[problem.budget / spent if name == "width" else 1.0] for name in result.outputs]
    return replace(result, coefficients=result.coefficients * factors)
