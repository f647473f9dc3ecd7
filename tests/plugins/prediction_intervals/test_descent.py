from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, approx_fprime, minimize

from intframe.contract import LinearConstraints
from intframe_plugins.prediction_intervals.descent import Projection, SmoothedLoss, descend, meet_goal
from intframe_plugins.prediction_intervals.starts import Axes, best_constant, huber_regression, outlying_rows
from support.problems import fan, problem

TEMPERATURES = (0.04, 0.025, 0.016)


def objective(given, *arguments, **keywords):
    return meet_goal(given, descend(given, *arguments, **keywords)[0]).objective


def test_the_gradient_is_that_of_the_smoothed_misses():
    rng, (features, y) = np.random.default_rng(0), fan(50)
    given = problem(features, y, y + rng.uniform(0, 0.3, 50), budget=2, weights=rng.uniform(0.2, 2, 50))
    at, bandwidth = rng.standard_normal((2, 4)), rng.uniform(0.1, 0.3, 40)
    loss = SmoothedLoss(given, given.take(slice(40)), Axes(given), at, 0.0)
    assert (given.design @ at[1]).min() < 0 < (given.design @ at[1]).max()
    differences = approx_fprime(at.ravel(), lambda x: loss.misses(x.reshape(2, 4), 2.0, bandwidth, 0.1)[0])
    assert loss.misses(at, 2.0, bandwidth, 0.1)[1].ravel() == pytest.approx(differences, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_the_constant_interval_is_the_best_of_all_pairs_of_targets(seed):
    rng = np.random.default_rng(seed)
    given = problem(np.empty((25, 0)), rng.exponential(3, 25).round(), weights=rng.integers(1, 4, 25))
    y = given.y
    pairs = [(high - low, given.mean((low <= y) & (y <= high))) for low in y for high in y if low <= high]
    most = max(share for width, share in pairs if width <= 1 + 1e-9)
    least = min(width for width, share in pairs if share >= 0.7 - 1e-12)
    by_budget, by_coverage = replace(given, budget=1.0), replace(given, coverage=0.7)
    assert meet_goal(by_budget, best_constant(by_budget)).objective == pytest.approx(1 - most)
    assert meet_goal(by_coverage, best_constant(by_coverage)).objective == pytest.approx(least)


def test_the_start_finds_a_plane_under_outliers_and_shrinks_noise_away():
    features, noise = fan(200, 10)[0], np.random.default_rng(1).standard_normal(200)
    y = features @ np.arange(10.0)
    y[:6] = 1e12
    plane, nothing = problem(features, y), problem(features, noise)
    axes = Axes(plane)
    assert (plane.design @ huber_regression(plane, axes)[0])[6:] == pytest.approx(plane.y[6:], abs=1e-6)
    least_squares = np.linalg.lstsq(nothing.design, nothing.y)[0]
    assert np.linalg.norm(huber_regression(nothing, axes)[0, 1:]) < np.linalg.norm(least_squares[1:]) / 2


@pytest.mark.parametrize("goal", [{"budget": 1.5}, {"coverage": 0.9}])
def test_samples_of_sorted_rows_do_as_well_as_all_and_see_a_rare_category(goal, monkeypatch):
    features, y = fan(30_000)
    rare = np.arange(30_000) < 12
    y = y + 20 * rare
    order = np.argsort(y)
    given = problem(np.column_stack([features, rare])[order], y[order], **goal)
    monkeypatch.setattr("intframe_plugins.prediction_intervals.descent._ROWS", 30_000)
    on_all = objective(given, TEMPERATURES, shrinkage=20)
    monkeypatch.setattr("intframe_plugins.prediction_intervals.descent._ROWS", 1_500)
    found = descend(given, TEMPERATURES, shrinkage=20)[0]
    assert meet_goal(given, found).objective < 1.02 * on_all
    assert np.abs(given.y - given.design @ found[0])[rare[order]].mean() < 1


def test_a_given_start_is_never_made_worse():
    given = problem(*fan(80), budget=1.2)
    start = descend(given, (0.06, 0.02, 0.005))[0]
    assert objective(given, (0.5,), start) <= meet_goal(given, start).objective


def test_with_no_time_the_answer_is_the_start():
    given = problem(*fan(300), budget=1.5)
    (centre, width), interrupted = descend(given, TEMPERATURES, remaining=lambda: 0.0)
    assert centre[1:].all()
    assert width == pytest.approx([given.budget, 0, 0, 0])
    assert not interrupted


def test_ctrl_c_keeps_the_last_finished_stage():
    given, calls = problem(*fan(300), budget=1.5), count()
    descend(given, TEMPERATURES[:1], remaining=lambda: 1 + next(calls))
    in_first_stage, calls = next(calls), count()

    def remaining():
        if next(calls) > in_first_stage:
            raise KeyboardInterrupt
        return 1.0

    found, interrupted = descend(given, TEMPERATURES, remaining=remaining)
    assert interrupted
    assert found == pytest.approx(descend(given, TEMPERATURES[:1])[0])


def test_a_wild_cell_is_told_from_a_rare_dummy_and_from_a_skewed_column():
    features, y = fan(300)
    features[[4, 7], 0] = 500, -1e9
    table = np.c_[features, np.arange(300) < 2, np.exp(features[:, 1] / 2)]
    assert np.flatnonzero(outlying_rows(problem(table, y))).tolist() == [4, 7]


@pytest.mark.parametrize("seed", range(5))
def test_the_projection_is_the_nearest_point_that_slsqp_finds(seed):
    rng = np.random.default_rng(seed)
    matrix, steps, point = rng.normal(size=(4, 2, 3)), rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3))
    lower, upper = np.array([0.5, -np.inf, 1, -0.1]), np.array([np.inf, -0.5, 1, 0.1])
    projection = Projection(LinearConstraints(tuple("abcd"), matrix, lower, upper), steps)
    at, normals = np.tensordot(matrix, point, 2), np.einsum("kod,ods->kos", matrix, steps).reshape(4, 6)
    limits = [LinearConstraint(*row) for row in zip(normals, lower - at, upper - at, strict=True)]
    nearest = minimize(lambda z: z @ z / 2, np.zeros(6), jac=lambda z: z, constraints=limits, tol=1e-14)
    moved = point + np.einsum("ods,os->od", steps, nearest.x.reshape(2, 3))
    assert projection(point) == pytest.approx(moved, abs=1e-5)
    distance, gradient = projection.distance(point)
    differences = approx_fprime(point.ravel(), lambda x: projection.distance(x.reshape(2, 3))[0])
    assert (distance, gradient.ravel()) == (pytest.approx(nearest.fun), pytest.approx(differences, abs=1e-4))
