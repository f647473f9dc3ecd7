"""Censored and bracketed targets, as labs, surveys and trials deliver them."""

import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from intframe.contract import InputError, Task
from intframe.contract.errors import quietly
from intframe.data.arrays import from_arrays
from intframe.data.censoring import as_intervals, has_interval_target
from intframe.data.schema import learn_schema
from intframe.data.table import Roles
from support.tables import new_notes, one_column, prepared, refused, table_from

INF = np.inf
CELLS = {
    (-INF, 0.5): ["<0.5", "< 0.5", "<=0.5", "≤0.5", "ND<0.5", "ND (<.5)", "<LOD (0.5)", "nd 0.5", "<5e-1 U"],
    (-INF, 25): ["Under 25", "25 or less", "up to 25", "at most 25", "(-inf, 25]", "25 and under"],
    (-INF, -3): ["<-3", "< \N{MINUS SIGN}3"],
    (-INF, 10_000): ["Less than $10,000", "<10 000"],
    (4, INF): [">4", ">=4", "≥ 4", "4+", "4 or more", "Over 4", "at least 4", "[4, inf)", "4 and above"],
    (75_000, INF): ["75,000+", "$75,000+", "£75,000 or more"],
    (10, 20): [
        *(
            "10-20",
            "10 - 20",
            "10\N{EN DASH}20",
            "10 \N{EM DASH} 20",
            "10\N{MINUS SIGN}20",
            "10 to 20",
            "10..20",
        ),
        *("[10, 20)", "(10,20]", "(10, 20)", "]10;20]", "between 10 and 20", "10 to under 20", "10-<20"),
        *(">10 to 20", ">=10 and <20", "10 < x <= 20", "1e1-2e+1", "$10-20", "10-20 €", "(1e+01,2e+01]"),
    ],
    (10_000, 19_999): ["$10,000 to $19,999", "10,000-19,999", "[10,000, 19,999]"],
    (0.01, 0.05): ["1-5%", "1%-5%", "1 to 5 %", "1e-2-5e-2", "0,01-0,05", "[0,01; 0,05]"],
    (-5, 10): ["-5 to 10", "-5 - 10", "[-5, 10]"],
    (-10, -5): ["-10--5", "-10 to -5"],
    (2, 2): ["2", "=2", "2.0"],
    (-5, -5): ["5-", "(5)"],
}


def ends(rows):
    return list(zip(rows.lower.tolist(), rows.upper.tolist(), strict=True))


def targets(text, **roles):
    _, rows, notes = prepared(text, Task.INTERVAL_TARGETS, **roles)
    return ends(rows), notes


def fitted(y, X=None, **roles):
    X, notes = np.arange(len(y))[:, None] if X is None else X, new_notes()
    table, named = from_arrays(X, y, Task.INTERVAL_TARGETS)
    return *learn_schema(table, replace(named, **roles), Task.INTERVAL_TARGETS), " ".join(notes)


@pytest.mark.parametrize("interval", CELLS)
def test_every_spelling_gives_the_same_ends(interval):
    for text in CELLS[interval]:
        assert as_intervals([text, 7]).tolist() == [list(interval), [7, 7]], text


def test_a_file_is_counted_by_kind_and_its_blanks_are_left_out():
    table = table_from(one_column("0.8", "<0.25", "ND<10", "NA", ">4", "1-2", "-9"), na=("-9",))
    _, rows, _ = prepared(table, Task.INTERVAL_TARGETS, target="x")
    assert ends(rows) == [(0.8, 0.8), (-INF, 0.25), (-INF, 10), (4, INF), (1, 2)]
    assert rows.censoring == {"exact": 1, "open_below": 2, "open_above": 1, "bracketed": 1}
    assert has_interval_target(table, Roles(target="x"))
    assert not has_interval_target(table, Roles(target="y"))


def test_limits_share_the_decimal_mark_of_the_numbers():
    assert targets("x;y\n1;0,8\n2;<1,250\n3;1.000-2.000\n")[0] == [(0.8, 0.8), (-INF, 1.25), (1000, 2000)]
    with refused(r"'1,250' in line 2.*--decimal"):
        targets("x;y\n1;<1,250\n2;3\n")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("-5-10", "ambiguous"),
        ("5-", "ambiguous"),
        ("[1,5,7]", "ambiguous"),
        ("ND", "no limit"),
        ("<LOD", "no limit"),
        ("20-10", "above its upper end"),
        ("<5 mg", "without units"),
        ("0.5J", "neither a number nor an interval"),
        ("<0,5", "decimal mark"),
    ],
)
def test_a_doubtful_cell_is_named_and_never_advised_away(cell, cause):
    with pytest.raises(InputError, match=cause) as caught:
        targets(one_column(*["1.5-2.5"] * 5, cell, *["3.5"] * 9), target="x")
    assert f"'{cell}' in line 7" in str(caught.value)
    assert "--na" not in caught.value.with_flags()


def test_what_was_a_number_or_a_label_stays_one():
    assert as_intervals(["(10,200)", "1,500.0", "(5)"]).tolist() == [[-10200] * 2, [1500] * 2, [-5] * 2]
    assert prepared("x,y\n1,<5\n2,5-10\n", Task.INTERVAL_FEATURES)[1].classes == ("5-10", "<5")


def test_declaring_a_limit_missing_gets_a_warning():
    assert "biases the fit" in targets(table_from("x,y\n1,<1\n2,3\n", na=("<1",)))[1]


def test_pandas_intervals_are_read_in_any_container():
    cut = pd.cut([0.5, 3, np.nan], [-INF, 1.234, 1000])
    for values in (cut, pd.Series(cut), list(cut), pd.arrays.IntervalArray(cut)):
        np.testing.assert_array_equal(as_intervals(values), [[-INF, 1.234], [1.234, 1000], [np.nan] * 2])


@pytest.mark.parametrize("flags", ["1,0", "TRUE,false", "yes,No", "1.0,0.0", "<,", "<,=", "ND,", "Y,"])
def test_a_flag_marks_a_limit_and_is_no_feature(flags):
    text = "x,f,y\n1,{},0.5\n2,{},3\n".format(*flags.split(","))
    schema, rows, _ = prepared(text, Task.INTERVAL_TARGETS, censored="F")
    assert (ends(rows), rows.names) == ([(-INF, 0.5), (3, 3)], ("x",))
    assert ends(quietly(schema.labelled, table_from(text))) == ends(rows)
    assert len(quietly(schema.encode, table_from("x\n1\n"))) == 1


def test_signs_give_their_own_side():
    text = "x,letter,y\n1,<,0.6\n2,,1.1\n3,>,2\n"
    assert targets(text, censored="letter", censoring="right") == ([(-INF, 0.6), (1.1, 1.1), (2, INF)], "")
    assert as_intervals([1, 2], censored=[1, 0], censoring="right").tolist() == [[1, INF], [2, 2]]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        ("1,1,5\n2,2,6\n", {"event": "f"}, "'f' has '2' in line 3. Write 1 or true for an event"),
        ("1,1,5\n2,,6\n", {"event": "f"}, "'f' is missing in line 3"),
        ("1,0,5\n2,,6\n", {"censored": "f"}, "'f' is missing in line 3"),
        ("1,0,5\n2,1,\n", {"censored": "f"}, "'y' is blank in line 3. 'f' flags it"),
        ("1,0,<5\n2,1,3\n", {"censored": "f"}, "'y' has '<5' in line 2. That contradicts '0'"),
        ("1,0,5\n", {"censored": "f", "event": "f"}, "not both"),
        ("1,0,5\n", {"censoring": "right"}, "--censored"),
        ("1,0,5\n", {"event": "y"}, "'y' is the target, so take it out of --event"),
        ("1,0,5\n", {"event": "f", "lower": "x", "upper": "y"}, "one column"),
    ],
)
def test_bad_flags_are_refused(text, roles, message):
    with refused(message):
        targets("x,f,y\n" + text, **roles)


TIMES, DIED = np.arange(2.0, 14), np.arange(12) % 3 > 0
SURVIVAL = [(time, time if died else INF) for time, died in zip(TIMES, DIED, strict=True)]
FRAME = pd.DataFrame({"died": DIED, "months": TIMES})


@pytest.mark.parametrize(
    ("y", "warns"),
    [
        (FRAME.to_records(index=False), False),
        (FRAME.astype(int).to_records(index=False), True),
        (FRAME, True),
        (FRAME.astype(int)[["months", "died"]], True),
        (np.c_[DIED, TIMES], True),
    ],
)
def test_an_event_is_never_an_end(y, warns):
    schema, rows, notes = fitted(y)
    assert (ends(rows), schema.offered, "[t, inf)" in notes) == (SURVIVAL, ("x1",), warns)
    table, roles = from_arrays([[0], [1]], y[1:3], Task.INTERVAL_TARGETS)
    assert ends(quietly(schema.labelled, table, roles)) == SURVIVAL[1:3]


def test_an_event_named_as_an_end_of_a_file_is_refused():
    text = FRAME.astype(int).assign(x=1).to_csv(index=False)
    with refused(r"--target 'months' --event died=1.*\[t, inf\)"):
        targets(text, lower="died", upper="months")
    assert targets(text, target="months", event="died")[0] == SURVIVAL
    assert ends(fitted(np.c_[0 * TIMES, TIMES])[1]) == [(0, time) for time in TIMES]


def test_a_cell_is_named_once_though_it_has_two_ends():
    with refused(r"in row 1\. A number"):
        as_intervals(["1.5-2.5", "0,5-1,5", "2.5-3.5"])


@pytest.mark.parametrize("given", [("k=10",), ("K=10.0",)])
def test_codes_become_categories_with_a_reference(given):
    schema, rows, _ = prepared("k,y\n2.0,1\n10.0,2\nNA,3\n2,4\n", categorical=given)
    assert (rows.names, schema.features[0].baseline) == (("k=10", "k=2"), "10")
    assert rows.features[:, 0].tolist() == [0, 1, 1 / 3, 0]


def test_the_reference_is_the_least_code_unless_one_is_chosen():
    assert fitted([1, 2, 3], np.array([[2], [10], [3]]), categorical=("x1",))[0].features[0].baseline == "2"
    assert prepared("a=b,y\nx=1,1\nz,2\n", categorical=("a=b=x=1",))[0].features[0].reference == "x=1"
    with refused("no category '5' to be its reference. Choose one of '1', '2'"):
        prepared("k,y\n1,1\n2,2\n", categorical=("k=5",))


def test_one_sample_needs_no_features():
    for text in ("y\n< 0.5\n0.8\n< 1\n", "y\nLess than 5\n5 to 10\n10 or more\n", "x,y\n1,<1\n2,2\n3,3\n"):
        assert prepared(text, Task.INTERVAL_TARGETS, intercept_only=True)[1].features.shape == (3, 0)
    for X in (None, np.empty((2, 0)), pd.DataFrame(index=[0, 1])):
        table, roles = from_arrays(X, ["<1", 2], Task.INTERVAL_TARGETS)
        roles = replace(roles, intercept_only=True)
        schema, rows = quietly(learn_schema, table, roles, Task.INTERVAL_TARGETS)
        assert rows.features.shape == quietly(schema.labelled, table, roles).features.shape == (2, 0)
    with refused("--intercept-only"):
        targets("y\n<1\n2\n")


def test_a_regression_reads_pairs_as_boxes_only_on_request():
    text = "a_lower,a_upper,y\n1,3,1\n2,6,2\n"
    assert "two unrelated features" in targets(text)[1]
    _, rows, notes = prepared(text, Task.INTERVAL_TARGETS, boxes=True)
    assert (rows.features.tolist(), rows.radii.tolist(), notes) == ([[2], [4]], [[1], [2]], "")


def test_random_brackets_read_back_as_written():
    rng = random.Random(0)
    for _ in range(200):
        low, high = sorted(round(rng.uniform(-1, 9) * 10 ** rng.randint(0, 6), 2) for _ in range(2))
        marks = rng.choice([{}, str.maketrans(",.", ".,"), str.maketrans(",", " ")])
        a, b = (f"{end:,.2f}".translate(marks) for end in (low, high))
        form = rng.choice(["{} to {}", "{} - {}", "[{}; {})", "({}, {}]", "from {} to {}"])
        assert as_intervals([form.format(a, b)]).tolist() == [[low, high]]


def test_rows_to_impute_all_keep_their_place():
    table = table_from("x,y\n1,<1\n2,\n3,4\n")
    schema, _, _ = prepared(table, Task.INTERVAL_TARGETS)
    rows = quietly(schema.with_targets, quietly(schema.encode, table), table)
    assert ends(rows) == [(-INF, 1), (-INF, INF), (4, 4)]
