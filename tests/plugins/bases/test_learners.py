"""The learners behind the boosted basis, against the libraries' own predictions."""

from math import inf

import lightgbm
import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern
from sklearn.tree import ExtraTreeRegressor

from intframe.contract import Loss
from intframe.selection.gradient import loss_gradient
from intframe_plugins.bases.coordinates import single
from intframe_plugins.bases.learners import boosting, forest
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.kernel import fit_kernels
from intframe_plugins.interval_targets.strategies import Minimax, Minimin
from support.problems import fan, problem

POINTS, Y = map(single, fan(300))
HALVES = [np.arange(300) % 2 == half for half in (0, 1)]
FITTING = CrossFitting(POINTS, np.ones(300), HALVES, 0, lambda text: None, lambda: inf)


def test_stored_trees_predict_as_scikit_learn_does():
    grown = [ExtraTreeRegressor(max_depth=depth, random_state=0).fit(POINTS, Y) for depth in (1, None, 4)]
    grown.append(ExtraTreeRegressor().fit(POINTS, np.ones(300)))
    new = single(fan(20_000, seed=1)[0])
    theirs = np.array([tree.predict(new) for tree in grown])
    own = forest._stored([tree.tree_ for tree in grown]).mean_and_spread(new)
    np.testing.assert_allclose(own.T, [theirs.mean(axis=0), theirs.std(axis=0)], atol=1e-6)


def test_boosting_least_squares_is_lightgbm_stopped_at_its_least_held_out_error():
    boosters, fitted = boosting.boost(FITTING, lambda rows: lambda predictions: predictions - Y[rows], "")
    settings = {**boosting.LIGHTGBM, "objective": "l2", "boost_from_average": False, "seed": 0}
    theirs = [lightgbm.train(settings, lightgbm.Dataset(POINTS[~held], Y[~held]), 100) for held in HALVES]

    def held_out_error(trees):
        return sum(
            np.square(booster.predict(POINTS[held], num_iteration=trees) - Y[held]).sum()
            for booster, held in zip(theirs, HALVES, strict=True)
        )

    best = min(range(5, 101, 5), key=held_out_error)
    for own, predictions, booster in zip(boosters, fitted, theirs, strict=True):
        assert own.count == best
        assert own.total(POINTS) == pytest.approx(booster.predict(POINTS, num_iteration=best), abs=1e-5)
        assert own.total(POINTS) == pytest.approx(predictions, abs=1e-5)


def test_the_kernel_is_materns_and_finds_the_feature_that_counts():
    target = np.tile(np.sin(2 * POINTS[:, 1]), (2, 1))
    kernel = fit_kernels(FITTING, target, target)[0]
    gram = Matern(np.sqrt(3) / kernel.scales, nu=1.5)(POINTS, kernel.landmarks.array)
    assert kernel.predict(POINTS) == pytest.approx(gram @ kernel.weights.array + kernel.intercept, abs=1e-6)
    assert kernel.scales[1] > 10 * kernel.scales[[0, 2]].max()


@pytest.mark.parametrize(
    ("method", "risk", "curvature"),
    [
        (Minimin("squared"), Loss("squared").least, 2),
        (Minimin("pinball", tau=0.8), Loss("pinball", tau=0.8).least, 1),
        (Minimax("squared"), Loss("squared").greatest, 2),
        (Minimax("epsilon", epsilon=0.7), Loss("epsilon", epsilon=0.7).greatest, 1),
    ],
)
def test_the_gradient_is_the_slope_of_the_loss(method, risk, curvature):
    rows, at = problem(POINTS, Y - 0.3, Y + 0.3), POINTS[HALVES[0], 0]
    lower, upper = rows.lower[HALVES[0]] - at, rows.upper[HALVES[0]] - at
    slope = (risk(lower - 1e-7, upper - 1e-7) - risk(lower + 1e-7, upper + 1e-7)) / 2e-7
    assert loss_gradient(method, rows, HALVES[0])(at) == pytest.approx(slope / curvature, abs=1e-5)
