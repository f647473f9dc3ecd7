"""Exported files hold the model of the fit, in a form that other solvers read."""

import re
import shutil
import subprocess

import highspy
import pyomo.environ as pyo
import pytest

from intframe import InputError, IntervalPredictor
from intframe.api.export import write_model
from support.command import ENGEL, run, run_json
from support.problems import fan

GIVEN = (
    ENGEL,
    "--target",
    "food",
    "--method",
    "linreg",
    "--budget",
    300,
    "--l2",
    0,
    "--constraint",
    "centre[income] <= 0.4",
)


def test_a_quadratic_lp_file_has_squares_as_scip_spells_them_and_the_fits_optimum(tmp_path):
    run("export", *GIVEN, "-o", tmp_path / "model.lp")
    assert "residual(0)^2" in (tmp_path / "model.lp").read_text()
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(str(tmp_path / "model.lp"))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(run_json("fit", *GIVEN)["objective"])


def test_an_nl_file_comes_with_the_names_of_its_variables_and_constraints(tmp_path):
    run("export", *GIVEN, "-o", tmp_path / "model.nl")
    variables, constraints = map(int, (tmp_path / "model.nl").read_text().splitlines()[1].split()[:2])
    columns, rows = ((tmp_path / f"model.{suffix}").read_text().split() for suffix in ("col", "row"))
    assert (len(columns), len(rows) - 1) == (variables, constraints) == (235 + 2, 235 + 1)
    assert "centre_slope(income)" in columns


def test_a_nonlinear_model_goes_only_to_nl(tmp_path):
    fitter = IntervalPredictor("svr", budget=1, l2=0, constraints=lambda m: pyo.exp(m.centre_intercept) <= 1)
    model = fitter.to_pyomo(*fan(10))
    with pytest.raises(InputError, match=r"only an \.nl file"):
        write_model(model, tmp_path / "model.lp")
    write_model(model, tmp_path / "model.nl")
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".col", ".nl", ".row"]


@pytest.mark.skipif(not shutil.which("scip"), reason="SCIP is not installed")
@pytest.mark.parametrize("suffix", ["lp", "mps", "nl"])
def test_scip_finds_the_fits_optimum_in_each_format(suffix, tmp_path):
    fitter, rows = IntervalPredictor("linreg", budget=1, l2=0, constraints="centre[x1] >= 2"), fan(20)
    write_model(fitter.to_pyomo(*rows), path := tmp_path / f"model.{suffix}")
    log = subprocess.run(["scip", "-f", path], capture_output=True, text=True, check=True).stdout
    found = float(re.search(r"objective value: *(\S+)", log)[1])
    assert found == pytest.approx(fitter.fit(*rows).result_.objective, rel=1e-5)
