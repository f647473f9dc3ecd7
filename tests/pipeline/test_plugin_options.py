"""A calibrator or a basis declares options of its own, and users give them as they give a method's."""

import numpy as np
import pytest

from intframe import InputError, IntervalPredictor, load
from support.command import ENGEL, QUICK, refusal, run
from support.problems import fan

PADDED = """
from dataclasses import dataclass

from intframe.contract import Calibrator, conformal_quantile, hookimpl, option


@dataclass(frozen=True, eq=False)
class Padded(Calibrator):
    name = "padded"

    @dataclass(frozen=True)
    class Options:
        padding: float = option(0.0, "the share added to the conformal factor", low=0)

    factor: float

    @classmethod
    def fit(cls, rows):
        usual = conformal_quantile(rows.scores(), rows.weights, rows.goals[-1][0])
        return cls((1 + rows.options.padding) * usual)

    def quantile(self, bands, level, side):
        return self.factor


@hookimpl
def intframe_calibrators():
    return [Padded]
"""


@pytest.mark.parametrize("method", [QUICK, ("--basis", "linear", "--l2", 0)], ids=["named", "auto"])
def test_a_calibrators_option_reaches_its_fit_and_a_later_calibration(method, tmp_path):
    (plugin := tmp_path / "padded.py").write_text(PADDED)
    fit = ["--plugin", plugin, "fit", ENGEL, "--target", "food", *method, "--calibration", "padded"]
    (new := tmp_path / "new.csv").write_text("".join(ENGEL.read_text().splitlines(True)[:60]))
    factors = []
    for given in ([], ["--set", "padding=0.5"]):
        run(*fit, *given, "-o", model := tmp_path / "model.json")
        fitted = load(model, [plugin]).calibration_.factor
        run("--plugin", plugin, "calibrate", model, new, "-o", model)
        factors.append([fitted, load(model, [plugin]).calibration_.factor])
    assert factors[1] == pytest.approx(1.5 * np.array(factors[0]))
    assert "at least 0" in refusal(*fit, "--set", "padding=-1")


def test_a_basis_has_options_and_no_other_plugin_takes_them():
    X, y = fan(80)
    assert (
        len(IntervalPredictor("linreg", l2=0.1, basis="rbf", options={"landmarks": 7}).fit(X, y).terms_) == 10
    )
    with pytest.raises(InputError, match="no option 'landmarks'"):
        IntervalPredictor("linreg", options={"landmarks": 7}).fit(X, y)


def test_a_calibrator_of_folds_stays_when_the_model_is_calibrated_again(tmp_path):
    (plugin := tmp_path / "padded.py").write_text(
        PADDED.replace("factor: float", "holds_out = 'folds'\n    factor: float")
    )
    run(
        "--plugin",
        plugin,
        "fit",
        ENGEL,
        "--target",
        "food",
        *QUICK,
        "--calibration",
        "padded",
        "-o",
        tmp_path / "m",
    )
    X, y = fan(50, 1)
    assert "padded" in load(tmp_path / "m", [plugin]).calibrate(X, y).calibration_.guarantee


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("padding", "second_penalty", "both have"), ("low=0", "target_units=True", "a ratio")],
)
def test_an_option_that_could_be_misread_is_refused(old, new, cause, tmp_path):
    (plugin := tmp_path / "padded.py").write_text(PADDED.replace(old, new))
    assert cause in refusal("--plugin", plugin, "fit", ENGEL, "--target", "food", "--calibration", "padded")
