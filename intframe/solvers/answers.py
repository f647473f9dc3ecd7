"""Checking one solver's answer against the statement that it solved. No status is taken on trust."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import Job, PluginError, Problem, Result, SolveError, Status

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

TOLERANCE = 1e-6
"""How far a constraint may be broken, in scaled units."""


def checked_answer(job: Job, result: Result) -> Result:
    """A solver's result, if it keeps the constraints of the statement that was solved."""
    result = well_formed(result, job.problem)
    if job.piecewise is None:
        broken = _broken_constraint(job.model)
    else:
        result = _with_scalars(result, job)
        if result.status is Status.FEASIBLE and result.outputs == ("centre", "width"):
            result = _repaired(result, job)
        slack = TOLERANCE * max(1, job.problem.budget or 0) + 1e-13 * np.abs(result.coefficients).max()
        violation = job.piecewise.violation(job.problem, result.coefficients)
        if job.piecewise.constraints:
            violation = max(violation, job.piecewise.constraints.violation(result.coefficients))
        broken = None if violation <= slack else f"a constraint by {violation:.2g}"
    if broken:
        cause = "ran out of time while its answer still broke" if not job.remaining() else "broke"
        raise SolveError(f"The solver {result.solver} {cause} {broken}.")
    return result


def gap_is_closed(value: float, bound: float) -> bool:
    """Whether a dual bound proves that a value, summed over the rows, is optimal."""
    return value - bound <= TOLERANCE * max(abs(value), 1)


def well_formed(result: object, problem: Problem) -> Result:
    """What a plugin returned, if it is a result with finite coefficients of the right shape."""
    if not isinstance(result, Result):
        raise PluginError(f"solve() returned {type(result).__name__}, not a Result.")
    shape = (len(result.outputs), problem.design.shape[1])
    if np.shape(result.coefficients) != shape:
        raise PluginError(f"The coefficients have the shape {np.shape(result.coefficients)}, not {shape}.")
    if not np.isfinite(result.coefficients).all():
        raise SolveError(f"The solver {result.solver} gave coefficients that are not finite.")
    return result


def _with_scalars(result: Result, job: Job) -> Result:
    """The result with the statement's scalars, which a Pyomo model may hold as plain variables."""
    assert job.piecewise is not None
    names = job.piecewise.outputs[len(result.outputs) :]
    if not names:
        return result
    scalars = np.zeros((len(names), result.coefficients.shape[1]))
    for row, name in zip(scalars, names, strict=True):
        if job.model.component(name) is None:
            raise PluginError(f"piecewise() has the output {name}, and build() has no variable of that name.")
        row[0] = job.model.component(name)()
    return replace(
        result, outputs=job.piecewise.outputs, coefficients=np.vstack([result.coefficients, scalars])
    )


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
