"""Files of formats 2 and 3, one for each kind of thing that they store. They are never made again."""

import io
from pathlib import Path

import pandas as pd
import pytest

from intframe import load
from support.command import run, run_json

FOLDER = Path(__file__).with_name("format_2")
FLAGS = {
    "format_2/levels": "--quantiles 0.2,0.9 --exceeds 400 --confidence",
    "format_2/tobit": "--quantiles 0.1,0.9",
    **{f"format_2/{name}": "" for name in ("online", "auto", "around", "constrained", "classifier")},
    "format_3/auto": "--confidence --quantiles 0.2,0.9 --exceeds 1",
    "format_3/assured": "--explain",
    "format_3/formula": "--mean --quantiles 0.5 --limits 0.95",
    **{f"format_3/{name}": "" for name in ("overlap", "joint", "online", "classifier")},
}


@pytest.mark.parametrize("name", FLAGS)
def test_a_saved_model_predicts_what_it_did_and_survives_another_save(name, tmp_path):
    saved = FOLDER.parent / f"{name}.json"
    output = run("predict", saved, saved.with_name("rows.csv"), *FLAGS[name].split()).stdout
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(output)), pd.read_csv(saved.with_suffix(".csv")), rtol=1e-6
    )
    load(saved).save(tmp_path / "again.json")
    assert run_json("show", tmp_path / "again.json") == run_json("show", saved)


def test_a_stack_with_networks_and_splits_of_categories_predicts_what_it_did():
    output = run("predict", FOLDER / "stack.json", FOLDER / "stack-rows.csv").stdout
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(output)), pd.read_csv(FOLDER / "stack.csv"), rtol=1e-6
    )
