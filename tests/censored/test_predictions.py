"""What a likelihood predicts, and how it is judged."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

from intframe import InputError, IntervalTargetRegressor, IntframeWarning, load, predict_interval
from intframe_plugins.metrics import harrells_c
from support.command import ROOT, run, run_json

INF = np.inf
WELLS = ROOT / "examples" / "censored" / "synthetic_wells.csv"


def base(rows=200, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 2))
    return X, X.sum(axis=1) + noise * rng.standard_normal(rows)


def below(y, limit):
    return np.column_stack([np.where(y < limit, -INF, y), np.maximum(y, limit)])


def tobit(**settings):
    return IntervalTargetRegressor("tobit", **{"l2": 0, **settings})


@pytest.mark.parametrize(
    ("distribution", "log", "law"),
    [
        ("normal", False, stats.norm),
        ("t", False, lambda location, sigma: stats.t(4, location, sigma)),
        ("normal", True, lambda location, sigma: stats.lognorm(sigma, scale=np.exp(location))),
        ("logistic", True, lambda location, sigma: stats.fisk(1 / sigma, scale=np.exp(location))),
        ("extreme", True, lambda location, sigma: stats.weibull_min(1 / sigma, scale=np.exp(location))),
    ],
)
def test_predictions_are_those_of_the_fitted_distribution(distribution, log, law, tmp_path):
    X, y = base(noise=0.5)
    X, options = 5 + 3 * X, {"distribution": distribution, "scale": "features"}
    tobit(log_target=log, options=options).fit(X, below(np.exp(y / 2), 0.5)).save(tmp_path / "model.json")
    model, X = load(tmp_path / "model.json"), X[:5]
    location, sigma = model.intercept_ + X @ model.coef_[0], model.error_model_.sigma(X)
    fitted = law(location, sigma)
    assert model.predict_quantiles(X, [0.9, 0.01]) == pytest.approx(fitted.ppf([[0.9], [0.01]]).T)
    assert model.predict_interval(X) == pytest.approx(np.transpose(fitted.interval(0.9)))
    assert model.predict_interval(X, coverage=[0.5, 0.8])[:, :, 1] == pytest.approx(
        np.transpose(fitted.interval(0.8))
    )
    assert predict_interval(make_pipeline(model), X) == pytest.approx(model.predict_interval(X))
    assert model.predict_exceedance(X, 1.5) == pytest.approx(fitted.sf(1.5))
    ends = [[-INF, 0.9], [1, INF], [0.5, 2], [3, 3], [np.nan, np.nan]]
    means = [
        law(location[i], sigma[i]).expect(
            lb=max(ends[i][0], 0 if log else -INF), ub=ends[i][1], conditional=True
        )
        for i in range(3)
    ]
    assert model.impute(X, ends) == pytest.approx([*means, 3, fitted.mean()[4]], rel=1e-6)


def test_a_tail_without_a_mean_is_imputed_by_its_median():
    X, y = base()
    model = tobit(log_target=True, options={"distribution": "t"}).fit(X, np.exp(y))
    with pytest.warns(IntframeWarning, match=r"median.*\(1 row\)"):
        imputed = model.impute(X[:1], [[2, INF]])
    assert model.predict_exceedance(X[:1], imputed[0]) == pytest.approx(
        model.predict_exceedance(X[:1], 2) / 2
    )


def test_limits_only_cut_the_predictions_of_a_likelihood():
    X, y = base()
    free, limited = (tobit(**limits).fit(X, below(y, 0)) for limits in ({}, {"min": 0, "max": 9}))
    assert limited.result_.details == pytest.approx(free.result_.details)
    assert limited.coef_ == pytest.approx(free.coef_)
    assert limited.predict_interval(X) == pytest.approx(np.clip(free.predict_interval(X), 0, 9))
    assert [limited.predict_exceedance(X, limit).mean() for limit in (-1, 9)] == [1, 0]
    assert limited.impute(X, below(y, 0)) == pytest.approx(np.maximum(y, 0))
    closed = IntervalTargetRegressor("minimax", l2=0, min=0).fit(X, below(y, 0))
    assert closed.coef_ == pytest.approx(
        IntervalTargetRegressor("minimax", l2=0).fit(X, np.maximum(y, 0)).coef_
    )


def test_advice_on_open_ends_asks_only_for_what_would_help():
    X, y = base()
    with pytest.raises(InputError, match=r"Close the ends with a min above 0 \(.*\); or"):
        IntervalTargetRegressor("minimax", min=0, log_target=True).fit(X, below(np.exp(y), 1))


@pytest.mark.parametrize("l2", [0, "cv"])
def test_a_likelihood_is_judged_against_a_constant_by_its_likelihood(l2):
    X, y = base(2000, noise=4)
    with warnings.catch_warnings(action="error"):
        assert tobit(l2=l2).fit(X, below(y, 4)).coef_[0] == pytest.approx([1, 1], abs=0.15)
    with pytest.warns(IntframeWarning, match="no better than a constant"):
        tobit(l2=l2).fit(X[:300], below(y[300:600], 0))


@pytest.mark.parametrize(("method", "side"), [("tobit", "lower"), ("tobit", "upper"), ("minimin", "lower")])
def test_a_calibrated_bound_covers_under_a_wrong_distribution(method, side, tmp_path):
    rng, sign = np.random.default_rng(0), 1 if side == "lower" else -1
    X = rng.standard_normal((12_000, 1))
    y = X[:, 0] - rng.exponential(size=12_000) ** 2
    ends = np.sort(sign * np.column_stack([np.minimum(y, 1), np.where(y > 1, INF, y)]))
    model = IntervalTargetRegressor(method, l2=0, side=side, coverage=0.99).fit(X[:4000], ends[:4000])
    model.save(tmp_path / "model.json")
    for level, margin in ((None, 0.01), (0.7, 0.05)):
        near, far = (sign * load(tmp_path / "model.json").predict_interval(X[4000:], level)).T[::sign]
        assert np.mean(near <= y[4000:]) == pytest.approx(level or 0.99, abs=margin)
        assert (far == INF).all()


@pytest.mark.parametrize(("time", "chance"), [(None, "at least"), ("day", "about")])
def test_a_bound_calibrated_on_the_latest_rows_claims_no_exact_guarantee(time, chance):
    X, y = base()
    rows = pd.DataFrame({"x": X[:, 0], "day": np.arange(len(X))})
    model = IntervalTargetRegressor("tobit", l2=0, side="lower", time=time).fit(rows, y)
    assert f"probability {chance} 0.9" in model.model_.predictor.bound.guarantee


@pytest.mark.parametrize(
    ("settings", "ask", "reason"),
    [
        ({"coverage": 0.9}, None, "Add side='lower'"),
        ({"side": "lower"}, None, "the lower end is open on"),
        ({"method": "minimin"}, lambda model, X: model.predict_quantiles(X, [0.5]), "method='tobit'"),
        ({}, lambda model, X: model.predict_interval(X, coverage=1), "infinitely far"),
        ({}, lambda model, X: model.predict_interval(X, budget=1), "budget"),
        ({}, lambda model, X: model.predict_quantiles(X, [90]), "Did you mean 0.9"),
        ({}, lambda model, X: model.predict_exceedance(X, np.nan), "not nan"),
        ({"log_target": True}, lambda model, X: model.impute(X[:1], [[-INF, 0]]), "above 0"),
    ],
)
def test_what_cannot_be_given_is_refused(settings, ask, reason):
    X, y = base()
    with pytest.raises(InputError, match=reason):
        ask(tobit().set_params(**settings).fit(X, below(np.exp(y), 1)), X)


def test_a_tobit_model_of_format_1_gains_quantiles():
    folder = ROOT / "tests" / "estimators" / "format_1"
    model, rows = (
        load(folder / "targets-linear.json"),
        pd.read_csv(folder / "rows.csv", keep_default_na=False),
    )
    expected = model.predict(rows) * np.exp(model.result_.details["sigma"] * stats.norm.ppf(0.9))
    assert model.predict_quantiles(rows, [0.9])["q_90"].to_numpy() == pytest.approx(expected)


def test_the_commands_predict_and_measure(tmp_path):
    model, data = (
        tmp_path / "model.json",
        (WELLS, "--target", "arsenic", "--group", "well", "--log-target", "--l2", 0),
    )
    run("fit", *data, "--method", "tobit", "-o", model)
    asked = ("--impute", "--exceeds", 1, "--quantiles", 0.5, "--coverage", "0.5,0.8")
    table = pd.read_csv(io.StringIO(run("predict", model, WELLS, *asked).stdout))
    assert list(table) == [
        "prediction",
        "lower_50",
        "upper_50",
        "lower_80",
        "upper_80",
        "q_50",
        "exceeds",
        "imputed",
    ]
    wells = pd.read_csv(WELLS)
    assert table["imputed"].to_numpy() == pytest.approx(load(model).impute(wells, wells["arsenic"]))
    report, details = run_json("evaluate", model, WELLS), load(model).result_.details
    assert 180 * report["log_likelihood"] == pytest.approx(details["log_likelihood"])
    assert 180 * report["log_likelihood_gain"] == pytest.approx(
        details["log_likelihood"] - details["constant_log_likelihood"]
    )


def test_concordance_equals_a_count_of_the_pairs():
    rng = np.random.default_rng(0)
    lower, prediction, weights = rng.integers(1, 12, (3, 80)).astype(float)
    upper = lower + rng.choice([0, 0, 2, INF], 80)
    lower[:9] = -INF
    exact = lower == upper
    known = (upper[:, None] < lower) | ((upper[:, None] == lower) & ~(exact[:, None] & exact))
    agree = (1 + np.sign(prediction - prediction[:, None])) / 2
    expected = np.average(agree, weights=known * np.outer(weights, weights))
    assert harrells_c(lower, upper, prediction, weights) == pytest.approx(expected)
    assert np.isnan(harrells_c(lower[:9], upper[:9], prediction[:9], weights[:9]))


@pytest.mark.parametrize("method", ["minimin", "tobit"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_limit_at_the_censoring_point_does_not_make_those_rows_exact(sign, method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2))
    y = X.sum(axis=1) + rng.standard_normal(200)
    ends = np.sort(sign * np.c_[np.where(y < 0, -np.inf, y), y.clip(0)])
    free, cut = (
        IntervalTargetRegressor(method, l2=0, **limit).fit(X, ends)
        for limit in ({}, {"min" if sign > 0 else "max": 0})
    )
    assert np.allclose(cut.coef_, free.coef_)
    assert (sign * cut.predict(X)).min() == 0
