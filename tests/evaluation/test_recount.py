"""Whatever `evaluate` reports can be recounted from the file that `predict` writes, with plain numpy."""

import numpy as np
import pandas as pd
import pytest

from support.command import run, run_json

ROWS = 240
GOALS = ["--coverage 0.8", "--coverage 0.5,0.8", "--coverage 0.8 --no-calibrate", "--budget 5"]
SHAPES = ["", "--side upper", "--side lower", "--tails equal", "--calibration cross", "--calibration online"]
EXTRAS = ["--min 1", "--max 12", "--log-target", "--integer", "--weight w", "--around guess"]


def counts(rng):
    """Counts that pile up at both limits, where an edge a rounding error inside would miss many."""
    table = pd.DataFrame(rng.standard_normal((ROWS, 2)), columns=["a", "b"])
    mean = np.exp(1.3 + table["a"] / 1.5)
    y = rng.poisson(mean).clip(1, 12)
    return table.assign(
        y=y,
        low=y - rng.integers(0, 2, ROWS) * (y > 1),
        open_high=np.where(y < 9, y, np.inf),
        guess=mean.clip(1, 12),
        w=rng.uniform(0.5, 2, ROWS),
        site=rng.choice(["north", "south"], ROWS),
    )


def some(rng, flags):
    return " ".join(flag for flag in flags if rng.random() < 0.4)


def check(train, test, flags, recount, tmp_path):
    """Compare the whole report, and that of each site, with the means of `recount(rows, written)`."""
    data, model, output = tmp_path / "rows.csv", tmp_path / "model.json", tmp_path / "written.csv"
    train.to_csv(data, index=False)
    run("fit", data, "--l2", "0", *flags.split(), "-o", model)
    test.to_csv(data, index=False)
    run("predict", model, data, "-o", output)
    written = pd.read_csv(output, float_precision="round_trip")
    report = run_json("evaluate", model, data, "--by", "site")
    parts = [(report, test), *((each, test[test["site"] == each["value"]]) for each in report["groups"])]
    assert len(parts) == 3
    for reported, rows in parts:
        weights = rows["w"] if "--weight" in flags else None
        per_row = recount(rows, written.loc[rows.index])
        assert reported["rows"] == len(rows)
        for name, values in per_row.items():
            mean = np.average(np.asarray(values, float), weights=weights)
            expected = pytest.approx(mean, rel=1e-11, abs=1e-13) if np.isfinite(mean) else None
            assert reported[name] == expected, (name, flags)


@pytest.mark.parametrize("seed", range(24))
def test_prediction_intervals(seed, tmp_path):
    rng = np.random.default_rng(seed)
    goal, shape = GOALS[seed % 4], SHAPES[seed // 4]
    if goal in GOALS[2:] and not ("side" in shape and "coverage" in goal):
        shape = ""  # without calibration, a coverage can only have a side, and a budget nothing
    low = rng.choice(["y", "y", "low"])
    target = "--target y" if low == "y" else "--lower low --upper y"
    method = rng.choice(["surrogate", "quantile"]) if low == "y" and "coverage" in goal else "surrogate"
    top = 0.9 if "budget" in goal else 0.8
    levels = {"_50": 0.5, "_80": 0.8} if "," in goal else {"": top}

    def recount(rows, written):
        found = {}
        for suffix, level in levels.items():
            lower, upper = written[f"lower{suffix}"], written[f"upper{suffix}"]
            below, above = (lower - rows[low]).clip(0), (rows["y"] - upper).clip(0)
            metrics = {
                "coverage": (below == 0) & (above == 0),
                "missed_below": below > 0,
                "missed_above": above > 0,
                "mean_width": upper - lower,
                "interval_score": upper - lower + 2 / (1 - level) * (below + above),
            }
            if "side" in shape:
                beyond = rows["y"] - upper if "upper" in shape else lower - rows[low]
                metrics["pinball_loss"] = beyond.clip(0) - (1 - level) * beyond
            found |= {name + suffix: values for name, values in metrics.items()} | metrics
        return found

    extras = some(rng, [flag for flag in EXTRAS if "coverage" in goal or flag != "--log-target"])
    flags = f"{target} --features a,b --method {method} {goal} {shape} {extras}"
    check(counts(rng), counts(rng), flags, recount, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_interval_targets(seed, tmp_path):
    rng = np.random.default_rng(seed)
    method = ["minimin --set loss=squared", "tobit", "tobit --side lower --coverage 0.8", "minimax"][seed % 4]
    high, extras = "y" if method == "minimax" else "open_high", some(rng, [*EXTRAS[:3], "--weight w"])

    def recount(rows, written):
        # A limit closes an open end.
        lower, upper = rows["low"], rows[high].clip(upper=12 if "--max" in extras else None)
        distance = (written["prediction"] - written["prediction"].clip(lower, upper)).abs()
        found = {"inside": distance == 0, "interval_mse": distance**2}
        if "side" in method:
            found["coverage"] = written["lower"] <= lower
        if method != "minimax":
            furthest = np.maximum(written["prediction"] - lower, upper - written["prediction"])
            found |= {"lower_risk": distance**2, "pbox_lower_risk": distance**2, "upper_risk": furthest**2}
        return found

    flags = f"--lower low --upper {high} --features a,b --method {method} {extras}"
    check(counts(rng), counts(rng), flags, recount, tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_interval_features(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def boxes():
        table = counts(rng)
        kind = pd.qcut(table["y"].rank(method="first"), 2 + seed % 2, labels=False).map("class {}".format)
        return table.assign(x_lower=table["a"] - table["w"] / 4, x_upper=table["a"] + 0.1, kind=kind)

    def recount(rows, written):
        right = written["prediction"] == rows["kind"]
        return {"accuracy": right, "certified_accuracy": right & written["certain"]}

    flags = "--target kind --features x_lower,x_upper,b" + " --weight w" * (seed > 1)
    check(boxes(), boxes(), flags, recount, tmp_path)
