"""Helpers for writing a method's Pyomo model, and for reading the answer out of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract.piecewise import Penalty
from intframe.contract.problem import Array, Problem
from intframe.contract.result import Result, Status


class _LazyPyomo:
    """``pyomo.environ``, imported on first use.

    Every fit imports every installed method, and most fits build no Pyomo model. This spares them the import.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyomo.environ"), name)


if TYPE_CHECKING:
    import pyomo.environ as pyo
else:
    pyo = _LazyPyomo()

TOLERANCE = 1e-6
"""How far a constraint may be broken, in scaled units."""


def gap_is_closed(value: float, bound: float) -> bool:
    """Whether a dual bound proves that a value, summed over the rows, is optimal."""
    return bool(value - bound <= TOLERANCE * max(abs(value), 1))


def new_model(problem: Problem) -> pyo.ConcreteModel:
    """Start a method's Pyomo model.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    pyomo.environ.ConcreteModel
        Empty but for the sets ``rows`` (from 0), ``features`` (by name) and ``outputs``.

    Examples
    --------
    >>> problem = Problem(np.array([[1.0, -1.0], [1.0, 1.0]]), ("age",), np.ones(2))
    >>> model = new_model(problem)
    >>> list(model.rows), list(model.features)
    ([0, 1], ['age'])
    """
    model = pyo.ConcreteModel()
    model.rows = pyo.Set(initialize=range(len(problem)))
    model.features = pyo.Set(initialize=problem.names, dimen=1)
    model.outputs = pyo.Set(dimen=1)
    return model


def add_linear(model: pyo.ConcreteModel, problem: Problem, name: str) -> pyo.Expression:
    """Add a linear output, with the variables ``<name>_intercept`` and ``<name>_slope[feature]``.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
        From `new_model`.
    problem : Problem
    name : str
        The output's name, such as ``centre``.

    Returns
    -------
    pyomo.environ.Expression
        The output's value on each row, which is also ``model.<name>``.

    Examples
    --------
    >>> problem = Problem(np.array([[1.0, -1.0], [1.0, 2.0]]), ("age",), np.ones(2))
    >>> centre = add_linear(new_model(problem), problem, "centre")
    >>> print(centre[1].expr)
    centre_intercept + 2.0*centre_slope[age]
    """
    from intframe.contract.output_value import OutputValue

    model.outputs.add(name)
    model.add_component(f"{name}_intercept", pyo.Var())
    model.add_component(f"{name}_slope", pyo.Var(model.features))
    model.add_component(name, output := pyo.Expression(model.rows, initialize={}))
    variables = output_variables(model, name)
    values = [OutputValue(output, i, partial(dot, problem.design[i], variables)) for i in model.rows]
    # The compiler knows an output's values by these, and so need not read their terms.
    model.output_rows = getattr(model, "output_rows", {}) | {name: (problem.design, values)}
    return output


def dot(numbers: Array, variables: list[Any]) -> Any:
    """Build a linear expression, three times faster than `sum` does.

    Parameters
    ----------
    numbers : ndarray of shape (n,)
    variables : list of Pyomo variables

    Returns
    -------
    Pyomo expression
        The sum of each number times its variable.
    """
    pairs = zip(without_residue(numbers).tolist(), variables, strict=True)
    return pyo.expr.LinearExpression(list(map(pyo.expr.MonomialTermExpression, pairs)))


def without_residue(numbers: Array) -> Array:
    """Centring leaves residue such as 1e-17 in place of 0, which ruins some solvers' scaling."""
    return np.where(np.abs(numbers) < 1e-13, 0.0, numbers)


def mean(problem: Problem, values: Any) -> Any:
    """Take the weighted mean over the rows.

    Parameters
    ----------
    problem : Problem
    values : Pyomo variable or expression indexed by rows, or list
        One term for each row.

    Returns
    -------
    Pyomo expression

    Examples
    --------
    >>> problem = Problem(np.ones((2, 1)), (), weights=np.array([1.0, 3.0]))
    >>> mean(problem, [4, 8])
    7.0
    """
    model = values.model() if hasattr(values, "model") else None
    if model is not None and values.name in getattr(model, "output_rows", ()):
        return dot(problem.shares @ model.output_rows[values.name][0], output_variables(model, values.name))
    return sum(share * values[i] for i, share in enumerate(problem.shares.tolist()))


def minimise(
    model: pyo.ConcreteModel, problem: Problem, loss: Any, penalties: Sequence[Penalty] = ()
) -> None:
    """Set ``model.loss``, and ``model.objective`` as the loss plus the penalty on every output's slopes.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
        With all of its outputs added.
    problem : Problem
        Gives ``l1`` and ``l2``.
    loss : Pyomo expression
        What a fit reports as its objective.
    penalties : sequence of Penalty, optional
        What is penalised, if not each output alike.
    """
    named = {penalty.name: penalty for penalty in penalties or Penalty.on_each(list(model.outputs))}

    def slope(name: str, feature: str) -> Any:
        mix = zip(named[name].mix, model.outputs, strict=True)
        return sum(share * model.component(f"{output}_slope")[feature] for share, output in mix if share)

    model.loss = pyo.Expression(expr=loss)
    total, pairs = model.loss, [(name, feature) for name in named for feature in model.features]
    if problem.l2:
        total = total + problem.l2 / 2 * sum(named[name].factor * slope(name, j) ** 2 for name, j in pairs)
    if problem.l1:
        model.slope_size = pyo.Var(list(named), model.features, within=pyo.NonNegativeReals)

        @model.Constraint(list(named), model.features, [-1, 1])
        def size_of_slope(model: pyo.ConcreteModel, name: str, feature: str, sign: int) -> Any:
            return model.slope_size[name, feature] >= sign * slope(name, feature)

        total = total + problem.l1 * sum(named[name].factor * model.slope_size[name, j] for name, j in pairs)
    model.objective = pyo.Objective(expr=total)


def set_coefficients(model: pyo.ConcreteModel, coefficients: Array) -> None:
    """Put coefficients into the model's variables, as part of a warm start.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
    coefficients : ndarray of shape (outputs, 1 + d)
    """
    for name, values in zip(model.outputs, coefficients.tolist(), strict=True):
        for variable, value in zip(output_variables(model, name), values, strict=True):
            variable.set_value(value, skip_validation=True)
    for index, size in (model.component("slope_size") or {}).items():
        size.set_value(0.0)  # which leaves the slope itself as the constraint's body
        size.set_value(abs(model.size_of_slope[*index, 1]()))


def read_result(model: pyo.ConcreteModel, solver: str, status: Status, bound: float | None = None) -> Result:
    """Read the answer out of a solved model. A variable that no constraint mentions is taken as 0.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
    solver : str
        The name of the solver that ran.
    status : Status
    bound : float, optional
        The solver's dual bound on the objective.

    Returns
    -------
    Result
    """
    for variable in model.component_data_objects(pyo.Var):
        if variable.value is None:
            variable.set_value(float(np.clip(0.0, variable.lb, variable.ub)), skip_validation=True)
    values = [[v.value for v in output_variables(model, name)] for name in model.outputs]
    # Pyomo's convention: a solver leaves each constraint's dual value in the suffix `dual`.
    known, added = model.component("dual") or {}, user_constraints(model)
    duals = {name: float(known[each] * by) for name, (each, by) in added.items() if each in known}
    loss = float(pyo.value(model.loss))
    return Result(tuple(model.outputs), np.array(values, float), loss, status, solver, bound, duals=duals)


def user_constraints(model: pyo.ConcreteModel) -> dict[str, tuple[Any, float]]:
    """By its text or its name, each constraint that the user has added, and what it was multiplied by."""
    return getattr(model, "user_constraints", {})


def output_variables(model: pyo.ConcreteModel, name: str) -> list[Any]:
    """An output's intercept and slopes."""
    return [model.component(f"{name}_intercept"), *model.component(f"{name}_slope").values()]
