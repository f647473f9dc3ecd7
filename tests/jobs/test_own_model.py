"""Intervals around the user's own predictions, and through scikit-learn's own wrappers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from intframe import InputError, evaluate, load, metrics, predict_interval
from support.methods import INTERVAL_METHODS, quick


def table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": rng.uniform(1, 5, rows), "kind": rng.choice(["a", "b"], rows)}, index=np.arange(rows) + 7
    )
    return X, X["x"] ** 2 + (X["kind"] == "a") + X["x"] ** 2 * (rng.exponential(size=rows) - 1) / 4


def own_pipeline():
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    return make_pipeline(encode, LinearRegression())


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_every_method_keeps_a_frozen_models_predictions(method):
    own = own_pipeline().fit(*table(200, 0))
    model = quick(method, estimator=FrozenEstimator(own), coverage=0.8).fit(
        *table(20 if method == "exact" else 200, 1)
    )
    X, y = table(199, 2)
    edges = model.calibrate(X, y).predict_interval(X)
    assert np.array_equal(model.predict(X), own.predict(X))
    assert (edges["lower"] <= own.predict(X)).all()
    assert (own.predict(X) <= edges["upper"]).all()
    assert y.between(edges["lower"], edges["upper"]).sum() == 160


def test_learned_sides_beat_a_constant_band_and_survive_a_file(tmp_path):
    (X, y), (new, truth) = table(3_000, 0), table(3_000, 1)
    forecast, new_forecast = ((each[["x"]] ** 2 + 0.5).rename(columns={"x": "mine"}) for each in (X, new))
    quick("quantile", around="mine").fit(forecast, y).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    edges, mine = model.predict_interval(new_forecast), new_forecast["mine"]
    half = np.quantile(np.abs(y - forecast["mine"]), 0.9)
    assert np.array_equal(model.predict(new_forecast), mine)
    assert (edges["upper"] - mine).mean() > 1.5 * (mine - edges["lower"]).mean()
    assert metrics.interval_score(truth, edges, 0.9) < 0.8 * metrics.interval_score(
        truth, np.c_[mine - half, mine + half], 0.9
    )


@pytest.mark.parametrize("calibration", ["split", "cross"])
def test_an_unfitted_model_that_memorises_is_cross_fitted(calibration):
    (X, y), (new, truth) = table(1_500, 0), table(3_000, 1)
    own = KNeighborsRegressor(1)
    model = quick("quantile", estimator=own, calibration=calibration).fit(X[["x"]], y)
    assert not hasattr(own, "n_features_in_")
    assert evaluate(pickle.loads(pickle.dumps(model)), new[["x"]], truth).loc[
        "all", "coverage"
    ] == pytest.approx(0.9, abs=0.05)


def test_what_cannot_work_with_an_estimator_says_why(tmp_path):
    X, y = table(100, 0)
    with pytest.raises(InputError, match="around"):
        quick("linreg", estimator=own_pipeline()).fit(X, y, sample_weight=np.arange(100) % 2 + 1).save(
            tmp_path / "m.json"
        )
    with pytest.raises(InputError, match="not both"):
        quick("linreg", estimator=own_pipeline(), around="x").fit(X, y)
    with pytest.raises(InputError, match=r"an instance of a regressor .* not <class .*LinearRegression"):
        quick("linreg", estimator=LinearRegression).fit(X, y)
    with pytest.raises(InputError, match="fit and predict"):
        quick("linreg", estimator="lightgbm").fit(X, y)


def test_intervals_come_through_a_search_over_a_pipeline():
    X, y = table(100, 0)
    steps = make_pipeline(StandardScaler(), "passthrough", quick("linreg"))
    search = GridSearchCV(steps, {"intervalpredictor__coverage": [0.8, 0.9]}, cv=2).fit(X[["x"]], y)
    best, edges = search.best_estimator_, predict_interval(search, X[["x"]], coverage=0.5)
    assert edges.index.equals(X.index)
    assert np.array_equal(edges, best[-1].predict_interval(best[0].transform(X[["x"]]), coverage=0.5))
    with pytest.raises(InputError, match="LinearRegression makes no intervals"):
        predict_interval(own_pipeline().fit(X, y), X)
