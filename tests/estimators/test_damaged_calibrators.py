"""A calibrator's state that is broken behind a right checksum is refused when the file is opened."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor, load
from intframe.modelfile import digest

MODELS = {
    "split": IntervalPredictor("linreg", l2=0),
    "online": IntervalPredictor("linreg", l2=0, coverage=0.7, calibration="online", calibrate_by="site"),
    "bound": IntervalTargetRegressor("tobit", l2=0, coverage=0.7, side="lower"),
}


@pytest.mark.parametrize(
    ("kind", "place", "value"),
    [
        ("split", "predictor.anchored", True),
        ("split", "predictor.coverage", -1),
        ("online", "calibrator.state.trackers.south.offsets", []),
        ("online", "calibrator.state.trackers.north.size", 0),
        ("bound", "calibrator.state.scores", {}),
        ("bound", "calibrator.state.scores..lower", 1),
        ("bound", "calibrator.state.scores..groups", [[]]),
    ],
)
def test_a_state_that_cannot_predict_is_refused(kind, place, value, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.json"
    X = pd.DataFrame({"a": rng.standard_normal(100), "site": ["north", "south"] * 50})
    MODELS[kind].fit(X, X["a"] + rng.standard_normal(100)).save(path)
    assert len(load(path).predict(X)) == 100

    document = json.loads(path.read_text())
    *holders, key = place.split(".")
    reduce(getitem, holders, document["model"])[key] = value
    path.write_text(json.dumps(document | {"sha256": digest(document["model"])}))
    with pytest.raises(InputError, match="do not fit together"):
        load(path)
