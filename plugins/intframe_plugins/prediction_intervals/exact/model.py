"""The 0/1 problem as a mixed-integer program."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from intframe.contract import Problem, add_linear, as_fraction, mean, minimise, new_model
from intframe_plugins.prediction_intervals.exact.big_m import BigM

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

EDGES = ("under_upper_edge", "over_lower_edge")
"""The constraints that hold the M."""


def big_m_model(problem: Problem, big_m: BigM) -> ConcreteModel:
    """Eq. 9 or Eq. 10, where a missed row lies within its M of the interval."""
    import pyomo.environ as pyo

    model = new_model(problem)
    centre = add_linear(model, problem, "centre")
    width = add_linear(model, problem, "width")
    model.missed = pyo.Var(model.rows, within=pyo.Binary)

    @model.Constraint(model.rows)
    def under_upper_edge(model: ConcreteModel, i: int) -> Any:
        if math.isinf(big_m.above[i]):
            return model.missed[i] == 1
        return problem.upper[i] <= centre[i] + width[i] / 2 + big_m.above[i] * model.missed[i]

    @model.Constraint(model.rows)
    def over_lower_edge(model: ConcreteModel, i: int) -> Any:
        if math.isinf(big_m.below[i]):
            return model.missed[i] == 1
        return problem.lower[i] >= centre[i] - width[i] / 2 - big_m.below[i] * model.missed[i]

    model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)

    if problem.coverage is None:
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, mean(problem, model.missed))
    else:
        allowed = float(1 - as_fraction(problem.coverage))
        model.coverage = pyo.Constraint(expr=mean(problem, model.missed) <= allowed)
        minimise(model, problem, mean(problem, width))
    return model
