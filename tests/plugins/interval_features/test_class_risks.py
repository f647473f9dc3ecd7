from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from intframe import InputError, IntervalFeatureClassifier, evaluate
from support.command import run, run_json
from support.intervals import boxes

WEIGHTS = 1 + np.arange(45) % 2


@cache
def fitted(classes, loss, **options):
    centres, radii, labels = boxes(classes)
    X = np.stack([centres - radii, centres + radii], axis=2)
    model = IntervalFeatureClassifier(l2=0.05, options={"loss": loss, **options})
    return model.fit(X, labels, WEIGHTS), X, labels


def corners(X):
    return [np.stack([X[:, range(3), ends]] * 2, axis=2) for ends in product([0, 1], repeat=3)]


def extremes(function, X):
    values = [function(corner) for corner in corners(X)]
    return np.stack([np.min(values, axis=0), np.max(values, axis=0)], axis=-1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_range_of_the_scores_is_that_of_the_corners(classes):
    model, X, _ = fitted(classes, "hinge")
    assert model.decision_range(X) == pytest.approx(extremes(model.decision_function, X))


def test_two_classes_have_the_pboxes_of_their_scores_and_the_risks_of_their_extreme_corners():
    model, X, labels = fitted(2, "hinge")
    scores = extremes(model.decision_function, X)
    for label, box in model.pbox(X, labels, WEIGHTS).items():
        own, weights = scores[labels == label], WEIGHTS[labels == label]
        assert [box.plausibility(0.3), box.belief(0.3)] == pytest.approx(np.average(own <= 0.3, 0, weights))
        margins = own[:, ::-1] if label else -own
        hinges = np.average(np.maximum(1 - margins, 0), 0, weights)
        assert [box.lower_risk(), box.upper_risk()] == pytest.approx(hinges)
        errors = np.average(margins <= 0, 0, weights)
        assert [box.lower_risk("indicator"), box.upper_risk("indicator")] == pytest.approx(errors)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["hinge", "squared-hinge", "logistic"])
def test_the_upper_risk_is_the_objective_and_every_corner_lies_between_the_risks(classes, loss):
    model, X, labels = fitted(classes, loss)
    report = evaluate(model, X, labels, sample_weight=WEIGHTS).iloc[0]
    assert report["upper_risk"] == pytest.approx(model.result_.objective)
    for corner in corners(X)[::3]:
        points = evaluate(model, corner, labels, sample_weight=WEIGHTS).iloc[0]
        assert report["lower_risk"] < points["lower_risk"] == points["upper_risk"] < report["upper_risk"]


@pytest.mark.parametrize("classes", [2, 3])
def test_on_points_the_probabilities_and_the_risk_are_scikit_learns(classes):
    model, X, labels = fitted(classes, "logistic", radius_scale=0)
    centres = X.mean(axis=2)
    scaled = centres / np.sqrt(np.diag(np.cov(centres.T, fweights=WEIGHTS, bias=True)))
    peer = LogisticRegression(C=1 / (0.05 * WEIGHTS.sum()), tol=1e-10).fit(scaled, labels, WEIGHTS)
    assert model.predict_proba(X) == pytest.approx(peer.predict_proba(scaled), abs=1e-5)
    risk = evaluate(model, np.stack([centres] * 2, axis=2), labels, sample_weight=WEIGHTS)[
        "upper_risk"
    ].item()
    assert risk == pytest.approx(log_loss(labels, model.predict_proba(X), sample_weight=WEIGHTS))


def test_the_range_of_a_probability_is_exact_for_two_classes_and_holds_the_corners_for_more():
    model, X, _ = fitted(2, "logistic")
    assert model.predict_proba_range(X) == pytest.approx(extremes(model.predict_proba, X))
    model, X, _ = fitted(3, "logistic")
    outward = (model.predict_proba_range(X) - extremes(model.predict_proba, X)) * [-1, 1]
    assert -1e-12 < outward.min() <= outward.max() < 0.1


def test_only_the_logistic_loss_has_probabilities_whether_fitted_or_not():
    unfitted = (IntervalFeatureClassifier(options={"loss": loss}) for loss in ("logistic", "hinge"))
    models = [*unfitted, fitted(2, "logistic")[0], fitted(2, "hinge")[0]]
    assert [hasattr(model, "predict_proba") for model in models] == [True, False, True, False]


def test_an_unseen_class_leaves_the_others_their_risks_and_the_whole_none():
    model, X, labels = fitted(2, "hinge")
    assert list(model.pbox(X, 7 * labels)) == [0]
    assert evaluate(model, X, 7 * labels, sample_weight=WEIGHTS)["upper_risk"].isna().all()


def test_an_unknown_loss_is_refused():
    model, X, labels = fitted(2, "hinge")
    with pytest.raises(InputError, match="Give one of hinge"):
        model.pbox(X, labels)[0].upper_risk("absolute")


def test_the_command_line_gives_what_python_gives(tmp_path):
    _, X, labels = fitted(3, "logistic")
    frame = pd.DataFrame(
        X.reshape(45, 6), columns=[f"{x}_{end}" for x in "abc" for end in ("lower", "upper")]
    )
    model = IntervalFeatureClassifier(l2=0.05, options={"loss": "logistic"})
    model.fit(frame, pd.Series(labels, name="y")).save(tmp_path / "model.json")
    frame.assign(y=labels).to_csv(tmp_path / "boxes.csv", index=False)
    files = tmp_path / "model.json", tmp_path / "boxes.csv"

    run("predict", *files, "-o", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.filter(regex="^probability").values == pytest.approx(model.predict_proba(frame))
    ends = written.filter(regex="er_probability").values.reshape(45, 3, 2)
    assert ends == pytest.approx(model.predict_proba_range(frame))

    report = run_json("evaluate", *files, "--plot", tmp_path / "risks.png")
    risks = [box.upper_risk() for box in model.pbox(frame, labels).values()]
    assert [entry["upper_risk"] for entry in report["classes"]] == pytest.approx(risks)
    assert (tmp_path / "risks.png").read_bytes().startswith(b"\x89PNG")
    assert f"{risks[1]:.3f}"[:4] in run("evaluate", *files).stdout


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_the_order_of_the_columns_and_their_units_do_not_matter(loss):
    model, X, labels = fitted(3, loss)
    other = ((X + 7) * [[1e-6], [1], [1e5]])[:, ::-1]
    refitted = clone(model).fit(other, labels, WEIGHTS)
    assert refitted.decision_range(other) == pytest.approx(model.decision_range(X), abs=1e-5)
