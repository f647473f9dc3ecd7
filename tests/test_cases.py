"""Every reference case, through the command line."""

import highspy
import pytest

from support.cases import FOLDER, cases_of, expected
from support.command import run, run_json

CONVEX = ("surrogate", "svr", "quantile", "minimax", "minimin", "minimax-classifier")


def flags(case):
    target = {"minimax-classifier": ["--target", "label"]}.get(case["method"], ["--target", "y"])
    if case["method"] in ("minimax", "minimin"):
        target = ["--lower", "lower", "--upper", "upper"]
    given = [FOLDER / case["file"], *target, "--method", case["method"], "--l2", "0", "--no-calibrate"]
    for key, value in case["params"].items():
        given += [f"--{key}", value] if key in ("budget", "coverage") else ["--set", f"{key}={value}"]
    return given


@pytest.mark.parametrize("solver", ["interior-point", "highs"])
@pytest.mark.parametrize("case", cases_of(*CONVEX))
def test_a_convex_case_is_right_on_both_solvers(case, solver):
    fit = run_json("fit", *flags(case), "--solver", solver)
    assert (fit["status"], fit["solver"], fit["objective"]) == ("optimal", solver, expected(case))


@pytest.mark.parametrize("case", cases_of("exact"))
def test_an_exact_case_is_right_and_proved(case):
    fit = run_json("fit", *flags(case))
    assert (fit["status"], fit["objective"], fit["gap"]) == ("optimal", expected(case), 0)


@pytest.mark.parametrize("suffix", ["lp", "mps"])
@pytest.mark.parametrize("case", cases_of(*CONVEX, "exact"))
def test_a_reader_of_the_exported_file_gets_the_objective_unless_warned(case, suffix, tmp_path):
    exported = run("export", *flags(case), "--sep", ",", "-o", path := tmp_path / f"model.{suffix}")
    assert exported.stdout == ""
    tiny = 0 < case["objective"] < 1e-6
    assert ("solvers take for 0" in exported.stderr) == tiny
    if not tiny:
        reader = highspy.Highs()
        reader.setOptionValue("output_flag", False)
        reader.readModel(str(path))
        reader.run()
        assert reader.getObjectiveValue() == expected(case)
