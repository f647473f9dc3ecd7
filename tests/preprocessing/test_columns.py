"""A column's meaning never changes silently."""

import numpy as np
import pandas as pd
import pytest

from intframe.data.arrays import as_table
from support.tables import by_name, encoded, one_column, prepared, refused, table_from


def read(*cells, sep=",", **options):
    return by_name(prepared(table_from(one_column(*cells, sep=sep), **options))[1])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1.234.567", 1234567),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("-.18", -0.18),
        ("\N{MINUS SIGN}3", -3),
        ("3-", -3),
        ("\uff17\uff0e\uff15", 7.5),
        ("($1,200.50)", -1200.5),
        ("12,5 €", 12.5),
        ("12.5%", 0.125),
        ("1,5E-3", 0.0015),
    ],
)
def test_numbers_are_read_as_they_are_written(text, value):
    assert read(text, "7", sep=";") == {"x": [value, 7]}


@pytest.mark.parametrize("text", ["", "NA", "n/a", "NaN", "NULL", "None", "#N/A", "?", "-", "."])
def test_the_usual_spellings_of_missing_are_filled_in(text):
    assert read("1", text, "2", "9") == {"x": [1, 4, 2, 9]}


def test_the_users_own_spellings_match_as_text_or_by_value_and_are_remembered():
    table = table_from(one_column("1,5", "-200", "-200,0", "***", sep=";"), na=("-200", "***"))
    schema, rows, notes = prepared(table)
    assert by_name(rows) == {"x": [1.5] * 4}
    assert "(3 rows)" in notes
    assert by_name(encoded(schema, "x\n-200.0\n***\n")[0]) == {"x": [1.5] * 2}
    assert by_name(encoded(schema, as_table([[-200.0]]))[0]) == {"x": [1.5]}


@pytest.mark.parametrize(("text", "sep"), [("1.234", ";"), ("1,234", ";"), ("1,234", "\t")])
def test_a_number_that_reads_both_ways_is_refused_until_the_mark_is_stated(text, sep):
    with refused(rf"'{text}' in line 2.*--decimal"):
        read(text, "7", sep=sep)
    assert read(text, "7", sep=sep, decimal=text[1]) == {"x": [1.234, 7]}


def test_other_columns_and_the_training_file_settle_the_decimal_mark():
    schema, rows, _ = prepared("x;y\n1.234;0,5\n2.000;1,5\n")
    assert by_name(rows) == {"x": [1234, 2000]}
    assert by_name(encoded(schema, "x;z\n1.500;1\n")[0]) == {"x": [1500]}
    assert by_name(encoded(schema, "x,z\n1.500,1\n")[0]) == {"x": [1.5]}


def test_commas_group_thousands_only_where_something_shows_it():
    _, rows, notes = prepared(one_column("1,200", "950"))
    assert by_name(rows) == {"x": [1200, 950]}
    assert notes == ""
    assert read("$1,250", "$2,125") == {"x": [1250, 2125]}
    assert read("12,250", "2,125") == {"x": [12250, 2125]}
    with refused("1250 with a decimal point and 1.25 with a decimal comma.*--decimal"):
        read("1,250", "2,125")


@pytest.mark.parametrize("stray", ["oops", "1_000", "2,5", "<0.5", "12 kg", "True"])
@pytest.mark.parametrize("numbers", [np.arange(500) + 0.5, [0.5, 1.5] * 4], ids=["many", "few"])
def test_a_stray_word_among_numbers_is_an_error_with_its_line(stray, numbers):
    with refused(rf"'x' has '{stray}' where a number is expected, in line 4\b.*--na"):
        read(*numbers[:2], stray, *numbers[2:])


def test_many_numbers_stay_numbers_even_when_words_outnumber_them():
    with refused("'ND'"):
        read(*["ND"] * 80, *range(20))


def test_a_few_numbers_among_recurring_words_are_categories_with_a_warning():
    _, rows, notes = prepared(one_column(*["2", "4", "more"] * 4))
    assert rows.names == ("x=2", "x=4", "x=more")
    assert "3 categories" in notes


@pytest.mark.parametrize("other", ["very good", "Very Good.", "Very  Good"])
def test_categories_that_are_nearly_the_same_get_a_warning(other):
    assert "as two categories" in prepared(one_column("Very Good", other, "Fair"))[2]


def test_none_and_na_are_categories_but_a_blank_is_missing():
    features = read("None", "NA", "None", "EU", "", "N/A")
    assert list(features) == ["x=EU", "x=NA", "x=None"]
    assert features["x=None"] == [1, 0, 1, 0, 0.5, 0.5]


def test_an_accent_or_a_space_is_the_same_however_it_is_encoded():
    assert read("Cafe\N{COMBINING ACUTE ACCENT}", "Café", "Bar")["x=Café"] == [1, 1, 0]
    assert read("New\N{NO-BREAK SPACE}York", "New York", "Leeds")["x=New York"] == [1, 1, 0]


def test_true_and_false_are_numbers_from_a_file_as_from_python():
    schema, rows, _ = prepared(one_column("TRUE", "false"))
    assert (
        by_name(rows)
        == by_name(encoded(schema, as_table(pd.DataFrame({"x": [True, False]})))[0])
        == {"x": [1, 0]}
    )


@pytest.mark.parametrize(
    "text",
    ["1970-02-13", "1970/2/13", "13/02/1970", "02/13/1970", "13.02.70", "13 Feb 1970", "February 13, 1970"],
)
def test_a_date_becomes_days_since_1970(text):
    assert read(text, "NA") == {"x": [43, 43]}


def test_times_and_zones_count():
    assert read("1970-01-02 12:00", "1970-01-02T12:00:00+06:00", "1/13/1970 6:00 PM") == {
        "x": [1.5, 1.25, 12.75]
    }


def test_ambiguous_dates_are_refused_until_the_order_is_stated():
    with refused(r"'01/02/1970' in line 3.*--dates"):
        read("01/01/1970", "01/02/1970")
    assert read("01/02/1970", dates="day-first") == {"x": [31]}
    assert read("01/02/1970", dates="month-first") == {"x": [1]}


@pytest.mark.parametrize("stray", ["30/02/1970", "02/14/1970", "soon", "25000"])
def test_a_stray_among_dates_is_an_error(stray):
    with refused(
        f"'{stray}' (where a date is expected, in line 4|in line 4. The column's dates are day-first)"
    ):
        read("13/02/1970", "14/02/1970", stray)


def test_one_new_row_reads_like_the_training_file():
    schema, _, _ = prepared("day,size,y\n13/02/1970,S,1\n14/02/1970,M,2\n15/02/1970,10,3\n")
    rows, _ = encoded(schema, "day,size\n01/02/1970,10\n")
    assert by_name(rows) == {"day": [31], "size=10": [1], "size=M": [0], "size=S": [0]}
    frame = pd.DataFrame({"day": pd.to_datetime(["1970-02-01"]), "size": [10.0]})
    assert by_name(encoded(schema, as_table(frame))[0]) == by_name(rows)


@pytest.mark.parametrize("pattern", ["A{:03}", "{:05}"])
def test_an_identifier_is_left_out_unless_it_is_asked_for(pattern):
    text = "id,x,y\n" + "".join(f"{pattern.format(row)},{row % 3},{row}\n" for row in range(20))
    _, rows, notes = prepared(text)
    assert rows.names == ("x",)
    assert "'id' looks like an identifier" in notes
    assert len(prepared(text, features=("id",))[1].names) == 20


def test_an_infinite_feature_is_an_error_with_its_line():
    with refused("'x' is infinite in line 3"):
        read("1", "-Inf")


@pytest.mark.parametrize(
    ("cells", "wordy"), [(("a", "b", "1"), True), (("true", "false"), True), (("1", "2", "oops"), False)]
)
def test_a_column_is_text_when_it_is_mostly_words(cells, wordy):
    assert table_from(one_column(*cells)).column("x").holds_words() is wordy
