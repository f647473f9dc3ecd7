"""The default classifier of boxes: it never collapses, may use the widths, and its certificate is true."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from intframe import InputError, IntervalFeatureClassifier, load
from support.command import refusal, run, run_json


def wide_boxes(rows, seed):
    """The label follows the first centre and the second width. Every box is far wider than the gap."""
    rng = np.random.default_rng(seed)
    centres, radii = rng.standard_normal((rows, 2)), rng.uniform(2, 4, (rows, 2))
    labels = np.where(centres[:, 0] + 2 * (radii[:, 1] - 3) + 0.3 * rng.logistic(size=rows) > 0, "yes", "no")
    return np.stack([centres - radii, centres + radii], axis=2), labels


def as_frame(boxes):
    return pd.DataFrame(boxes.reshape(len(boxes), -1), columns=["a_lower", "a_upper", "b_lower", "b_upper"])


def midpoints_and_widths(boxes):
    return np.hstack([boxes.mean(axis=2), np.ptp(boxes, axis=2)])


def test_the_default_matches_logistic_regression_on_midpoints_and_widths(tmp_path):
    (boxes, labels), (new, truth) = wide_boxes(200, 0), wide_boxes(2_000, 1)
    as_frame(boxes).assign(label=labels).to_csv(tmp_path / "boxes.csv", index=False)
    run_json("fit", tmp_path / "boxes.csv", "--target", "label", "-o", tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    peer = LogisticRegression().fit(midpoints_and_widths(boxes), labels)
    assert model.terms_ == ("a", "b", "width(a)", "width(b)")
    assert model.score(new, truth) > peer.score(midpoints_and_widths(new), truth) - 0.02
    theirs = log_loss(truth, peer.predict_proba(midpoints_and_widths(new)))
    assert log_loss(truth, model.predict_proba(new)) < theirs + 0.02


def test_the_papers_classifier_refuses_to_hand_over_a_constant_unasked(tmp_path):
    boxes, labels = wide_boxes(100, 0)
    with pytest.raises(InputError, match="too wide for this loss"):
        IntervalFeatureClassifier("minimax-classifier").fit(boxes, labels)
    as_frame(boxes).assign(label=labels).to_csv(tmp_path / "boxes.csv", index=False)
    flags = [tmp_path / "boxes.csv", "--target", "label", "--method", "minimax-classifier", "--l2", "0.01"]
    assert "radius_scale to 1" in refusal("fit", *flags, "-o", tmp_path / "model.json")
    assert not (tmp_path / "model.json").exists()
    run("fit", *flags, "--set", "radius_scale=1", "-o", tmp_path / "model.json")
    assert not load(tmp_path / "model.json").coef_.any()


def with_widths(**keywords):
    options = {"loss": "logistic", "radius_scale": 0, "widths": True}
    return IntervalFeatureClassifier(options=options, **{"l2": 0.01, **keywords})


@pytest.mark.parametrize("classes", [2, 4])
def test_certain_means_every_corner_with_the_boxs_own_widths(classes):
    rng = np.random.default_rng(0)
    centres, radii = rng.standard_normal((300, 2)), rng.uniform(0, 0.6, (300, 2))
    labels = ((centres + 3 * radii[:, ::-1] - 1) @ rng.standard_normal((2, classes))).argmax(axis=1)
    boxes = np.stack([centres - radii, centres + radii], axis=2)
    model = with_widths().fit(boxes, labels)
    moved = [boxes + (radii * signs)[:, :, None] for signs in product([-1, 1], repeat=2)]
    agree = np.all([model.predict(each) == model.predict(boxes) for each in moved], axis=0)
    assert 0.2 < agree.mean() < 0.95
    assert np.array_equal(model.predict_certain(boxes), agree)

    scaled = StandardScaler().fit_transform(midpoints_and_widths(boxes))
    peer = LogisticRegression(C=1 / (0.01 * 300), tol=1e-10).fit(scaled, labels)
    assert np.allclose(model.predict_proba(boxes), peer.predict_proba(scaled), atol=1e-4)


def test_a_missing_box_is_certain_only_if_any_box_in_its_place_would_be():
    rng = np.random.default_rng(0)
    centres, radii = rng.uniform(-1, 1, (400, 2)) * [8, 0.2], rng.uniform(0, 1, (400, 2)) * [0.1, 1]
    boxes = np.stack([centres - radii, centres + radii], axis=2)
    model = with_widths().fit(as_frame(boxes), centres[:, 0] + 6 * (radii[:, 1] - 0.5) > 0)
    table = as_frame(boxes).assign(b_lower=np.nan, b_upper=np.nan)
    certain, predicted = model.predict_certain(table), model.predict(table)
    assert 0.2 < certain.mean() < 0.9
    for lower, upper in [(0, 0), (-1, 1), (-1, -1), (0.5, 1)]:
        assert (model.predict(table.assign(b_lower=lower, b_upper=upper)) == predicted)[certain].all()


def test_widths_that_differ_only_by_rounding_are_no_features():
    centres = 1_000 * np.random.default_rng(0).standard_normal((50, 1))
    model = with_widths().fit(np.stack([centres - 0.1, centres + 0.1], axis=2), centres[:, 0] > 0)
    assert model.terms_ == ("x1",)


def test_a_point_takes_the_usual_width_if_training_had_only_boxes():
    boxes, labels = wide_boxes(100, 0)
    model, centres = with_widths().fit(boxes, labels), boxes.mean(axis=2)
    radii = np.ptp(boxes, axis=2).mean(axis=0) / 2
    usual = np.stack([centres - radii, centres + radii], axis=2)
    assert np.allclose(model.predict_proba(centres), model.predict_proba(usual))
