"""Warnings about features that would spoil a fit."""

import numpy as np
import pandas as pd
import pytest

from intframe.contract import Task
from intframe.data.arrays import as_table, from_arrays
from intframe.data.schema import learn_schema
from support.tables import new_notes


def warnings_of(X):
    notes, task = new_notes(), Task.PREDICTION_INTERVALS
    learn_schema(*from_arrays(X, np.arange(len(X)), task), task)
    return " ".join(notes)


@pytest.mark.parametrize(
    ("rows", "wild", "value"),
    [(300, 1, 950), (300, 1, -30), (300, 9, -950.5), (30, 1, 1e300), (9_000, 1, 950)],
)
def test_a_wild_cell_is_named_with_its_row(rows, wild, value):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    X[1 : 1 + wild, 0] = value
    assert f"Column 'x1' has values far from its others in row{'s' * (wild > 1)} 1" in warnings_of(X)
    assert "'x2'" not in warnings_of(X)


def test_skewed_and_sparse_columns_are_not_wild():
    rng = np.random.default_rng(0)
    kinds = [rng.exponential(size=(300, 20)), rng.lognormal(0, 0.7, (300, 20)), rng.random((300, 20)) < 0.01]
    assert warnings_of(np.hstack(kinds)) == ""


def test_a_rare_category_is_named():
    assert "'g' has only one or two rows of 'rare'" in warnings_of(pd.DataFrame({"g": ["rare", *"uv" * 20]}))


def test_one_trouble_in_many_columns_is_one_line_whose_counts_add_up_across_batches():
    X, task, notes = np.arange(60.0).reshape(3, 20), Task.PREDICTION_INTERVALS, new_notes()
    schema, _ = learn_schema(*from_arrays(X, [1, 2, 3], task), task)
    for far in (slice(0, 5), slice(4, 15)):
        new = X[:1].copy()
        new[0, far], new[0, -2:] = 1_000, np.nan
        schema.encode(as_table(new))
    ranges, *gaps = notes
    assert ranges.startswith("Column 'x5' has values far outside its training range, 4 to 44,")
    assert "(2 rows). The same goes for the columns 'x1' (1 row), 'x2' (1 row)," in ranges
    assert ranges.endswith("'x6' (1 row) and 9 more.")
    assert [gap.split()[1] for gap in gaps] == ["'x19'", "'x20'"]
