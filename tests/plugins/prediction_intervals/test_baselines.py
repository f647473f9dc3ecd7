from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression, QuantileRegressor, Ridge
from sklearn.svm import SVR

from intframe.contract import InputError, hold_out
from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.baselines import (
    AbsConf,
    AbsReg,
    Gaussian,
    LinReg,
    Quantile,
    SqrConf,
    Svr,
)
from support.problems import fan, problem

both_solvers = pytest.mark.parametrize("solver", ["interior-point", "highs"])


def posed(rows=60, **fields):
    return replace(problem(*fan(rows)), **fields)


def fit(method, given, solver="auto"):
    return solve_checked(method, given, open_session(solver))


def coefficients_of(peer, given):
    peer.fit(given.features, given.y, sample_weight=given.weights)
    return np.r_[peer.intercept_, np.ravel(peer.coef_)]


@both_solvers
@pytest.mark.parametrize(
    ("method", "penalty", "peer"),
    [
        (LinReg(), {}, LinearRegression()),
        (LinReg(), {"l2": 0.5}, Ridge(alpha=0.5 / 2 * 60)),
        (LinReg(), {"l1": 0.6}, Lasso(alpha=0.6 / 2, tol=1e-10)),
        (AbsReg(), {}, QuantileRegressor(alpha=0)),
        (AbsReg(), {"l1": 0.1}, QuantileRegressor(alpha=0.1 / 2)),
        (Svr(), {"l2": 0.1}, SVR(kernel="linear", epsilon=0.8 / 2, C=1 / (0.1 * 60), tol=1e-9)),
    ],
)
def test_a_band_is_scikit_learns_regression_with_the_budget_as_its_width(method, penalty, peer, solver):
    weights = np.tile([0.5, 1.5], 30)
    given = posed(budget=0.8, weights=weights, **penalty)
    centre, width = fit(method, given, solver).coefficients
    assert centre == pytest.approx(coefficients_of(peer, given), abs=1e-4)
    assert width.tolist() == [0.8, 0, 0, 0]


@both_solvers
def test_the_edges_of_quantile_are_two_separate_quantile_regressions(solver):
    given = posed(63, coverage=0.8)
    centre, width = fit(Quantile(), given, solver).coefficients
    for edge, level in (centre - width / 2, 0.1), (centre + width / 2, 0.9):
        peer = QuantileRegressor(quantile=level, alpha=0)
        assert edge == pytest.approx(coefficients_of(peer, given), abs=1e-4)


@pytest.mark.parametrize(
    ("method", "peer"), [(AbsConf(), QuantileRegressor(alpha=0)), (SqrConf(), LinearRegression())]
)
def test_split_conformal_fits_one_half_and_ranks_the_other(method, peer):
    given = posed(38, coverage=0.9, seed=3)
    held = hold_out(38, 19, given.groups, 3)
    centre, width = fit(method, given).coefficients
    assert centre == pytest.approx(coefficients_of(peer, given.take(~held)), abs=1e-4)
    eighteenth = np.sort(np.abs(given.y - given.design @ centre)[held])[17]
    assert width == pytest.approx([2 * eighteenth, 0, 0, 0])


def test_split_conformal_keeps_a_group_on_one_side():
    features, y = fan(24, 30)
    copies = np.repeat(np.arange(24), 5)
    given = problem(features[copies], y[copies], coverage=0.8, groups=copies)
    # The fit passes through its own rows, so copies of them in the other half would give no width.
    assert fit(SqrConf(), given).coefficients[1, 0] > 0.5
    with pytest.raises(InputError, match="leaves none to fit"):
        fit(SqrConf(), replace(given, groups=np.zeros(120, int)))


def test_split_conformal_names_the_rows_that_a_coverage_needs():
    with pytest.raises(InputError, match="at least 9 calibration rows"):
        fit(AbsConf(), posed(12, coverage=0.9))


def test_gaussian_without_features_is_the_textbook_interval():
    given = problem(np.empty((12, 0)), fan(12)[1], coverage=0.95)
    half = stats.t.ppf(0.975, 11) * given.y.std(ddof=1) * np.sqrt(1 + 1 / 12)
    assert fit(Gaussian(), given).coefficients.ravel() == pytest.approx([given.y.mean(), 2 * half])


def test_gaussian_takes_the_mean_leverage_and_ignores_a_repeated_column():
    features, y = fan(20)
    given = problem(np.column_stack([features, features[:, 0]]), y, coverage=0.9)
    hat = given.design @ np.linalg.pinv(given.design)
    variance = np.sum((given.y - hat @ given.y) ** 2) / 16
    half = stats.t.ppf(0.95, 16) * np.sqrt(variance * (1 + hat.diagonal().mean()))
    assert fit(Gaussian(), given).coefficients[1, 0] == pytest.approx(2 * half)


def test_gaussian_counts_a_weight_as_rows_but_never_fewer_than_there_are():
    given = posed(20, coverage=0.9)
    plain, doubled = fit(Gaussian(), given), fit(Gaussian(), given.take(np.tile(np.arange(20), 2)))
    for weight, same in (2.0, doubled), (0.05, plain):
        weighted = fit(Gaussian(), replace(given, weights=np.full(20, weight)))
        assert weighted.coefficients == pytest.approx(same.coefficients, abs=1e-6)


def test_gaussian_says_when_it_has_no_interval_to_give():
    with pytest.raises(InputError, match="coverage of 1"):
        fit(Gaussian(), posed(coverage=1.0))
    assert "no rows to estimate the variance" in fit(Gaussian(), posed(4, coverage=0.9)).notes[-1]
