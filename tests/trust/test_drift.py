"""Drift: changed columns are named, and rows from the same source raise no alarm."""

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalPredictor, IntervalTargetRegressor, evaluate, load
from support.command import ROOT, run, run_json


def source(rng, rows):
    X = pd.DataFrame({"x": rng.standard_normal(rows), "tenths": rng.integers(0, 4, rows) / 10})
    X["gappy"] = np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(0, 1, rows))
    X["town"] = pd.Categorical([f"t{min(number, 150)}" for number in rng.zipf(1.4, rows)])
    return X, X["x"] + rng.standard_normal(rows)


def fitted(X, y, **keywords):
    return IntervalPredictor("linreg", l2=0.01).fit(X, y, **keywords)


@pytest.mark.parametrize(("trained", "tested"), [(60, 3_000), (3_000, 8), (400, 400)])
def test_the_same_source_raises_no_alarm(trained, tested):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(10):
        drift = evaluate(fitted(*source(rng, trained)), *source(rng, tested)).attrs["drift"]
        alarms += bool(drift["columns"] or drift["misses"])
    assert alarms <= 1


def test_groups_raise_no_alarm():
    rng, groups = np.random.default_rng(1), np.arange(1_500) // 50
    tables = [(rng.standard_normal((30, 4))[groups], rng.standard_normal(1_500)) for _ in range(9)]
    model = fitted(*tables[0], groups=groups)
    assert not any(evaluate(model, *each, groups=groups).attrs["drift"]["columns"] for each in tables[1:])


@pytest.mark.parametrize(
    ("column", "change", "said"),
    [
        ("x", lambda values: values + 0.4, "x "),
        ("x", lambda values: values * 1.6, "x "),
        ("gappy", lambda values: values.mask(values.index % 3 == 0), "gappy is missing"),
        (
            "town",
            lambda values: values.astype(str).mask(values.index % 4 == 0, "new"),
            "town = a new category",
        ),
    ],
)
def test_a_changed_column_is_named_by_a_saved_model(column, change, said, tmp_path):
    fitted(*source(rng := np.random.default_rng(2), 1_500)).save(tmp_path / "model.json")
    X, y = source(rng, 1_500)
    X = X.assign(tenths=X["tenths"].astype(np.float32), **{column: change(X[column])})
    drift = evaluate(load(tmp_path / "model.json"), X, y).attrs["drift"]
    assert drift["columns"] == [column]
    assert drift["changes"][0]["description"].startswith(said)


def test_a_change_states_the_shares_of_its_description():
    X, y = source(np.random.default_rng(5), 1_000)
    for new in (X.assign(gappy=X["gappy"] * 3), X.assign(gappy=X["gappy"] / 3)):
        (change,) = evaluate(fitted(X, y), new, y).attrs["drift"]["changes"]
        shares = [each.eval(change["description"]).mean() for each in (X, new)]
        assert [change["training"], change["now"]] == pytest.approx(shares)


def test_a_change_in_the_outcomes_alone_shows_in_the_misses():
    rng = np.random.default_rng(3)
    model = IntervalPredictor("linreg", l2=0.01, calibrate_by="town").fit(*source(rng, 1_500))
    X, y = source(rng, 500)
    drift = evaluate(model, X, y + 2.5).attrs["drift"]
    assert (drift["columns"], drift["misses"]) == ([], True)


def test_a_regression_on_interval_targets_has_drift_and_no_slices():
    X, y = source(np.random.default_rng(4), 500)
    model = IntervalTargetRegressor().fit(X[["x"]], np.c_[y - 1, y + 1])
    found = evaluate(model, X[["x"]] + 1, np.c_[y, y + 2]).attrs
    assert list(found) == ["drift"]
    assert found["drift"]["columns"] == ["x"]


@pytest.mark.parametrize("path", ["format_1/intervals-linear.json", "format_2/levels.json"])
def test_an_old_file_says_that_it_cannot_compare(path, tmp_path):
    path = ROOT / "tests" / "estimators" / path
    target = load(path).model_.schema.roles.target
    pd.read_csv(path.parent / "rows.csv").assign(**{target: 1.0}, weight=1).to_csv(
        rows := tmp_path / "rows.csv", index=False
    )
    assert run_json("evaluate", path, rows)["drift"]["compared"] is False
    assert "too old" in run("evaluate", path, rows, "--report", tmp_path / "page.html").stdout
    assert "A typical row has a width of" in (tmp_path / "page.html").read_text()
