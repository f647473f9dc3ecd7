import hashlib
import json
import random
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge

from intframe import (
    InputError,
    IntervalFeatureClassifier,
    IntervalPredictor,
    IntervalTargetRegressor,
    load,
    modelfile,
)
from support.command import refusal, run
from support.methods import quick


@pytest.fixture
def saved(houses, tmp_path):
    model = quick("surrogate", coverage=0.7, basis="pairwise", calibrate_by="region", min=0.0)
    model.fit(houses.drop(columns="price"), houses["price"]).save(path := tmp_path / "model.json")
    return path


def test_a_loaded_model_has_the_same_keywords_result_and_predictions(houses, tmp_path):
    X, y = houses.drop(columns="price"), houses["price"]
    for model, target in [
        (IntervalPredictor("surrogate", budget=50.0, l2="cv"), y),
        (
            IntervalTargetRegressor("tobit", l2=0.1, log_target=True),
            np.c_[y, np.where(y > 500, np.inf, y + 20)],
        ),
        (IntervalFeatureClassifier("minimax-classifier", l2=0.1), (y // 250).astype(int)),
    ]:
        model.fit(X, target).save(tmp_path / "model.json")
        loaded = load(tmp_path / "model.json")
        assert type(loaded) is type(model)
        assert {**loaded.get_params(), "options": None} == model.get_params()
        assert (loaded.result_.objective, loaded.tuned_) == (model.result_.objective, model.tuned_)
        assert np.array_equal(loaded.predict(X), model.predict(X))
        assert np.array_equal(loaded.fit(X, target).predict(X), model.predict(X))


def test_the_same_seed_gives_the_same_file(houses_csv, tmp_path):
    for name in "ab":
        run("fit", houses_csv, "--target", "price", "-o", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_custom_basis_is_refused_with_the_reason_and_leaves_no_file(houses, tmp_path):
    model = quick("surrogate", basis=Ridge()).fit(houses[["size"]], houses["price"])
    with pytest.raises(InputError, match="only data and no code"):
        model.save(tmp_path / "model.json")
    assert list(tmp_path.iterdir()) == []


def test_another_layout_of_the_same_content_opens(saved):
    objective = load(saved).result_.objective
    saved.write_bytes(
        json.dumps(json.loads(saved.read_text()), indent=4).replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert load(saved).result_.objective == objective


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: text.replace('"rows": 150', '"rows": 151'), "edited"),
        (lambda text: text.replace('"format_version": 3', '"format_version": 4'), "newer"),
        (lambda text: '{"a": 1}', "not an intframe model"),
    ],
)
def test_a_cut_edited_or_newer_file_is_refused_by_name(saved, damage, cause):
    saved.write_text(damage(saved.read_text()))
    message = refusal("show", saved)
    assert "model.json" in message
    assert cause in message


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as file:
        file.truncate(modelfile.MAX_BYTES + 1)
    assert "limit of 512 MB" in refusal("show", path)


def forge(path, document):
    content = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps({**document, "sha256": hashlib.sha256(content.encode()).hexdigest()}))


def test_a_model_predicts_without_its_plugin_and_imports_nothing_that_it_names(saved, houses):
    before, document = load(saved).predict(houses), json.loads(saved.read_text())
    document["model"]["method"] |= {"name": "antigravity", "distribution": "antigravity"}
    forge(saved, document)
    assert np.array_equal(load(saved).predict(houses), before)
    assert "antigravity" not in sys.modules


def places(value):
    for key in (
        value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


def test_no_damage_gives_a_traceback_even_behind_a_right_checksum(saved, houses_csv):
    from click.testing import CliRunner

    from intframe.cli import main

    text, rng = saved.read_text(), random.Random(0)
    for _ in range(150):
        document = json.loads(text)
        holder, key = rng.choice(list(places(document["model"])))
        holder[key] = rng.choice([None, -1, 0, 1e300, "x", [], [[1]], {}, True])
        forge(saved, document)
        for command in (
            ["predict", saved, houses_csv, "--confidence"],
            ["show", saved, "--json"],
            ["show", saved],
        ):
            result = CliRunner().invoke(main, list(map(str, command)))
            assert result.exit_code in (0, 2), (key, holder[key], command[0], result.exception)


@pytest.mark.parametrize(
    ("goal", "kept"), [({"coverage": 0.7, "calibrate": False}, [0.5, 0.8]), ({"budget": 2.0}, None)]
)
def test_after_calibrating_a_loaded_estimator_has_keywords_that_fit_again(goal, kept, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((120, 1)), rng.standard_normal(120)
    model = quick("surrogate", **goal).fit(X[:60], y[:60]).calibrate(X[60:], y[60:], coverage=[0.5, 0.8])
    model.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert loaded.coverage == kept
    assert clone(loaded).fit(X, y).predict_interval(X).shape == ((120, 2, 2) if kept else (120, 2))
