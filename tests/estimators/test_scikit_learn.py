"""The estimators keep scikit-learn's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from intframe import InputError, IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor
from support.methods import INTERVAL_METHODS, TARGET_METHODS, quick
from support.problems import fan


def expected_failures(estimator):
    keywords = estimator.get_params()
    failures = {
        "check_sample_weight_equivalence_on_sparse_data": (
            "scikit-learn 1.6.0 runs it on estimators that take no sparse input"
        )
    }
    if keywords["l2"] is None:
        failures["check_sample_weight_equivalence_on_dense_data"] = (
            "cross-validation and calibration can split a row's copies, but not its weight"
        )
    if "budget" in keywords and keywords["budget"] is None:
        failures["check_sample_weights_not_overwritten"] = (
            "its 16 weighted rows count as 5, which are too few to calibrate 90% coverage"
        )
    return failures


@parametrize_with_checks(
    [
        IntervalPredictor(),
        IntervalPredictor("surrogate", budget=1.0, l2=0.1),
        IntervalTargetRegressor(),
        IntervalTargetRegressor(l2=0.01),
        IntervalFeatureClassifier(),
        IntervalFeatureClassifier("minimax-classifier", l2=0.01),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check, quick_tuning):
    check(estimator)


def test_calibrate_is_both_a_keyword_and_a_method():
    model = IntervalPredictor(calibrate=False)
    assert not model.calibrate
    assert clone(model).get_params()["calibrate"] is False
    assert pickle.loads(pickle.dumps(model.set_params(calibrate=True))).get_params()["calibrate"] is True
    assert callable(model.calibrate)


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_columns_are_matched_by_name_and_the_index_is_kept(method, houses):
    X = houses.drop(columns="price").set_index(houses.index[::-1] + 1000)
    model = quick(method, budget=80).fit(X, houses["price"])
    intervals = model.predict_interval(X[["region", "age", "size"]])
    pd.testing.assert_frame_equal(intervals, model.predict_interval(X))
    assert (list(intervals), list(intervals.index)) == (["lower", "upper"], list(X.index))


@pytest.mark.parametrize("method", TARGET_METHODS)
def test_interval_targets_work_in_pipelines_and_searches(method):
    X, y = fan(90)
    ends = np.c_[np.floor(y), np.floor(y) + 1]
    pipeline = make_pipeline(StandardScaler(), IntervalTargetRegressor(method, l2=0))
    search = GridSearchCV(pipeline, {"intervaltargetregressor__l2": [1000, 0.001]}, cv=3).fit(X, ends)
    assert search.best_params_ == {"intervaltargetregressor__l2": 0.001}
    assert cross_val_score(pipeline, X, ends, cv=3).min() > 0.2


def test_the_regressors_score_is_r2_for_exact_values():
    X, y = fan(50)
    model = IntervalTargetRegressor(l2=0).fit(X, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, model.predict(X)))


def test_a_method_of_another_task_is_refused():
    with pytest.raises(InputError, match="minimin is for interval-targets"):
        IntervalPredictor("minimin").fit(*fan(30))


def test_the_classifier_says_why_it_stays_linear():
    with pytest.raises(InputError, match="corners"):
        IntervalFeatureClassifier(basis="rbf").fit([[0.0], [1.0]], ["a", "b"])


@pytest.mark.parametrize("value", [True, False])
def test_calibrate_is_a_method_that_compares_and_prints_as_the_keyword(value):
    given = IntervalPredictor(calibrate=value).calibrate
    assert (given == value, given != value, bool(given), f"{given}") == (True, False, value, str(value))
    assert given == IntervalPredictor(calibrate=value).calibrate
