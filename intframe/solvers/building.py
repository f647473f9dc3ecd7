"""The Pyomo model that a fit answers to: the method's own, with the user's changes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from intframe.contract import InputError, LinearConstraints, Method, Problem, dot
from intframe.contract.modelling import check_model, output_variables

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

MAX_MODEL_CELLS = 20_000_000
"""The most rows times columns for which a Pyomo model is built. Each takes some 200 bytes."""


def built_model(method: Method, problem: Problem) -> ConcreteModel:
    """The method's model with the side constraints, checked to be one that an answer can be read from."""
    if problem.design.size > MAX_MODEL_CELLS:
        raise InputError(
            f"A Pyomo model of {len(problem):,} rows and {len(problem.names):,} features is past the limit "
            f"of {MAX_MODEL_CELLS:,} cells. Use fewer rows or features, or a method with a fast path."
        )
    model = method.build(problem)
    check_model(model)
    constraints = problem.constraints and problem.constraints.on(tuple(model.outputs), problem.budget)
    if constraints:
        _add_constraints(model, constraints)
    if problem.amend:
        problem.amend(model)
    return model


def _add_constraints(model: ConcreteModel, constraints: LinearConstraints) -> None:
    import pyomo.environ as pyo

    variables = [variable for name in model.outputs for variable in output_variables(model, name)]
    model.side_constraints = pyo.Constraint(constraints.names)
    for k, name in enumerate(constraints.names):
        body, lower, upper = (
            dot(constraints.matrix[k].ravel(), variables),
            constraints.lower[k],
            constraints.upper[k],
        )
        model.side_constraints[name] = body == lower if lower == upper else (lower, body, upper)
