"""What the commands print: a few plain lines first, and the rest on request."""

from dataclasses import dataclass

import numpy as np
import pytest

from intframe import InputError, IntervalPredictor, IntframeWarning, SolveError, compare, curve
from intframe.api.studies.results import paired_differences
from intframe_plugins.prediction_intervals.baselines import Svr
from support.command import ENGEL, QUICK, refusal, run, run_json
from support.problems import fan


def test_a_fit_with_only_a_target_names_the_columns_and_no_solver(houses_csv):
    lines = run("fit", houses_csv, "--target", "price").stdout.splitlines()
    printed = dict(line.split(maxsplit=1) for line in lines if not line.startswith(" "))
    assert printed["predicts"] == "price from size, age and region (150 rows)"
    assert "cover 90% of" in printed["intervals"]
    assert "guarantee" in printed
    assert not printed.keys() & {"status", "objective"}
    assert "optimal, by interior-point" in run("fit", houses_csv, "--target", "price", *QUICK).stdout


def test_show_names_the_columns_of_a_stack_and_its_coefficients_on_request(houses_csv, tmp_path):
    flags = ["--target", "price", *QUICK, "--basis", "boosted", "-o", tmp_path / "m.json"]
    assert run_json("fit", houses_csv, *flags)["columns"] == ["size", "age", "region"]
    short, full = (run("show", tmp_path / "m.json", *more).stdout for more in ([], ["--details"]))
    assert "from size, age and region" in short
    assert ("intercept" in short, "intercept" in full) == (False, True)


def test_evaluate_says_when_the_coverage_is_too_low(houses, houses_csv, tmp_path):
    run("fit", houses_csv, "--target", "price", *QUICK, "-o", model := tmp_path / "m.json")
    houses.assign(price=houses["price"] + 1000).to_csv(moved := tmp_path / "moved.csv", index=False)
    assert "fall short" not in run("evaluate", model, houses_csv).stdout
    first = run("evaluate", model, moved).stdout.split("\n\n")[0].replace("\n", " ")
    assert first.startswith("The intervals fall short: coverage is low throughout the table.")
    assert "Of 150 outcomes, 0.0% lie inside their intervals, where 90% was promised." in first


def test_compare_answers_in_a_few_lines_and_gives_the_rest_on_request():
    command = ["compare", ENGEL, "--target", "food", "--budget", 200, "--methods", "surrogate,svr", "--l2", 0]
    short, full = run(*command).stdout, run(*command, "--details").stdout
    assert len(short.splitlines()) <= 9
    assert f"{run_json(*command)['tests']['best']} has the best test error" in short
    assert "significantly better than" in short
    assert "train interval score" in full


def test_means_that_differ_only_by_rounding_have_a_difference_of_0():
    scores = {"best": np.array([0.1, 0.2, 0.3]), "other": np.array([0.3, 0.1 + 0.2 - 0.2, 0.2])}
    assert np.mean(scores["other"] - scores["best"]) != 0
    assert paired_differences(scores, "best", 0.25)[0]["difference"] == 0


@dataclass(frozen=True)
class FailsOnOneSplit(Svr):
    name = "frail"

    def solve(self, problem, session):
        if len(problem) == 20:
            raise SolveError("It gave up.")
        return super().solve(problem, session)


def test_a_study_counts_the_splits_that_fail():
    given = {"methods": [FailsOnOneSplit], "folds": [0] * 20 + [1] * 10 + [2] * 10, "l2": 0}
    with pytest.warns(IntframeWarning, match="frail failed on 1 of 3 splits"):
        points, splits = (curve(*fan(40), budgets=[1], by_split=each, **given) for each in (False, True))
    (point,) = points.query("method == 'frail'").itertuples()
    assert point.failed_splits == 1
    assert point.test_error == pytest.approx(splits.query("method == 'frail'")["test_error"].dropna().mean())
    with pytest.warns(IntframeWarning, match="frail failed on 1 of 3 splits"):
        assert compare(*fan(40), budget=1, **given)["failed_splits"].tolist() == [1, 0]


def test_one_methods_option_is_given_once():
    assert "twice" in refusal("compare", ENGEL, "--target", "food", "--methods", "svr:l2=0:l2=1")


def test_an_online_calibration_refuses_a_constraint_that_it_would_break():
    model = IntervalPredictor("surrogate", l2=0, calibration="online", constraints="centre[intercept] <= 0")
    with pytest.raises(InputError, match="cannot keep a constraint"):
        model.fit(*fan(300))
