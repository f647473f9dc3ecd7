from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from intframe_plugins.prediction_intervals.descent import descend, samples
from intframe_plugins.prediction_intervals.descent.axes import Axes
from intframe_plugins.prediction_intervals.descent.goal import meet_goal
from intframe_plugins.prediction_intervals.descent.smoothing import SmoothedLoss
from intframe_plugins.prediction_intervals.descent.starts import best_constant, robust_regression
from support.problems import fan, problem

TEMPERATURES = (0.04, 0.025, 0.016)


def objective(given, *arguments, **keywords):
    return meet_goal(given, descend(given, *arguments, **keywords)[0]).objective


def test_the_gradient_is_that_of_the_smoothed_misses():
    rng, (features, y) = np.random.default_rng(0), fan(50)
    given = problem(features, y, y + rng.uniform(0, 0.3, 50), weights=rng.uniform(0.2, 2, 50))
    at, bandwidth = rng.standard_normal((2, 4)), rng.uniform(0.1, 0.3, 50)
    other_means = np.array([1, 0.02, -0.01, 0.03])
    loss = SmoothedLoss(given, Axes.learn(given, other_means), at, np.zeros((2, 1)))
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
    assert best_constant(replace(given, budget=1.0)).objective == pytest.approx(1 - most)
    assert best_constant(replace(given, coverage=0.7)).objective == pytest.approx(least)


def test_the_start_finds_a_plane_under_outliers_and_shrinks_noise_away():
    features, noise = fan(200, 10)[0], np.random.default_rng(1).standard_normal(200)
    y = features @ np.arange(10.0)
    y[:6] = 1e12
    plane, nothing = problem(features, y), problem(features, noise)
    axes = Axes.learn(plane, plane.shares @ plane.design)
    assert (plane.design @ robust_regression(plane, axes)[0][0])[6:] == pytest.approx(plane.y[6:], abs=1e-6)
    least_squares = np.linalg.lstsq(nothing.design, nothing.y)[0]
    assert np.linalg.norm(robust_regression(nothing, axes)[0][0, 1:]) < np.linalg.norm(least_squares[1:]) / 2


@pytest.mark.parametrize("goal", [{"budget": 1.5}, {"coverage": 0.9}])
def test_samples_of_sorted_rows_do_as_well_as_all_and_see_a_rare_category(goal, monkeypatch):
    features, y = fan(30_000)
    rare = np.arange(30_000) < 12
    y = y + 20 * rare
    order = np.argsort(y)
    given = problem(np.column_stack([features, rare])[order], y[order], **goal)
    monkeypatch.setattr(samples, "_ROWS", 30_000)
    on_all = objective(given, TEMPERATURES, shrinkage=20)
    monkeypatch.setattr(samples, "_ROWS", 1_500)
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
