"""The learners behind the boosted basis, against the libraries' own predictions."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import logistic
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeRegressor

from intframe.contract import BasisContext, Loss
from intframe.selection.gradient import loss_gradient
from intframe_plugins.bases.coordinates import bounded, single
from intframe_plugins.bases.learners import boosting, forest, network
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.kernel import _hyperparameters, fit_kernels
from intframe_plugins.bases.learners.ridge import ridge_path
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.interval_targets.strategies import Minimax, Minimin
from support.problems import fan, problem

POINTS, Y = map(single, fan(300))
HALVES = [np.arange(300) % 2 == half for half in (0, 1)]
FITTING = CrossFitting(POINTS, np.ones(300), HALVES, BasisContext())


def test_stored_trees_predict_as_scikit_learn_does():
    grown = [ExtraTreeRegressor(max_depth=depth, random_state=0).fit(POINTS, Y) for depth in (1, None, 4)]
    grown.append(ExtraTreeRegressor().fit(POINTS, np.ones(300)))
    new = single(fan(20_000, seed=1)[0])
    theirs = np.array([tree.predict(new) for tree in grown])
    own = forest._stored([tree.tree_ for tree in grown]).summary(new)
    np.testing.assert_allclose(
        own.T, [theirs.mean(axis=0), theirs.std(axis=0), theirs.min(axis=0), theirs.max(axis=0)], atol=1e-6
    )


def test_boosting_least_squares_is_lightgbm_stopped_at_its_least_held_out_error(monkeypatch):
    monkeypatch.setattr(boosting, "_LEAST_GAIN", 0)
    codes = np.random.default_rng(0).integers(0, 6, 300)
    points, y = np.c_[POINTS, codes], Y + codes % 2
    few = {"num_leaves": 8, "min_data_per_group": 5}
    fitting = replace(FITTING, points=points, categorical=1)
    boosters = boosting.boost(fitting, lambda rows: lambda predictions: predictions - y[rows], 100, **few)
    settings = {**boosting.LIGHTGBM, **few, "objective": "l2", "boost_from_average": False, "seed": 0}
    theirs = [
        lightgbm.train(settings, lightgbm.Dataset(points[~held], y[~held], categorical_feature=[3]), 100)
        for held in HALVES
    ]

    def held_out_error(trees):
        return sum(
            np.square(booster.predict(points[held], num_iteration=trees) - y[held]).sum()
            for booster, held in zip(theirs, HALVES, strict=True)
        )

    best, new = min(range(5, 101, 5), key=held_out_error), np.c_[POINTS, codes + 1]
    for own, predictions, booster in zip(boosters.trees(), boosters.fitted, theirs, strict=True):
        assert own.count == best
        assert own.levels is not None
        assert own.total(new) == pytest.approx(booster.predict(new, num_iteration=best), abs=1e-5)
        assert own.total(points) == pytest.approx(predictions, abs=1e-5)


def test_the_ridge_path_is_scikit_learns_on_points():
    weights, ridges = np.linspace(0.5, 1.5, 300), np.array([100, 0.1])
    slopes, intercepts = ridge_path(POINTS, weights, Targets(Y, Y, 1), ridges, np.zeros(300), 9, lambda: 1)
    for own, intercept, ridge in zip(slopes, intercepts, ridges, strict=True):
        theirs = Ridge(ridge).fit(POINTS, Y, weights)
        assert np.r_[intercept, own] == pytest.approx(np.r_[theirs.intercept_, theirs.coef_])


def test_the_ridge_path_ends_where_the_loss_of_open_intervals_is_flat():
    cuts = POINTS[::-1, 0]
    targets = Targets(np.where(cuts < Y, cuts, -np.inf), np.where(cuts < Y, np.inf, cuts), 0.1)
    (slopes,), (intercept,) = ridge_path(POINTS, np.ones(300), targets, np.ones(1), Y, 300, lambda: 1)
    predictions = POINTS @ slopes + intercept
    above, below = (
        np.logaddexp(0, gap / 0.1) for gap in (predictions - targets.upper, targets.lower - predictions)
    )
    pull = 0.1 * (above - below)
    assert np.r_[pull.sum(), pull @ POINTS + slopes] == pytest.approx(0, abs=1e-3)


def test_the_kernel_is_materns_and_finds_the_feature_that_counts():
    target = np.sin(2 * POINTS[:, 1])
    kernel = fit_kernels(FITTING, [Targets(target, target, 1)] * 2, np.zeros((2, 300)))[0]
    gram = Matern(np.sqrt(3) / kernel.scales, nu=1.5)(POINTS, kernel.landmarks.array)
    trend = bounded(POINTS) @ kernel.slopes.array + kernel.intercept
    assert kernel.predict(POINTS) == pytest.approx(gram @ kernel.weights.array + trend, abs=1e-6)
    assert kernel.scales[1] > 10 * kernel.scales[[0, 2]].max()


def test_the_length_scale_is_close_to_that_of_scikit_learns_gaussian_process():
    points = POINTS[:80, :1]
    target = np.sin(4 * points[:, 0]) + 0.1 * POINTS[:80, 1]
    scales = _hyperparameters(points, target, np.ones(80), lambda: 1.0)[0]
    theirs = GaussianProcessRegressor(1.0 * Matern(nu=1.5) + WhiteKernel(0.1)).fit(points, target).kernel_
    assert np.sqrt(3) / scales[0] == pytest.approx(theirs.k1.k2.length_scale, rel=0.15)


def test_backpropagation_gives_the_gradient():
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal(shape) for shape in ((4, 5), (6, 2), (3, 1))]

    def loss(first):
        return np.square(network._forward([first.reshape(4, 5), *layers[1:]], POINTS)[0] - Y).sum() / 2

    predictions, inputs, slopes = network._forward(layers, POINTS)
    *_, gradient = network._backward(layers, inputs, slopes, predictions - Y)
    assert gradient.ravel() == pytest.approx(approx_fprime(layers[0].ravel(), loss), rel=1e-3)


def test_the_soft_margin_averages_the_distance_over_logistic_noise():
    targets, at = Targets(np.array([0, 0, -np.inf, 1]), np.array([2, np.inf, 1, 1]), 0.4), np.full(4, 0.3)
    noise = logistic.ppf((np.arange(20_000) + 0.5) / 20_000, scale=0.4)[:, None]
    assert at - targets.imputed(at) == pytest.approx(targets.excess(at + noise).mean(axis=0), abs=1e-4)


def test_the_margin_is_the_scale_of_the_noise_behind_the_brackets():
    y = np.random.default_rng(0).logistic(scale=0.5, size=2_000)
    targets = Targets(np.where(y < -1, -np.inf, np.floor(y)), np.where(y < -1, -1, np.floor(y) + 1), 1)
    assert targets.with_margin_for(np.zeros(2_000), np.ones(2_000)).margin == pytest.approx(0.5, rel=0.15)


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
