"""Quantile regression for each edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    Largest,
    Method,
    Piece,
    Piecewise,
    Problem,
    Takes,
    Task,
    add_linear,
    mean,
    minimise,
    new_model,
)

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class Quantile(Method):
    """Two quantile regressions with equal tails (QuantReg).

    With edges l and u, coverage c and pinball_t(r) = max(t r, (t - 1) r):

        minimise mean pinball_(1-c)/2 (y - l) + mean pinball_(1+c)/2 (y - u)

    The two fits are independent, so the edges may cross. Where they do, the interval is a point.
    An interval target is charged that sum at its worse end, so that a share c is covered in full.
    """

    name = "quantile"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.COVERAGE | Takes.L1 | Takes.L2 | Takes.INTERVALS

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model, levels = new_model(problem), _levels(problem)
        edges = {edge: add_linear(model, problem, edge) for edge in levels}
        model.pinball = pyo.Var(model.outputs, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.outputs, model.rows)
        def above(model: ConcreteModel, edge: str, i: int) -> Any:
            return model.pinball[edge, i] >= levels[edge] * (problem.lower[i] - edges[edge][i])

        @model.Constraint(model.outputs, model.rows)
        def below(model: ConcreteModel, edge: str, i: int) -> Any:
            return model.pinball[edge, i] >= (1 - levels[edge]) * (edges[edge][i] - problem.lower[i])

        both = [model.pinball["lower", i] + model.pinball["upper", i] for i in model.rows]

        # Only above the upper edge can a target's upper end cost more than its lower end.
        @model.Constraint(np.flatnonzero(problem.lower < problem.upper).tolist())
        def at_upper_end(model: ConcreteModel, i: int) -> Any:
            lower, upper = edges["lower"][i], edges["upper"][i]
            return both[i] >= levels["lower"] * (upper - lower) + problem.upper[i] - upper

        minimise(model, problem, mean(problem, both))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        low, high = _levels(problem).values()
        if (problem.lower < problem.upper).any():
            # The two losses add up to (1 - c)/2 (u - l) + max(0, l - y, y - u, l - u).
            pieces = [
                Piece((-low, low)),
                Piece((high, low), -problem.lower),
                Piece((-low, -high), problem.upper),
                Piece((high, -high)),
            ]
            return Piecewise(("lower", "upper"), [Largest(pieces)])
        lower = Largest([Piece((-slope, 0), slope * problem.y) for slope in (low, low - 1)])
        upper = Largest([Piece((0, -slope), slope * problem.y) for slope in (high, high - 1)])
        return Piecewise(("lower", "upper"), [lower, upper])


def _levels(problem: Problem) -> dict[str, float]:
    assert problem.coverage is not None
    return {"lower": (1 - problem.coverage) / 2, "upper": (1 + problem.coverage) / 2}
