"""The learners behind the boosted basis, against plain recounts and scikit-learn."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import logistic
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import Ridge

from intframe.contract import BasisContext, Loss
from intframe.fit.posing import loss_gradient
from intframe_plugins.bases.arrays import bounded, single
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.smooth import (
    Effort,
    _backward,
    _forward,
    _hyperparameters,
    best_ridge,
    fit_kernel,
)
from intframe_plugins.bases.trees import Growth, Trees, as_columns, boost
from intframe_plugins.interval_targets.strategies import Minimax, Minimin
from support.problems import fan, problem

POINTS, Y = map(single, fan(300))
HALVES = [np.arange(300) % 2 == half for half in (0, 1)]
FITTING = CrossFitting(POINTS, np.ones(300), np.arange(300) % 2, BasisContext())
ROWS, START = np.arange(300), np.zeros((3, 300))


def leaf_of(features, values, point):
    """The node that a point reaches in one tree whose nodes come level by level."""
    node = 0
    while features[node] >= 0:
        node = 1 + 2 * (features[:node] >= 0).sum() + (point[features[node]] > values[node])
    return node


@pytest.mark.parametrize("depth", [1, 4, 30])
def test_a_leaf_is_the_mean_of_at_least_five_rows_and_stored_trees_predict_it(depth):
    weights, growth = np.linspace(0.5, 1.5, 300), Growth(depth, 5, 4, 0.0)
    grown = [growth.tree(as_columns(POINTS), ROWS, Y, weights, seed, np.zeros(3)) for seed in range(3)]
    for (features, values, depths), predictions in grown:
        leaves = np.array([leaf_of(features, values, point) for point in POINTS])
        means = np.bincount(leaves, weights * Y)[leaves] / np.bincount(leaves, weights)[leaves]
        assert predictions == pytest.approx(means, abs=1e-5)
        assert np.bincount(leaves)[features < 0].min() >= 5
        assert 0 < depths.max() <= depth
        assert not np.isin(values[features >= 0], POINTS).any()
    each = np.array([predictions for _, predictions in grown])
    stored = Trees.of([nodes for nodes, _ in grown], 2.0)
    assert stored.predict(np.tile(POINTS, (200, 1))) == pytest.approx(
        np.tile(2 * each.sum(axis=0), 200), abs=1e-5
    )
    assert stored.predict(POINTS, np.transpose) == pytest.approx(2 * each.T, abs=1e-5)


def test_boosting_is_as_good_as_scikit_learns_and_keeps_the_fit_to_all_rows():
    from sklearn.ensemble import HistGradientBoostingRegressor

    new, y = fan(2_000, seed=1)
    booster = boost(FITTING, lambda predictions: predictions - Y, Growth(4, 5, 6, 3.0), 0.1)
    theirs = HistGradientBoostingRegressor(min_samples_leaf=5, max_depth=4).fit(POINTS, Y)
    assert np.std(booster.trees.predict(new) - y) < np.std(theirs.predict(new) - y)
    assert booster.trees.predict(POINTS) == pytest.approx(booster.fitted[-1], abs=1e-5)


def test_each_fits_ridge_regression_is_scikit_learns_on_points():
    fitting = CrossFitting(POINTS, np.linspace(0.5, 1.5, 300), FITTING.folds, BasisContext())
    slopes, intercepts, _ = best_ridge(fitting, ROWS, POINTS, Targets(Y, Y, 1), START, np.array([1e6, 10]))
    for own, intercept, rows in zip(slopes, intercepts, fitting.training, strict=True):
        theirs = Ridge(10).fit(POINTS[rows], Y[rows], fitting.weights[rows])
        assert np.r_[intercept, own] == pytest.approx(np.r_[theirs.intercept_, theirs.coef_])


def test_the_ridge_regression_ends_where_the_loss_of_open_intervals_is_flat(monkeypatch):
    monkeypatch.setattr("intframe_plugins.bases.smooth._IMPUTATIONS", 300)
    cuts = POINTS[::-1, 0]
    targets = Targets(np.where(cuts < Y, cuts, -np.inf), np.where(cuts < Y, np.inf, cuts), 0.1)
    (*_, slopes), (*_, intercept), _ = best_ridge(FITTING, ROWS, POINTS, targets, START + Y, np.ones(1))
    predictions = POINTS @ slopes + intercept
    above, below = (
        np.logaddexp(0, gap / 0.1) for gap in (predictions - targets.upper, targets.lower - predictions)
    )
    pull = 0.1 * (above - below)
    assert np.r_[pull.sum(), pull @ POINTS + slopes] == pytest.approx(0, abs=1e-3)


def test_the_kernel_is_materns_and_finds_the_feature_that_counts():
    target = np.sin(2 * POINTS[:, 1])
    kernel, _ = fit_kernel(FITTING, Targets(target, target, 1), START, np.arange(3), Effort(150, 150, 20), -1)
    gram = Matern(np.sqrt(3) / kernel.scales, nu=1.5)(POINTS, kernel.landmarks.array)
    trend = bounded(POINTS) @ kernel.slopes.array + kernel.intercept
    assert kernel.predict(POINTS) == pytest.approx(gram @ kernel.weights.array + trend, abs=1e-6)
    assert kernel.scales[1] > 10 * kernel.scales[[0, 2]].max()


def test_the_length_scale_is_close_to_that_of_scikit_learns_gaussian_process():
    points = POINTS[:80, :1]
    target = np.sin(4 * points[:, 0]) + 0.1 * POINTS[:80, 1]
    scales = _hyperparameters(points, target, np.ones(80), 20, lambda: 1.0)[0]
    theirs = GaussianProcessRegressor(1.0 * Matern(nu=1.5) + WhiteKernel(0.1)).fit(points, target).kernel_
    assert np.sqrt(3) / scales[0] == pytest.approx(theirs.k1.k2.length_scale, rel=0.15)


def test_backpropagation_gives_the_gradient():
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal(shape) for shape in ((4, 5), (6, 2), (3, 1))]

    def loss(first):
        return np.square(_forward([first.reshape(4, 5), *layers[1:]], POINTS)[0] - Y).sum() / 2

    predictions, inputs, sigmoids = _forward(layers, POINTS)
    stacked = ([each[None] for each in parts] for parts in (layers, inputs, sigmoids))
    gradient, *_ = _backward(*stacked, (predictions - Y)[None])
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
