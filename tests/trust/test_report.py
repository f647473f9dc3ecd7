"""The report's page, and the metrics by width and within a backtest."""

import re

import numpy as np
import pandas as pd
import pytest

import intframe
from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, backtest, evaluate
from support.command import refusal, run, run_json

HOSTILE = "<script>alert('$x$')</script>"
RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.uniform(1, 5, 2_000), HOSTILE: RNG.choice(["<img src=x>", "b", "c"], 2_000)})
Y = X["size"] * RNG.standard_normal(2_000)


def test_the_page_opens_with_a_verdict_and_keeps_text_as_text(tmp_path):
    model = IntervalPredictor("quantile", l2=0).fit(X[:1_000], Y[:1_000])
    new = X[1_000:].assign(size=X["size"] + 1)
    outcomes = Y[1_000:] * np.where(new[HOSTILE] == "<img src=x>", 3, 1)
    page = intframe.report(model, new, outcomes)
    page.save(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert re.search(r'</h1>\n<p class="lead">The intervals fall short for one kind of row', text)
    assert "&lt;script&gt;" in text
    assert "<script" not in text
    assert "<img src=x" not in text
    assert not re.search(r'(src|href)="(?!data:)', text)
    coverage = evaluate(model, new, outcomes)["coverage"].item()
    for part in (
        f"{coverage:.1%} lie inside",
        "Drift: size",
        "calibrate_by=",
        "mean size of effect",
        "<td>50%",
    ):
        assert part in text
        assert part in page._repr_html_()


def test_score_writes_a_page_for_any_tools_intervals_but_not_over_its_input(tmp_path):
    X.assign(y=Y, low=-5, high=5).to_csv(rows := tmp_path / "rows.csv", index=False)
    score = "score", rows, "--target", "y", "--lower", "low", "--upper", "high", "--report"
    run(*score, tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "Where size &gt;= " in text
    assert "guarantees nothing" in text
    assert "since training" not in text
    refusal(*score, rows)
    assert len(pd.read_csv(rows)) == 2_000


def test_only_prediction_intervals_have_a_report():
    model = IntervalTargetRegressor().fit(X, np.c_[Y, Y + 1])
    with pytest.raises(InputError, match="Only prediction intervals"):
        intframe.report(model, X, np.c_[Y, Y + 1])


def test_several_targets_get_a_row_each_and_a_joint_coverage_but_no_page():
    targets = pd.DataFrame({"a": Y, "b": Y + RNG.standard_normal(2_000)})
    model = intframe.JointIntervalPredictor(IntervalPredictor("quantile", l2=0)).fit(X, targets)
    found, given = evaluate(model, X, targets[["b", "a"]]), model.predict_interval(X)
    a, b = (targets[name].between(given[f"{name}_lower"], given[f"{name}_upper"]) for name in "ab")
    assert found["coverage"][["a", "b"]].tolist() == pytest.approx([a.mean(), b.mean()])
    assert found.loc["all", "joint_coverage"] == pytest.approx((a & b).mean())
    assert found.attrs["targets"]["b"]["weak_slices"] == []
    with pytest.raises(InputError, match="one target"):
        intframe.report(model, X, targets)


def test_by_width_cuts_the_widths_unless_a_column_has_that_name():
    model = IntervalPredictor("quantile", l2=0).fit(X, Y)
    given = model.predict_interval(X)
    expected = Y.between(given["lower"], given["upper"]).groupby(pd.qcut(given["upper"] - given["lower"], 5))
    np.testing.assert_allclose(evaluate(model, X, Y, by="width")["coverage"], expected.mean())
    assert list(evaluate(model, X.assign(width=X.index % 2), Y, by="width").index) == ["0", "1"]


def test_a_backtest_by_a_column_recounts_what_was_issued(tmp_path):
    table = X[:600].assign(t=RNG.permutation(600))
    settings = {"l2": 0, "calibration": "online", "time": "t", "coverage": [0.5, 0.9]}
    rows = backtest(IntervalPredictor("quantile", **settings), table, Y[:600].rename("y"), by=HOSTILE)
    for group in rows.attrs["metrics"]["groups"]:
        own = rows[table.loc[rows.index, HOSTILE] == group["value"]]
        for level in (50, 90):
            inside = own["y"].between(own[f"lower_{level}"], own[f"upper_{level}"])
            assert group[f"coverage_{level}"] == pytest.approx(inside.mean())
    table.assign(y=Y).to_csv(path := tmp_path / "rows.csv", index=False)
    document = run_json("backtest", path, "--target", "y", "--method", "linreg", "--by", "size", "--bins", 3)
    assert [group["rows"] for group in document["groups"]] == [100] * 3
