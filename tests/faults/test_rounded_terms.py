"""A formula's term that varied only by rounding was given a huge slope, and predicted 1e11 between rows."""

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor

X = pd.DataFrame({"x": [1000.1, 1000.3] * 30})
NOISE = np.random.default_rng(0).standard_normal(60)


@pytest.mark.parametrize("term", ["I((x-1000.2)^2)", "I((x-1000.2)^2-0.01)", "I(x-1000.2):I(1000.2-x)"])
@pytest.mark.parametrize("estimator", [IntervalPredictor("linreg", l2=0), IntervalTargetRegressor()])
def test_a_term_that_varies_only_by_rounding_is_refused(estimator, term):
    with pytest.raises(InputError, match="but for rounding"):
        estimator.set_params(terms=term).fit(X, NOISE)


@pytest.mark.parametrize("term", ["log(x)", "I(x > 1700000000)", "I(x == 1700000000)"])
def test_a_small_real_difference_far_from_0_is_still_fitted(term):
    seconds = pd.DataFrame({"x": 1.7e9 + (np.arange(60) % 3 == 0)})
    y = NOISE + 5 * (seconds["x"] - 1.7e9)
    predictions = IntervalTargetRegressor(terms=term).fit(seconds, y).predict(seconds)
    assert predictions == pytest.approx(y.groupby(seconds["x"]).transform("mean").to_numpy(), abs=1e-2)
