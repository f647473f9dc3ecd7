"""One row or many, in whatever container, get the same point and interval in one call."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from intframe import IntervalPredictor, IntervalTargetRegressor


@pytest.mark.parametrize("kind", [IntervalPredictor, IntervalTargetRegressor])
def test_every_container_gets_the_point_and_the_interval(kind, houses):
    X, y = houses.drop(columns="price"), houses["price"]
    model = kind().fit(X, y)
    expected = np.c_[model.predict_interval(X, coverage=0.9), model.predict(X)]

    def served(rows):
        return model.predict_interval(rows, coverage=0.9, prediction=True)

    assert served(X.to_dict("records")) == pytest.approx(expected)
    assert served(X.iloc[3].to_dict()) == pytest.approx(expected[3:4])
    for rows, frame in ((X, pd.DataFrame), (pl.DataFrame(X.to_dict("list")), pl.DataFrame)):
        assert type(served(rows)) is type(model.predict_quantiles(rows, [0.5])) is frame
        assert list(served(rows).columns) == ["lower", "upper", "prediction"]
        assert served(rows).to_numpy() == pytest.approx(expected)


def test_with_nested_levels_an_array_repeats_the_point_for_each(houses):
    X = houses[["size", "age"]].to_numpy()
    model = IntervalPredictor("linreg", l2=0, coverage=[0.5, 0.9]).fit(X, houses["price"])
    served = model.predict_interval(X, prediction=True)
    assert np.array_equal(served[:, :2], model.predict_interval(X))
    assert np.array_equal(served[:, 2], np.c_[model.predict(X), model.predict(X)])
