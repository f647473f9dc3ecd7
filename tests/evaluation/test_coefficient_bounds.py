from itertools import product

import numpy as np
import pandas as pd
import pytest

from intframe import InputError, IntframeWarning, coefficient_bounds
from support.command import refusal, run, run_json
from support.intervals import brackets


def table(rows=9):
    features, lower, upper = brackets(rows)
    X = pd.DataFrame({"a": 50 + 10 * features[:, 0], "b": features[:, 1], "g": np.resize(list("vuw"), rows)})
    return X, np.c_[lower, upper] + 5


def over_all_corners(design, y, weights=1.0):
    roots = np.sqrt(weights * np.ones(len(y)))[:, None]
    found = np.linalg.lstsq(roots * design, roots * np.array(list(product(*y))).T, rcond=None)[0]
    return np.c_[found.min(axis=1), found.max(axis=1)]


@pytest.mark.parametrize(("reference", "levels"), [(None, "vw"), ({"g": "w"}, "uv")])
def test_the_bounds_are_the_extremes_of_least_squares_over_every_choice_of_ends(reference, levels):
    (X, y), weights = table(), 1 + np.arange(9) % 2
    bounds = coefficient_bounds(X, y, sample_weight=weights, categorical=reference)
    design = np.column_stack([np.ones(9), X.a, X.b, *(X.g == level for level in levels)])
    assert list(bounds.index) == ["intercept", "a", "b", *(f"g={level}" for level in levels)]
    assert bounds[["lower", "upper"]].values == pytest.approx(over_all_corners(design, y, weights))


def test_open_ends_are_closed_by_the_limits_or_refused():
    X, y = table()
    y[1, 0], y[2, 1] = -np.inf, np.inf
    with pytest.raises(InputError, match=r"open on row 2.* min and max"):
        coefficient_bounds(X, y, min=1)
    with pytest.raises(InputError, match="min above 0"):
        coefficient_bounds(X, y, min=0, max=9, log_target=True)
    bounds = coefficient_bounds(X[["a"]], y, min=1, max=9, log_target=True)
    assert bounds.values == pytest.approx(over_all_corners(np.c_[np.ones(9), X.a], np.log(y.clip(1, 9))))


def test_the_mean_of_one_sample_lies_between_the_means_of_the_ends():
    X, y = table()
    assert coefficient_bounds(X, y, intercept_only=True).values == pytest.approx(y.mean(0, keepdims=True))


def test_only_what_collinear_or_constant_columns_leave_undetermined_is_unbounded():
    X, y = table()
    with pytest.warns(IntframeWarning, match="cannot determine 'b', 'twice', 'one'"):
        bounds = coefficient_bounds(X.assign(twice=2 * X.b, one=1.0), y)
    assert bounds.loc[["b", "twice", "one"]].values.tolist() == [[-np.inf, np.inf]] * 3
    assert bounds.drop(["b", "twice", "one"]).values == pytest.approx(
        coefficient_bounds(X, y).drop("b").values
    )


def test_more_terms_than_rows_bound_nothing():
    X = np.random.default_rng(0).normal(size=(4, 6))
    assert np.isinf(coefficient_bounds(X, X[:, 0]).values).all()


def test_the_bounds_follow_the_units_and_not_the_order_of_the_columns():
    X, y = table(30)
    expected = coefficient_bounds(X, y).mul([1e6, 1e18, 1e6, 1e6, 1e6], axis=0)
    found = coefficient_bounds(X.assign(a=X.a * 1e-12).iloc[:, ::-1], y * 1e6)
    assert found.loc[expected.index].values == pytest.approx(expected.values)


def test_the_command_gives_the_same_table_from_censored_cells(tmp_path):
    X, y = table()
    y[0] = 0, 7
    cells = ["<7", *(f"{lower!r} to {upper!r}" for lower, upper in y[1:].tolist())]
    X.assign(y=cells).to_csv(tmp_path / "rows.csv", index=False)
    command, expected = ("bounds", tmp_path / "rows.csv", "--target", "y"), coefficient_bounds(X, y)
    assert "--min and --max" in refusal(*command)
    shown = pd.DataFrame(run_json(*command, "--min", 0)["terms"]).set_index("term")
    pd.testing.assert_frame_equal(shown, expected)
    assert "g=w" in run(*command, "--min", 0, "-o", tmp_path / "bounds.csv").stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "bounds.csv", index_col="term"), expected)
