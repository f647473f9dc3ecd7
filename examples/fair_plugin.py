"""A method that asks for a side column of the table: the groups that its intervals must be fair to.

intframe --plugin examples/fair_plugin.py fit people.csv --target wage --method fair --budget 9 \
    --set by=region
"""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Method, Takes, Task, add_linear, hookimpl, mean, minimise, new_model, option


@dataclass(frozen=True)
class Fair(Method):
    """The intervals within the budget that serve the worst-served group best.

    minimise    worst
    subject to  mean width <= budget,  and in each group:  mean max(0, |y - centre| - width / 2) <= worst

    The group is no feature, so new rows need not give it.
    """

    name = "fair"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.L1

    by: str = option("group", "the column of the groups")

    def side_columns(self):
        return [self.by]

    def build(self, problem):
        import pyomo.environ as pyo

        model = new_model(problem)
        centre = add_linear(model, problem, "centre")
        width = add_linear(model, problem, "width")
        model.distance = pyo.Var(model.rows, within=pyo.NonNegativeReals)
        model.worst = pyo.Var()

        @model.Constraint(model.rows, [-1, 1])
        def outside(model, i, side):
            return model.distance[i] >= side * (problem.y[i] - centre[i]) - width[i] / 2

        groups = problem.columns[self.by]

        @model.Constraint(np.unique(groups).tolist())
        def fair_to(model, group):
            rows = np.flatnonzero(groups == group)
            return mean(problem.take(rows), [model.distance[i] for i in rows]) <= model.worst

        model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, model.worst)
        return model


@hookimpl
def intframe_methods():
    return [Fair]
