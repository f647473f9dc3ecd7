"""No regression method's intervals depend on the order of the columns, or on anyone's units."""

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalPredictor, IntervalTargetRegressor
from support.methods import INTERVAL_METHODS, TARGET_METHODS, quick
from support.problems import fan

pytestmark = pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")


def table(kind, seed):
    """Features of a kind that tempts a method to treat columns by their position, and a target."""
    features, y = fan(*{"wide": (20, 30), "tiny": (16, 2)}.get(kind, (90, 3)), seed)
    frame = pd.DataFrame(features).add_prefix("x")
    if kind == "collinear":
        frame = frame.assign(total=frame.x0 + frame.x1, twin=frame.x2)
    if kind == "categories":
        codes = np.random.default_rng(seed).integers(0, 3, (2, len(y)))
        frame, y = frame.assign(g=np.array(list("uvw"))[codes[0]], flag=codes[1] > 0), y + codes[0]
    return frame, y


def disguised(frame, seed):
    """The same features in another order, each number with another zero, unit and sign."""
    rng = np.random.default_rng(seed)
    frame = frame[np.roll(frame.columns[::-1], seed % 2 * (frame.shape[1] > 2))].copy()
    for name in frame.select_dtypes("float"):
        frame[name] = (frame[name] + rng.normal(0, 5)) * rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 6)
    return frame


def assert_invariant(make, kind, seed, tolerance=1e-4):
    """`make(unit)` gives the estimator for a target that was multiplied by `unit`."""
    frame, y = table(kind, seed)
    answers = []
    for features, unit, zero in (
        (frame, 1.0, 0.0),
        (disguised(frame, seed), 10.0 ** (7 * (-1) ** seed), 3.0),
    ):
        model = make(unit)
        if isinstance(model, IntervalPredictor):
            answer = model.fit(features, unit * (y + zero)).predict_interval(features)
        else:
            answer = model.fit(features, unit * (np.c_[y - 0.1, y + 0.2] + zero)).predict(features)
        answers.append((np.asarray(answer) / unit - zero, model.train_metrics_.get("coverage")))
    assert answers[1][0] == pytest.approx(answers[0][0], abs=tolerance)
    assert answers[1][1] == pytest.approx(answers[0][1])


@pytest.mark.parametrize(("kind", "seed"), [("collinear", 0), ("categories", 1), ("wide", 2)])
@pytest.mark.parametrize(
    "method", [n for n in INTERVAL_METHODS + TARGET_METHODS if n not in ("exact", "auto")]
)
def test_every_method(method, kind, seed):
    def make(unit):
        if method in TARGET_METHODS:
            return IntervalTargetRegressor(method, l2=0.05)
        goal = {"budget": 1.5 * unit} if seed % 2 else {"coverage": 0.8}
        return quick(method, l2=0.05, **goal)

    assert_invariant(make, kind, seed)


@pytest.mark.parametrize("seed", range(2))
def test_the_proved_narrowest_intervals(seed):
    assert_invariant(lambda _: IntervalPredictor("exact", coverage=0.8, calibrate=False), "tiny", seed)


@pytest.mark.parametrize(
    ("kind", "seed"), [("plain", 0), ("collinear", 1), ("categories", 2), ("categories", 3), ("wide", 4)]
)
def test_direct_with_its_tuning(kind, seed):
    assert_invariant(
        lambda unit: IntervalPredictor("direct", budget=1.5 * unit if seed % 2 else None), kind, seed
    )


@pytest.mark.parametrize("keywords", [{"l1": 0.02}, {"options": {"temperature": 0.0025}}], ids=str)
def test_the_descent_where_it_is_roughest(keywords):
    assert_invariant(lambda _: quick("direct", **keywords), "collinear", 0, tolerance=1e-3)
