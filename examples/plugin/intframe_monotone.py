"""Prediction intervals whose edges rise or fall with chosen features."""

from dataclasses import dataclass
from typing import Any

from intframe.contract import (
    InputError,
    Method,
    Problem,
    Takes,
    Task,
    add_linear,
    hookimpl,
    mean,
    minimise,
    new_model,
    option,
)


@dataclass(frozen=True)
class Monotone(Method):
    """The convex surrogate, with both edges monotone in chosen features.

    minimise    mean max(0, lower - y, y - upper)
    subject to  lower <= upper on every row,  mean (upper - lower) <= budget,  and the slopes' signs
    """

    name = "monotone"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.INTERVALS

    rising: tuple[str, ...] = option((), "features with which neither edge may fall")
    falling: tuple[str, ...] = option((), "features with which neither edge may rise")

    def build(self, problem: Problem) -> Any:
        import pyomo.environ as pyo  # here, so that listing the methods stays quick

        for feature in {*self.rising, *self.falling} - {*problem.names}:
            raise InputError(f"There is no feature {feature!r}. Choose from {', '.join(problem.names)}.")
        model = new_model(problem)
        lower = add_linear(model, problem, "lower")
        upper = add_linear(model, problem, "upper")
        model.miss = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.below = pyo.Constraint(model.rows, rule=lambda m, i: m.miss[i] >= lower[i] - problem.lower[i])
        model.above = pyo.Constraint(model.rows, rule=lambda m, i: m.miss[i] >= problem.upper[i] - upper[i])
        model.in_order = pyo.Constraint(model.rows, rule=lambda m, i: lower[i] <= upper[i])
        model.budget = pyo.Constraint(expr=mean(problem, upper) - mean(problem, lower) <= problem.budget)
        for slope in (model.lower_slope, model.upper_slope):
            for feature in self.rising:
                slope[feature].setlb(0)
            for feature in self.falling:
                slope[feature].setub(0)
        minimise(model, problem, mean(problem, model.miss))
        return model


@hookimpl
def intframe_methods() -> list[type[Method]]:
    return [Monotone]
