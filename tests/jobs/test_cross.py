"""Cross calibration, the user's own folds, and calibrating again."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, cross_val_predict

from intframe import InputError, evaluate, load
from support.command import refusal, run, run_json
from support.methods import INTERVAL_METHODS, quick


def linear(rows, features=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features))
    return X, X[:, :2].sum(axis=1) + rng.standard_normal(rows)


@pytest.mark.parametrize(
    "cv", [KFold(4), LeaveOneOut(), list(KFold(3).split(range(39)))], ids=["folds", "loo", "pairs"]
)
def test_the_half_width_is_the_conformal_quantile_of_scikit_learns_residuals(cv):
    X, y = linear(39)
    model = quick("linreg", calibration="cross", cv=cv).fit(X, y)
    residuals = np.sort(np.abs(y - cross_val_predict(LinearRegression(), X, y, cv=cv)))
    assert model.predict(X) == pytest.approx(LinearRegression().fit(X, y).predict(X))
    # Each fold's own width divides its residuals, and those widths differ a little.
    assert np.diff(model.predict_interval(X)).mean() / 2 == pytest.approx(residuals[35], rel=0.2)
    assert model.calibration_.rows == 39
    assert not model.calibration_.exact
    assert "no finite-sample guarantee" in model.calibration_.guarantee


@pytest.mark.parametrize("method", INTERVAL_METHODS)
def test_every_method_takes_groups_and_weights(method):
    X, y = linear(24, 1)
    model = quick(method, coverage=0.7, calibration="cross", cv=GroupKFold(3))
    model.fit(X, y, sample_weight=1 + np.arange(24) % 2, groups=np.arange(24) // 2)
    assert model.calibration_.rows == 24
    assert "not guaranteed" not in model.calibration_.guarantee


def test_a_basis_that_sees_the_target_is_fitted_again_in_each_fold():
    model = quick("linreg", basis=SelectKBest(f_regression, k=15), calibration="cross").fit(*linear(60, 500))
    assert evaluate(model, *linear(1_000, 500, 1)).loc["all", "coverage"] > 0.8


def test_folds_that_repeat_rows_count_each_once_and_folds_that_leak_are_refused():
    X, y = linear(50)
    assert (
        quick("linreg", calibration="cross", cv=ShuffleSplit(40, random_state=0)).fit(X, y).calibration_.rows
        <= 50
    )
    with pytest.raises(InputError, match="no test row in its training rows"):
        quick("linreg", cv=[(np.arange(40), np.arange(30, 50))]).fit(X, y)
    with pytest.raises(InputError, match="divides a group"):
        quick("linreg", calibration="cross", cv=list(KFold(5).split(X))).fit(X, y, groups=np.arange(50) % 25)


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize("goal", [{"budget": 3}, {"coverage": 0.8}])
def test_calibrating_on_the_training_table_is_refused_and_changes_nothing(rows, goal):
    X, y = linear(100, 30)
    model = quick("linreg", **goal).fit(X, y)
    before = model.predict_interval(X)
    with pytest.raises(InputError, match="rows that the model was fitted to"):
        model.calibrate(X[rows], y[rows], coverage=0.9)
    assert np.array_equal(model.predict_interval(X), before)
    calibration = model.calibrate(*linear(100, 30, 1)).calibration_
    assert calibration.exact
    assert "only if this model was fitted to none of those rows" in calibration.guarantee


@pytest.mark.parametrize("seed", range(5))
def test_new_rows_that_repeat_training_rows_by_chance_keep_it(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 8, (600, 1)), rng.poisson(20, 600)
    assert quick("linreg", budget=3).fit(X[:300], y[:300]).calibrate(X[300:], y[300:]).calibration_.exact


def test_the_command_line_calibrates_over_the_model_and_a_failure_leaves_it_whole(tmp_path):
    for name, seed in (("old", 0), ("new", 1)):
        X, y = linear(99, seed=seed)
        pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv(tmp_path / f"{name}.csv", index=False)
    model, new = tmp_path / "m.json", tmp_path / "new.csv"
    run(
        "fit",
        tmp_path / "old.csv",
        *["--target", "y", "--method", "linreg", "--budget", "1", "--l2", "0", "-o"],
        model,
    )
    assert run_json("calibrate", model, new, "--coverage", "0.8", "-o", model)["calibration"]["rows"] == 99
    assert run_json("evaluate", model, new)["coverage"] == pytest.approx(80 / 99)
    before = model.read_bytes()
    assert "at least 999" in refusal("calibrate", model, new, "--coverage", "0.999", "-o", model)
    assert model.read_bytes() == before
    assert load(model).calibration_.coverage == 0.8
