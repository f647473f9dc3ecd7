"""The plugin as its users meet it: installed, and found through its entry point."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from intframe_monotone import Monotone

from intframe import IntervalPredictor, compare, curve, load
from intframe.cli import main
from intframe.testing import check_method


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 1, (80, 2)), columns=["size", "age"])
    return frame.assign(price=3 * frame["size"] - frame["age"] + rng.normal(0, 0.3, 80))


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_it_conforms():
    check_method(Monotone(rising=("x1",), falling=("x2",)))


def test_it_is_listed_with_its_distribution():
    (method,) = json.loads(run("methods", "monotone", "--json"))["methods"]
    assert method["distribution"] == "intframe-monotone"
    assert [option["name"] for option in method["options"]] == ["rising", "falling"]


def test_without_constraints_it_is_the_surrogate(table):
    objectives = [
        IntervalPredictor(method, budget=0.6, l2=0)
        .fit(table[["size", "age"]], table["price"])
        .result_.objective
        for method in ("monotone", "surrogate")
    ]
    assert objectives[0] == pytest.approx(objectives[1], rel=1e-6)


def test_a_sign_against_the_data_holds_from_fit_to_show(table, tmp_path):
    table.to_csv(data := tmp_path / "houses.csv", index=False)
    flags = ["--target", "price", "--method", "monotone", "--budget", 0.6, "--set", "rising=size,age"]
    run("fit", data, *flags, "-o", tmp_path / "model.json")
    edges = json.loads(run("show", tmp_path / "model.json", "--json"))["coefficients"]
    assert [edges[edge]["slopes"]["age"] for edge in ("lower", "upper")] == pytest.approx([0, 0], abs=1e-9)
    run("export", data, *flags, "-o", tmp_path / "model.lp")
    assert "upper_slope(age)" in (tmp_path / "model.lp").read_text()


@pytest.mark.parametrize("basis", ["linear", "pairwise", "boosted"])
def test_it_is_calibrated_and_saved_on_any_basis(table, basis, tmp_path):
    model = IntervalPredictor("monotone", coverage=0.8, basis=basis).fit(
        table[["size", "age"]], table["price"]
    )
    model.save(tmp_path / "model.json")
    assert model.calibration_.coverage == 0.8
    pd.testing.assert_frame_equal(
        load(tmp_path / "model.json").predict_interval(table), model.predict_interval(table)
    )


def test_it_enters_comparisons_and_curves(table):
    X, y = table[["size", "age"]], table["price"]
    compared = compare(X, y, ["monotone:rising=size"], budget=1.0, splits=2)
    assert compared.loc["monotone:rising=size", "test_coverage"] > compared.loc["constant", "test_coverage"]
    traced = curve(X, y, ["monotone"], budgets=[0.3, 1.5], splits=2).query("method == 'monotone'")
    assert traced["train_error"].is_monotonic_decreasing
