"""Checking answers. No solver's status and no method's objective is taken on trust.

`checked_answer` checks one solver's answer against the problem that it was given. `solve_checked` runs a
whole method, which may call several solvers, and checks its result against the data.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    InfeasibleError,
    InputError,
    IntframeError,
    Job,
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
from intframe.contract.modelling import output_variables
from intframe.contract.result import centre_and_width
from intframe.solvers.model import demands
from intframe.solvers.threads import highs_threads_released

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


_TRIAL_SECONDS = 2.0
"""For each solve that looks for a conflict. One that runs out of time counts as feasible."""

TOLERANCE = 1e-6
"""How far a constraint may be broken, in scaled units."""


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
    has_own_solve = type(method).solve is not Method.solve
    changed = method.model_changed(problem, "solve" if has_own_solve else "piecewise")
    if changed and not has_own_solve:
        model = session.build(method, problem)
        return _bound_on_loss(checked_result(method, problem, session.solve_model(model, problem)), model)
    result = checked_result(method, problem, well_formed(method.solve(problem, session), problem))
    if not changed:
        return result
    return _checked_against(session.build(method, problem), problem, result, session)


def _checked_against(model: ConcreteModel, problem: Problem, result: Result, session: Session) -> Result:
    """The result of a method's own `solve`, which may have ignored the change to its Pyomo model."""
    result = _bound_on_loss(result, model)
    # The session gives a linear or quadratic program to one of these, so no other's proof is about it.
    unproved = result.status is Status.OPTIMAL and result.solver not in ("highs", session.solver)
    if unproved and demands(model).keys() <= {"quadratic_objective"}:
        note = f"The answer of {result.solver} is not proved optimal for the changed Pyomo model."
        result = replace(result, status=Status.FEASIBLE, bound=None, notes=(*result.notes, note))
    if not admits(_linear_part(model), problem, result, session):
        raise PluginError(
            "Its answer breaks the Pyomo model, which a subclass or a function has changed. Where "
            "self.model_changed(problem) is true, solve() must return session.solve(self, problem)."
        )
    return result


def _bound_on_loss(result: Result, model: ConcreteModel) -> Result:
    """A proof about a changed objective bounds nothing about the loss, which is what is reported."""
    return result if model.objective.expr is model.loss else replace(result, bound=None)


def admits(model: ConcreteModel, problem: Problem, result: Result, session: Session) -> bool:
    """Whether the model has a feasible point with the result's coefficients. This alters the model."""
    import pyomo.environ as pyo

    named = dict(zip(result.outputs, result.coefficients, strict=True))
    model.pinned = pyo.ConstraintList()
    for name in named.keys() & set(model.outputs):
        for variable, value in zip(output_variables(model, name), named[name], strict=True):
            model.pinned.add((value - TOLERANCE, variable, value + TOLERANCE))
    model.objective.expr = 0
    try:
        session.automatic().at_least(SEARCH_SECONDS).solve_model(model, replace(problem, l2=0.0))
    except InfeasibleError:
        return False
    return True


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
        if max(_excess(variable, variable.value), fraction) > TOLERANCE:
            return f"the domain of {variable.name}"
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        excess = _excess(constraint, pyo.value(constraint.body))
        if excess > TOLERANCE and excess > TOLERANCE + 1e-7 * _magnitude(constraint):
            return f"the constraint {constraint.name} by {excess:.2g}"
    return None


def _excess(component: Any, value: float) -> float:
    lower, upper = component.lb, component.ub
    return float(max(0 if lower is None else lower - value, 0 if upper is None else value - upper))


def _magnitude(constraint: Any) -> float:
    """The size of a constraint's continuous terms, which sets the rounding error that it is allowed."""
    from pyomo.repn import generate_standard_repn

    terms = generate_standard_repn(constraint.body, quadratic=False)
    pairs = zip(terms.linear_coefs, terms.linear_vars, strict=True)
    return float(sum(abs(number * v.value) for number, v in pairs if v.is_continuous()))
