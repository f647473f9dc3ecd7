"""What holds for every method of prediction intervals."""

import numpy as np
import pytest
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor
from support.methods import INTERVAL_METHODS, REPEATABLE, TARGET_METHODS, quick
from support.problems import fan

UNSPLIT = [name for name in INTERVAL_METHODS if not name.endswith("conf")]
"""The conformal baselines hold out random rows of their own, so repeats and order reach them."""


def sample(method, seed):
    return fan(14 if method == "exact" else 60, 1 if method == "exact" else 3, seed)


def patient(method, **keywords):
    return quick(method, time_limit=60, **keywords)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_the_budget_holds_and_bounds_never_cross(method, seed):
    X, y = sample(method, seed)
    budget = 0.5 + seed
    model = quick(method, budget=budget).fit(X, y)
    assert np.diff(model.predict_interval(X)).mean() <= budget * (1 + 1e-8)
    far = 30 * fan(50, X.shape[1], seed + 10)[0]
    lower, upper = model.predict_interval(far).T
    assert np.all((lower <= model.predict(far)) & (model.predict(far) <= upper))


@pytest.mark.parametrize("factor", [1e9, 1e-9])
@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_rescaling_the_target_rescales_the_intervals(method, factor):
    X, y = sample(method, 3)
    plain, scaled = (patient(method, budget=1.2 * f).fit(X, f * y) for f in (1, factor))
    assert scaled.train_metrics_["coverage"] == plain.train_metrics_["coverage"]
    assert scaled.predict_interval(X) / factor == pytest.approx(plain.predict_interval(X), abs=1e-4)


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_float32_covers_as_many_rows(method):
    X, y = sample(method, 4)
    fits = [patient(method, budget=1.2).fit(X.astype(kind), y.astype(kind)) for kind in (float, np.float32)]
    assert fits[0].train_metrics_["coverage"] == fits[1].train_metrics_["coverage"]


@pytest.mark.parametrize("method", UNSPLIT)
def test_row_order_does_not_matter(method):
    X, y = sample(method, 5)
    order = np.random.default_rng(0).permutation(len(y))
    first, second = (patient(method, budget=1.2).fit(X[rows], y[rows]) for rows in (slice(None), order))
    assert second.result_.objective == pytest.approx(first.result_.objective, rel=1e-6)
    if method != "exact":  # which has many optima
        assert second.predict_interval(X) == pytest.approx(first.predict_interval(X), abs=1e-4)


@pytest.mark.parametrize("penalty", [0, 0.1])
@pytest.mark.parametrize("method", [*UNSPLIT, *TARGET_METHODS])
def test_a_weight_of_two_is_a_repeated_row_and_zero_a_removed_one(method, penalty):
    X, y = sample(method, 6)
    counts = np.arange(len(y)) % 3
    if method in TARGET_METHODS:
        model, y = IntervalTargetRegressor(method, l2=penalty), np.c_[y - 0.2, y + 0.1]
    else:
        model = patient(method, coverage=0.8, calibrate=False, l2=0 if method == "exact" else penalty)
    weighted = model.fit(X, y, sample_weight=counts).result_.objective
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0)).result_.objective
    assert weighted == pytest.approx(repeated, rel=1e-5)


@pytest.mark.parametrize("method", [*INTERVAL_METHODS, *TARGET_METHODS])
def test_seven_weekday_columns_give_the_objective_of_six(method):
    rng = np.random.default_rng(7)
    days = np.eye(7)[np.arange(rows := 21 if method == "exact" else 70) % 7]
    y = days @ np.arange(7) + rng.standard_normal(rows)
    model = IntervalTargetRegressor(method, l2=0) if method in TARGET_METHODS else patient(method, budget=1.5)
    six, seven = (model.fit(days[:, :count], y).result_.objective for count in (6, 7))
    assert seven == pytest.approx(six, rel=1e-6)


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_a_width_that_turns_negative_gives_a_point_and_is_counted(method, recwarn):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (200, 1))
    model = quick(method, budget=1.5).fit(x, (1.05 - x[:, 0]) * rng.standard_normal(200))
    ((lower, upper),), (point,) = model.predict_interval([[5.0]]), model.predict([[5.0]])
    assert lower <= point <= upper
    counted = any("collapsed to a point (1 row)" in str(warning.message) for warning in recwarn)
    assert counted == (lower == upper) == (method in ("exact", "surrogate", "direct", "quantile"))


@pytest.mark.parametrize("method", [name for name in REPEATABLE if name not in ("surrogate", "direct")])
def test_a_method_is_matched_to_the_goal_that_it_does_not_take(method):
    X, y = fan(200)
    if method in ("svr", "absreg", "linreg"):
        model = quick(method, coverage=0.8, calibrate=False).fit(X, y)
        assert 0.8 <= model.train_metrics_["coverage"] <= 0.82
        assert model.tuned_["budget"] == pytest.approx(model.train_metrics_["mean_width"])
    else:
        model = quick(method, budget=1.2).fit(X, y)
        assert 1.1 <= model.train_metrics_["mean_width"] <= 1.2
        assert 0.6 < model.tuned_["coverage"] < 0.9


@pytest.mark.parametrize("budget", np.linspace(1.5, 6, 10))
def test_a_search_that_nears_the_budget_from_above_still_ends_just_under_it(budget):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1500, 3))
    model = quick("quantile", budget=budget).fit(X, X[:, 0] + rng.standard_t(3, 1500))
    assert 0.97 * budget <= model.train_metrics_["mean_width"] <= budget


@pytest.mark.parametrize("coverage", [0.5, 0.8])
def test_the_surrogate_is_scikit_learns_quantile_regression(coverage):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (300, 2))
    y = X @ (2, -1) + (0.5 + X[:, 0]) * rng.standard_normal(300)
    levels = ((1 - coverage) / 2, (1 + coverage) / 2)
    edges = [QuantileRegressor(quantile=level, alpha=0).fit(X, y).predict(X) for level in levels]
    assert np.all(edges[0] <= edges[1]), "the identity needs edges that do not cross"
    right = sum(mean_pinball_loss(y, edge, alpha=level) for edge, level in zip(edges, levels, strict=True))
    fit = quick("surrogate", coverage=coverage, calibrate=False).fit(X, y)
    assert fit.result_.objective == pytest.approx(right, rel=1e-7)
    # At that fit's width, the budget form and the max_loss form are the same problem.
    width = fit.train_metrics_["mean_width"]
    hinge = quick("surrogate", budget=width).fit(X, y).result_.objective
    assert hinge + levels[0] * width == pytest.approx(right, rel=1e-6)
    assert quick("surrogate", options={"max_loss": hinge}).fit(X, y).result_.objective == pytest.approx(
        width, rel=1e-5
    )


def test_clipped_widths_are_a_relaxation():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100, 1))
    y = np.maximum(x[:, 0], 0) * rng.standard_normal(100)
    plain, clipped = (
        quick("surrogate", budget=0.4, options={"widths": w}).fit(x, y) for w in ("nonnegative", "clipped")
    )
    assert clipped.result_.objective < plain.result_.objective - 1e-4
    assert (x @ clipped.coef_[1] + clipped.intercept_[1]).min() < -0.01
    assert clipped.train_metrics_["mean_width"] <= 0.4 + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_an_interval_target_is_covered_only_as_a_whole(seed):
    X, y = fan(80, seed=seed)
    ends = np.c_[y - 0.3, y + 0.3]
    model = quick("surrogate", budget=2).fit(X, ends)
    lower, upper = model.predict_interval(X).T
    assert model.result_.objective == pytest.approx(
        np.max([0 * y, lower - ends[:, 0], ends[:, 1] - upper], axis=0).mean()
    )
    assert model.train_metrics_["coverage"] == np.mean((lower <= ends[:, 0]) & (ends[:, 1] <= upper))
    ends[[3, 5], 1] = np.inf
    with pytest.raises(InputError, match=r"open on rows 3, 5.*the ends with max"):
        model.fit(X, ends)
    assert model.set_params(max=6.0).fit(X, ends).predict_interval(X).max() <= 6
    with pytest.raises(InputError, match="only point targets"):
        quick("linreg", budget=2).fit(X, np.c_[y, y + 1])


@pytest.mark.parametrize("seed", range(40))
def test_any_small_problem_gives_one_answer_on_both_solvers_or_a_clear_refusal(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(1, 25), rng.integers(1, 8)
    X = (
        rng.integers(0, 3, (rows, columns)) * 10.0 ** rng.integers(-6, 9, columns)
        if seed % 2
        else rng.normal(size=(rows, columns))
    )
    unit = 10.0 ** rng.integers(-6, 9)
    y = unit * (rng.integers(0, 4, rows) if seed % 3 == 0 else rng.standard_t(1.5, rows))
    goal = [
        {"budget": 0.0},
        {"budget": unit * rng.exponential()},
        {"coverage": 0.8},
        {"coverage": 0.6, "calibrate": False},
    ][seed % 4]
    models = [
        IntervalPredictor("surrogate", solver=solver, l2=0, **goal) for solver in ("interior-point", "highs")
    ]
    if goal == {"coverage": 0.8} and rows <= 4:
        with pytest.raises(InputError, match="at least 4 calibration rows"):
            models[0].fit(X, y)
        return
    fast, slow = (model.fit(X, y).result_ for model in models)
    assert (fast.status, fast.solver, slow.status) == ("optimal", "interior-point", "optimal")
    assert fast.objective / unit == pytest.approx(slow.objective / unit, rel=1e-6, abs=1e-7)


def test_row_order_does_not_reach_the_tuning():
    X, y = fan(60, 12)
    fits = [
        IntervalPredictor("surrogate", budget=1).fit(X[rows], y[rows])
        for rows in (slice(None), slice(None, None, -1))
    ]
    assert fits[0].predict_interval(X, confidence=True) == pytest.approx(
        fits[1].predict_interval(X, confidence=True), abs=1e-5
    )
