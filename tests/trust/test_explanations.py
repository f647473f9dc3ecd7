"""Explanations are Shapley values of the widths that a model gives out."""

import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from intframe import IntervalPredictor
from support.command import refusal, run

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.uniform(1, 5, 900), "age": RNG.uniform(0, 1, 900)})
X["town"], X["shift"] = RNG.choice(["a", "b", "c"], 900, p=[0.3, 0.5, 0.2]), RNG.integers(0, 2, 900)
Y = 20 + 3 * X["size"] + X["size"] * np.where(X["town"] == "c", 1, 0.5) * RNG.standard_normal(900)
X.loc[[1, 2], "age"], X.loc[2, "town"] = np.nan, None
MINE = make_pipeline(make_column_transformer(("passthrough", ["size"])), LinearRegression())


def width(model, rows):
    given = model.predict_interval(rows, prediction=True)
    lower, upper = (given.filter(like=edge) for edge in ("lower", "upper"))
    lower = given["prediction"] if model.side == "upper" else lower.min(axis=1)
    return ((given["prediction"] if model.side == "lower" else upper.max(axis=1)) - lower).to_numpy()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"basis": "rbf", "log_target": True},
        {"terms": "log(size) * town + age + shift"},
        {"calibrate_by": "shift"},
        {"calibrate_by": ["town", "shift"]},
        {"around": "size", "coverage": [0.9, 0.5]},
        {"side": "upper"},
        {"budget": 6, "method": "surrogate"},
    ],
    ids=str,
)
def test_effects_are_the_shapley_values_of_the_public_widths(settings):
    model = IntervalPredictor(**{"method": "quantile", "l2": 0.001} | settings).fit(X, Y)
    effects = model.explain(X[:6])
    assert sorted(effects) == sorted(X)
    typical, orders = effects.attrs["typical_row"], list(permutations(X))
    for row in (0, 2, 5):
        steps = [typical | X.loc[row, list(order[:at])].to_dict() for order in orders for at in range(5)]
        gains = np.diff(width(model, pd.DataFrame(steps)).reshape(-1, 5))
        expected = pd.DataFrame(map(dict, map(zip, orders, gains))).mean()
        np.testing.assert_allclose(effects.loc[row, expected.index], expected, atol=1e-9)
    np.testing.assert_allclose(effects.sum(axis=1) + effects.attrs["typical_width"], width(model, X[:6]))


def test_many_columns_add_up_in_any_batch_and_find_the_cause():
    features = RNG.uniform(0, 1, (800, 12))
    target = (0.1 + features[:, 3]) * RNG.standard_normal(800)
    model = IntervalPredictor("quantile", basis="rbf", l2=0.01).fit(features, target)
    effects = model.explain(features[:40])
    widths = np.diff(model.predict_interval(features[:40])).ravel()
    np.testing.assert_allclose(effects.sum(axis=1) + effects.attrs["typical_width"], widths)
    np.testing.assert_allclose(model.explain(features[[17]]).iloc[0], effects.iloc[17], atol=1e-12)
    assert effects.abs().mean().idxmax() == "x4"


def test_a_model_without_features_has_only_a_typical_width():
    model = IntervalPredictor("quantile", l2=0, intercept_only=True).fit(X, Y)
    effects = model.explain(X[:3])
    assert effects.shape == (3, 0)
    assert effects.attrs["typical_width"] == pytest.approx(width(model, X[:1]).item())


def test_the_prediction_of_your_own_estimator_is_a_further_column():
    model = IntervalPredictor("quantile", l2=0.001, estimator=MINE).fit(X, Y)
    effects = model.explain(X[10:20], coverage=0.8)
    assert list(effects) == [*X, "prediction"]
    assert effects.index.equals(X.index[10:20])
    widths = np.diff(model.predict_interval(X[10:20], coverage=0.8)).ravel()
    np.testing.assert_allclose(effects.sum(axis=1) + effects.attrs["typical_width"], widths)


def test_the_command_explains_columns_that_are_no_features_and_refuses_a_budget(tmp_path):
    X.assign(y=Y).to_csv(rows := tmp_path / "rows.csv", index=False)
    roles = "--target", "y", "--calibrate-by", "town", "--around", "size", "--ignore", "town,size,age"
    run("fit", rows, *roles, "--method", "quantile", "--l2", 0, "-o", model := tmp_path / "model.json")
    written = pd.read_csv(io.StringIO(run("predict", model, rows, "--explain").stdout))
    assert list(written)[3:] == ["why_shift", "why_town", "why_size"]
    assert np.ptp(written["upper"] - written["lower"] - written.filter(like="why_").sum(axis=1)) < 1e-9
    assert (
        written["why_town"][X["town"] == "c"].min() > 0 == written["why_town"][X["town"] == "b"].abs().max()
    )
    assert "cannot be explained" in refusal("predict", model, rows, "--explain", "--budget", 5)
