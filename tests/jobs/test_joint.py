"""Intervals that cover several targets at once."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from intframe import InputError, JointIntervalPredictor, evaluate, load, predict_interval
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
    assert (loaded.n_features_in_, list(model.feature_names_in_)) == (2, ["x", "flag"])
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


def test_a_kind_of_row_that_fails_only_jointly_is_found():
    X, Y = draw(6_000, 8, shared=0)
    model = joint().fit(X[:3_000], Y[:3_000])
    X, Y = X[3_000:], Y[3_000:].copy()
    for first, name in enumerate(Y):  # Each target misses a different 4% more of the flagged rows.
        Y.loc[(X["flag"] == 1) & (X.index % 25 == first), name] *= 50
    intervals, found = model.predict_interval(X), evaluate(model, X, Y, by="flag")
    recounted = [joint_coverage(Y[X["flag"] == flag], intervals[X["flag"] == flag]) for flag in (0, 1)]
    assert found["joint_coverage"].tolist() == pytest.approx(recounted)
    assert [each["description"] for each in found.attrs["weak_slices"]] == ["flag = 1"]
    assert "fall short" in found.attrs["verdict"]
    assert [own["weak_slices"] for own in found.attrs["targets"].values()] == [[], [], []]
    with pytest.raises(InputError, match="its own width"):
        evaluate(model, X, Y, by="width")


def test_targets_are_matched_by_all_their_names_or_by_none():
    X, Y = draw(300, 9)
    model = joint().fit(X, Y)
    assert model.score(X, Y[["c", "a", "b"]]) == model.score(X, Y.to_numpy()) == model.score(X, Y)
    with pytest.raises(InputError, match="targets are a, b, c"):
        model.score(X, Y.set_axis(["b", "c", "d"], axis=1))


def test_a_pipeline_gives_the_intervals_of_its_last_step():
    X, Y = draw(300, 10)
    steps = make_pipeline(StandardScaler(), joint()).fit(X, Y)
    expected = steps[-1].predict_interval(steps[0].transform(X), prediction=True)
    found = predict_interval(steps, X)
    assert list(found)[:3] == ["a_prediction", "a_lower", "a_upper"]
    assert np.array_equal(found[["b_lower", "b_upper", "b_prediction"]], expected[:, :, 1])


def test_a_warning_counts_its_rows_once_for_all_targets(tmp_path):
    X, Y = draw(300, 11)
    joint().fit(X, Y).save(path := tmp_path / "m.json")
    X.assign(x=X["x"].mask(X.index < 7)).join(Y).to_csv(data := tmp_path / "d.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "filled in (7 rows)" in run(command, path, data).stderr


def test_delayed_entry_is_refused_for_one_target_and_for_several():
    X, Y = draw(300, 12)
    model = joint().fit(X, Y)
    for estimator, y in (model, Y), (model.estimators_["a"], Y["a"]):
        with pytest.raises(InputError, match="no delayed entry"):
            evaluate(estimator, X, y, entry=np.full(300, -1e4))


@pytest.mark.parametrize(
    ("Y", "intervals", "cause"),
    [([["many", 1]], [[[0, 0], [2, 2]]], "many"), ([[1, 1]], [[[3, 0], [2, 2]]], "swapped")],
)
def test_joint_coverage_refuses_what_coverage_does(Y, intervals, cause):
    with pytest.raises(InputError, match=cause):
        joint_coverage(Y, intervals)
