import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.decomposition import PCA

from intframe import InputError, IntervalPredictor, IntframeWarning, evaluate, load
from intframe.contract.sampling import folds
from intframe.fit.splitters import random_rows
from support.methods import INTERVAL_METHODS, quick
from support.problems import dataset, fan


def skewed(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (rows, 1))
    return x, 2 * x[:, 0] + (0.2 + x[:, 0]) * rng.exponential(size=rows) ** 2


def coverage_of(model, X, y):
    lower, upper = np.asarray(model.predict_interval(X)).T
    return np.mean((lower <= y) & (y <= upper))


def test_mean_coverage_of_new_rows_is_the_conformal_rank_whatever_the_method():
    level, excesses = 0.7, []
    for seed, method in enumerate(INTERVAL_METHODS * 20):
        model = quick(method, coverage=level).fit(*skewed(13 if method == "exact" else 30, seed))
        held = model.calibration_.rows
        assert held == (3 if method == "exact" else 6)
        expected = np.ceil(level * (held + 1)) / (held + 1)
        excesses.append(coverage_of(model, *skewed(500, 1000 + seed)) - expected)
    error = np.std(excesses) / np.sqrt(len(excesses))
    assert abs(np.mean(excesses)) < 3 * error
    by_method = np.reshape(excesses, (20, -1)).mean(axis=0)
    assert np.abs(by_method).max() < 3 * error * np.sqrt(len(INTERVAL_METHODS))


@pytest.mark.parametrize(("rows", "level", "covered"), [(19, 0.9, 18), (99, 0.55, 55)])
def test_calibrating_on_chosen_rows_covers_exactly_the_conformal_rank(rows, level, covered):
    model = quick("surrogate", budget=1).fit(*skewed(50, 0))
    X, y = skewed(rows, 1)
    assert model.calibrate(X, y, coverage=level) is model
    assert evaluate(model, X, y).loc["all", "coverage"] == pytest.approx(covered / rows)
    assert model.calibration_.mean_width == pytest.approx(np.diff(model.predict_interval(X)).mean())


@pytest.mark.parametrize(("rows", "level", "needed"), [(8, 0.9, 9), (48, 0.99, 99)])
def test_too_few_rows_are_refused_with_the_minimum(rows, level, needed):
    with pytest.raises(InputError, match=f"at least {needed} calibration rows"):
        IntervalPredictor(coverage=level).fit(*skewed(rows, 0))
    model = quick("surrogate", coverage=level, calibrate=False).fit(*skewed(50, 0))
    with pytest.raises(InputError, match=f"at least {needed} calibration rows"):
        model.calibrate(*skewed(rows, 1))


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_a_zero_width_among_the_calibration_rows_does_no_harm(method):
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 1, (rows, 1))
        return x, (1.05 - x[:, 0]) * rng.standard_normal(rows)

    X, y = draw(399, 1)
    X[:3] = 5
    model = quick(method, coverage=0.9, calibrate=False).fit(*draw(200, 0)).calibrate(X, y)
    assert 0.86 < coverage_of(model, *draw(4000, 2)) < 0.95
    assert np.diff(model.predict_interval([[5.0]])) > 0


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_a_known_minimum_holds_and_loses_no_coverage(method):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 1))
    y = np.maximum(0, X[:, 0] + rng.standard_normal(3000))
    model = quick(method, coverage=0.9, min=0.0).fit(X[:2000], y[:2000])
    assert model.predict_interval(X).min() == 0
    assert coverage_of(model, X[2000:], y[2000:]) > 0.86


def test_intervals_cut_to_a_limit_and_confidence_far_from_the_data_are_counted(recwarn):
    x = np.linspace(0, 1, 100)[:, None]
    model = quick("linreg", max=20.0).fit(x, 10 * x[:, 0] + np.sin(99 * x[:, 0]))
    assert model.predict_interval([[0.5], [9.0]], confidence=True)[1, :2].tolist() == [20, 20]
    for ending in ("collapsed to that limit (1 row).", "distrust it (1 row)."):
        assert any(str(warning.message).endswith(ending) for warning in recwarn)


def test_a_log_target_gives_results_in_its_own_units_after_loading(tmp_path):
    X, y = fan(600)
    prices = 1000 * np.exp(y)
    quick("surrogate", log_target=True).fit(X, prices).save(tmp_path / "model.json")
    loaded, on_logs = load(tmp_path / "model.json"), quick("surrogate").fit(X, np.log(prices))
    assert loaded.predict_interval(X) == pytest.approx(np.exp(on_logs.predict_interval(X)))
    assert np.diff(loaded.predict_interval(X, budget=500)).mean() == pytest.approx(500)
    assert loaded.train_metrics_["mean_width"] > 1000


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"log_target": True, "budget": 1}, "own units"),
        ({"log_target": True, "options": {"max_loss": 1}}, "own units"),
        ({"log_target": True}, "above 0, which it is not on rows"),
        ({"min": 0}, "below min=0 on rows"),
        ({"min": 1, "max": 0}, "must be below"),
        ({"coverage": 90}, "Did you mean 0.9"),
        ({"coverage": -5}, "between 0 and 1"),
        ({"coverage": 0}, "between 0 and 1"),
        ({"coverage": 1}, "calibrate=False"),
        ({"coverage": 1 - 1e-12}, "calibrate=False"),
        ({"basis": PCA(5)}, "basis could not be fitted"),
        ({"budget": -1}, "0 or more"),
        ({"budget": float("nan")}, "finite"),
        ({"budget": 1, "coverage": 0.9}, "not both"),
        ({"budget": 1, "calibrate_by": "x1"}, "needs calibration"),
    ],
)
def test_a_request_that_cannot_be_kept_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        quick("surrogate", **keywords).fit(*fan(60))


def test_calibrating_by_a_column_mends_a_group_that_is_covered_too_rarely():
    def draw(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {"x": rng.normal(size=6000), "kind": rng.choice(["calm", "wild"], 6000, p=[0.85, 0.15])}
        )
        return X, X["x"] + np.where(X["kind"] == "wild", 4, 1) * rng.normal(size=6000)

    plain, mended = (quick("linreg", calibrate_by=by).fit(*draw(0)) for by in (None, "kind"))
    assert evaluate(plain, *draw(1), by="kind").loc["wild", "coverage_high"] < 0.7
    assert evaluate(mended, *draw(1), by="kind")["coverage"].between(0.86, 0.94).all()
    with pytest.warns(IntframeWarning, match="'odd' of calibrate_by was not calibrated"):
        mended.predict_interval(pd.DataFrame({"x": [0], "kind": ["odd"]}))


def test_weights_move_the_coverage_to_the_weighted_rows():
    def draw(seed):
        rng = np.random.default_rng(seed)
        wild = rng.random(8000) < 0.2
        return (
            rng.normal(size=(8000, 1)),
            np.where(wild, 4, 1) * rng.normal(size=8000),
            np.where(wild, 8.0, 1.0),
        )

    model = quick("linreg").fit(*draw(0))
    X, y, weights = draw(1)
    assert evaluate(model, X, y, sample_weight=weights).loc["all", "coverage"] == pytest.approx(0.9, abs=0.03)
    assert "approximate" in model.calibration_.guarantee


@pytest.mark.parametrize("seed", range(5))
def test_no_group_is_on_both_sides_of_a_split(seed):
    groups = np.repeat(np.arange(10), 5)
    rows = dataset(*fan(50), groups=groups)
    stratified = dataset(*fan(50), groups=groups, strata=np.array(["a", "b"] * 25, object))
    splits = [random_rows(rows, 9, seed), random_rows(stratified, 4, seed)]
    for held in splits + folds(50, 5, groups, rows.labels, seed):
        assert 0 < held.sum() < 50
        assert not set(groups[held]) & set(groups[~held])


@pytest.mark.parametrize("alike", [1.0, 0.0])
def test_coverage_holds_on_new_groups_however_alike_their_rows_are(alike):
    def draw(count, seed):
        rng, groups = np.random.default_rng(seed), np.repeat(np.arange(count), 20)
        y = alike * rng.normal(size=count)[groups] + (1 - alike) * rng.normal(size=len(groups))
        return rng.normal(size=(len(groups), 1)), y, None, groups

    new = draw(500, 99)[:2]
    shares = [coverage_of(quick("linreg").fit(*draw(20, seed)), *new) for seed in range(60)]
    assert 0.88 < np.mean(shares) < 0.94


def test_too_few_groups_get_no_guarantee_and_wide_limits():
    X, y = fan(10, 1)
    groups = np.repeat(np.arange(10), 5)
    with pytest.warns(IntframeWarning, match="not guaranteed: that takes 9 groups"):
        model = quick("linreg").fit(X[groups], y[groups], groups=groups)
    once, copied = evaluate(model, X, y), evaluate(model, X[groups], y[groups], groups=groups)
    assert copied["coverage_low"].item() == pytest.approx(once["coverage_low"].item())


@pytest.mark.parametrize("seed", range(10))
def test_a_few_heavy_rows_never_leave_an_exact_guarantee(seed):
    weights = np.where(np.arange(5000) < 20, 1e4, 1.0)
    model = quick("linreg", coverage=0.5, random_state=seed).fit(*fan(5000, 1), sample_weight=weights)
    assert "approximate" in model.calibration_.guarantee


def test_calibration_rows_reach_neither_the_base_learners_nor_the_tuning():
    seen = set()

    class Spy(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            seen.update(y)
            return self

        def predict(self, X):
            return X[:, 0]

    X, y = fan(100)
    model = IntervalPredictor("surrogate", basis=Spy()).fit(X, y)
    unseen = ~np.isin(y, list(seen))
    assert unseen.sum() == model.calibration_.rows
    moved = IntervalPredictor("surrogate", basis=Spy()).fit(X, y + 5 * unseen)
    assert (moved.tuned_, moved.coef_.tolist()) == (model.tuned_, model.coef_.tolist())
    assert moved.calibration_.mean_width > 2 * model.calibration_.mean_width


@pytest.mark.parametrize("keywords", [{"coverage": 0.8}, {"budget": 1.5, "l2": "cv"}])
@pytest.mark.parametrize("rescaled", [None, 1.0])
def test_the_confidence_is_reliable_on_new_rows(keywords, rescaled):
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 1, (rows, 1))
        return x, 3 * x[:, 0] + (0.15 + 2 * x[:, 0] ** 3) * rng.standard_normal(rows)

    model = quick("direct", **keywords).fit(*draw(6000, 0))
    X, y = draw(20_000, 1)
    lower, upper, chance = model.predict_interval(X, confidence=True, budget=rescaled).T
    bins = np.array_split(np.argsort(chance), 5)
    promised, kept = np.array([(chance[b].mean(), ((lower <= y) & (y <= upper))[b].mean()) for b in bins]).T
    assert np.ptp(kept) > 0.25, "the rows must differ for the curve to mean anything"
    assert promised == pytest.approx(kept, abs=0.07)


@pytest.mark.parametrize(
    "keywords",
    [{"calibrate_by": "site"}, {"tails": "equal", "coverage": 0.8}, {"side": "upper", "coverage": 0.3}],
    ids=str,
)
def test_the_confidence_follows_a_calibration_that_differs_by_stratum_or_side(keywords):
    def draw(rows, seed):
        rng, loud = np.random.default_rng(seed), np.arange(rows) % 2 * ("calibrate_by" in keywords)
        table = pd.DataFrame({"x": rng.standard_normal(rows), "site": np.array(["a", "b"])[loud]})
        return table, table["x"] + (1 + 3 * loud) * rng.lognormal(size=rows)

    X, y = draw(10_000, 1)
    found = quick("gaussian", **keywords).fit(*draw(4000, 0)).predict_interval(X, confidence=True)
    means = found.assign(covered=y.between(found["lower"], found["upper"])).groupby(X["site"]).mean()
    assert means["confidence"].tolist() == pytest.approx(means["covered"].tolist(), abs=0.03)


def test_low_chances_are_reliable_where_a_straight_band_leaves_a_curve():
    def draw(rows, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((rows, 2))
        return x, np.exp(0.7 * x[:, 0]) * (1 + 0.1 * rng.standard_normal(rows)) + 0.1 * x[:, 1]

    model = quick("direct").fit(*draw(6000, 0))
    X, y = draw(40_000, 1)
    lower, upper, chance = model.predict_interval(X, confidence=True).T
    low = chance < 0.5
    assert low.mean() > 0.03
    assert chance[low].mean() == pytest.approx(((lower <= y) & (y <= upper))[low].mean(), abs=0.04)


@pytest.mark.parametrize("method", ["surrogate", "direct", "svr", "sqrconf"])
def test_memory_is_linear_in_the_rows(method):
    X, y = fan(100_000, 10)
    quick(method).fit(X[:100], y[:100])
    tracemalloc.start()
    model = quick(method, calibrate=False).fit(X, y).calibrate(X[:50_000], y[:50_000])
    model.predict_interval(X[50_000:], confidence=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * X.nbytes
