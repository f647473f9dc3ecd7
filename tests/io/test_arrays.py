"""Input from Python."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from intframe.contract import InputError, Task
from intframe.contract.errors import quietly
from intframe.data.arrays import as_table, from_arrays
from intframe.data.schema import learn_schema
from support.tables import by_name, encoded, table_from

X = np.random.default_rng(0).normal(size=(30, 3))
X.flags.writeable = False
Y = np.arange(30.0)


def fitted(X, y=Y, task=Task.PREDICTION_INTERVALS, **more):
    return quietly(learn_schema, *from_arrays(X, y, task, **more), task)


def test_an_array_of_floats_is_not_copied():
    schema, rows = fitted(X)
    assert rows.features is X
    assert encoded(schema, as_table(X))[0].features is X
    assert rows.names == ("x1", "x2", "x3")


def test_arrays_do_not_load_pandas():
    script = (
        "import sys; import intframe.data.schema as s, intframe.data.arrays as t;"
        "task = s.Task.INTERVAL_TARGETS;"
        "s.learn_schema(*t.from_arrays([[1.0], [2.0]], [1, 2], task), task);"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("weights", [None, np.arange(30) % 4])
def test_an_array_gives_what_a_frame_gives(weights):
    frame = pd.DataFrame(X, columns=["x1", "x2", "x3"])
    (quick, quick_rows), (plain, plain_rows) = (fitted(x, sample_weight=weights) for x in (X, frame))
    assert quick.features == plain.features
    assert by_name(quick_rows) == by_name(plain_rows)


@pytest.mark.parametrize("shape", [(1, 1), (70_001, 3), (40, 1500)])
@pytest.mark.parametrize("order", "CF")
def test_column_ranges_equal_numpys(shape, order):
    matrix = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    matrix[-1, -1] = np.nan
    np.testing.assert_array_equal(as_table(matrix).ranges, (matrix.min(axis=0), matrix.max(axis=0)))


def test_gaps_and_far_values_in_an_array_are_counted_without_touching_it():
    schema, _ = fitted(X)
    new = np.array([[np.nan, 0, 100]])
    rows, notes = encoded(schema, as_table(new))
    assert rows.features.tolist() == [[pytest.approx(np.sort(X[:, 0])[12:18].mean()), 0, 100]]
    assert "'x1' has missing" in notes
    assert "'x3' has values far outside" in notes
    assert np.isnan(new[0, 0])


def test_an_array_of_boxes_becomes_centres_and_radii():
    boxes = np.stack([X - 1, X + 2], axis=2)
    _, rows = fitted(boxes, Y % 2, Task.INTERVAL_FEATURES)
    np.testing.assert_allclose(rows.features, X + 0.5)
    np.testing.assert_allclose(rows.radii, 1.5)
    boxes[4, 1, 0] = 9
    with pytest.raises(InputError, match="'x2_lower' is above the upper end 'x2_upper' in row 4"):
        fitted(boxes, Y % 2, Task.INTERVAL_FEATURES)


def test_every_dtype_of_a_frame_has_a_meaning():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "flag": pd.array([True, None, True], dtype="boolean"),
            "code": pd.Categorical([7, 8, None]),
            "word": pd.array(["NA", None, "b"], dtype="string"),
            "when": pd.to_datetime(["1970-01-02", None, "1970-01-04"], utc=True),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-04"]),
            "wait": pd.to_timedelta([12, None, 36], unit="h"),
            ("a", 1): np.array([1, "2.5", None], dtype=object),
            5: np.float32([0.5, 1, 2]),
        }
    )
    assert by_name(fitted(frame, Y[:3])[1]) == {
        "count": [1, 2, 3],
        "flag": [1, 1, 1],
        "code=7": [1, 0, 0.5],
        "code=8": [0, 1, 0.5],
        "word=NA": [1, 0.5, 0],
        "word=b": [0, 0.5, 1],
        "when": [1, 2, 3],
        "day": [1, 2, 3],
        "wait": [0.5, 1, 1.5],
        "a_1": [1, 2.5, 1.75],
        "5": [0.5, 1, 2],
    }


def test_a_list_may_mix_numbers_and_words():
    assert by_name(fitted([[1.5, "a"], [None, "b"]], [1, 2])[1]) == {
        "x1": [1.5, 1.5],
        "x2=a": [1, 0],
        "x2=b": [0, 1],
    }


def test_named_columns_match_in_any_order_and_unnamed_ones_by_position():
    frame = pd.DataFrame(X, columns=["x", "y", "z"])
    schema, _ = fitted(frame)
    for new in (frame[["z", "x", "y"]], X, pd.DataFrame(X), X.tolist()):
        table, roles = from_arrays(new, Y, schema.task)
        rows = quietly(schema.labelled, table, roles)
        assert (rows.features.tolist(), rows.lower.tolist()) == (X.tolist(), Y.tolist())
    with pytest.raises(InputError, match="X has 2 features, but intframe is expecting 3 features as input"):
        encoded(schema, as_table(X[:, :2]))
    table, roles = from_arrays(frame[["x", "z"]], Y, schema.task)
    with pytest.raises(InputError, match="needs the column 'y'"):
        quietly(schema.labelled, table, roles)


@pytest.mark.parametrize("trained", [[0, 1, 2], [2, 0, 1], [1, 0]])
@pytest.mark.parametrize("new", [[0, 1, 2], [1, 2, 0]])
def test_integer_labels_match_by_label_and_an_array_by_position(trained, new):
    frame = pd.DataFrame(X)
    schema, _ = fitted(frame[trained])
    for given in (frame[new], X[:, trained]):
        rows, notes = encoded(schema, as_table(given))
        assert (rows.features.tolist(), notes) == (X[:, trained].tolist(), "")


def test_labels_that_the_model_never_saw_match_by_position():
    for trained, labels in [(X, [2, 0, 1]), (pd.DataFrame(X), list("cab")), (pd.DataFrame(X), [7, 8, 9])]:
        rows, notes = encoded(fitted(trained)[0], as_table(pd.DataFrame(X, columns=labels)))
        assert rows.features.tolist() == X.tolist()
        assert "by position" in notes


def test_a_missing_box_in_an_array_holds_every_training_box():
    schema, _ = fitted(np.stack([X - 1, X + 2], axis=2), Y % 2, Task.INTERVAL_FEATURES)
    for shape in [(1, 3, 2), (1, 3)]:
        rows, _ = encoded(schema, as_table(np.full(shape, np.nan)))
        assert (rows.features - rows.radii <= X - 1 + 1e-12).all()
        assert (rows.features + rows.radii >= X + 2 - 1e-12).all()


def test_a_model_from_python_reads_a_file_by_the_names_of_its_series():
    target = pd.DataFrame({"least": [1, 2], "most": [3, np.inf]}, index=[9, 8])
    schema, _ = fitted(pd.DataFrame({"a": [1, 2]}), target, Task.INTERVAL_TARGETS)
    rows = quietly(schema.labelled, table_from("most,a,least\n5,1,4\n"))
    assert (rows.lower.tolist(), rows.upper.tolist()) == ([4], [5])


@pytest.mark.parametrize(
    "labels", [[10, 9, -1], [True, False, True], [2.0, 1.0, 2.0], ["10", "9", "None"], [2**60 + 1, 2**60, 0]]
)
def test_labels_come_back_in_their_own_type_and_numpys_order(labels):
    schema, rows = fitted(X[:3], labels, Task.INTERVAL_FEATURES)
    classes = schema.class_values()
    assert classes.tolist() == np.unique(labels).tolist()
    assert classes[rows.labels].tolist() == labels
    assert type(classes.tolist()[0]) is type(labels[0])


@pytest.mark.parametrize(
    ("features", "y", "message"),
    [
        (sparse.csr_array((30, 10**9)), Y, "sparse X would have .* past the limit"),
        (X + 1j, Y, "Complex data not supported"),
        (Y, Y, "Reshape your data"),
        (X[:0], Y[:0], r"0 sample\(s\)"),
        (X[:, :0], Y, r"0 feature\(s\) \(shape=\(30, 0\)\) while a minimum of 1 is required"),
        (np.zeros((30, 2, 3)), Y, "for boxes"),
        ([[1, 2], [3]], [1, 2], "differ in length"),
        ([[{}], [1]], [1, 2], "holds a dict in row 0"),
        ([[1.0], [np.inf]], [1, 2], "infinite in row 1"),
        (X, None, "the target y is None"),
        (X, Y[1:], r"30 rows, so y must have the shape \(30,\)"),
        (X, X, r"not \(30, 3\)"),
    ],
)
def test_bad_arrays_are_refused(features, y, message):
    with pytest.raises(InputError, match=message):
        fitted(features, y)
