"""What a Pyomo model asks of a solver."""

from __future__ import annotations

from typing import TYPE_CHECKING

from intframe.contract import setting
from intframe.contract.modelling import has_integers

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


def demands(model: ConcreteModel) -> dict[str, str]:
    """What the model has beyond a linear program, in words, by Pyomo's name for the capability."""
    import pyomo.environ as pyo

    found = {"integer": "integer variables"} if has_integers(model) else {}
    for kind in (pyo.Objective, pyo.Constraint):
        for each in model.component_data_objects(kind, active=True):
            degree = (each.expr if kind is pyo.Objective else each.body).polynomial_degree()
            if degree is None or degree > 2:
                found.setdefault("nonlinear", f"nonlinear terms, as in {each.name}")
            elif degree == 2 and kind is pyo.Constraint:
                found.setdefault("quadratic_constraint", f"quadratic constraints, such as {each.name}")
            elif degree == 2:
                found["quadratic_objective"] = (
                    f"quadratic objective (the penalty is one, unless {setting('l2', 0)})"
                )
    for each in model.component_data_objects(pyo.SOSConstraint, active=True):
        found[f"sos{each.level}"] = f"special ordered sets, such as {each.name}"
    return found
