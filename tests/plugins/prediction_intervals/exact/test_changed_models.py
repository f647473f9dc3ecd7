"""A subclass's or a user's change to the Pyomo model is kept, and `optimal` is about the changed model."""

from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe.contract import InfeasibleError, Status
from intframe_plugins.interval_features.classifier import MinimaxClassifier
from intframe_plugins.prediction_intervals.exact import Exact
from support.brute_force import best_value
from support.intervals import box_problem, boxes, solve
from support.problems import fan, problem


def without_first_feature(model):
    model.unused = pyo.Constraint(
        model.outputs, rule=lambda _, name: model.component(f"{name}_slope")["x1"] == 0
    )


class Blind(Exact):
    def build(self, problem):
        model = super().build(problem)
        without_first_feature(model)
        return model


@pytest.mark.parametrize("goal", [{"budget": 0.6}, {"coverage": 0.75}])
@pytest.mark.parametrize(("method", "amend"), [(Blind(), None), (Exact(), without_first_feature)])
def test_slopes_held_at_zero_give_the_optimum_without_that_feature(method, amend, goal):
    features, y = fan(8, 2)
    result = solve(method, replace(problem(features, y, **goal), amend=amend))
    assert result.status is Status.OPTIMAL
    assert result.coefficients[:, 1] == pytest.approx(0, abs=1e-9)
    assert result.objective == pytest.approx(best_value(problem(features[:, 1:], y, **goal)), abs=1e-7)


def test_a_change_that_nothing_meets_is_infeasible():
    def too_wide(model):
        model.wide = pyo.Constraint(expr=model.width_intercept >= 100)

    with pytest.raises(InfeasibleError):
        solve(Exact(), replace(problem(*fan(8, 1), budget=1), amend=too_wide))


def test_the_indicator_loss_keeps_a_change_and_claims_no_proof():
    centres, radii, labels = boxes(rows=12, columns=2)
    method = MinimaxClassifier(loss="indicator")
    result = solve(method, replace(box_problem(centres, radii, labels), amend=without_first_feature))
    assert (result.status, result.bound) == (Status.FEASIBLE, None)
    assert result.coefficients[0, 1] == pytest.approx(0, abs=1e-9)
    assert result.objective == pytest.approx(
        solve(method, box_problem(centres[:, 1:], radii[:, 1:], labels)).objective
    )


def test_a_squared_penalty_goes_to_a_solver_of_quadratic_programs():
    task = problem(*fan(8, 1), coverage=0.75)
    free, penalised = solve(Exact(), task), solve(Exact(), replace(task, l2=50.0))
    assert (penalised.status, penalised.bound) == (Status.OPTIMAL, None)
    assert abs(penalised.coefficients[:, 1]).max() < 0.05 < abs(free.coefficients[:, 1]).max()
    assert (
        free.objective
        < penalised.objective
        <= best_value(problem(np.zeros((8, 1)), task.y, coverage=0.75)) + 1e-6
    )
