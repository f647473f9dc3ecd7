"""A feature that is the target, or that numbers the rows, does not get into a model unasked."""

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntervalFeatureClassifier, IntervalPredictor, IntervalTargetRegressor
from support.tables import prepared, refused

RNG = np.random.default_rng(0)
T = pd.DataFrame(RNG.normal(size=(300, 2)), columns=["a", "b"])
T["y"] = 10 + T["a"] + T["b"] + RNG.normal(size=300)
Y = T["y"]


def names(frame, **roles):
    return prepared(frame.to_csv(index=False), **roles)[1].names


@pytest.mark.parametrize(
    "columns",
    [
        {"copy": Y},
        {"copy": 2.54 * Y},
        {"copy": 32 - 1.8 * Y},
        {"copy": (2.54 * Y).round(2)},
        {"copy": (2.54 * Y).round(1), "y": Y.round(1)},
        {"copy": (Y / 3).astype(np.float32)},
        {"copy": Y, "y": (1.2 * Y).round(2)},
        {"copy": np.log(Y).round(4)},
        {"copy": np.exp(Y)},
        {"copy": Y.where(T["a"] < 1)},
        {"copy": Y.round() % 3, "y": Y.round() % 3},
    ],
)
def test_the_target_in_other_units_is_refused_unless_it_is_named(columns):
    frame = T.assign(**columns)
    with refused("'copy' is the target again.*--ignore 'copy'.*--features"):
        names(frame)
    assert names(frame, features=("a,copy",)) == ("a", "copy")
    assert names(frame.dropna(), around="copy") == ("a", "b", "copy")


@pytest.mark.parametrize("rows", [8, 300])
def test_a_y_that_is_also_a_column_of_x_is_refused(rows):
    with pytest.raises(InputError, match=r"'y' is the target again.*Drop it from X.*features"):
        IntervalPredictor("linreg", budget=1, l2=0).fit(T[:rows], Y[:rows])


def test_the_answer_is_found_in_arrays_and_among_ends_and_classes():
    with pytest.raises(InputError, match="'x3' is the target"):
        IntervalPredictor("linreg", l2=0).fit(T.to_numpy(), Y.to_numpy())
    with pytest.raises(InputError, match="'y' is the target"):
        IntervalTargetRegressor().fit(T, np.c_[Y, np.where(T["a"] > 0, np.inf, Y)])
    classed = T.assign(y=np.where(Y > 10, "high", "low"))
    with pytest.raises(InputError, match="'y' is the target"):
        IntervalFeatureClassifier().fit(classed, classed["y"].to_numpy())


@pytest.mark.parametrize("rows", [30, 100, 2_000])
@pytest.mark.parametrize("noise", [0.01, 0.1, 1])
def test_strong_predictors_are_kept(rows, noise):
    rng = np.random.default_rng(0)
    for x in (
        np.arange(rows),
        rng.normal(size=rows),
        rng.uniform(0, 100, rows).round(2),
        rng.integers(0, 10, rows),
    ):
        frame = pd.DataFrame({"x": x, "b": rng.normal(size=rows), "y": 3 * x + rng.normal(0, noise, rows)})
        assert names(frame) == ("x", "b")


def test_a_small_table_or_an_only_feature_may_fit_exactly():
    assert names(T.assign(y=2 * T["a"])[:10]) == ("a", "b")
    assert names(T.assign(y=2 * T["a"])[["a", "y"]]) == ("a",)


@pytest.mark.parametrize(
    "name", ["id", "ID", "index", "row", "Unnamed: 0", "row_id", "PassengerId", "Obs", "No."]
)
def test_a_column_that_numbers_the_rows_is_left_out_and_the_fit_says_so(name):
    for numbers in (np.arange(300), RNG.permutation(400)[:300] + 1):
        frame = T.sort_values("y").assign(**{name: numbers})
        _, rows, notes = prepared(frame.to_csv(index=False))
        assert rows.names == ("a", "b")
        assert f"{name!r} numbers the rows, and was left out. To use it, name it in --features" in notes
        assert names(frame, features=(f"a,{name}",)) == ("a", name)


def test_other_whole_numbers_are_features():
    columns = {"day": np.arange(300), "paid": np.arange(300), "site_id": np.arange(300) % 7}
    columns["price_index"] = RNG.permutation(3_000)[:300]
    assert names(T.assign(**columns)) == ("a", "b", *columns)


@pytest.mark.parametrize("name", ["X", "X.1", "V1", "...1"])
def test_row_numbers_under_a_name_that_r_made_up_are_left_out(name):
    counter = pd.DataFrame({name: np.arange(1, 301)})
    assert names(counter.join(T)) == ("a", "b")
    assert names(T.join(counter)) == ("a", "b", name)
    assert names(counter.join(Y)) == (name,)
    assert names((counter % 20).join(T)) == names((counter * 5).join(T)) == (name, "a", "b")


def test_a_copy_that_only_some_rows_have_is_refused():
    with refused("'copy' is the target again"):
        names(T.assign(copy=Y[::6]))
