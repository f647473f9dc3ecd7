"""A method gets the further columns that it asks for, on the rows of each solve."""

import runpy

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalPredictor, compare
from support.command import ROOT, run, run_json

PLUGIN = ROOT / "examples" / "fair_plugin.py"
Fair = runpy.run_path(str(PLUGIN))["Fair"]

rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {"years": rng.uniform(0, 9, 60), "region": np.where(np.arange(60) % 5, "south", "north")}
)
WAGE = 2 * PEOPLE["years"] + 3 * (PEOPLE["region"] == "north") + rng.standard_normal(60)


def worst_group(model):
    lower, upper = np.asarray(model.predict_interval(PEOPLE[["years"]])).T
    return np.maximum(np.maximum(lower - WAGE, WAGE - upper), 0).groupby(PEOPLE["region"]).mean().max()


def test_the_fair_example_serves_the_worst_group_better_without_it_as_a_feature():
    fair = IntervalPredictor(Fair(by="region"), budget=2).fit(PEOPLE, WAGE)
    plain = IntervalPredictor("surrogate", budget=2, l2=0).fit(PEOPLE[["years"]], WAGE)
    assert fair.terms_ == ("years",)
    assert fair.result_.objective == pytest.approx(worst_group(fair))
    assert worst_group(fair) < 0.7 * worst_group(plain)
    with pytest.raises(InputError, match="'group'"):
        IntervalPredictor(Fair, budget=2).fit(PEOPLE, WAGE)


def test_it_is_calibrated_and_predicts_without_the_column(tmp_path):
    PEOPLE.assign(wage=WAGE).to_csv(tmp_path / "people.csv", index=False)
    PEOPLE[["years"]].to_csv(tmp_path / "new.csv", index=False)
    flags = ["--target", "wage", "--method", "fair", "--set", "by=region", "--coverage", 0.8]
    assert run_json("--plugin", PLUGIN, "fit", tmp_path / "people.csv", *flags, "-o", tmp_path / "m.json")[
        "calibration"
    ]
    assert len(run("predict", tmp_path / "m.json", tmp_path / "new.csv").stdout.splitlines()) == 61


def test_a_study_supplies_the_columns_too():
    folds = np.arange(60) % 2
    rows = compare(PEOPLE, WAGE, [Fair(by="region")], budget=2, folds=folds, by_split=True)
    alone = IntervalPredictor(Fair(by="region"), budget=2).fit(PEOPLE[folds == 1], WAGE[folds == 1])
    assert rows["objective"][0] == pytest.approx(alone.result_.objective)


def test_the_conformance_check_supplies_the_columns():
    checks = run_json("--plugin", PLUGIN, "methods", "fair", "--check")["checks"]
    assert [each["name"] for each in checks if each["outcome"] != "passed"] == ["fast form agrees"]
