"""Checking one solver's answer against the statement that it was given. No status is taken on trust."""

from dataclasses import replace

import numpy as np

from intframe.contract import Job, Piecewise, PluginError, Problem, Result, SolveError, Status, setting
from intframe.contract.modelling import TOLERANCE


def checked_answer(job: Job, result: Result) -> Result:
    """A solver's result, if it keeps the constraints of the statement that was solved."""
    result, piecewise = well_formed(result, job.problem), job.piecewise
    if piecewise is None:
        broken = job.matrices().broken()
    else:
        result = _with_scalars(result, piecewise, job)
        if result.status is Status.FEASIBLE and result.outputs == ("centre", "width"):
            result = _repaired(result, piecewise, job.problem)
        slack = TOLERANCE * max(1, job.problem.budget or 0) + 1e-13 * np.abs(result.coefficients).max()
        violation = piecewise.violation(job.problem, result.coefficients)
        broken = None if violation <= slack else f"a constraint by {violation:.2g}"
    if broken:
        if job.remaining():
            raise SolveError(f"The solver {result.solver} broke {broken}.")
        raise SolveError(
            f"The solver {result.solver} ran out of time while its answer still broke {broken}. "
            f"Allow more time with {setting('time_limit')}, or give fewer rows."
        )
    return result


def gap_is_closed(value: float, bound: float) -> bool:
    """Whether a dual bound proves that a value, summed over the rows, is optimal."""
    return bool(value - bound <= TOLERANCE * max(abs(value), 1))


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
    centre, width = result.coefficients.copy()
    if piecewise.nonnegative:
        width[0] -= min((problem.design @ width).min(), 0)
    spent = problem.mean(np.maximum(problem.design @ width, 0))
    if problem.budget is not None and spent > problem.budget:
        width *= problem.budget / spent
    coefficients = np.array([centre, width])
    return replace(result, coefficients=coefficients, objective=piecewise.loss(problem, coefficients))
