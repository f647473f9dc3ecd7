"""Delayed entry against a likelihood written in R, and counts against survreg and the expanded table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from intframe import (
    InputError,
    IntervalPredictor,
    IntervalTargetRegressor,
    coefficient_bounds,
    evaluate,
    load,
)
from support.command import refusal, run, run_json

FOLDER = Path(__file__).parent / "survreg"
ROWS, IN_R = pd.read_csv(FOLDER / "rows.csv"), json.loads((FOLDER / "analysis.json").read_text())
X, Y = ROWS[["depth", "site"]], np.column_stack([ROWS.right_lower, ROWS.right_upper.fillna(np.inf)])
ENTRY, COUNTS = Y[:, 0] * (np.arange(1, 91) % 4) / 4, (2 * ROWS.weight).astype(int)
TABLE = X.assign(time=Y[:, 0], failed=ROWS.right_upper.notna().astype(int))
TARGET = ["--target", "time", "--event", "failed", "--log-target"]


def tobit(distribution="extreme", **settings):
    return IntervalTargetRegressor(options={"distribution": distribution}, **{"log_target": True, **settings})


def numbers(model):
    table = model.summary()
    return [*table.estimate, *table.std_error, table.attrs["log_likelihood"]]


@pytest.mark.parametrize(
    ("name", "distribution"), [("lognormal", "normal"), ("loglogistic", "logistic"), ("weibull", "extreme")]
)
def test_a_fit_with_delayed_entry_equals_the_maximum_found_in_r(name, distribution):
    model = tobit(distribution).fit(X, Y, entry=ENTRY)
    assert numbers(model) == pytest.approx(IN_R[f"entry_{name}"], rel=1e-5)
    assert model.result_.status == "feasible"
    with pytest.raises(InputError, match="cannot allow for delayed entry"):
        model.score(X, Y)
    without = tobit(distribution).fit(X[["depth"]], Y, entry=ENTRY).result_.details["log_likelihood"]
    ratio = 2 * (model.result_.details["log_likelihood"] - without)
    assert model.test_terms(X, Y, entry=ENTRY).statistic["site"] == pytest.approx(ratio)
    constant = tobit(distribution, intercept_only=True).fit(None, Y, entry=ENTRY).result_.details
    assert model.result_.details["constant_log_likelihood"] == pytest.approx(constant["log_likelihood"])


def test_an_interval_is_cut_at_its_entry_and_an_entry_below_the_least_value_does_nothing():
    y, start = np.column_stack([np.floor(Y[:, 0]), np.floor(Y[:, 1]) + 1]), np.zeros(90)
    y[::3, 0] = -np.inf
    cut = np.column_stack([np.maximum(y[:, 0], ENTRY), y[:, 1]])
    assert numbers(tobit().fit(X, y, entry=ENTRY)) == pytest.approx(numbers(tobit().fit(X, cut, entry=ENTRY)))
    floored, values = tobit("normal", log_target=False, min=5), ROWS.left_upper.clip(5)
    assert numbers(floored.fit(X, values, entry=start)) == pytest.approx(numbers(floored.fit(X, values)))


def test_the_commands_honour_delayed_entry_or_say_why_not(tmp_path):
    data, plain, path = tmp_path / "data.csv", tmp_path / "plain.csv", tmp_path / "model.json"
    TABLE.assign(since=ENTRY).to_csv(data, index=False)
    TABLE.to_csv(plain, index=False)
    given = [data, *TARGET, "--entry", "since"]
    assert run_json("fit", *given, "-o", path)["columns"] == ["depth", "site"]
    TABLE.assign(since=Y[:, 0]).to_csv(ties := tmp_path / "ties.csv", index=False)
    run("evaluate", path, ties, "--plot", tmp_path / "ties.png")
    total = IN_R["entry_lognormal"][-1]
    report = run_json("evaluate", path, data, "--plot", tmp_path / "residuals.png")
    assert report["log_likelihood"] == pytest.approx(total / 90)
    assert "concordance" not in report
    assert "In brackets" not in run("evaluate", path, data).stdout
    assert len(run("predict", path, plain, "--mean").stdout.splitlines()) == 91
    resampled = run_json("summary", path, data, "--replicates", 20)
    assert [each["estimate"] for each in resampled["terms"]] == pytest.approx(
        IN_R["entry_lognormal"][:5], rel=1e-5
    )
    assert (
        "log likelihood"
        in run("compare", *given, "--methods", "tobit,tobit:distribution=extreme", "--splits", 2).stdout
    )
    for command, reason in (
        (["evaluate", path, plain], "Add the column 'since'"),
        (["summary", path, plain, "--tests"], "Add the column 'since'"),
        (["fit", *given, "--method", "minimin"], "takes no --entry"),
        (["fit", *given, "--coverage", 0.9], "Only a likelihood"),
        (["fit", *given, "--method", "tobit", "--side", "lower"], "No bound can be calibrated"),
        (["bounds", *given], "cannot allow for --entry"),
    ):
        assert reason in refusal(*command)


@pytest.mark.parametrize(
    ("flag", "value", "fault"),
    [
        ("--entry", 99, "is above the target in line 5"),
        ("--entry", None, "line 5"),
        ("--count", 1.5, "'1.5' in line 5"),
        ("--count", -1, "line 5"),
        ("--count", None, "line 5"),
    ],
)
def test_a_bad_value_names_its_line(tmp_path, flag, value, fault):
    TABLE.assign(own=[0, 0, 0, value] + [0] * 86).to_csv(tmp_path / "data.csv", index=False)
    assert fault in refusal("fit", tmp_path / "data.csv", *TARGET, flag, "own")


def test_counts_equal_survregs_weights():
    assert numbers(tobit().fit(X, Y, counts=COUNTS)) == pytest.approx(IN_R["counts"], rel=1e-6)


def test_the_errors_of_a_life_test_of_five_rows():
    y = [[150, 150], [340, 340], [560, 560], [800, 800], [1000, np.inf]]
    table = tobit(intercept_only=True).fit(None, y, counts=[2, 3, 5, 6, 184]).summary()
    assert table.std_error.tolist() == pytest.approx([0.459, 0.247], abs=5e-4)
    assert table.attrs["rows"] == 200


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--weight", "w", "--group", "well", "--terms", "ns(depth, 3) + site"],
        ["--method", "minimin"],
        ["--method", "tobit", "--side", "lower"],
    ],
    ids=["plain", "sandwich", "tuned", "bound"],
)
def test_counts_give_the_results_of_the_expanded_table(tmp_path, flags):
    table = TABLE.assign(n=np.arange(90) % 3, w=ROWS.weight, well=ROWS.well)  # As many units as rows.
    found = []
    for rows, count in ((table, ["--count", "n"]), (table.loc[table.index.repeat(table.n)], [])):
        rows = rows if "--group" in flags else rows.drop(columns=["w", "well"])
        rows.drop(columns=[] if count else "n").to_csv(data := tmp_path / "data.csv", index=False)
        run("fit", data, *TARGET, *flags, *count, "-o", path := tmp_path / "m.json")
        resampled = run_json("summary", path, data, "--replicates", 20)
        found.append([run_json("evaluate", path, data), resampled["terms"], load(path).summary().to_csv()])
    assert found[0] == found[1]


def test_counts_too_large_to_repeat_still_give_exact_errors_and_tests():
    few = tobit().fit(X, Y, counts=COUNTS, entry=ENTRY)
    many = tobit().fit(X, Y, counts=10**10 * COUNTS, entry=ENTRY)
    for errors in ("model", "robust"):
        scaled = many.summary(errors=errors)[["estimate", "std_error"]] * [1, 1e5]
        pd.testing.assert_frame_equal(scaled, few.summary(errors=errors)[["estimate", "std_error"]])
    assert many.summary().attrs["rows"] == 10**10 * COUNTS.sum()
    assert many.summary().attrs["log_likelihood"] == pytest.approx(
        1e10 * few.summary().attrs["log_likelihood"]
    )
    measured = evaluate(few, X, Y, entry=ENTRY, counts=COUNTS).loc["all"]
    assert measured.rows * measured.log_likelihood == pytest.approx(few.summary().attrs["log_likelihood"])
    with pytest.raises(InputError, match="Pass entry"):
        few.test_terms(X, Y, counts=COUNTS)


def test_counts_too_large_to_repeat_give_the_same_bounds_and_metrics():
    closed, many = np.minimum(Y, 30), 10**7 * COUNTS
    expected = coefficient_bounds(X.loc[X.index.repeat(COUNTS)], closed.repeat(COUNTS, axis=0))
    pd.testing.assert_frame_equal(coefficient_bounds(X, closed, counts=many), expected)
    model, names = tobit().fit(X, Y), ["log_likelihood", "interval_mse", "inside"]
    found, expected = (evaluate(model, X, Y, counts=counts)[names] for counts in (many, COUNTS))
    pd.testing.assert_frame_equal(found, expected)
    share, low = evaluate(model, X, Y, counts=many).loc["all", ["inside", "inside_low"]]
    assert share - low == pytest.approx(1.96 * np.sqrt(share * (1 - share) / many.sum()), rel=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        tobit(l2="cv"),
        tobit(method="tobit", side="lower"),
        tobit(terms="ns(depth, 3)"),
        IntervalPredictor("surrogate"),
    ],
    ids=["tuned", "bound", "spline", "intervals"],
)
def test_counts_too_large_to_repeat_are_refused_where_each_unit_needs_its_row(model):
    with pytest.raises(InputError, match="The counts add over 1,000,000 rows"):
        model.fit(X, Y[:, 0], counts=10**7 * COUNTS)


def test_a_missing_target_is_imputed_above_its_entry():
    model = tobit("normal", log_target=False, intercept_only=True).fit(None, Y, entry=ENTRY)
    location, sigma = model.intercept_[0], model.result_.details["sigma"]
    expected = stats.truncnorm.mean((9 - location) / sigma, np.inf, location, sigma)
    assert model.impute(None, [np.nan], entry=[9]) == pytest.approx([expected])
