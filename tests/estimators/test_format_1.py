"""Files that the first release saved. They are never made again: a later format must migrate them."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from intframe import load
from support.command import run, run_json

FOLDER = Path(__file__).with_name("format_1")
NAMES = [
    *(
        f"{task}-{basis}"
        for task in ("intervals", "targets")
        for basis in ("linear", "pairwise", "rbf", "boosted")
    ),
    "features-linear",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_predicts_what_it_did(name):
    right = pd.read_csv(FOLDER / f"{name}.csv")
    flags = ["--confidence"] * ("confidence" in right)
    output = run("predict", FOLDER / f"{name}.json", FOLDER / "rows.csv", *flags).stdout
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), right, rtol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_opens_whole_and_survives_another_save(name, tmp_path):
    stored, shown = (
        json.loads((FOLDER / f"{name}.json").read_text()),
        run_json("show", FOLDER / f"{name}.json"),
    )
    assert stored["format_version"] == 1
    assert shown["objective"] == stored["model"]["result"]["objective"]
    for key in ("tuned", "train", "rows", "warnings", "distribution"):
        assert shown[key] == stored["model"][key]
    load(FOLDER / f"{name}.json").save(tmp_path / "again.json")
    assert run_json("show", tmp_path / "again.json") == shown
