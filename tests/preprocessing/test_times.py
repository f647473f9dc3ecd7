"""The columns that order the rows, or that hold the user's own predictions."""

import numpy as np
import pandas as pd
import pytest

from intframe.contract import InputError, Task
from intframe.contract.errors import quietly
from intframe.data.arrays import as_table
from intframe.data.schema import learn_schema
from intframe.data.table import Roles

FRAME = pd.DataFrame(
    {
        "day": ["13/01/1970", "02/01/1970", "01/02/1970"],
        "own": [1.5, 2.5, 3.5],
        "kind": ["u", "v", "u"],
        "y": [1.0, 2.0, 3.0],
    }
)


def prepared(frame=FRAME, **roles):
    return quietly(learn_schema, as_table(frame), Roles(target="y", **roles), Task.PREDICTION_INTERVALS)


def test_the_time_orders_the_rows_and_is_a_feature_only_if_named():
    _, rows = prepared(time="DAY")
    assert rows.times.tolist() == [12, 1, 31]
    assert (rows.names, rows.dummies) == (("own", "kind=u", "kind=v"), ((1, 3),))
    assert prepared(time="day", features=("day",))[1].names == ("day",)


def test_labelled_rows_need_the_time_and_rows_to_predict_do_not():
    schema, _ = prepared(time="day")
    assert quietly(schema.labelled, as_table(FRAME[1:])).times.tolist() == [1, 31]
    timeless = as_table(FRAME.drop(columns="day"))
    assert len(quietly(schema.encode, timeless).times) == 0
    with pytest.raises(InputError, match="no column 'day'"):
        quietly(schema.labelled, timeless)


def test_the_users_predictions_are_always_a_feature():
    _, rows = prepared(around="own", features=("kind",))
    assert rows.around.tolist() == [1.5, 2.5, 3.5]
    assert rows.names == ("own", "kind=u", "kind=v")


@pytest.mark.parametrize("role", ["time", "around"])
def test_a_gap_is_refused(role):
    with pytest.raises(InputError, match="'own' is missing in row 1"):
        prepared(FRAME.assign(own=[1, np.nan, 3]), **{role: "own"})


def test_side_columns_come_with_the_training_rows_under_the_names_given():
    schema, rows = prepared(side_columns=("KIND", "day"), ignore=("own",))
    assert (rows.names, rows.take(slice(1, 3)).columns["KIND"].tolist()) == ((), ["v", "u"])
    assert len(quietly(schema.labelled, as_table(FRAME[["y"]]))) == 3
