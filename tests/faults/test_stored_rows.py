"""A model file can be handed over: no number in it is one row's own."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from intframe import IntervalPredictor, IntervalTargetRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.uniform(20, 65, 151), "height": RNG.normal(170, 9, 151)})
SALARY = np.exp(10 + np.sin(X["age"] / 5) + 0.1 * RNG.standard_normal(151))


def numbers(part):
    """Every number in a part of the document, with packed arrays unpacked."""
    if isinstance(part, dict) and "data" in part:
        return np.frombuffer(base64.b64decode(part["data"]), part["kind"]).tolist()
    if isinstance(part, dict | list):
        return [n for each in (part.values() if isinstance(part, dict) else part) for n in numbers(each)]
    return [part] if isinstance(part, int | float) else []


@pytest.mark.parametrize(
    "model",
    [
        IntervalPredictor(),
        IntervalPredictor("direct", l2=0.01),
        IntervalPredictor("surrogate", basis="rbf", l2=0.01),
        IntervalTargetRegressor(basis="boosted", l2=0.01),
    ],
    ids=["auto", "direct", "rbf", "interval targets"],
)
def test_no_cell_and_no_hash_is_stored(model, tmp_path):
    model.fit(X, SALARY).save(path := tmp_path / "model.json")
    stored = np.array(numbers(json.loads(path.read_text())["model"]), float)
    cells = np.r_[X.to_numpy().ravel(), SALARY]
    assert np.abs(stored[:, None] / cells - 1).min() > 1e-9
    assert np.abs(stored).max() < 2**32  # A hash of a row would be a large whole number.

    basis = model.model_.basis
    if basis.name == "rbf":
        assert cdist(basis.landmarks.array, basis.coordinates.of(X.to_numpy())).min() > 1e-3
    elif basis.name == "boosted":
        (kernel,) = basis.kernels
        assert cdist(kernel.landmarks.array, basis.smooth.of(X.to_numpy())[:, kernel.columns]).min() > 1e-3
        assert len(basis.forests[0].features.array) < basis.forests[0].count * 2 * 151 / 5


def test_calibration_scores_are_not_in_the_order_of_the_rows(tmp_path):
    model = IntervalPredictor("linreg", l2=0).fit(X, SALARY)
    assert (np.diff(model.model_.predictor.calibrator.scores[""].upper) >= 0).all()


def test_a_model_of_3000_rows_and_a_smooth_target_takes_under_a_megabyte(tmp_path):
    features = RNG.uniform(-1, 1, (3_000, 12))
    target = np.sin(3 * features[:, :4].sum(axis=1)) + np.abs(features[:, 4:].sum(axis=1))
    IntervalPredictor().fit(features, target).save(path := tmp_path / "model.json")
    assert path.stat().st_size < 1e6
