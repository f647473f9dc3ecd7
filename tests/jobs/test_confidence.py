"""The confidence is learned at its first use. That must not show in its numbers, or in a pickle."""

import copy
import pickle

import numpy as np
import pytest

from intframe import load
from support.methods import quick


def draw():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3_000, 2))
    return X, X[:, 0] + rng.normal(size=len(X)) * np.exp(X[:, 1] / 3), rng.uniform(1, 2, len(X))


@pytest.mark.parametrize("keywords", [{"budget": 3}, {"coverage": 0.8}], ids=str)
def test_the_confidence_is_the_same_whenever_it_is_learned(keywords, tmp_path):
    def fitted():
        given = draw()
        model = quick("linreg", **keywords).fit(*given)
        for values in given:  # The caller may use the arrays for something else.
            values[:] = 1
        return model

    fitted().save(tmp_path / "model.json")
    others = [load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted())), copy.deepcopy(fitted())]
    X, y, weights = draw()
    right = quick("linreg", **keywords).fit(X, y, weights).predict_interval(X, confidence=True)
    assert np.ptp(right[:, 2]) > 0.01
    for model in (fitted(), *others):
        assert np.array_equal(model.predict_interval(X, confidence=True), right)


def test_a_pickle_holds_no_rows_of_the_confidence():
    X, y, weights = draw()
    pickled = pickle.dumps(quick("linreg", budget=3).fit(X, y, weights))
    assert len(pickled) < 8 * len(X)
    assert not any(weight.tobytes() in pickled for weight in weights)


def test_the_rounding_of_a_constant_width_does_not_change_the_confidence():
    X, y, _ = draw()
    near, far = (quick("linreg").fit(X, y + shift).predict_interval(X, confidence=True) for shift in (0, 1e3))
    assert far[:, 2] == pytest.approx(near[:, 2], abs=1e-6)
