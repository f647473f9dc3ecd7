"""Running a method, and checking its result against the data and against its Pyomo model."""

import math
from dataclasses import replace
from typing import cast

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
from intframe.contract.edges import centre_and_width
from intframe.solvers.answers import TOLERANCE, well_formed
from intframe.solvers.session import SolverSession, Usage
from intframe.solvers.threads import highs_threads_released

_TRIAL_SECONDS = 2.0
"""For each solve that looks for a conflict. One that runs out of time counts as feasible."""


@highs_threads_released()
def solve_checked(method: Method, problem: Problem, session: Session) -> Result:
    """Run a method, and return a checked answer to the model that `to_pyomo` gives."""
    try:
        return _solve(method, problem, cast(SolverSession, session))
    except InfeasibleError:
        if problem.constraints is None:
            raise
        raise _name_the_conflict(method, problem, problem.constraints, cast(SolverSession, session)) from None


def _solve(method: Method, problem: Problem, session: SolverSession) -> Result:
    usage = Usage()
    watched = replace(session, usage=usage)
    result = well_formed(method.solve(problem, watched), problem)
    if method.model_changed(problem) and type(method) not in usage.methods:
        # The method's own solve never asked for the changed model. One that calls its own build has seen
        # a subclass's change, but never the user's.
        aware = usage.models and problem.amend is None and watched.admits(method, problem, result)
        result = result if aware else watched.solve(method, problem)
    if not usage.methods and _broken(method, problem, result):  # its own solve knows nothing of them
        if type(method).build is Method.build:
            raise PluginError(
                "Its answer breaks the side constraints, which solve() must read from the problem."
            )
        result = watched.solve(method, problem)
    result = checked_result(method, problem, result)
    # A proof about a changed objective bounds nothing about the loss, which is what is reported.
    changed = method.model_changed(problem) and any(m.objective.expr is not m.loss for m in usage.models)
    return replace(result, bound=None) if changed else result


def _name_the_conflict(
    method: Method, problem: Problem, constraints: LinearConstraints, session: SolverSession
) -> InfeasibleError:
    """The error that names the side constraints without which the method would have an answer."""

    def infeasible(kept: LinearConstraints) -> bool:
        brief = session.automatic().at_least(_TRIAL_SECONDS).within(_TRIAL_SECONDS)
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


def _broken(method: Method, problem: Problem, result: Result) -> str | None:
    """The side constraint that the result breaks the most, if it breaks any."""
    if problem.constraints is None:
        return None
    intervals = method.task is Task.PREDICTION_INTERVALS
    coefficients = centre_and_width(result, problem.budget) if intervals else result.coefficients
    slack = problem.constraints.slack(coefficients) / max(np.abs(coefficients).max(), 1)
    return problem.constraints.names[slack.argmin()] if slack.min() < -TOLERANCE else None


def checked_result(method: Method, problem: Problem, result: Result) -> Result:
    """A method's result, with its objective and its budget recounted from the data."""
    broken = _broken(method, problem, result)
    if broken:
        raise InputError(
            f"The method {method.name} cannot keep the constraint {broken!r}, because it sets those "
            "coefficients outside its optimisation. Use another method."
        )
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
            doubt = "The solver's objective differs from a recount on the data, so it is not taken as proved."
            result = replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, doubt))
        result = replace(result, objective=recount)
    return replace(result, bound=_valid_bound(result, problem))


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
    """Refuse a result that overspends, and take a solver's last digits off the widths."""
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
