"""A plain fit says when it is much too wide, uneven or negative, and is otherwise silent."""

import warnings

import numpy as np
import pandas as pd
import pytest

from support.methods import quick


def findings(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    return " ".join(str(each.message) for each in caught if "On the training rows" in str(each.message))


def table(seed, rows=1_000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.standard_normal((rows, 4)), columns=list("abcd")), rng.standard_normal(rows)


@pytest.mark.parametrize("seed", range(10))
def test_a_model_that_fits_gets_no_finding(seed):
    X, noise = table(seed, 130 * (1 + seed))
    assert findings(quick("surrogate"), X, X.sum(axis=1) + noise) == ""


def test_a_curved_effect_points_to_auto():
    X, noise = table(0)
    found = findings(quick("surrogate"), X, X["a"] + 3 * X["b"].abs() + noise / 2)
    assert "narrower" in found
    assert found.endswith("Try method='auto'.")


def test_a_badly_covered_category_is_named():
    X, noise = table(0)
    X["kind"] = np.where(np.arange(1_000) % 8, "calm", "wild")
    assert "covered where 'kind=wild' holds" in findings(
        quick("linreg"), X, X["a"] + noise * np.where(X["kind"] == "wild", 5, 1)
    )


def test_negative_bounds_of_a_positive_target_point_to_min():
    X, noise = table(0)
    y = np.exp(X["a"] + noise / 3)
    assert "negative, though no target is. Try min=0." in findings(quick("linreg", budget=3), X, y)
    assert findings(quick("linreg", budget=3, min=0), X, y) == ""
