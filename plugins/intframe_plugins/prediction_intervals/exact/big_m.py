"""The 0/1 problem as a mixed-integer program, and its big-M: how far out a missed row may lie."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from intframe.contract import Array, Problem, add_linear, as_fraction, mean, minimise, new_model, pyo
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch, outside

_MAX_M = 1e7
"""A row that the best model misses by more than this is given up from the start."""


def big_m_for(search: IntervalSearch, *others: Array) -> Array:
    """(m,) an M with room for the best model and for these others. It may cut off any better one.

    It is twice their own misses, plus the targets' usual range, which counts more for far-off features.
    """
    problem = search.problem
    spread = max(float(np.quantile(problem.upper, 0.8) - np.quantile(problem.lower, 0.2)), 1.0)
    leverage = np.sqrt(np.square(search.scaling.design).mean(axis=1))
    distances = np.maximum([outside(problem, model) for model in (search.coefficients, *others)], 0)
    big_m = np.minimum(2 * distances.max(axis=0) + 4 * spread * np.maximum(leverage, 1), _MAX_M)
    return np.where(distances[0] > _MAX_M, np.inf, big_m)


def big_m_model(problem: Problem, big_m: Array | float) -> pyo.ConcreteModel:
    """Eq. 9 or Eq. 10, where a missed row lies at most `big_m` outside its interval.

    An infinite M gives the row up from the start.
    """
    model, furthest = new_model(problem), np.broadcast_to(big_m, len(problem))
    centre = add_linear(model, problem, "centre")
    width = add_linear(model, problem, "width")
    model.missed = pyo.Var(model.rows, within=pyo.Binary)

    @model.Constraint(model.rows)
    def under_upper_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(furthest[i]):
            return model.missed[i] == 1
        return problem.upper[i] <= centre[i] + width[i] / 2 + furthest[i] * model.missed[i]

    @model.Constraint(model.rows)
    def over_lower_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(furthest[i]):
            return model.missed[i] == 1
        return problem.lower[i] >= centre[i] - width[i] / 2 - furthest[i] * model.missed[i]

    model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)

    if problem.coverage is None:
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, mean(problem, model.missed))
    else:
        allowed = float(1 - as_fraction(problem.coverage))
        model.coverage = pyo.Constraint(expr=mean(problem, model.missed) <= allowed)
        minimise(model, problem, mean(problem, width))
    return model
