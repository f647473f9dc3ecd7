"""The method `auto`. The boosted basis has its own tests, so here it does not offer itself."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import boxcox1p

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, load
from intframe.contract import IntframeWarning
from intframe.fit import splitters
from intframe.fit.scaling import TargetScale
from intframe.fit.splitters import random_rows
from intframe_plugins.bases import Boosted, Rbf
from support.command import ENGEL, run, run_json
from support.problems import dataset, fan

LINEAR = {"method": "auto", "l2": 1e-4, "options": {"fixed": "basis"}}


@pytest.fixture(autouse=True, scope="module")
def small_bases():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Boosted, "offer", classmethod(lambda cls, rows: None))
        patch.setattr(Rbf, "offer", classmethod(lambda cls, rows: None))
        yield


def prices(rows, seed=0):
    """Features, a lognormal target that is sometimes 0, and about its mean."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-1, 1, (rows, 2))
    y = np.exp(2 * features[:, 0] + 0.8 * rng.standard_normal(rows))
    return features, np.where(y < 0.08, 0, y), np.exp(2 * features[:, 0] + 0.32)


def interval_score(edges, y):
    return np.mean(np.diff(edges)[:, 0] + 20 * np.abs(y - np.clip(y, *edges.T)))


NEW, NEW_Y, NEW_MEAN = prices(2_000, seed=1)


@pytest.fixture(scope="module")
def skewed():
    return IntervalPredictor(**LINEAR).fit(*prices(400)[:2])


def test_a_skewed_target_with_zeros_is_transformed_and_never_negative(skewed):
    plain = IntervalPredictor("surrogate", l2=1e-4, min=0).fit(*prices(400)[:2])
    edges = skewed.predict_interval(NEW)
    assert skewed.model_.choices["transform"].startswith("log(y + ")
    assert skewed.predict_interval(5 * NEW).min() == 0
    assert np.mean((edges[:, 0] <= NEW_Y) & (edges[:, 1] >= NEW_Y)) == pytest.approx(0.9, abs=0.04)
    assert interval_score(edges, NEW_Y) < 0.9 * interval_score(plain.predict_interval(NEW), NEW_Y)


def test_the_prediction_estimates_the_mean_inside_every_interval(skewed):
    assert np.abs(skewed.predict(NEW) - NEW_MEAN).mean() < 0.15 * NEW_MEAN.mean()
    far = skewed.predict(5 * NEW)
    assert np.array_equal(far, np.clip(far, *skewed.predict_interval(5 * NEW).T))


def test_among_many_zeros_the_prediction_is_the_mean_and_not_the_middle():
    features = NEW[:400]
    y = np.where(np.arange(400) % 4, 0, 8 + features[:, 0])
    model = IntervalPredictor(**LINEAR).fit(features, y)
    assert model.predict(features).mean() == pytest.approx(2, rel=0.1)
    assert model.predict_interval(features).mean() > 3.5


def test_the_cut_at_zero_gives_way_to_negative_calibration_rows():
    model = IntervalPredictor(**LINEAR).fit(NEW[:100], NEW[:100, 0] + 1.5 + NEW_Y[100:200] % 0.3)
    assert model.predict_interval(3 * NEW).min() == 0
    y = 3 * NEW[:, 0] + 1.5 + NEW_Y[::-1] % 0.3
    lower, upper = model.calibrate(3 * NEW[:1000], y[:1000]).predict_interval(3 * NEW[1000:]).T
    assert np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) > 0.87


def test_a_saved_model_predicts_the_same_and_refits_as_auto(skewed, tmp_path):
    skewed.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(NEW), skewed.predict(NEW))
    assert np.array_equal(loaded.predict_interval(NEW), skewed.predict_interval(NEW))
    assert (loaded.method, loaded.options, loaded.calibration) == ("auto", {"fixed": "basis"}, None)
    assert skewed.model_.choices["transform"] in run("show", tmp_path / "model.json").output


def test_units_and_the_order_of_columns_do_not_matter(skewed):
    features, y, _ = prices(400)
    other = IntervalPredictor(**LINEAR).fit(7 * features[:, ::-1], 1e4 * y)
    assert other.predict_interval(7 * NEW[:, ::-1]) / 1e4 == pytest.approx(
        skewed.predict_interval(NEW), abs=1e-3
    )


def test_it_chooses_a_basis():
    features, noise = fan(150, columns=2)
    model = IntervalPredictor(l2=1e-4).fit(features, 10 * features.prod(axis=1) + noise)
    assert model.model_.choices["basis"] == "pairwise"
    assert model.model_.choices["calibration"] == "cross"


def test_what_is_fixed_or_given_is_kept():
    fixed = {"fixed": "basis,transform,calibration"}
    chosen = IntervalPredictor("auto", l2=0, options=fixed).fit(*prices(100)[:2]).model_.choices
    assert (chosen["basis"], chosen["transform"], chosen["calibration"]) == ("linear", "none", "split")
    given = IntervalPredictor("auto", l2=0, basis="pairwise", log_target=True).fit(
        NEW[:100], NEW_MEAN[:100] + 1 + NEW[100:200, 0] ** 2
    )
    assert (given.model_.choices["basis"], given.model_.choices["transform"]) == ("pairwise", "log")


def test_a_default_that_is_typed_is_kept():
    typed = ["--calibration", "split", "--basis", "linear", "--set", "fixed=transform", "--l2", 0]
    chosen = run_json("fit", ENGEL, "--target", "food", "--method", "auto", *typed)["choices"]
    assert (chosen["calibration"], chosen["fixed"]) == ("split", "basis,calibration,transform")


def test_choosing_never_sees_the_rows_of_a_split(monkeypatch, quick_tuning):
    monkeypatch.setattr(splitters, "_CROSS_ROWS", 50)
    features, y, _ = prices(100)
    held = random_rows(dataset(features, y), 9, 0)
    first, second = (
        IntervalPredictor("auto", l2=1e-4).fit(features + 9 * moved * held[:, None], y - 99 * moved * held)
        for moved in (0, 1)
    )
    assert first.model_.choices == second.model_.choices
    assert first.model_.choices["calibration"] == "split"
    assert np.array_equal(first.result_.coefficients, second.result_.coefficients)


def test_a_spread_that_varies_gets_a_width_that_varies():
    features, y = fan(600, columns=1)
    assert (
        IntervalPredictor(**LINEAR).fit(features, y * np.exp(features[:, 0])).model_.choices["method"]
        == "surrogate"
    )


def test_a_budget_is_kept():
    model = IntervalPredictor(budget=3, **LINEAR).fit(*prices(100)[:2])
    assert model.train_metrics_["mean_width"] <= 3 + 1e-6
    assert model.model_.choices["transform"] == "none"


@pytest.mark.parametrize("keywords", [{"side": "upper"}, {"coverage": [0.5, 0.9]}, {"integer": True}])
def test_it_works_with_other_goals(keywords, quick_tuning):
    features, y, _ = prices(150)
    model = IntervalPredictor(**LINEAR, **keywords).fit(features, (5 * y).round())
    edges, prediction = model.predict_interval(NEW).reshape(len(NEW), 2, -1), model.predict(NEW)[:, None]
    assert ((edges[:, 0] <= prediction) & (prediction <= edges[:, 1])).all()
    assert np.mean((5 * NEW_Y).round() <= edges[:, 1, -1]) > 0.85


def test_interval_targets_on_the_command_line(tmp_path):
    features = np.random.default_rng(0).uniform(-2, 2, (120, 2))
    lower = np.floor(features.prod(axis=1))
    table = pd.DataFrame({"a": features[:, 0], "b": features[:, 1], "lo": lower, "hi": lower + 1})
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    fit = run_json("fit", path, "--lower", "lo", "--upper", "hi", "--method", "auto", "--l2", "0.0001")
    assert (fit["task"], fit["choices"]["basis"]) == ("interval-targets", "pairwise")


def test_with_no_time_it_still_fits_and_says_so():
    with pytest.warns(IntframeWarning, match="too little time to compare anything"):
        IntervalPredictor("auto", time_limit=1e-9).fit(*fan(60))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (IntervalPredictor("auto", options={"fixed": "bases"}), "does not know 'bases'"),
        (IntervalTargetRegressor("auto", options={"loss": "squared"}), "does not know 'loss'"),
        (IntervalPredictor("auto", budget=1, coverage=0.9), "not both"),
    ],
)
def test_bad_settings_are_named(model, cause):
    with pytest.raises(InputError, match=cause):
        model.fit(*fan(30))


@pytest.mark.parametrize("power", [0.0, 0.5])
def test_the_transform_is_box_cox_and_has_an_inverse_everywhere(power):
    scale, values = TargetScale(power=power, shift=2.0), np.array([-np.inf, -3, 0, 0.1, 50, np.inf])
    assert scale.forward(values[2:]) == pytest.approx(2 * boxcox1p(values[2:] / 2, power))
    assert scale.restore(scale.forward(values)) == pytest.approx(values)
    assert replace(scale, nonnegative=True).restore(scale.forward(values)).min() == 0
