"""Convex methods that are stated only in Pyomo, for speed_pyomo.py. Each has another structure."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

from intframe.contract import Method, Takes, Task, add_linear, mean, minimise, new_model


@dataclass(frozen=True)
class Band(Method):
    """One variable for each row: the mean distance from the intervals, within the budget."""

    name = "band"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1 | Takes.L2

    def build(self, problem):
        model = new_model(problem)
        centre, width = add_linear(model, problem, "centre"), add_linear(model, problem, "width")
        model.miss = pyo.Var(model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.rows, [-1, 1])
        def outside(model, i, side):
            return model.miss[i] >= side * (problem.y[i] - centre[i]) - width[i] / 2

        model.in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, self.loss(model, problem))
        return model

    def loss(self, model, problem):
        return mean(problem, model.miss)


def thirds(problem):
    """The rows with a low, a middling and a high first feature."""
    groups = np.digitize(problem.features[:, 0], [-0.43, 0.43])
    return [np.flatnonzero(groups == group).tolist() for group in np.unique(groups)]


@dataclass(frozen=True)
class WorstFifth(Band):
    """Two variables for each row and a scalar: the mean of the worst fifth, with a budget for each group."""

    name = "worst-fifth"

    def loss(self, model, problem):
        model.level, model.excess = pyo.Var(), pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.over = pyo.Constraint(model.rows, rule=lambda m, i: m.excess[i] >= m.miss[i] - m.level)
        model.group_budgets = pyo.ConstraintList()
        for rows in thirds(problem):
            spent = mean(problem.take(rows), [model.width[i] for i in rows])
            model.group_budgets.add(spent <= 1.1 * problem.budget)
        return model.level + 5 * mean(problem, model.excess)


@dataclass(frozen=True)
class Fair(Band):
    """Constraints that span many rows' variables: the mean distance in the group that is served worst."""

    name = "fair"

    def loss(self, model, problem):
        model.worst, model.fair = pyo.Var(), pyo.ConstraintList()
        for rows in thirds(problem):
            model.fair.add(mean(problem.take(rows), [model.miss[i] for i in rows]) <= model.worst)
        return model.worst


@dataclass(frozen=True)
class Huber(Band):
    """An equation and a square for each row: Huber's loss of the distance."""

    name = "huber"

    def loss(self, model, problem):
        model.near, model.far = pyo.Var(model.rows), pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.parts = pyo.Constraint(model.rows, rule=lambda m, i: m.near[i] + m.far[i] == m.miss[i])
        return mean(problem, [model.near[i] ** 2 + model.far[i] for i in model.rows])


METHODS = Band, WorstFifth, Fair, Huber
