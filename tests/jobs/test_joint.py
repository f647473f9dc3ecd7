"""Intervals that cover several targets at once."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from intframe import InputError, JointIntervalPredictor, load
from intframe.metrics import coverage, joint_coverage
from support.command import refusal, run, run_json
from support.methods import quick


def draw(rows, seed, shared=0.9):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=rows), "flag": rng.integers(2, size=rows)})
    noise = shared**0.5 * rng.normal(size=(rows, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(rows, 3))
    return X, pd.DataFrame((X[["x"]].to_numpy() + noise) * [1, 10, -100], columns=["a", "b", "c"])


def joint(**keywords):
    return JointIntervalPredictor(quick("linreg", **keywords))


@pytest.mark.parametrize("keywords", [{}, {"side": "upper"}, {"coverage": 0.5}])
def test_the_held_out_rows_are_covered_together_at_the_conformal_rank(keywords):
    X, Y = draw(500, 0)
    model = joint(time="day", **keywords).fit(X.assign(day=range(500)), Y)  # The last fifth is held out.
    share = joint_coverage(Y[400:], model.predict_interval(X[400:]))
    assert share == pytest.approx(math.ceil(keywords.get("coverage", 0.9) * 101) / 100)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"calibration": "cross"},
        {"calibrate_by": "flag"},
        {"estimator": LinearRegression()},
    ],
)
def test_new_rows_are_covered_together_and_more_narrowly_than_by_bonferroni(keywords):
    (X, Y), (new, truth) = draw(10_000, 1), draw(10_000, 2)
    found = joint(**keywords).fit(X, Y).predict_interval(new)
    assert joint_coverage(truth, found) == pytest.approx(0.9, abs=0.025)
    alone = quick("linreg", coverage=1 - 0.1 / 3, **keywords).fit(X, Y["b"]).predict_interval(new)
    assert (found["b_upper"] - found["b_lower"]).mean() < 0.95 * (alone["upper"] - alone["lower"]).mean()


def test_equal_tails_each_miss_half_of_the_rows():
    (X, Y), (new, truth) = draw(10_000, 1), draw(10_000, 2)
    lower, upper = joint(tails="equal").fit(X, Y).predict_interval(new.to_numpy()).swapaxes(0, 1)
    missed = [(truth < lower).any(axis=1).mean(), (truth > upper).any(axis=1).mean()]
    assert missed == pytest.approx([0.05, 0.05], abs=0.015)


def test_independent_targets_each_get_the_root_of_the_level():
    (X, Y), (new, truth) = draw(10_000, 3, shared=0), draw(10_000, 4, shared=0)
    found = joint().fit(X.to_numpy(), Y.to_numpy()).predict_interval(new.to_numpy())
    assert found.shape == (10_000, 2, 3)
    assert coverage(truth["c"], found[:, :, 2]) == pytest.approx(0.9 ** (1 / 3), abs=0.012)


def test_the_default_fit_saves_loads_and_refits(tmp_path):
    X, Y = draw(300, 5)
    Y.loc[:9, "b"] = np.nan
    model = JointIntervalPredictor().fit(X, Y[["a", "b"]])
    found = model.predict_interval(X)
    assert list(found) == [f"{name}_{part}" for name in "ab" for part in ("prediction", "lower", "upper")]
    assert model.estimators_["a"].calibration_.rows == 290
    model.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.predict_interval(X).equals(found)
    assert loaded.score(X, Y[["b", "a"]]) == model.score(X, Y[["a", "b"]])
    assert np.allclose(clone(loaded).fit(X, Y[["a", "b"]]).predict(X), model.predict(X))


def test_the_command_line_agrees_with_python_and_no_target_is_a_feature(tmp_path):
    X, Y = draw(400, 6)
    X.join(Y).to_csv(data := tmp_path / "d.csv", index=False)
    X.to_csv(new := tmp_path / "new.csv", index=False)
    flags, path = (
        ["--target", "a", "--target", "b", "--target", "c", "--method", "linreg", "--l2", 0],
        tmp_path / "m.json",
    )
    assert run_json("fit", data, *flags, "-o", path)["targets"]["b"]["columns"] == ["x", "flag"]
    found = pd.read_csv(io.StringIO(run("predict", path, new).stdout))
    pd.testing.assert_frame_equal(found, joint().fit(X, Y).predict_interval(X))
    assert run_json("evaluate", path, data)["joint_coverage"] == pytest.approx(joint_coverage(Y, found))
    assert "joint_coverage" in run("evaluate", path, data, "--by", "flag").stdout
    assert "all its targets" in " ".join(run("show", path).stdout.split())
    assert "several targets" in refusal("calibrate", path, data, "-o", path)
    assert "several targets" in refusal("predict", path, new, "--quantiles", 0.5)
    assert "is the target" in refusal("fit", data, *flags, "--features", "x,b")
    assert "Only fit takes several" in refusal("backtest", data, *flags)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"budget": 2}, "calibrated together"),
        ({"calibration": "online"}, "cannot be calibrated by online"),
        ({"around": "x"}, "surround one prediction"),
        ({"estimator": FrozenEstimator(LinearRegression().fit(*draw(9, 0)))}, "surround one prediction"),
    ],
)
def test_what_cannot_hold_jointly_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        joint(**keywords).fit(*draw(100, 7))
