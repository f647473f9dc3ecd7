"""`optimal` and `bound` are about the problem as the user states it, and not about a big-M model of it."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest

from intframe import IntervalPredictor
from intframe.contract import IntframeWarning, LinearConstraints, Status
from intframe_plugins.interval_features.classifier import MinimaxClassifier
from intframe_plugins.prediction_intervals.exact import Exact
from support.brute_force import KINDS, awkward_problem, best_value
from support.intervals import box_problem, boxes, solve
from support.problems import fan, problem

X = np.array(
    [
        [1.25, 0.02, 0.34, 0.65, 0.59, 0.03, -1.68, 0.47, 0.53, -0.81, 0.57],
        [-1.66, -1.09, -0.17, 1.8, 1.29, 1.36, -0.37, -1.38, 0.18, -0.5, -0.17],
    ]
).T
Y = np.array([10003, 10000, -1.5, -0.6, -0.5, -1.3, 3.1, -1.3, -0.5, 2.7, -1.6])
AS_TEXT = ["width[x1] == 0", "width[x2] == 0"]
GOAL = {"coverage": 0.9, "calibrate": False}


def flatten_width(model):
    model.width_slope.fix(0)


@dataclass(frozen=True)
class FlatWidth(Exact):
    def build(self, problem):
        model = super().build(problem)
        model.flat = pyo.Constraint(model.features, rule=lambda _, name: model.width_slope[name] == 0)
        return model


def with_flat_width(task):
    """The same constraint as plain numbers, which brute force reads."""
    slopes = len(task.names)
    matrix = np.stack([np.zeros((slopes, 1 + slopes)), np.eye(1 + slopes)[1:]], axis=1)
    return replace(task, constraints=LinearConstraints(task.names, matrix, *np.zeros((2, slopes))))


@pytest.mark.parametrize(
    ("method", "constraints"), [("exact", AS_TEXT), ("exact", flatten_width), (FlatWidth, None)]
)
def test_every_way_to_state_a_constraint_gives_the_same_proved_optimum(method, constraints):
    result = IntervalPredictor(method, constraints=constraints, **GOAL).fit(X, Y).result_
    assert result.status is Status.OPTIMAL
    assert [result.objective, result.bound] == pytest.approx([7121.94] * 2, abs=0.005)


def test_the_exported_model_has_room_for_the_optimum_under_constraints_as_text():
    model = IntervalPredictor("exact", constraints=AS_TEXT, **GOAL).to_pyomo(X, Y)
    pyo.SolverFactory("highs").solve(model)
    assert model.objective() == pytest.approx(7121.94, abs=0.005)


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_a_function_or_a_subclass_equals_brute_force_or_claims_nothing(seed):
    task = replace(awkward_problem(seed, rows=7), constraints=None)
    truth = best_value(with_flat_width(task))
    result = solve(FlatWidth(), task) if seed % 2 else solve(Exact(), replace(task, amend=flatten_width))
    if result.status is Status.OPTIMAL or not KINDS[seed % len(KINDS)].startswith("outlier"):
        assert [result.objective, result.bound] == pytest.approx([truth] * 2, rel=1e-6, abs=1e-6)
    else:
        assert result.bound is None
        assert result.objective >= truth * (1 - 1e-6)


def test_a_constraint_that_leaves_the_missed_rows_beyond_any_usual_m_is_met():
    def steep(model):
        model.centre_slope.fix(1e4)
        model.width_slope.fix(0)

    features, y = fan(7, 1)
    result = solve(Exact(), replace(problem(features, y, budget=1.0), amend=steep))
    assert (result.status, result.objective) == (Status.OPTIMAL, pytest.approx(6 / 7))


def test_a_changed_model_that_is_too_large_for_a_proof_has_no_bound():
    result = solve(FlatWidth(), problem(*fan(25, 1), coverage=0.8))
    assert (result.status, result.bound) == (Status.FEASIBLE, None)
    assert "no proof" in result.notes[0]
    assert result.objective == pytest.approx(
        solve(Exact(), with_flat_width(problem(*fan(25, 1), coverage=0.8))).objective
    )


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((600, 2), {"method": "exact"}),
        ((600, 2), {"method": "direct", "options": {"temperature": 0.04}}),
        ((12, 1), {"method": "exact", "options": {"big_m": 5.0}}),
        ((12, 1), {"method": "exact", "constraints": flatten_width}),
    ],
)
def test_export_warns_of_an_m_that_may_cut_off_the_optimum(shape, settings):
    with pytest.warns(IntframeWarning, match="may cut off the optimum"):
        IntervalPredictor(**settings, **GOAL).to_pyomo(*fan(*shape))


@pytest.mark.parametrize("shape", [(12, 6), (30, 1), (50, 2)], ids=str)
def test_an_export_without_that_warning_has_the_proved_optimum(shape):
    estimator, rows = IntervalPredictor("exact", **GOAL), fan(*shape)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*cut off")
        model = estimator.to_pyomo(*rows)
    pyo.SolverFactory("highs").solve(model)
    assert model.objective() == pytest.approx(estimator.fit(*rows).result_.objective, rel=1e-4)


@pytest.mark.parametrize(("rows", "warns"), [(10, False), (150, True)])
def test_the_indicator_loss_marks_its_model_unless_a_short_search_ends(rows, warns):
    model = MinimaxClassifier("indicator").build(box_problem(*boxes(rows=rows)))
    assert hasattr(model, "export_warning") == warns
