"""A dataset marks the features that were filled in."""

import numpy as np
import pandas as pd

from intframe.contract import Task
from intframe.contract.notes import Notes
from intframe.data.files.arguments import as_table, from_arrays
from intframe.data.schema import prepare


def test_missing_numbers_and_unknown_categories_are_marked_in_training_rows_and_new_ones():
    frame = pd.DataFrame({"a": [1, None, 3, 4], "kind": ["u", "v", None, "u"]})
    schema, rows = prepare(
        *from_arrays(frame, [1, 5, 2, 7], Task.PREDICTION_INTERVALS), Task.PREDICTION_INTERVALS, Notes()
    )
    assert rows.gaps.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert rows.take(np.array([2])).gaps.tolist() == [[0, 1, 1]]
    new = pd.DataFrame({"a": [2, None], "kind": ["w", "v"]})
    assert schema.encode(as_table(new), Notes()).gaps.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert not len(schema.encode(as_table(frame[:1]), Notes()).gaps)
