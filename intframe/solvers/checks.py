"""Checking answers against the data. No solver's status is taken on trust, and no method's.

`checked_answer` holds one solve to the statement that the solver was given. `checked_result` holds what a
method makes of its solves to the user's problem.
"""

import math
from dataclasses import replace

import numpy as np

from intframe.contract import Job, Method, Piecewise, Problem, Result, Status, Task
from intframe.contract.errors import InputError, PluginError, SolveError, setting
from intframe.contract.modelling import TOLERANCE
from intframe.contract.result import centre_and_width

_INTERVAL = ("centre", "width")


def checked_answer(job: Job, result: Result) -> Result:
    """A solver's result, if it keeps the constraints of the statement that was solved."""
    _check_form(result, job.problem)
    if (piecewise := job.piecewise) is None:
        broken = job.matrices().broken()
    else:
        result = _with_scalars(result, piecewise, job)
        if result.status is Status.FEASIBLE and result.outputs == _INTERVAL:
            result = _repaired(result, piecewise, job.problem)
        slack = TOLERANCE * max(1, job.problem.budget or 0) + 1e-13 * np.abs(result.coefficients).max()
        violation = piecewise.violation(job.problem, result.coefficients)
        broken = None if violation <= slack else f"a constraint by {violation:.2g}"
    if broken:
        remedy = "" if job.remaining() else f" It ran out of time: raise {setting('time_limit')}."
        raise SolveError(f"The solver {result.solver} broke {broken}.{remedy}")
    return result


def checked_result(method: Method, problem: Problem, result: Result) -> Result:
    """A method's result with its objective recounted. Prediction intervals become a centre and a width."""
    _check_form(result, problem)
    if method.task is Task.PREDICTION_INTERVALS:
        _check_side_constraints(method, problem, centre_and_width(result, problem.budget))
        result = _recounted(method, problem, _within_budget(result, problem, 10 * TOLERANCE))
        return replace(result, outputs=_INTERVAL, coefficients=centre_and_width(result, problem.budget))
    wanted = len(problem.classes) if len(problem.classes) > 2 else 1
    if len(result.outputs) < wanted or np.abs(result.coefficients[wanted:, 1:]).max(initial=0.0) > 1e-9:
        raise PluginError(f"The number of outputs is {len(result.outputs)}, and must be {wanted} here.")
    _check_side_constraints(method, problem, result.coefficients[:wanted])
    result = _recounted(method, problem, result)  # with any scalars, which the model does not keep
    return replace(result, outputs=result.outputs[:wanted], coefficients=result.coefficients[:wanted])


def without_proof(result: Result, reason: str) -> Result:
    """The result with no claim to be optimal, and a warning that says why."""
    return replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, reason))


def _check_form(result: object, problem: Problem) -> None:
    if not isinstance(result, Result):
        raise PluginError(f"solve() returned {type(result).__name__}, not a Result.")
    shape = (len(result.outputs), problem.design.shape[1])
    if np.shape(result.coefficients) != shape:
        raise PluginError(f"The coefficients have the shape {np.shape(result.coefficients)}, not {shape}.")
    if not np.isfinite(result.coefficients).all():
        raise SolveError(f"The solver {result.solver} gave coefficients that are not finite.")


def _with_scalars(result: Result, piecewise: Piecewise, job: Job) -> Result:
    """The result with the statement's scalars, which a Pyomo model may hold as plain variables."""
    for name in piecewise.outputs[len(result.outputs) :]:
        if job.model.component(name) is None:
            raise PluginError(f"piecewise() has the output {name}, and build() has no variable of that name.")
        row = job.model.component(name)() * np.eye(1, result.coefficients.shape[1])
        coefficients = np.vstack([result.coefficients, row])
        result = replace(result, outputs=(*result.outputs, name), coefficients=coefficients)
    return result


def _repaired(result: Result, piecewise: Piecewise, problem: Problem) -> Result:
    """An unfinished answer with its widths lifted to 0 and shrunk to the budget."""
    coefficients = result.coefficients.copy()
    if piecewise.nonnegative:
        coefficients[1, 0] -= min((problem.design @ coefficients[1]).min(), 0)
    result = _within_budget(replace(result, coefficients=coefficients), problem, math.inf)
    return replace(result, objective=piecewise.loss(problem, result.coefficients))


def _within_budget(result: Result, problem: Problem, excess: float) -> Result:
    """Scale the widths down to the budget, and refuse them if they pass it by more than a relative excess."""
    if problem.budget is None:
        return result
    spent = problem.mean(np.maximum(problem.design @ centre_and_width(result, problem.budget)[1], 0))
    if spent > problem.budget + excess * max(problem.budget, 1):
        raise SolveError(
            f"The answer has a mean width of {spent * problem.unit:g}, "
            f"which breaks the budget of {problem.budget * problem.unit:g}."
        )
    if spent <= problem.budget:
        return result
    factors = [[problem.budget / spent if name == "width" else 1.0] for name in result.outputs]
    return replace(result, coefficients=result.coefficients * factors)


def _check_side_constraints(method: Method, problem: Problem, coefficients: np.ndarray) -> None:
    """Refuse coefficients that break a side constraint, and name the one that they break the most."""
    if problem.constraints is None:
        return
    slack = problem.constraints.slack(coefficients) / max(np.abs(coefficients).max(), 1)
    if slack.min() < -TOLERANCE:
        raise InputError(
            f"The method {method.name} cannot keep the constraint "
            f"{problem.constraints.names[slack.argmin()]!r}, because it sets those coefficients outside its "
            "optimisation. Use another method, or have its solve() keep problem.constraints."
        )


def _recounted(method: Method, problem: Problem, result: Result) -> Result:
    """The result with the objective that the data gives, and with a bound only if that is valid."""
    # A recount that was written for another model may count another loss.
    counter = "piecewise" if type(method).objective is Method.objective else "objective"
    recount = None if method.model_changed(problem, counter) else method.objective(problem, result)
    objective = result.objective if recount is None else recount
    slack = TOLERANCE * max(abs(objective), 1)
    if result.status is Status.OPTIMAL and abs(objective - result.objective) > slack:
        reason = "The solver's objective differs from a recount on the data, so it is not taken as proved."
        result = without_proof(result, reason)
    bound = objective if result.status is Status.OPTIMAL else result.bound
    # A proof about the penalised objective bounds nothing about the reported one.
    if problem.penalised or bound is None or not -math.inf < bound <= objective + slack:
        return replace(result, objective=objective, bound=None)
    return replace(result, objective=objective, bound=min(bound, objective))
