"""A regression with a band of constant width around it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    Largest,
    Method,
    Piece,
    Piecewise,
    Problem,
    Result,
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
class Svr(Method):
    """Support vector regression, with its tube as the interval (SVR).

    With centre f and the constant width B:

        minimise mean max(0, |y - f| - B/2)      (Eq. 11)

    The paper sets epsilon to B, but a tube of width B needs B/2. For an interval target, |y - f| is
    the distance to its further end.
    """

    name = "svr"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.L2 | Takes.INTERVALS

    def epsilon(self, problem: Problem) -> float:
        """The size of residual that costs nothing."""
        return (problem.budget or 0.0) / 2

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model, epsilon = new_model(problem), self.epsilon(problem)
        centre = add_linear(model, problem, "centre")
        model.distance = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rows)
        def above(model: ConcreteModel, i: int) -> Any:
            return model.distance[i] >= problem.upper[i] - (centre[i] + epsilon)

        @model.Constraint(model.rows)
        def below(model: ConcreteModel, i: int) -> Any:
            return model.distance[i] >= (centre[i] - epsilon) - problem.lower[i]

        minimise(model, problem, mean(problem, model.distance))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        epsilon = self.epsilon(problem)
        sides = (Piece((-1,), problem.upper - epsilon), Piece((1,), -problem.lower - epsilon))
        return Piecewise(("centre",), [Largest((Piece((0,)), *sides) if epsilon else sides)])


@dataclass(frozen=True)
class AbsReg(Svr):
    """Median regression, with a band as wide as the budget (AbsReg).

    With centre f:  minimise mean |y - f|
    """

    name = "absreg"

    def epsilon(self, problem: Problem) -> float:
        return 0.0


@dataclass(frozen=True)
class LinReg(Method):
    """Least squares, with a band as wide as the budget (LinReg).

    With centre f:  minimise mean (y - f)^2
    """

    name = "linreg"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.L2

    def refusal(self, what: Takes) -> str | None:
        if what is Takes.INTERVALS and what not in self.takes:
            return "least squares needs one residual for each row (absconf, absreg, quantile and svr do not)"
        return super().refusal(what)

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model = new_model(problem)
        centre = add_linear(model, problem, "centre")
        model.residual = pyo.Var(model.rows)

        @model.Constraint(model.rows)
        def target_less_centre(model: ConcreteModel, i: int) -> Any:
            return model.residual[i] == problem.y[i] - centre[i]

        minimise(model, problem, mean(problem, [model.residual[i] ** 2 for i in model.rows]))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        sides = (Piece((-1,), problem.y), Piece((1,), -problem.y))
        return Piecewise(("centre",), [Largest(sides, squared=True)])

    def objective_degree(self, problem: Problem) -> int:
        return 2


def centre_problem(problem: Problem) -> Problem:
    """The problem of fitting only the centre, for a method that then finds the width by itself."""
    return replace(problem, start=None if problem.start is None else problem.start[:1])


def with_width(result: Result, width: float) -> Result:
    """A fitted centre, with a constant width as its second output."""
    coefficients = np.vstack([result.coefficients, np.zeros_like(result.coefficients)])
    coefficients[1, 0] = width
    return replace(result, outputs=("centre", "width"), coefficients=coefficients)
