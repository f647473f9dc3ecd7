"""Checking answers against the data. No solver's status is taken on trust."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import Job, Method, PluginError, Problem, Result, Session, SolveError, Status, Task
from intframe.contract.edges import centre_and_width

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

TOLERANCE = 1e-6
"""How far a constraint may be broken, in scaled units."""


def solve_checked(method: Method, problem: Problem, session: Session) -> Result:
    """Run a method, and recount its objective and its budget from the data."""
    result = _well_formed(method.solve(problem, session), problem)
    if method.task is Task.PREDICTION_INTERVALS:
        result = _within_budget(result, problem)
    elif len(result.outputs) != (wanted := len(problem.classes) if len(problem.classes) > 2 else 1):
        raise PluginError(f"The number of outputs is {len(result.outputs)}, and must be {wanted} here.")

    recount = method.objective(problem, result)
    if recount is not None:
        slack = TOLERANCE * max(abs(recount), 1)
        if result.status is Status.OPTIMAL and abs(recount - result.objective) > slack:
            doubt = "The solver's objective differs from a recount on the data, so it is not taken as proved."
            result = replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, doubt))
        result = replace(result, objective=recount)
    return replace(result, bound=_valid_bound(result, problem))


def checked_answer(job: Job, result: Result) -> Result:
    """A solver's result, if it keeps the constraints of the statement that was solved."""
    result = _well_formed(result, job.problem)
    if job.piecewise is None:
        broken = _broken_constraint(job.model)
    else:
        if result.status is Status.FEASIBLE and result.outputs == ("centre", "width"):
            result = _repaired(result, job)
        slack = TOLERANCE * max(1, job.problem.budget or 0) + 1e-13 * np.abs(result.coefficients).max()
        violation = job.piecewise.violation(job.problem, result.coefficients)
        broken = None if violation <= slack else f"a constraint by {violation:.2g}"
    if broken:
        cause = "ran out of time while its answer still broke" if not job.remaining() else "broke"
        raise SolveError(f"The solver {result.solver} {cause} {broken}.")
    return result


def _well_formed(result: object, problem: Problem) -> Result:
    if not isinstance(result, Result):
        raise PluginError(f"solve() returned {type(result).__name__}, not a Result.")
    shape = (len(result.outputs), problem.design.shape[1])
    if np.shape(result.coefficients) != shape:
        raise PluginError(f"The coefficients have the shape {np.shape(result.coefficients)}, not {shape}.")
    if not np.isfinite(result.coefficients).all():
        raise SolveError(f"The solver {result.solver} gave coefficients that are not finite.")
    return result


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
    spent = problem.mean(np.maximum(problem.design @ width, 0))
    if spent > problem.budget + 10 * TOLERANCE * max(problem.budget, 1):
        raise SolveError(
            f"The answer has a mean width of {spent * problem.unit:g}, "
            f"which breaks the budget of {problem.budget * problem.unit:g}."
        )
    if spent <= problem.budget or "width" not in result.outputs:
        return result
    factors = [[problem.budget / spent if name == "width" else 1.0] for name in result.outputs]
    return replace(result, coefficients=result.coefficients * factors)


def _repaired(result: Result, job: Job) -> Result:
    """An unfinished answer with its widths lifted to 0 and shrunk to the budget."""
    assert job.piecewise is not None
    problem, (centre, width) = job.problem, result.coefficients.copy()
    if job.piecewise.nonnegative:
        width[0] -= min((problem.design @ width).min(), 0)
    spent = problem.mean(np.maximum(problem.design @ width, 0))
    if problem.budget is not None and spent > problem.budget:
        width *= problem.budget / spent
    coefficients = np.array([centre, width])
    return replace(result, coefficients=coefficients, objective=job.piecewise.loss(problem, coefficients))


def _broken_constraint(model: ConcreteModel) -> str | None:
    import pyomo.environ as pyo

    for variable in model.component_data_objects(pyo.Var):
        if variable.value is None:
            raise PluginError("The solver did not leave its answer in the model's variables.")
        fraction = abs(variable.value - round(variable.value)) if variable.is_integer() else 0
        if max(_outside(variable, variable.value), fraction) > TOLERANCE:
            return f"the domain of {variable.name}"
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        excess = _outside(constraint, pyo.value(constraint.body))
        if excess > TOLERANCE and excess > TOLERANCE + 1e-7 * _magnitude(constraint):
            return f"the constraint {constraint.name} by {excess:.2g}"
    return None


def _outside(component: Any, value: float) -> float:
    lower, upper = component.lb, component.ub
    return float(max(0 if lower is None else lower - value, 0 if upper is None else value - upper))


def _magnitude(constraint: Any) -> float:
    """The size of the continuous terms, whose rounding a constraint cannot be blamed for."""
    from pyomo.repn import generate_standard_repn

    terms = generate_standard_repn(constraint.body, quadratic=False)
    pairs = zip(terms.linear_coefs, terms.linear_vars, strict=True)
    return float(sum(abs(number * v.value) for number, v in pairs if v.is_continuous()))
