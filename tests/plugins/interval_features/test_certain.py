from itertools import product

import numpy as np
import pandas as pd
import pytest

from intframe import IntervalFeatureClassifier
from support.intervals import boxes


def frame(centres, radii):
    ends = {"lower": centres - radii, "upper": centres + radii}
    return pd.DataFrame({f"x{j}_{end}": ends[end][:, j] for j in range(centres.shape[1]) for end in ends})


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("radius_scale", [0.0, 1.0])
def test_a_prediction_is_certain_when_every_corner_of_the_full_box_agrees(classes, radius_scale):
    centres, radii, labels = boxes(classes, rows=120)
    model = IntervalFeatureClassifier(l2=0.01, options={"radius_scale": radius_scale})
    predicted = model.fit(frame(centres, radii), labels).predict(frame(centres, radii))
    corners = [frame(centres + signs * radii, 0 * radii) for signs in product([-1, 1], repeat=3)]
    agree = np.all([model.predict(corner) == predicted for corner in corners], axis=0)
    assert 0 < agree.mean() < 1
    assert list(model.predict_certain(frame(centres, radii))) == list(agree)


def test_tuning_radius_scale_leaves_a_constant_behind():
    centres, radii, labels = boxes(rows=120, radius=5)
    model = IntervalFeatureClassifier(l2=0.01, options={"loss": "squared-hinge", "radius_scale": "cv"})
    assert model.fit(frame(centres, radii), labels).score(frame(centres, radii), labels) > np.mean(
        labels == 0
    )
