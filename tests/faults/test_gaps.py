"""A dataset marks the features that were filled in."""

import numpy as np
import pandas as pd

from intframe.contract import Task
from intframe.contract.errors import quietly
from intframe.data.arrays import as_table, from_arrays
from intframe.data.schema import learn_schema


def test_missing_numbers_and_unknown_categories_are_marked_in_training_rows_and_new_ones():
    frame = pd.DataFrame({"a": [1, None, 3, 4], "kind": ["u", "v", None, "u"]})
    schema, rows = quietly(
        learn_schema, *from_arrays(frame, [1, 5, 2, 7], Task.PREDICTION_INTERVALS), Task.PREDICTION_INTERVALS
    )
    assert rows.gaps.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert rows.take(np.array([2])).gaps.tolist() == [[0, 1, 1]]
    new = pd.DataFrame({"a": [2, None], "kind": ["w", "v"]})
    assert quietly(schema.encode, as_table(new)).gaps.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert not len(quietly(schema.encode, as_table(frame[:1])).gaps)
