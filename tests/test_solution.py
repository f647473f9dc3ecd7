"""Another solver's solution of an exported model becomes a checked, calibrated and saved model."""

import re
import shutil
import subprocess
from pathlib import Path

import highspy
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

from intframe import InputError, IntervalPredictor, IntframeWarning, load
from support.cases import FOLDER
from support.command import refusal, run, run_json
from support.problems import fan

BAND = "fan.csv --target y --method surrogate --budget 4 --l2 0"


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arguments(flags):
    file, *rest = flags.split()
    return FOLDER / file, *rest


def solve_with_highs(file, style=0):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(file)
    highs.run()
    highs.writeSolution("model.sol", style)
    return highs


@pytest.fixture
def values():
    """The optimum of `BAND`, by name."""
    run("export", *arguments(BAND), "-o", "model.lp")
    highs = solve_with_highs("model.lp")
    return dict(zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True))


def as_lines(values):
    Path("model.sol").write_text("# a remark\n" + "".join(f"{k} {v!r}\n" for k, v in values.items()))
    return "--solution", "model.sol"


@pytest.mark.parametrize(
    ("flags", "ending", "style"),
    [
        (BAND, "lp", 0),
        (BAND, "mps", 4),
        ("fan.csv --target y --method quantile --l1 0.01 --l2 0", "mps", 0),
        ("fan.csv --target y --method linreg --coverage 0.8 --l2 cv", "lp", 0),
        ("fan.csv --target y --method gaussian --l2 0", "mps", 0),
        ("fan.csv --target y --method sqrconf --l2 0 --no-calibrate", "lp", 0),
        ("fan.csv --target y --method quantile --side upper --l2 0", "lp", 0),
        ("intervals.csv --lower lower --upper upper --method minimax --l2 0.1", "lp", 4),
        ("intervals.csv --lower lower --upper upper --method minimax --set risk=p-box --l2 0", "lp", 0),
        ("boxes.csv --target label --method minimax-classifier --l2 0.1", "mps", 0),
    ],
)
def test_a_solution_from_highs_gives_the_model_of_a_fit(flags, ending, style):
    given = arguments(flags)
    run("export", *given, "-o", f"model.{ending}")
    solve_with_highs(f"model.{ending}", style)
    read = run_json("fit", *given, "--solution", "model.sol", "-o", "read.json")
    own = run_json("fit", *given, "-o", "own.json")
    assert (read["status"], read["bound"], read["solver"]) == ("feasible", None, "solution-file")
    assert read["objective"] == pytest.approx(own["objective"], rel=1e-4)
    assert (read["tuned"], read["warnings"]) == (own["tuned"], own["warnings"])
    for name in ("read", "own"):
        run("predict", f"{name}.json", given[0], "-o", f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("read.csv"), pd.read_csv("own.csv"), atol=1e-2)


@pytest.mark.parametrize("method", [[], ["--method", "exact"]])
def test_the_optimum_of_a_big_m_model_is_counted_again_and_not_called_optimal(method):
    given = arguments("small_fan.csv --target y --budget 1 --l2 0")
    run("export", *given, *method, "-o", "model.mps")
    least = solve_with_highs("model.mps").getObjectiveValue()
    read = run_json("fit", *given, *method, "--solution", "model.sol")
    assert (read["status"], read["bound"]) == ("feasible", None)
    assert 0 < least == pytest.approx(read["objective"]) == pytest.approx(1 - read["train"]["coverage"])


def test_lines_of_names_and_values_may_leave_out_the_zeros(values):
    whole = run_json("fit", *arguments(BAND), *as_lines(values))
    sparse = run_json("fit", *arguments(BAND), *as_lines({k: v for k, v in values.items() if v}))
    assert whole["objective"] == sparse["objective"]
    assert whole["objective"] == pytest.approx(run_json("fit", *arguments(BAND))["objective"])


def test_the_coefficients_are_the_files_even_if_they_are_not_the_best():
    X, y = fan(200)
    model = IntervalPredictor("quantile", coverage=0.8, l2=0, constraints="centre[x1] == -1")
    model.export("model.lp", X, y)
    solve_with_highs("model.lp")
    read = model.set_params(constraints=None).fit(X, y, solution="model.sol")
    read.save("model.json")
    assert load("model.json").coef_[0, 0] == pytest.approx(-1)
    assert (read.result_.status, read.calibration_.coverage) == ("feasible", 0.8)
    lower, upper = read.predict_interval(X).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.8, abs=0.1)


def test_an_objective_that_the_file_misstates_is_counted_again(values):
    Path("model.sol").write_text(re.sub("Objective .*", "Objective 0", Path("model.sol").read_text()))
    read = run_json("fit", *arguments(BAND), "--solution", "model.sol")
    assert read["objective"] == pytest.approx(run_json("fit", *arguments(BAND))["objective"])
    assert "states the objective 0" in read["warnings"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"centre_intercept": 50.0}, "It breaks the constraint"),
        ({"width_intercept": 50.0}, "It breaks the constraint budget"),
        ({"centre_slope(rooms)": 1.0}, "no variable centre_slope(rooms)"),
        ({"centre_intercept": None}, "no value for centre_intercept"),
        ({"centre_intercept": float("nan")}, "is not a new name and a number"),
        ({"centre_intercept ": 1.0}, "is not a new name and a number"),
    ],
)
def test_a_solution_that_breaks_the_model_or_is_not_its_own_is_refused(change, cause, values):
    changed = {name: value for name, value in (values | change).items() if value is not None}
    assert cause in refusal("fit", *arguments(BAND), *as_lines(changed), "-o", "model.json")
    assert not Path("model.json").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (BAND.replace("4", "3"), "It breaks the constraint budget"),
        (BAND.replace("fan.csv", "small_fan.csv"), "has no variable"),
        (f"{BAND} --constraint centre[intercept]>=1000", "It breaks the constraint"),
        (BAND.replace("--budget 4", "--calibration cross"), "--calibration split"),
        ("fan.csv --target y --method tobit", "no Pyomo model"),
        (f"{BAND} -o model.sol", "also an input"),
    ],
)
def test_other_settings_than_those_of_the_export_are_refused(flags, cause, values):
    assert cause in refusal("fit", *arguments(flags), "--solution", "model.sol")


def test_a_fractional_binary_is_refused():
    given = arguments("small_fan.csv --target y --budget 1 --method exact")
    run("export", *given, "-o", "model.lp")
    solve_with_highs("model.lp")
    Path("model.sol").write_text(re.sub(r"(missed\(0\)) .*", r"\1 0.5", Path("model.sol").read_text()))
    assert "the domain of missed[0]" in refusal("fit", *given, "--solution", "model.sol")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no solution"),
        ("Model status\nInfeasible\n\n# Primal solution values\nNone\n", "holds no solution"),
        ("Columns\n    Index Status\n", "default style"),
        ("solved\n\nOptions\n3\n1\n1\n0\n1\n0\n1\n1\n0.5\nobjno 0 0\n", "lines of `name value`"),
        (None, "Cannot read the solution"),
    ],
)
def test_a_file_without_a_solution_is_refused(text, cause):
    if text is not None:
        Path("model.sol").write_text(text)
    assert cause in refusal("fit", *arguments(BAND), "--solution", "model.sol")


def test_the_solution_of_an_nl_file_is_read_by_the_names_in_its_col_file(values):
    run("export", *arguments(BAND), "-o", "model.nl")
    listed = {name: values[name] for name in Path("model.col").read_text().split()}
    by_name = run_json("fit", *arguments(BAND), *as_lines(listed))
    assert by_name["objective"] == pytest.approx(run_json("fit", *arguments(BAND))["objective"])


def test_a_function_of_the_model_is_checked_too():
    X, y = fan(30)
    model = IntervalPredictor("svr", budget=1, l2=0)
    model.export("model.lp", X, y)
    solve_with_highs("model.lp")
    model.set_params(constraints=lambda m: pyo.exp(m.slope_in_data_units["centre", "x1"]) <= 1e-3)
    with pytest.raises(InputError, match="breaks the constraint"):
        model.fit(X, y, solution="model.sol")
    with pytest.warns(IntframeWarning, match="states the objective"):
        IntervalPredictor("svr", budget=1, l2=1).fit(X, y, solution="model.sol")


@pytest.mark.skipif(not shutil.which("scip"), reason="SCIP is not installed")
@pytest.mark.parametrize("ending", ["lp", "mps", "nl"])
def test_the_files_of_scip_are_read(ending):
    command = ["scip", "-c", f"read model.{ending} opt write sol model.sol quit"]
    given = arguments("small_fan.csv --target y --method surrogate --budget 1 --l2 0.1")
    run("export", *given, "-o", f"model.{ending}")
    subprocess.run(command, check=True, capture_output=True)
    read = run_json("fit", *given, "--solution", "model.sol")
    assert read["objective"] == pytest.approx(run_json("fit", *given)["objective"], rel=1e-3)
