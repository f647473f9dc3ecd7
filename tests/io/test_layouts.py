"""Notes, units, totals and footnotes around a table."""

import gzip
import io
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

from intframe.contract.dataset import check_size
from intframe.data import reading
from support.tables import by_name, encoded, prepared, refused, table_from

FRAME = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 3)).round(3), columns=["a", "b", "y"])
HEADER, *LINES = FRAME.to_csv(index=False).splitlines(keepends=True)
BODY = "".join(LINES)
FEATURES = FRAME[["a", "b"]].to_dict("list")


def sheet(text, **cells):
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append(line.split(","))
    for place, value in cells.items():
        book.active[place] = value
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("save", [str, sheet])
@pytest.mark.parametrize(
    ("text", "advice", "options"),
    [
        ("Station,North Bridge,2024\n" + HEADER + BODY, "--header-row", {"header_row": 2}),
        (HEADER + "m,kg,s\n" + BODY, "--skip-rows", {"skip_rows": 1}),
        (HEADER + "5s,15s,20d\n" + BODY, "--skip-rows", {"skip_rows": 1}),
        (HEADER + BODY + "\nn,30,checked by hand\n\n", "--skip-footer", {"skip_footer": 1}),
    ],
    ids=["notes", "units", "widths", "footer"],
)
def test_an_error_names_the_flag_that_mends_it(text, advice, options, save):
    with refused(advice):
        prepared(save(text))
    assert by_name(prepared(table_from(save(text), **options))[1]) == FEATURES


def test_skipped_lines_need_not_be_rows_and_places_stay_the_files():
    text = 'A "note; of; sorts\n\n' + HEADER + "units\n" + BODY + 'Source: "survey\n'
    table = table_from(text, header_row=3, skip_rows=1, skip_footer=1)
    assert (by_name(prepared(table)[1]), table.places[0]) == (FEATURES, 5)
    assert table_from("1,2,3\n" + BODY, header=False, skip_rows=1).places[0] == 2
    with refused("line 32 has 1.*--skip-footer"):
        table_from(HEADER + BODY + "Source: survey\n")
    with refused("empty, but for what is skipped"):
        table_from(HEADER + BODY, header_row=99)


@pytest.mark.parametrize("name", ["PAR1", "BMI", "PK", "ID3"])
def test_a_header_like_a_files_signature_is_text(name):
    assert table_from(f"{name},b,y\n{BODY}").columns == (name, "b", "y")


def test_two_columns_of_numbers_are_no_range():
    assert table_from("a b\n1 -2\n3 -4\n5 -6\n").columns == ("a", "b")


LABELLED = "g," + HEADER + "".join(f"{'uv'[row % 2]},{line}" for row, line in enumerate(LINES))
SUMS = ",".join(f"{total:.2f}" for total in FRAME.sum()) + "\n"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{LABELLED}Total,{SUMS}Source: survey,,,\n", "Lines 32, 33"),
        (f"{LABELLED}All regions,{SUMS}", "Line 32"),
        (f"{LABELLED}Total,,,\n", "Line 32"),
        (LABELLED.replace("y\n", f"y\nWorld,{SUMS}"), "Line 2"),
    ],
    ids=["footnote", "sums", "lone", "first"],
)
def test_totals_and_footnotes_are_not_fitted_and_predictions_name_them(text, lines):
    schema, rows, notes = prepared(text)
    assert (len(rows), rows.names) == (30, ("g=u", "g=v", "a", "b"))
    assert notes.startswith(f"{lines} look")
    assert encoded(schema, text)[1].startswith(f"{lines} look")


def test_the_sums_of_a_long_table_are_found_too():
    assert len(prepared("g,y\n" + "u,1.5\nv,0.5\n" * 3_000 + "All,6000\n")[1]) == 6_000


def test_a_last_row_that_is_only_unusual_is_data():
    assert len(prepared(f"{LABELLED}w,45,46,47\n")[1]) == 31
    schema, _, _ = prepared("g,y\nAverage,1\nGood,2\nAverage,3\nGood,4\n")
    assert encoded(schema, "g\nGood\nGood\nAverage\n")[1] == ""


@pytest.mark.parametrize(("column", "row"), [("AZ", 1048576), ("XFD", 9000)])
def test_a_stray_cell_far_out_in_a_sheet_is_named_before_the_sheet_is_read(column, row):
    with refused(f"reaches as far as column {column} and row {row}"):
        table_from(sheet(HEADER + BODY, **{f"{column}{row}": "x"}))


def test_a_giant_line_is_refused_before_it_is_held(monkeypatch):
    monkeypatch.setattr(reading, "MAX_LINE", 10_000)
    monkeypatch.setattr("intframe.data.reading._SAMPLE_BYTES", 2**12)
    table_from(HEADER + BODY)  # What is imported on first use is not counted.
    content = gzip.compress(HEADER.encode() + b"1" * 20_000_000, 1)
    tracemalloc.start()
    try:
        with refused("huge line 2"):
            table_from(content)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_line_of_too_many_cells_is_refused():
    with refused("huge line 2.*200,000 cells"):
        table_from(HEADER + "1," * 300_000, sep=",")


def test_a_table_may_not_need_more_memory_than_there_is():
    check_size("The features", 8_000, 550, "", bytes_each=80)
    with refused("550 columns of 8,000 rows and need .* GB, but there is less. Merge"):
        check_size("The features", 8_000, 550, "Merge some.", bytes_each=2**38)
