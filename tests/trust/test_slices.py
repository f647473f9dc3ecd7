"""Weak slices: planted ones are found and described exactly, and chance is not reported."""

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalPredictor, IntframeWarning, evaluate
from support.command import run, run_json


def columns(rng, rows=4_000):
    table = pd.DataFrame(rng.uniform(0, 10, (rows, 3)), columns=["a", "b", "c"])
    table["store"] = rng.choice([f"s{number}" for number in range(20)], rows)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, rows), "D")
    table["age"] = np.where(rng.random(rows) < 0.05, np.nan, rng.integers(18, 80, rows))
    return table


def outcomes(rng, chance):
    """Targets that lie within -1 and 1 with these chances."""
    return rng.uniform(-1, 1, len(chance)) / np.asarray(chance)


@pytest.fixture
def scored(tmp_path):
    def score(table, y, *flags):
        table.assign(y=y, low=-1, high=1).to_csv(tmp_path / "rows.csv", index=False)
        roles = "--target", "y", "--lower", "low", "--upper", "high"
        return run_json("score", tmp_path / "rows.csv", *roles, *flags)

    return score


@pytest.mark.parametrize(
    ("planted", "names"),
    [
        ("store == 's7'", ["store"]),
        ("3.1 < b < 3.6", ["b"]),
        ("a > 7.8 and c < 2.3", ["a", "c"]),
        ("'2024-05-03' <= day < '2024-05-21'", ["day"]),
        ("age != age", ["age"]),
    ],
)
def test_a_planted_slice_is_reported_once(planted, names, scored):
    table = columns(rng := np.random.default_rng(1))
    document = scored(table, outcomes(rng, np.where(table.eval(planted), 0.6, 0.9)))
    (found,) = document["weak_slices"]
    assert found["columns"] == names
    assert 120 < found["rows"] < 320
    assert found["coverage"] < 0.7
    assert "one kind of row" in document["verdict"]


def test_a_description_selects_the_rows_that_were_counted_and_has_no_variants(scored):
    table = columns(rng := np.random.default_rng(2), 30_000)
    table["nearly_a"] = table["a"] + rng.normal(0, 0.3, len(table))
    y = outcomes(rng, np.where(table.eval("2.37 < a < 5.55 and b > 6.66"), 0.5, 0.9))
    (found,) = scored(table, y)["weak_slices"]
    own = table.eval(found["description"])
    assert (found["rows"], found["coverage"]) == (own.sum(), pytest.approx(np.mean(np.abs(y[own]) <= 1)))


def test_two_weak_slices_are_both_found(scored):
    table = columns(rng := np.random.default_rng(3))
    found = scored(table, outcomes(rng, np.where(table.eval("store == 's1' or c > 9.5"), 0.55, 0.9)))
    assert sorted(each["columns"] for each in found["weak_slices"]) == [["c"], ["store"]]


@pytest.mark.parametrize("kind", ["plain", "weights", "groups"])
def test_even_coverage_is_seldom_reported(kind):
    rng = np.random.default_rng(4)
    X = pd.DataFrame(rng.random((600, 3)), columns=["a", "b", "c"])
    model = IntervalPredictor("linreg", l2=0).fit(X, rng.standard_normal(600))
    groups = np.arange(600) // 15 if kind == "groups" else None
    reports = 0
    for _ in range(40):
        X["a"] = rng.random(600) if groups is None else rng.random(40)[groups]
        missed = rng.random(600) < 0.1 if groups is None else (rng.random(40) < 0.1)[groups]
        weights = rng.lognormal(0, 1.5, 600) if kind == "weights" else None
        found = evaluate(model, X, 100.0 * missed, sample_weight=weights, groups=groups)
        reports += bool(found.attrs["weak_slices"])
    assert reports <= 4


def test_a_slice_is_found_under_weights_and_groups(scored):
    table = columns(rng := np.random.default_rng(5))
    y = outcomes(rng, np.where(table["store"] == "s3", 0.55, 0.9))
    table = table.assign(w=rng.uniform(0.5, 2, 4_000), person=rng.integers(0, 300, 4_000))
    (found,) = scored(table, y, "--weight", "w", "--group", "person")["weak_slices"]
    own = table["store"] == "s3"
    assert found["coverage"] == pytest.approx(np.average(np.abs(y[own]) <= 1, weights=table["w"][own]))


def test_low_coverage_everywhere_is_said_once(scored):
    table = columns(rng := np.random.default_rng(6))
    document = scored(table, outcomes(rng, np.full(4_000, 0.7)))
    assert document["weak_slices"] == []
    assert "low throughout" in document["verdict"]


def test_slices_are_judged_against_the_promised_level(scored):
    table = columns(rng := np.random.default_rng(7))
    y = outcomes(rng, np.where(table["a"] < 2, 0.8, 0.97))
    assert scored(table, y, "--coverage", 0.8)["weak_slices"] == []
    assert scored(table, y, "--coverage", 0.95)["weak_slices"][0]["columns"] == ["a"]


def test_columns_made_from_the_target_are_not_searched():
    rng = np.random.default_rng(8)
    X = pd.DataFrame({"x": rng.random(3_000)})
    y = X["x"] + (1 + X["x"]) * rng.standard_normal(3_000)
    model = IntervalPredictor("quantile", l2=0).fit(X, y)
    given = model.predict_interval(X, prediction=True)
    made = {"copy": y, "exp": np.exp(y), "band": pd.qcut(y, 4, labels=list("dacb")), "high": y > 3}
    made |= {"error": y - given["prediction"], "size": (y - given["prediction"]).abs()}
    made |= {"ratio": y / X["x"], "margin": (y - X["x"]).round(2)}
    made["covered"] = y.between(given["lower"], given["upper"])
    with pytest.warns(IntframeWarning, match="follows the target"):
        assert evaluate(model, X.assign(**made), y).attrs["weak_slices"] == []


@pytest.mark.parametrize("correlation", [0.9, 0.5, -0.7])
def test_a_second_outcome_is_no_slice_and_hides_none(correlation):
    X = columns(rng := np.random.default_rng(11), 8_000)
    noise = np.where(X["store"] == "s7", 2, 1) * rng.standard_normal(8_000)
    y = X["a"] + noise
    X["second"] = 3 * X["b"] + correlation * noise + np.sqrt(1 - correlation**2) * rng.standard_normal(8_000)
    model = IntervalPredictor("linreg", l2=0).fit(X[["a", "b"]][:4_000], y[:4_000])
    with pytest.warns(IntframeWarning, match="'second' follows the target or its errors"):
        found = evaluate(model, X[4_000:], y[4_000:]).attrs["weak_slices"]
    assert [each["description"] for each in found] == ["store = s7"]


@pytest.mark.parametrize("edge", [5, 7, 9])
def test_a_bias_in_a_range_is_not_taken_for_an_outcome(edge, scored):
    table = columns(rng := np.random.default_rng(12))
    document = scored(table, 0.6 * rng.standard_normal(4_000) + 1.5 * (table["a"] > edge))
    assert (document["weak_slices"][0]["columns"], document["warnings"]) == (["a"], [])


def test_a_column_that_is_no_feature_is_found_and_the_remedy_works(tmp_path):
    rng = np.random.default_rng(9)
    table = pd.DataFrame(
        {"x": rng.random(6_000), "site": rng.choice(["a", "b", "c"], 6_000, p=[0.1, 0.4, 0.5])}
    )
    table["y"] = table["x"] + np.where(table["site"] == "a", 3, 1) * rng.standard_normal(6_000)
    table[:4_000].to_csv(old := tmp_path / "old.csv", index=False)
    table[4_000:].to_csv(new := tmp_path / "new.csv", index=False)
    fit = (
        "fit",
        old,
        "--target",
        "y",
        "--ignore",
        "site",
        "--method",
        "linreg",
        "--calibration",
        "cross",
        "-o",
        tmp_path / "m.json",
    )
    run(*fit)
    printed = run("evaluate", tmp_path / "m.json", new).stdout
    assert "Where site = a, " in printed
    assert "--calibrate-by site" in printed
    run(*fit, "--calibrate-by", "site")
    assert run_json("evaluate", tmp_path / "m.json", new)["weak_slices"] == []


def test_the_verdict_says_when_the_rows_are_those_of_the_fit():
    X, noise = np.random.default_rng(0).standard_normal((2, 600, 1))
    y = (X + noise).ravel()
    model = IntervalPredictor("linreg", l2=0).fit(X[:300], y[:300])
    assert "these very rows" in evaluate(model, X[:300], y[:300]).attrs["verdict"]
    assert "these very rows" not in evaluate(model, X[300:], y[300:]).attrs["verdict"]


def test_counted_rows_give_the_findings_of_the_expanded_table():
    rng = np.random.default_rng(10)
    X, counts = columns(rng, 900)[["a", "b"]], rng.permutation(np.arange(900) % 3)
    model = IntervalPredictor("linreg", l2=0).fit(X[["a"]], rng.standard_normal(900))
    X, y = X.assign(a=X["a"] + 2), np.where(X["b"] > 8, 4, 1) * rng.standard_normal(900)
    counted = evaluate(model, X, y, counts=counts, by="b", bins=3)
    expanded = evaluate(model, X.loc[X.index.repeat(counts)], y.repeat(counts), by="b", bins=3)
    assert counted.attrs["weak_slices"][0]["columns"] == ["b"]
    assert counted.attrs == expanded.attrs
    pd.testing.assert_frame_equal(counted, expanded)
