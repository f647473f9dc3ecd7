"""Roles, targets, gaps, and new rows."""

import msgspec
import numpy as np
import pytest

from intframe.contract import Task, dataset
from intframe.contract.errors import quietly
from intframe.data.arrays import as_table
from intframe.data.schema import Schema
from support.tables import by_name, encoded, new_notes, one_column, prepared, refused, table_from

STONES = "carat,cut,y\n0.5,Ideal,10\n1,Fair,20\n,Ideal,30\n2,Ideal,\n3,Ideal,50\n"
ENDS = {"lower": "lo", "upper": "hi", "task": Task.INTERVAL_TARGETS}
BOXES = "a_min,b,a_max,y\n1,5,3,yes\n2,6,2,no\n"


def test_rows_without_a_target_are_left_out_and_gaps_are_filled_with_counts():
    _, rows, notes = prepared(STONES)
    assert by_name(rows) == {"carat": [0.5, 1, 1.5, 3], "cut=Fair": [0, 1, 0, 0], "cut=Ideal": [1, 0, 1, 1]}
    assert rows.places.tolist() == [2, 3, 4, 6]
    assert rows.upper is rows.lower
    assert "without a target in 'y' were left out (1 row)" in notes
    assert "'carat' has missing values, filled in (1 row)" in notes


def test_gaps_can_drop_the_row_or_be_an_error_but_a_prediction_keeps_every_row():
    schema, rows, notes = prepared(STONES, missing="drop")
    assert rows.places.tolist() == quietly(schema.labelled, table_from(STONES)).places.tolist() == [2, 3, 6]
    assert "lack 'carat' were left out (1 row)" in notes
    assert len(encoded(schema, STONES)[0]) == 5
    with refused("'carat' is missing in line 4"):
        prepared(STONES, missing="error")


def test_new_rows_go_on_with_warnings_that_name_column_value_and_count():
    schema, _, _ = prepared(STONES)
    rows, notes = encoded(schema, "CUT ,carat\nIdael,50\nIdael,\n,\nFair,3.5\n")
    assert by_name(rows) == {
        "carat": [50, 1.5, 3.5],
        "cut=Fair": [0.25, 0.25, 1],
        "cut=Ideal": [0.75, 0.75, 0],
    }
    assert "'cut' has unknown categories, such as 'Idael', filled in (2" in notes
    assert (
        "'carat' has values far outside its training range, 0.5 to 3, so the model extrapolates (1" in notes
    )


def test_only_a_few_unknown_categories_are_named():
    schema, _, _ = prepared(one_column("a", "b"))
    _, notes = encoded(schema, one_column(*(f"w{row}" for row in range(100))))
    assert (
        notes
        == "Column 'x' has unknown categories, such as 'w0', 'w1', 'w2', 'w3', 'w4', filled in (100 rows)."
    )


def test_a_column_that_new_rows_lack_is_named_and_never_borrowed():
    schema, _, _ = prepared("x,X,y\n1,2,3\n4,5,6\n")
    with refused("needs the column 'X'"):
        encoded(schema, "x,y\n1,2\n")


def test_a_file_without_a_header_is_matched_by_position_with_or_without_its_target():
    schema, _, _ = prepared(table_from("9,1,2\n8,3,4\n", header=False), target="c1")
    for text in ("9,1,4\n", "1,4\n"):
        assert encoded(schema, table_from(text, header=False))[0].features.tolist() == [[1, 4]]


def test_a_weight_of_two_is_a_repeated_row_and_a_weight_of_zero_is_no_row():
    weighted, rows, _ = prepared("x,c,w,y\n1,a,3,1\n2,b,1,2\n9,a,1,3\n,,1,4\n99,z,0,oops\n", weight="w")
    repeated, _, _ = prepared("x,c,y\n1,a,1\n1,a,1\n1,a,1\n2,b,2\n9,a,3\n,,4\n")
    assert weighted.features[1] == repeated.features[1]
    assert (weighted.features[0].low, weighted.features[0].high) == (1, 9)
    assert rows.weights.tolist() == [3, 1, 1, 1]


def test_row_order_does_not_matter():
    header, *lines = STONES.splitlines(keepends=True)
    assert prepared(header + "".join(reversed(lines)))[0] == prepared(STONES)[0]


def test_weights_and_groups_are_not_features_and_new_rows_need_neither():
    schema, rows, _ = prepared(
        "x,w,g,s,y\n1,2,q,1.0,1\n2,1,p,2,2\n3,1,q,,3\n", weight="W", group="g", calibrate_by="s"
    )
    assert (rows.names, rows.groups.tolist(), rows.strata.tolist()) == (("x", "s"), [1, 0, 1], ["1", "2", ""])
    later = quietly(schema.labelled, table_from("x,s,y\n1,1,5\n"))
    assert (later.weights.tolist(), len(later.groups), later.strata.tolist()) == ([1], 0, ["1"])


def test_names_may_hold_commas_and_differ_in_case():
    text = '"Cement (kg, dry) ",b,c,Y\n1,2,3,4\n5,6,7,8\n'
    assert prepared(text, features=("cement (kg, dry), C",))[1].names == ("Cement (kg, dry)", "c")
    assert prepared(text, ignore=("b,c",))[1].names == ("Cement (kg, dry)",)


def test_no_features_are_allowed_only_when_all_were_ignored():
    assert prepared(STONES, ignore=("carat,cut",))[1].features.shape == (4, 0)
    with refused(r"No column is left.*'x' is empty"):
        prepared("x,y\n,1\n,2\n")


def test_encoded_names_stay_distinct():
    assert prepared("c,c=a,y\na,1,1\nb,2,2\n")[1].names == ("c=a", "c=b", "c=a_")


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (STONES, {"target": "carrat"}, "no column 'carrat'. Did you mean 'carat'"),
        (STONES, {"target": None}, "--target"),
        (STONES, {"features": ("y",)}, "is the target"),
        (STONES, {"target": "cut"}, "'Ideal' where a number is expected"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,\n2,NA\n", {}, "No row has a target"),
        ("x,y\n1,1\n2,inf\n", {}, "'y' is infinite in line 3"),
        ("x,w,y\n1,-1,1\n2,,2\n", {"weight": "w"}, "negative or infinite in lines 2, 3"),
        ("x,w,y\n1,0,1\n", {"weight": "w"}, "Every weight in 'w' is zero"),
        ("x,g,y\n1,a,1\n2,,2\n", {"group": "g"}, "'g' is missing in line 3"),
        ("x,lo,hi\n1,1,2\n2,3,\n", ENDS, "'hi' is blank in line 3.*--blank-ends open"),
        ("x,lo,hi\n1,1,2\n2,3,2\n", ENDS, "'lo' is above the upper end 'hi' in line 3"),
        ("x,lo,hi\n1,inf,inf\n", ENDS, "'lo' is inf in line 2"),
        (
            BOXES + "4,1,3,no\n",
            {"task": Task.INTERVAL_FEATURES},
            "'a_min' is above the upper end 'a_max' in line 4",
        ),
        ("x,y\n1,a\n2,a\n", {"task": Task.INTERVAL_FEATURES}, "one class"),
        ("x,y\n1,a\n,b\n", {"task": Task.INTERVAL_FEATURES, "missing": "drop"}, "one class"),
        ("x,y\n1,1\n2,2.5\n", {"task": Task.INTERVAL_FEATURES}, "'2.5' in line 3. Unknown label type"),
    ],
)
def test_bad_input_is_refused_with_its_place(text, roles, message):
    with refused(message):
        prepared(text, **roles)


def test_open_ends_are_written_as_infinity_or_left_blank_on_request():
    text = "x,lo,hi\n1,-Infinity,-2\n2,0,+INF\n3,2,\N{INFINITY}\n4,3,\n5,,\n6,,1\n"
    schema, rows, notes = prepared(text, blank_ends_open=True, **ENDS)
    assert rows.lower.tolist() == [-np.inf, 0, 2, 3, -np.inf]
    assert rows.upper.tolist() == [-2, np.inf, np.inf, np.inf, 1]
    assert "left out (1 row)" in notes
    assert quietly(schema.labelled, table_from(text)).upper.tolist() == rows.upper.tolist()


def test_pairs_are_boxes_only_for_the_classifier():
    _, rows, _ = prepared(BOXES, Task.INTERVAL_FEATURES)
    assert (by_name(rows), rows.radii.tolist()) == ({"a": [2, 2], "b": [5, 6]}, [[1, 0], [0, 0]])
    assert (rows.classes, rows.labels.tolist()) == (("no", "yes"), [1, 0])
    assert prepared(BOXES, target="b", ignore=("y",))[1].names == ("a_min", "a_max")


def test_a_classifier_takes_points_for_boxes_and_boxes_for_points():
    schema, _, _ = prepared(BOXES, Task.INTERVAL_FEATURES)
    for new in ("b_low,b_high,a\n4,6,2\n", as_table([[[2, 2], [4, 6]]])):
        rows, _ = encoded(schema, new)
        assert (rows.features.tolist(), rows.radii.tolist()) == ([[2, 5]], [[0, 1]])
    assert encoded(schema, as_table([[2, 5]]))[0].radii.tolist() == [[0, 0]]


def test_a_filled_end_never_crosses_the_other():
    schema, _, _ = prepared(BOXES, Task.INTERVAL_FEATURES)
    rows, _ = encoded(schema, "a_min,a_max,b\n4,,5\n,1,5\n")
    assert (rows.features[:, 0].tolist(), rows.radii[:, 0].tolist()) == ([4, 1], [3, 2])


def test_what_a_classifier_lacks_spans_the_training_range():
    text = "a_min,a_max,b,c,y\n0,2,5,u,yes\n1,3,6,u,no\n2,10,9,u,no\n1,3,6,v,no\n"
    schema, _, _ = prepared(text, Task.INTERVAL_FEATURES)
    new = table_from("a_min,a_max,b,c,y\n,,,,no\n1,2,7,v,no\n")
    for rows in (encoded(schema, new)[0], quietly(schema.labelled, new)):
        assert rows.features.tolist() == [[2.75, 6.5, 0.75, 0.25], [1.5, 7, 0, 1]]
        assert rows.radii.tolist() == [[7.25, 2.5, 0.75, 0.75], [0.5, 0, 0, 0]]


def test_a_prediction_refuses_a_gap_on_request():
    schema, _, _ = prepared("x,c,y\n1,a,1\n2,b,2\n", missing="error")
    assert [len(encoded(schema, text)[0]) for text in ("x,c\n1,a\n", "x,c\n")] == [1, 0]
    for text, name in [("x,c\n1,a\n,a\n", "x"), ("x,c\n1,a\n1,\n", "c")]:
        with refused(f"'{name}' is missing in line 3.*--missing impute"):
            encoded(schema, text)


def test_dates_against_the_trained_order_need_the_flag():
    schema, _, _ = prepared(one_column("01/13/1970", "02/01/1970"))
    assert encoded(schema, "x\n01/02/1970\n")[0].features.tolist() == [[1]]
    new = "x\n01/02/1970\n13/01/1970\n"
    with refused(r"'13/01/1970' in line 3.*dates are month-first.*--dates day-first"):
        encoded(schema, new)
    assert encoded(schema, table_from(new, dates="day-first"))[0].features.tolist() == [[31], [12]]


def test_labels_match_by_value_and_unseen_ones_are_counted():
    schema, _, _ = prepared("x,y\n1,10\n2,9\n3,NA\n", Task.INTERVAL_FEATURES)
    notes = new_notes()
    rows = schema.labelled(table_from("x,y\n1,9.0\n1,10\n1,11\n1,\n"))
    assert (schema.class_values().tolist(), rows.labels.tolist()) == ([9, 10], [0, 1, -1])
    assert "not seen, such as '11' (1 row)" in " ".join(notes)


def test_too_many_categories_or_columns_are_refused_with_the_remedy():
    def table(columns, categories):
        lines = [",".join([f"v{row % categories}"] * columns) + ",1\n" for row in range(3 * categories)]
        return ",".join(f"t{column}" for column in range(columns)) + ",y\n" + "".join(lines)

    with refused(r"'t0' has 2,001 different values.*--ignore"):
        prepared(table(1, dataset.MAX_CATEGORIES + 1))
    with refused(r"6,000 columns.*'t0' alone has 2,000.*--ignore"):
        prepared(table(3, dataset.MAX_CATEGORIES))
    with refused("1,000 columns of 1,000,000 rows, past the limit"):
        dataset.check_size("The features", 10**6, 1_000, "")


def test_a_total_row_is_left_out_with_a_warning_unless_total_is_a_category():
    _, rows, notes = prepared("c,y\na,1\nb,2\nTotal,3\n")
    assert (len(rows), notes) == (2, "Line 4 looks like a total or a note, not data. Such rows are left out.")
    assert len(prepared("c,y\nTotal,1\nb,2\nTotal,3\n")[1]) == 3


def test_the_stored_form_is_fixed():
    text = "a_low;a_high;day;c;y\n1,5;2;13.01.1970;u;no\n0,5;4;15.01.1970;v;yes\n"
    schema, _, _ = prepared(table_from(text, na=("-9",)), Task.INTERVAL_FEATURES)
    stored = """{
        "task": "interval-features", "roles": {"target": "y"}, "named": true,
        "header": ["a_low", "a_high", "day", "c", "y"], "na": ["-9"], "separator": ";", "decimal": ",",
        "classes": ["no", "yes"], "class_type": "text",
        "features": [
            {"kind": "box", "name": "a",
             "lower": {"kind": "number", "column": "a_low", "fill": 1, "low": 0.5, "high": 1.5},
             "upper": {"kind": "number", "column": "a_high", "fill": 3, "low": 2, "high": 4}},
            {"kind": "date", "column": "day", "fill": 13, "low": 12, "high": 14, "day_first": true},
            {"kind": "category", "column": "c", "values": ["u", "v"], "shares": [0.5, 0.5]}]}"""
    assert msgspec.json.decode(stored, type=Schema) == schema
    assert msgspec.json.decode(msgspec.json.encode(schema), type=Schema) == schema
    for right, wrong in [("[0.5, 0.5]", "[1]"), ('"fill": 13', '"fill": 99'), ('"text"', '"integer"')]:
        with pytest.raises(msgspec.ValidationError):
            msgspec.json.decode(stored.replace(right, wrong), type=Schema)
