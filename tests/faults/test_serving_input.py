"""Rows to fit or predict may come as dicts, sparse matrices or Polars frames."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from intframe import InputError, IntervalPredictor, IntervalTargetRegressor

pytestmark = pytest.mark.filterwarnings("ignore::intframe.IntframeWarning")


def fitted(X, y, **settings):
    return IntervalTargetRegressor("minimin", l2=0.01, **settings).fit(X, y)


@pytest.fixture
def mixed():
    rng, rows = np.random.default_rng(0), 60
    X = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "rooms": rng.integers(1, 6, rows),
            "town": rng.choice(["north", "south"], rows),
            "zone": pd.Categorical(rng.choice([7, 8], rows)),
            "garden": rng.random(rows) < 0.5,
            "sold": pd.Timestamp("2020-01-01", tz="Europe/Rome")
            + pd.to_timedelta(rng.integers(0, 9_000, rows), "h"),
            "wait": pd.to_timedelta(rng.integers(0, 900, rows), "h"),
        }
    )
    X.loc[1, ["size", "town", "zone", "sold", "wait"]] = None
    return X, rng.normal(size=rows)


def test_dicts_and_single_rows_predict_what_the_whole_frame_does(mixed):
    X, y = mixed
    model, records = fitted(X, y), X.to_dict("records")
    expected = model.predict(X)
    np.testing.assert_allclose(model.predict(records), expected)
    np.testing.assert_allclose(model.predict(X.to_dict("list")), expected)
    for row in range(3):
        np.testing.assert_allclose(model.predict(records[row]), expected[[row]])
        np.testing.assert_allclose(model.predict(X.iloc[[row]]), expected[[row]])
    for given in (records, X.to_dict("list"), dict(X)):
        np.testing.assert_allclose(fitted(given, y, categorical=["zone"]).predict(X), expected)


def test_a_key_that_one_dict_lacks_is_a_missing_value():
    model = fitted({"a": [0, 1, 2, 3], "b": [1, 0, 0, 2]}, [0, 2, 1, 5])
    lacking, missing = (model.predict([{"a": 1, "b": 0}, row]) for row in ({"a": 2}, {"a": 2, "b": None}))
    assert lacking[1] == missing[1]
    # BLAS may round one row differently from two.
    assert model.predict({"a": 2, "b": None})[0] == pytest.approx(missing[1], rel=1e-15, abs=0)
    with pytest.raises(InputError, match="needs the column 'b'"):
        model.predict({"a": 2})


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"a": [1, 2], "b": 1}, "differ in length"),
        ({"a": [1, 2], "b": [1]}, "differ in length"),
        ({"a": [], "b": []}, r"0 sample\(s\)"),
        ([{"a": [1, 2], "b": 1}], "holds lists"),
        ({"a": {"x": 1}, "b": 1}, "holds a dict"),
        ({}, "X has 0 features"),
    ],
)
def test_a_dict_that_is_no_table_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        fitted({"a": [0, 1, 2, 3], "b": [1, 0, 0, 2]}, [0, 2, 1, 5]).predict(X)


def test_a_date_is_the_same_in_any_type():
    days = [date(2024, 2, 1) + timedelta(days) for days in range(9)]
    model = fitted({"day": days}, np.arange(9.0))
    forms = ["2024-02-05", "2024-02-05T01:00+01:00", "5 Feb 2024", datetime(2024, 2, 5, tzinfo=UTC)]
    for form in [*forms, np.datetime64("2024-02-05"), pd.Timestamp("2024-02-05")]:
        assert model.predict({"day": form})[0] == pytest.approx(model.predict({"day": days})[4])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.dok_array])
def test_a_sparse_matrix_is_its_dense_form(kind):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.5, (40, 4)), rng.normal(size=40)
    np.testing.assert_allclose(fitted(kind(X), y).predict(kind(X)), fitted(X, y).predict(X))


@pytest.mark.parametrize("shape", [(10, 5_001), (10**6, 4_000)])
def test_a_sparse_matrix_past_the_limits_is_refused(shape):
    with pytest.raises(InputError, match=r"sparse X would have .* past the limit"):
        fitted(sparse.coo_array(shape), np.zeros(shape[0]))


def test_polars_reads_as_pandas_does(mixed):
    pl = pytest.importorskip("polars")
    X, y = mixed
    X["zone"] = X["zone"].cat.rename_categories(str)
    frame = pl.from_pandas(X).with_columns(pl.col("zone").cast(pl.String).cast(pl.Enum(["7", "8"])))
    model, expected = fitted(frame, pl.Series("y", y)), fitted(X, y).predict(X)
    np.testing.assert_allclose(np.asarray(model.predict(frame)), expected)
    for row in range(3):
        np.testing.assert_allclose(np.asarray(model.predict(frame[row])), expected[[row]])


def test_long_ids_with_a_gap_stay_apart():
    pl = pytest.importorskip("polars")
    ids = [2**60, 2**60 + 1, None] * 4
    for X in (pl.DataFrame({"shop": ids}), {"shop": ids}, {"shop": [each or np.nan for each in ids]}):
        model = fitted(X, [1.0, 2.0, 3.0] * 4, categorical=["shop"])
        assert model.terms_ == (f"shop={2**60}", f"shop={2**60 + 1}")
    assert len(fitted(np.array([ids[:2] * 3]).T, np.arange(6.0), categorical=["x1"]).terms_) == 2


def test_unknown_categories_in_many_columns_are_one_warning():
    rng = np.random.default_rng(0)
    X = {f"c{column}": rng.choice(["u", "v"], 60) for column in range(18)}
    model = IntervalPredictor("linreg", l2=0.1).fit(X, rng.normal(size=60))
    with pytest.warns(match="unknown categories") as caught:
        model.predict(dict.fromkeys(X, ("w", "z")))
    assert len(caught) == 1
