from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import milp

from intframe.contract import InputError, Status, Takes
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.interval_features.classifier import MinimaxClassifier
from intframe_plugins.interval_features.indicator import ClassifierSearch
from intframe_plugins.search.rows import Node
from support.interrupts import solve_until_ctrl_c
from support.intervals import box_problem, boxes, solve

INDICATOR = MinimaxClassifier(loss="indicator")


def least_error(centres, radii, labels, costs):
    """The cheapest rows to leave out so that every corner of every other box can win by 1."""
    own = np.eye(labels.max() + 1)
    signs = np.array(list(product([-1, 1], repeat=centres.shape[1])))
    leads = [
        [
            np.kron(rival - own[label], [1, *corner])
            for corner in centre + signs * radius
            for rival in own
            if not rival[label]
        ]
        for centre, radius, label in zip(centres, radii, labels, strict=True)
    ]
    subsets = [list(rows) for size in range(len(labels)) for rows in combinations(range(len(labels)), size)]
    for rows in sorted(subsets, key=lambda rows: costs[rows].sum()):
        matrix = np.concatenate(np.delete(leads, rows, axis=0))
        if milp(
            np.zeros(matrix.shape[1]), constraints=(matrix, -np.inf, -1), bounds=(-np.inf, np.inf)
        ).success:
            return costs[rows].sum() / costs.sum()
    raise AssertionError("A single row can always be right.")


@pytest.mark.parametrize("seed", range(24))
def test_a_small_problem_is_proved_and_equals_brute_force_over_corners(seed):
    rng = np.random.default_rng(seed)
    centres, radii, labels = boxes(2 + seed % 2, rows=8, radius=0.9, seed=seed, columns=2)
    if seed % 3 == 0:  # boxes that touch
        centres, radii = centres.round(), (2 * radii).round() / 2
    weights = rng.integers(1, 4, 8) if seed % 4 > 1 else np.ones(8)
    priors, scale = rng.choice(["shares", "equal"]), rng.choice([0.0, 0.5, 1.0, 1.0])
    costs = weights / np.bincount(labels, weights)[labels] if priors == "equal" else weights
    truth = pytest.approx(least_error(centres, scale * radii, labels, costs), abs=1e-9)

    method = MinimaxClassifier("indicator", str(priors), float(scale))
    task = box_problem(centres, radii, labels, weights=weights)
    result = solve(method, task)
    assert result.status is Status.OPTIMAL
    assert result.objective == truth
    assert open_session().solve_model(method.build(task), task).objective == truth


@pytest.mark.parametrize("seed", range(4))
def test_the_tree_alone_finds_the_optimum_and_the_bound_stays_below_it(seed):
    centres, radii, labels = boxes(2 + seed % 2, rows=8, radius=1.0, seed=seed, columns=2)
    truth = least_error(centres, radii, labels, np.ones(8))
    search = ClassifierSearch(box_problem(centres, radii, labels))
    search.bound_by_conflicts()
    assert search.branch_and_bound([Node()])
    assert search.bound - 1e-12 <= search.value == pytest.approx(truth)


def test_boxes_that_touch_cannot_both_be_right():
    task = box_problem(np.array([[0.1], [0.7]]), np.array([[0.3], [0.3]]), np.array([0, 1]))
    result = solve(INDICATOR, task)
    assert (result.objective, result.status) == (0.5, Status.OPTIMAL)


def test_a_class_with_a_prior_of_zero_costs_nothing():
    result = solve(MinimaxClassifier("indicator", (0.0, 1.0)), box_problem(*boxes(rows=12)))
    assert (result.objective, result.status) == (0, Status.OPTIMAL)


@pytest.mark.parametrize("seconds", [0.0, 0.3])
def test_a_time_limit_leaves_a_model_no_worse_than_the_hinges(seconds):
    task = box_problem(*boxes(3, rows=300))
    result = solve_checked(INDICATOR, task, open_session(seconds=seconds))
    assert result.status is Status.FEASIBLE
    assert result.bound < result.objective <= INDICATOR.objective(task, solve(MinimaxClassifier(), task))


def test_ctrl_c_keeps_the_best_model():
    task = box_problem(*boxes(rows=300))
    result = solve_until_ctrl_c(INDICATOR, task)
    assert result.interrupted
    assert result.objective <= INDICATOR.objective(task, solve(MinimaxClassifier(), task))


def test_penalties_are_refused_with_the_reason():
    assert "any scale" in INDICATOR.refusal(Takes.L2)
    assert "any scale" in INDICATOR.refusal(Takes.L1)
    assert MinimaxClassifier().refusal(Takes.L2) is None


def test_the_interior_point_solver_refuses_it():
    with pytest.raises(InputError, match="interior-point cannot take"):
        solve(INDICATOR, box_problem(*boxes(rows=12)), "interior-point")
