"""Files of format 2, one for each kind of thing that it stores. They are never made again."""

import io
from pathlib import Path

import pandas as pd
import pytest

from intframe import load
from support.command import run, run_json

FOLDER = Path(__file__).with_name("format_2")
FLAGS = {
    "levels": "--quantiles 0.2,0.9 --exceeds 400 --confidence",
    "tobit": "--quantiles 0.1,0.9",
    **dict.fromkeys(("online", "auto", "around", "constrained", "classifier"), ""),
}


@pytest.mark.parametrize("name", FLAGS)
def test_a_saved_model_predicts_what_it_did_and_survives_another_save(name, tmp_path):
    output = run("predict", FOLDER / f"{name}.json", FOLDER / "rows.csv", *FLAGS[name].split()).stdout
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(output)), pd.read_csv(FOLDER / f"{name}.csv"), rtol=1e-6
    )
    load(FOLDER / f"{name}.json").save(tmp_path / "again.json")
    assert run_json("show", tmp_path / "again.json") == run_json("show", FOLDER / f"{name}.json")


def test_a_stack_with_networks_and_splits_of_categories_predicts_what_it_did():
    output = run("predict", FOLDER / "stack.json", FOLDER / "stack-rows.csv").stdout
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(output)), pd.read_csv(FOLDER / "stack.csv"), rtol=1e-6
    )
