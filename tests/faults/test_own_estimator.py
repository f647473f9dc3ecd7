"""The user's own estimator gets its columns, weights and groups as scikit-learn would pass them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from intframe import IntervalPredictor, backtest, evaluate, predict_interval


def around(estimator, **keywords):
    return IntervalPredictor("linreg", l2=0, estimator=estimator, **keywords)


def table(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a b": rng.standard_normal(rows), "c": rng.standard_normal(rows)})
    return X, 5 * X["a b"] - X["c"] + rng.standard_normal(rows)


class ByPosition(RegressorMixin, BaseEstimator):
    """Like LightGBM, it notes the names of the columns and then goes by their positions."""

    def fit(self, X, y):
        self.feature_names_in_ = np.array([name.replace(" ", "_") for name in X.columns])
        self.line_ = LinearRegression().fit(np.asarray(X), y)
        return self

    def predict(self, X):
        return self.line_.predict(np.asarray(X))


@pytest.mark.parametrize("frozen", [False, True])
def test_columns_arrive_in_the_order_of_the_fit(frozen):
    X, y = table()
    own = ByPosition().fit(X, y)
    model = around(FrozenEstimator(own) if frozen else own).fit(X[["c", "a b"]], y)
    for new in (X, X[["c", "a b"]], X.assign(extra=1), X.to_dict("records"), X.to_dict("list")):
        assert model.predict(new) == pytest.approx(own.predict(X), abs=0.3)
    assert model.predict({"c": 0.0, "a b": 1.0}) == pytest.approx([5], abs=0.3)


def test_columns_that_only_the_estimator_can_use_are_passed_over():
    X, y = table(5_000)
    X["postcode"] = [f"P{row % 2_200}" for row in range(len(X))]
    X["size"] = ["large" if row == 3 else str(row % 50) for row in range(len(X))]
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["postcode", "size"]), remainder="passthrough"
    )
    with pytest.warns(UserWarning, match="The widths cannot use 'postcode' and 'size'|'postcode', 'size'"):
        model = around(make_pipeline(encode, Ridge(10))).fit(X[:4_500], y[:4_500])
    assert model.terms_ == ("a b", "c", "prediction")
    assert evaluate(model, X[4_500:], y[4_500:]).loc["all", "coverage"] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("kind", ["frame", "series", "list", "sparse"])
def test_texts_alone_are_enough(kind):
    rng = np.random.default_rng(0)
    good = rng.integers(0, 5, 900)
    texts = [f"{'good ' * count} review{row}" for row, count in enumerate(good)]
    y, words = good + 0.1 * rng.standard_normal(900), CountVectorizer(min_df=2)
    X, steps = {
        "frame": (pd.DataFrame({"text": texts}), make_column_transformer((words, "text"))),
        "series": (pd.Series(texts), words),
        "list": (texts, words),
        "sparse": (sparse.hstack([good[:, None], sparse.csr_array((900, 9_000))]).tocsr(), "passthrough"),
    }[kind]
    model = around(make_pipeline(steps, Ridge(1e-3)), calibration="cross")
    report = evaluate(model.fit(X[:600], y[:600]), X[600:], y[600:]).loc["all"]
    assert (report["coverage"], report["mean_width"]) == pytest.approx((0.9, 0.33), abs=0.05)
    assert backtest(model, X, y).attrs["metrics"]["coverage"] == pytest.approx(0.9, abs=0.05)


def weighted_table():
    """Every other row lies 50 too high, and has almost no weight."""
    X, y = table()
    odd = np.arange(len(y)) % 2
    return X, y, y + 50 * odd, np.where(odd, 1e-6, 1.0), np.arange(len(y)) // 4


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_groups_reach_a_search_over_a_pipeline(routing):
    X, y, shifted, weights, groups = weighted_table()
    with config_context(enable_metadata_routing=routing):
        scale, ridge = StandardScaler(), Ridge()
        if routing:
            scale.set_fit_request(sample_weight=False)
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(make_pipeline(scale, ridge), {"ridge__alpha": [0.1]}, cv=GroupKFold(2))
        model = around(search).fit(X, shifted, weights, groups)
        assert np.mean(model.predict(X) - y) == pytest.approx(0, abs=0.3)


def test_under_routing_weights_that_nobody_asked_for_are_an_error():
    X, _, shifted, weights, _ = weighted_table()
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        around(Ridge()).fit(X, shifted, weights)


def test_weights_and_groups_reach_an_interval_predictor_inside_a_search():
    X, _, shifted, weights, groups = weighted_table()
    alone = IntervalPredictor("linreg", l2=0).fit(X, shifted, weights, groups)
    with config_context(enable_metadata_routing=True):
        inner = IntervalPredictor("linreg").set_fit_request(sample_weight=True, groups=True)
        steps = make_pipeline("passthrough", inner.set_score_request(sample_weight=True))
        search = GridSearchCV(steps, {"intervalpredictor__l2": [0]}, cv=GroupKFold(2), error_score="raise")
        search.fit(X, shifted, sample_weight=weights, groups=groups)
        assert np.allclose(predict_interval(search, X), alone.predict_interval(X))
