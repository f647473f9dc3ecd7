"""Labelled rows need the columns that the fit had beside its features and target."""

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, evaluate, load
from support.command import QUICK, refusal, run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")

TOBIT = ("--method", "tobit", "--l2", "0")


def table(seed):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, 200))
    return pd.DataFrame({"a": a, "b": b, "y": 9 + a + b + noise})


def files(folder, side, values, *flags):
    """A model that was fitted with the column `side`, and new rows with and without it."""
    table(0).assign(**{side: values}).to_csv(folder / "train.csv", index=False)
    table(1).assign(**{side: values}).to_csv(folder / "with.csv", index=False)
    table(1).to_csv(folder / "without.csv", index=False)
    run("fit", folder / "train.csv", "--target", "y", *flags, "-o", folder / "m.json")
    return folder / "m.json", folder / "with.csv", folder / "without.csv"


@pytest.mark.parametrize(
    ("flag", "values"), [("--group", np.arange(200) // 2), ("--weight", 1 + np.arange(200) % 2)]
)
def test_calibrate_and_the_bootstrap_need_the_groups_and_the_weights(flag, values, tmp_path):
    model, whole, lacking = files(tmp_path, "side", values, flag, "side", *QUICK)
    assert "Add the column 'side'" in refusal("calibrate", model, lacking, "-o", model)
    assert run_json("calibrate", model, whole, "-o", model)["rows"] == 200
    model, whole, lacking = files(tmp_path, "side", values, flag, "side", *TOBIT)
    assert "Add the column 'side'" in refusal("summary", model, lacking)


@pytest.mark.parametrize(
    "flags",
    [
        ("--weight", "side", *QUICK),
        ("--time", "side", *QUICK),
        ("--event", "side", *TOBIT),
        ("--censored", "side", "--censoring", "left", *TOBIT),
    ],
)
def test_evaluate_needs_the_weights_times_and_flags(flags, tmp_path):
    values = 1 + np.arange(200) if "surrogate" in flags else np.arange(200) % 2
    model, whole, lacking = files(tmp_path, "side", values, *flags)
    assert "'side'" in refusal("evaluate", model, lacking)
    assert run_json("evaluate", model, whole)["rows"] == 200
    with pytest.raises(InputError, match="'side'"):
        evaluate(load(model), table(1)[["a", "b"]], table(1)["y"])
    if "tobit" in flags:
        assert run_json("evaluate", model, lacking, "--lower", "y", "--upper", "y")["rows"] == 200


@pytest.mark.parametrize(
    ("keyword", "values"), [("groups", np.arange(200) // 2), ("sample_weight", 1 + np.arange(200) % 2)]
)
def test_python_names_the_argument(keyword, values):
    (X, y), (new, outcomes) = ((frame[["a", "b"]], frame["y"]) for frame in map(table, (0, 1)))
    model = IntervalPredictor("linreg", l2=0).fit(X, y, **{keyword: values})
    with pytest.raises(InputError, match=f"Pass {keyword}"):
        model.calibrate(new, outcomes)
    model.calibrate(new, outcomes, **{keyword: values})
    assert np.isfinite(model.score(new, outcomes))
    with pytest.raises(InputError, match=f"Pass {keyword}"):
        IntervalTargetRegressor("tobit", l2=0).fit(X, y, **{keyword: values}).bootstrap(X, y)
