"""The default covers as it says, also where rows repeat or depend, have gaps, or pile up at a value."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator

from intframe import IntervalPredictor, IntframeWarning, load
from support.methods import quick


def coverage(model, X, y):
    lower, upper = np.asarray(model.predict_interval(X)).T
    return np.mean((lower <= np.asarray(y)) & (np.asarray(y) <= upper))


def plane(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((rows, 2)), columns=["a", "b"])
    return X, X["a"] + X["b"] + rng.standard_normal(rows)


def panel(people, years, seed):
    """Each person's rows follow each other, and share most of their noise."""
    rng = np.random.default_rng(seed)
    traits, year = rng.standard_normal((people, 4)).repeat(years, axis=0), np.tile(np.arange(years), people)
    X = np.c_[traits[:, :3] + 0.02 * year[:, None], year]
    return X, traits[:, 0] + 0.1 * year + traits[:, 3] + 0.3 * rng.standard_normal(len(year))


@pytest.mark.parametrize("keywords", [{}, {"method": "surrogate", "basis": "boosted", "l2": 0.001}], ids=str)
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_equal_rows_share_a_fold(keywords, jitter):
    X, y = plane(300, 0)
    rng = np.random.default_rng(1)
    copies = rng.permutation(np.arange(300).repeat(3))
    model = IntervalPredictor(**keywords).fit(
        X.iloc[copies], y.iloc[copies] + jitter * rng.standard_normal(900)
    )
    assert coverage(model, *plane(3_000, 2)) == pytest.approx(0.9, abs=0.05)
    assert not model.calibration_.exact


def test_the_users_own_forest_is_cross_fitted_on_whole_sets_of_equal_rows():
    X, y = (pd.concat([part] * 3).sample(frac=1, random_state=0) for part in plane(300, 0))
    model = quick("linreg", estimator=RandomForestRegressor(10, random_state=0), calibration="cross").fit(
        X, y
    )
    assert coverage(model, *plane(3_000, 2)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(("people", "years"), [(100, 7), (50, 30)])
def test_neighbours_that_depend_on_each_other_share_a_fold(people, years):
    model = IntervalPredictor().fit(*panel(people, years, 0))
    assert "neighbouring rows" in model.model_.choices["folds"]
    assert 0.85 < coverage(model, *panel(500, years, 1)) < 0.97


@pytest.mark.parametrize(
    "order", ["as drawn", "by the target", "by the target in two parts", "few kinds of row"]
)
def test_independent_rows_keep_random_folds_and_the_guarantee(order):
    X, y = plane(400, 0)
    if order.startswith("by the target"):
        rows = np.lexsort([y, (X["a"] > 0) & order.endswith("parts")])
        X, y = X.iloc[rows], y.iloc[rows]
    model = IntervalPredictor(calibration="split").fit(np.sign(X) if order == "few kinds of row" else X, y)
    assert (model.model_.choices["folds"], model.calibration_.exact) == ("random", True)


@pytest.mark.parametrize("step", [1, -1])
def test_rows_in_order_of_a_date_are_split_in_it_and_later_ones_get_no_claim(step):
    X, y = plane(600, 0)
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600) // 2, "D")
    with pytest.warns(IntframeWarning, match="sorted by 'day'"):
        model = IntervalPredictor().fit(X[:500][::step], y[:500][::step])
    assert (model.calibration_.rows, model.calibration_.exact) == (100, False)
    assert "Nothing is promised for later rows" in model.calibration_.guarantee
    with pytest.warns(IntframeWarning, match=r"no coverage or confidence is claimed \(100 rows"):
        confidence = model.predict_interval(X, confidence=True)["confidence"]
    assert confidence.isna().tolist() == [False] * 500 + [True] * 100
    assert model.calibrate(X[500:], y[500:]).predict_interval(X, confidence=True).notna().all(axis=None)


def with_gaps(rows, share, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rows)
    X = pd.DataFrame({"x": np.where(rng.random(rows) < share, np.nan, x), "z": rng.random(rows)})
    return X, 3 * x + rng.standard_normal(rows)


@pytest.mark.parametrize(("rows", "share"), [(2_000, 0.05), (300, 0.05), (1_000, 0.4)])
def test_the_width_allows_for_a_missing_value(rows, share, tmp_path):
    IntervalPredictor().fit(*with_gaps(rows, share, 0)).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert 0.85 < coverage(model, *with_gaps(2_000, 1, 1)) < 0.98
    assert coverage(model, *with_gaps(2_000, 0, 1)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("method", [None, "surrogate"])
def test_a_gap_that_training_never_had_allows_for_every_value(method):
    X, y = with_gaps(400, 0, 0)
    model = IntervalPredictor(method).fit(X, y)
    gap, every = (model.predict_interval(rows) for rows in ({"x": None, "z": 0.5}, X.assign(z=0.5)))
    assert gap[0, 0] <= every["lower"].min() + 0.3
    assert gap[0, 1] >= every["upper"].max() - 0.3
    assert model.predict({"x": None, "z": 0.5}) == pytest.approx([0], abs=0.5)


@pytest.mark.parametrize("levels", [3, 30])
def test_an_unseen_category_allows_for_every_level_even_where_a_missing_one_was_learned(levels):
    rng = np.random.default_rng(0)
    codes = rng.integers(1, levels + 1, 1_500) * (rng.random(1_500) > 0.1)
    X = pd.DataFrame({"kind": [f"k{code}" if code else None for code in codes], "z": rng.random(1_500)})
    y = 4 * np.sin(1.7 * codes) + 0.5 * rng.standard_normal(1_500)
    model = IntervalPredictor().fit(X[:1_000], y[:1_000])
    assert coverage(model, X[1_000:].assign(kind="new"), y[1_000:]) > 0.9
    missing, unseen = np.ptp(model.predict_interval([{"kind": k, "z": 0.5} for k in (None, "new")]), axis=1)
    assert missing < unseen / 2


def piled(rows, seed, sign):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 2))
    return X, sign * np.exp(0.5 * X[:, 0] + rng.standard_normal(rows)) * (rng.random(rows) > 0.2)


@pytest.mark.parametrize(
    ("keywords", "sign"), [({}, 1), ({}, -1), ({"method": "surrogate", "l2": 0, "min": 0}, 1)], ids=str
)
def test_an_edge_stays_at_a_point_mass_and_the_other_takes_the_misses(keywords, sign, tmp_path):
    IntervalPredictor(**keywords).fit(*piled(3_000, 0, sign)).save(tmp_path / "model.json")
    model, (X, y) = load(tmp_path / "model.json"), piled(5_000, 1, sign)
    assert coverage(model, X, y) == pytest.approx(0.9, abs=0.025)
    assert np.mean(model.predict_interval(X)[:, int(sign < 0)] == 0) > 0.97
    assert model.predict_interval(X, confidence=True)[:, 2].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("whole", [True, False])
def test_mostly_zeros_get_their_chance_of_exceeding_and_quantiles_of_exactly_zero(whole):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4_000, 2))
    chance = 1 / (1 + np.exp(1.6 - X[:, 0]))
    y = (rng.random(4_000) < chance) * (1 + rng.poisson(1, 4_000) if whole else rng.exponential(2, 4_000))
    model, new = IntervalPredictor().fit(X[:2_000], y[:2_000]), slice(2_000, None)
    assert np.abs(model.predict_exceedance(X[new], 0) - chance[new]).mean() < 0.05
    above_two = chance[new] * (1 - 2 / np.e if whole else 1 / np.e)
    assert np.abs(model.predict_exceedance(X[new], 2) - above_two).mean() < 0.035
    assert not model.predict_quantiles(X[new][chance[new] < 0.25], [0.1, 0.5]).any()
    assert coverage(model, X[new][chance[new] > 0.2], y[new][chance[new] > 0.2]) > 0.85


def test_a_count_gets_whole_edges_unless_told_otherwise_or_shown_otherwise():
    X, y = plane(600, 0)
    counts = np.random.default_rng(0).poisson(np.exp(2 + 0.3 * y))

    def whole(model):
        edges = np.asarray(model.predict_interval(X))
        return bool((edges == edges.round()).all() and edges.min() >= 0)

    model = IntervalPredictor().fit(X[:400], counts[:400])
    assert whole(model)
    assert model.model_.choices["target"] == "count"
    assert coverage(model, X[400:], counts[400:]) == pytest.approx(0.9, abs=0.06)
    assert not whole(IntervalPredictor(integer=False, basis="linear").fit(X, counts))
    assert not whole(model.calibrate(X[400:], counts[400:] + 0.5))


@pytest.mark.parametrize("calibration", ["split", "cross"])
def test_small_strata_are_pooled_and_named(calibration, tmp_path):
    X, y = plane(2_000, 0)
    X["airline"] = ["tiny"] * 7 + ["small"] * 7 + ["large", "other"] * 990 + ["few"] * 6
    with pytest.warns(IntframeWarning, match="'few', 'small', 'tiny' of calibrate_by.*together"):
        model = quick("linreg", calibrate_by="airline", calibration=calibration).fit(X, y)
    model.save(tmp_path / "model.json")
    new, truth = plane(2_000, 1)
    assert coverage(load(tmp_path / "model.json"), new.assign(airline="large"), truth) == pytest.approx(
        0.9, abs=0.04
    )
    assert "but for the 3 smallest" in model.calibration_.guarantee


def test_around_the_users_own_predictions_the_guarantee_states_its_condition():
    X, y = plane(200, 0)
    frozen = FrozenEstimator(RandomForestRegressor(5).fit(X, y))
    for model in (quick("linreg", estimator=frozen), quick("linreg", around="a")):
        assert "only if your own model was not fitted" in model.fit(X, y).calibration_.guarantee


def test_the_open_side_of_a_bound_on_a_logarithm_is_infinite():
    X, y = plane(100, 0)
    model = quick("linreg", side="lower", log_target=True).fit(X, np.exp(y))
    assert np.isposinf(model.predict_interval(X)["upper"]).all()


def test_a_line_through_logarithms_does_not_explode_beyond_its_rows():
    X, y = plane(200, 0)
    model = IntervalPredictor(basis="linear").fit(X, np.exp(y))
    assert model.model_.choices["transform"].startswith("log")
    uppers = model.predict_interval([{"a": a, "b": 0} for a in (10, 20, 30)])[:, 1]
    assert uppers[2] - uppers[1] == pytest.approx(uppers[1] - uppers[0])


@pytest.mark.parametrize("order", ["by person", "by year"])
def test_a_panel_whose_target_rises_is_split_by_person(order):
    X, y = panel(60, 12, 0)
    rows = np.arange(len(y)) if order == "by person" else np.argsort(X[:, -1], kind="stable")
    new, truth = panel(300, 12, 1)
    X[:, :3], new[:, :3] = (each[::12, :3].repeat(12, axis=0) for each in (X, new))
    model = IntervalPredictor().fit(X[rows], (y + X[:, -1])[rows])
    assert coverage(model, new, truth + new[:, -1]) > 0.82


@pytest.mark.parametrize("beside", ["online", "time", "groups", "date", "noise"])
def test_copies_do_not_flatter_a_fit_whatever_else_it_is_given(beside):
    rng = np.random.default_rng(0)
    X, y = (part.iloc[np.random.default_rng(1).permutation(600) % 200] for part in plane(200, 0))
    new, truth = plane(2_000, 1)
    keywords = {"online": {"calibration": "online"}, "time": {"time": "extra"}}.get(beside, {})
    if beside in ("time", "date", "noise"):
        days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600), "D")
        X = X.assign(extra=rng.random(600) if beside == "noise" else days)
        new = new.assign(extra=rng.choice(X["extra"], 2_000))
    model = IntervalPredictor(**keywords).fit(
        X, y, groups=np.arange(600) % 30 if beside == "groups" else None
    )
    assert coverage(model, new, truth) > 0.8


@pytest.mark.parametrize("groups", [None, np.arange(1_200) % 40])
def test_different_people_who_share_a_year_and_a_bracket_are_not_copies(groups, recwarn):
    X, y = plane(1_200, 0)
    X = X.assign(
        c=np.random.default_rng(1).random(1_200), year=np.random.default_rng(2).integers(30, size=1_200)
    )
    model = IntervalPredictor().fit(X, y.round() + X["year"] / 31, groups=groups)
    assert model.model_.choices["folds"] != "equal rows together"
    assert not [warning for warning in recwarn if "Copies" in str(warning.message)]


@pytest.mark.parametrize("beside", ["groups", "calibrate_by"])
def test_later_dates_get_no_claim_under_groups_or_strata_either(beside):
    X, y = plane(400, 0)
    X = X.assign(day=pd.date_range("2020-01-01", periods=400), kind=["u", "v"] * 200)
    model = quick("linreg", calibrate_by="kind" if beside == "calibrate_by" else None)
    model.fit(X[:300], y[:300], groups=np.arange(300) % 100 if beside == "groups" else None)
    assert model.predict_interval(X[300:], confidence=True)["confidence"].isna().all()


def test_without_calibration_a_gap_gets_no_confidence():
    model = quick("linreg", budget=1).fit(*with_gaps(200, 0, 0))
    rows = [{"x": None, "z": 0.5}, {"x": 1, "z": 0.5}]
    assert np.isnan(model.predict_interval(rows, confidence=True)[:, 2]).tolist() == [True, False]


def sparse_counts(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((rows, 2)), columns=["a", "b"])
    return X.assign(mean=np.exp(X["a"] + shift)), rng.poisson(np.exp(X["a"] + shift))


def test_a_budget_is_spent_on_whole_edges():
    (X, y), (new, truth) = sparse_counts(500, 0), sparse_counts(2_000, 1)
    budgeted = IntervalPredictor(budget=2).fit(X, y)
    assert coverage(budgeted, new, truth) > np.mean(truth <= 2)
    assert 1.95 < budgeted.train_metrics_["mean_width"] <= 2
    model = IntervalPredictor().fit(X, y)
    own = model.predict_interval(new)
    again = model.predict_interval(new, budget=(own["upper"] - own["lower"]).mean() + 1e-9)
    pd.testing.assert_frame_equal(again, own)


@pytest.mark.parametrize(
    "keywords", [{"around": "mean"}, {"constraints": ["centre[a] >= 0"]}, {"calibration": "online"}], ids=str
)
def test_the_chance_of_leaving_zero_is_right_beside_other_settings(keywords):
    new, truth = sparse_counts(3_000, 1, -1.8)
    model = IntervalPredictor(**keywords).fit(*sparse_counts(1_000, 0, -1.8))
    assert model.predict_exceedance(new, 0).mean() == pytest.approx(np.mean(truth > 0), abs=0.04)
