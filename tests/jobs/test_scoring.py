"""Scoring intervals from any tool, and reports by bins."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

from intframe import InputError, evaluate, metrics
from support.command import refusal, run_json
from support.methods import quick


def test_the_interval_score_is_the_sum_of_two_pinball_losses():
    y, middle, weights = np.random.default_rng(0).random((3, 50))
    lower, upper = middle - 0.2, middle + 0.3
    pinball = sum(
        mean_pinball_loss(y, edge, alpha=alpha, sample_weight=weights)
        for edge, alpha in ((lower, 0.1), (upper, 0.9))
    )
    assert metrics.interval_score(y, np.c_[lower, upper], 0.8, sample_weight=weights) == pytest.approx(
        10 * pinball
    )
    assert metrics.missed_below(y, np.c_[lower, upper][:, :, None]) == np.mean(y < lower)


def test_infinite_bounds_count_as_they_are():
    everything = [[-np.inf, np.inf]]
    assert metrics.coverage([0], everything) == 1
    assert metrics.mean_width(everything) == metrics.interval_score([0], everything, 0.9) == np.inf


@pytest.mark.parametrize(
    ("y", "intervals", "cause"),
    [
        ([1, np.nan], [[0, 2], [0, 2]], "'y' is missing on row 1"),
        ([1, 1], [[0, 2], [None, 2]], "'lower' is missing on row 1"),
        ([1, 1, 1], [[0, 2], [0, 2]], r"2 rows, so y must have the shape \(2,\), not \(3,\)"),
        ([1], [[2, 0]], "above the upper.*row 0"),
        ([1], [0, 2], r"shape \(n, 2\)"),
    ],
)
def test_bad_intervals_are_named(y, intervals, cause):
    with pytest.raises(InputError, match=cause):
        metrics.coverage(y, intervals)


def test_the_command_scores_by_bins_and_names_a_gap(tmp_path):
    path, flags = tmp_path / "f.csv", ["--target", "y", "--lower", "lo", "--upper", "hi"]
    path.write_text("size,y,lo,hi\n1,0,-inf,1\n2,2,0,1\n30,-1,0,1\n40,1,0,1\n")
    report = run_json("score", path, *flags, "--by", "size", "--bins", "2", "--coverage", "0.5")
    assert (report["coverage"], report["mean_width"], report["missed_below"]) == (0.5, None, 0.25)
    assert [(g["value"], g["missed_above"], g["interval_score"]) for g in report["groups"]] == [
        ("1 to 2", 0.5, None),
        ("30 to 40", 0, 3),
    ]
    path.write_text("size,y,lo,hi\n1,0,0,1\n2,2,,1\n")
    assert "line 3" in refusal("score", path, *flags)


def test_evaluate_cuts_the_prediction_into_equal_shares():
    X = pd.DataFrame({"x": np.arange(100.0)})
    y = X["x"] + np.tile([1, -1], 50) * (1 + 9 * (X["x"] >= 75))
    report = evaluate(quick("linreg", budget=6).fit(X, y), X, y, by="prediction", bins=4)
    assert report[["rows", "coverage"]].to_numpy().tolist() == [[25, 1], [25, 1], [25, 1], [25, 0]]
