"""A batch that `update` is given twice counts once, and outcomes that are only alike count each time."""

import copy
import json

import numpy as np
import pytest

from intframe import IntervalPredictor, IntframeWarning, load
from support.command import run, run_json

RNG = np.random.default_rng(0)
X = RNG.standard_normal((400, 1))
Y = X[:, 0] + RNG.standard_normal(400)


@pytest.fixture
def model():
    return IntervalPredictor("surrogate", l2=0, calibration="online").fit(X[:300], Y[:300])


def edges(model):
    return model.predict_interval(X[:1]).tolist()


@pytest.mark.parametrize("rows", [2, 40])
def test_a_retry_changes_nothing_even_after_another_batch_and_a_save(model, rows, tmp_path):
    batch = X[300 : 300 + rows], Y[300 : 300 + rows]
    model.update(*batch).update(X[350:], Y[350:]).save(tmp_path / "m.json")
    with pytest.warns(IntframeWarning, match="already learned from this batch.*batch_id"):
        assert edges(load(tmp_path / "m.json").update(*batch)) == edges(model)


@pytest.mark.parametrize(
    ("features", "targets"), [(X[:1], Y[:1]), (X[[0, 0]], Y[[0, 0]]), ([[0], [1], [1]], [0, 5, 1])]
)
def test_one_row_or_a_few_digits_count_each_time_and_leave_no_digest(model, features, targets, tmp_path):
    at_once = copy.deepcopy(model).update(np.tile(features, (2, 1)), np.tile(targets, 2), batch_id=1)
    model.update(features, targets).update(features, targets).save(tmp_path / "m.json")
    assert edges(model) == edges(at_once)
    assert json.loads((tmp_path / "m.json").read_text())["model"]["predictor"]["batches"] == []


@pytest.mark.parametrize("rows", [1, 40])
def test_an_id_decides_whatever_the_values(model, rows):
    batch = X[-rows:], Y[-rows:]
    at_once = copy.deepcopy(model).update(np.tile(batch[0], (2, 1)), np.tile(batch[1], 2))
    model.update(*batch, batch_id="monday").update(*batch, batch_id="tuesday")
    with pytest.warns(IntframeWarning, match="already learned"):
        model.update(*batch, batch_id="monday")
    assert edges(model) == edges(at_once)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_retried_command_says_so_and_leaves_the_same_file(model, rows, tmp_path):
    model.save(saved := tmp_path / "m.json")
    text = "x1,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X[-rows:, 0], Y[-rows:], strict=True))
    (batch := tmp_path / "batch.csv").write_text(text)
    command = ["update", saved, batch, "--target", "y", "-o", saved]
    run(*command)
    once, retry = saved.read_bytes(), run_json(*command)
    assert (retry["rows"], saved.read_bytes()) == (0, once)
    assert "--batch-id" in retry["warnings"][0]
    # One row in a new file is a new outcome. Forty equal ones are not.
    (tmp_path / "next.csv").write_text(text)
    (tmp_path / "next.csv").replace(batch)
    assert run_json(*command)["rows"] == (rows == 1)
    assert run_json(*command, "--batch-id", "next")["rows"] == rows
