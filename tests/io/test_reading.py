"""Files as people save them."""

import gzip
import io
import random
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from intframe.contract import InputError
from intframe.contract.errors import quietly
from intframe.data import reading
from intframe.data.reading import ReadOptions, read_batches, read_table
from support.tables import by_name, encoded, new_notes, prepared, refused, table_from

CLEAN = "net size,town,y\n1250.5,Zürich,3\n-0.25,None,4.5\n7,Zürich,6\n"
FEATURES = {"net size": [1250.5, -0.25, 7], "town=None": [0, 1, 0], "town=Zürich": [1, 0, 1]}


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(frame):
    frame.to_parquet(content := io.BytesIO())
    return content.getvalue()


FRAME = pd.DataFrame({"net size": [1250.5, -0.25, 7], "town": ["Zürich", "None", "Zürich"], "y": [3, 4.5, 6]})
SAVED = {
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "no final newline": CLEAN.strip(),
    "title": "Sales: all towns\n" + CLEAN,
    "title padded with separators": "Sales,,\n,,\n" + CLEAN,
    "settings above": "Date:,2020\nBy:,hand\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n") + ",,,,\n,,,,\n",
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": "net size;town;y;;\n1.250,5;Zürich;3;;\n-,25;None;4,5;;\n7;Zürich;6;;\n;;;;\n",
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "exponents": CLEAN.replace("-0.25", "-2.5e-001"),
    "aligned with spaces": '"net size"  town    y\n    1250.5  Zürich  3 \n  -.25 None 4.5\n 7\tZürich 6\n\n',
    "row numbers": FRAME.to_csv(),
    "total row": CLEAN + "Total,,13.5\n",
    "Excel": workbook(
        empty=[],
        notes=[["Read me"], ["All towns"]],
        data=[["Sales"], [], list(FRAME), *FRAME.to_numpy().tolist(), [None, ""]],
    ),
    "Parquet": parquet(FRAME.set_axis([5, 3, 9])),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(way):
    schema, rows, _ = prepared(SAVED[way])
    assert by_name(rows) == FEATURES
    assert rows.lower.tolist() == [3, 4.5, 6]
    assert by_name(encoded(schema, CLEAN)[0]) == FEATURES


@pytest.mark.parametrize("way", ["gzip", "Excel", "Parquet", "Windows-1252"])
def test_standard_input_takes_every_format(way, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED[way])))
    assert by_name(prepared(read_table("-"))[1]) == FEATURES


def test_places_are_the_lines_of_the_file():
    table = table_from('Title\n\na,b\n1,"two\nlines"\n\n2,x\n')
    assert (table.place_word, table.places.tolist()) == ("line", [4, 7])
    assert table.rows_at(np.array([7])).tolist() == [1]


def test_without_a_header_the_columns_are_numbered():
    table = table_from("8 ? 0.5\n9 2 0.7\n", header=False)
    assert (table.columns, table.text("c2").tolist()) == (("c1", "c2", "c3"), ["?", "2"])


def test_a_header_that_looks_like_data_suggests_no_header():
    with refused("--no-header"):
        table_from("8,1,0.5\n9,2,0.7\n").find("c3")


@pytest.mark.parametrize(
    ("content", "name", "cells"),
    [
        ("x\n1,5\n2\n", "x", ["1,5", "2"]),
        ("cut\nVery Good\nIdeal\n", "cut", ["Very Good", "Ideal"]),
        ("net size\n1\n\n3\n\n", "net size", ["1", "", "3"]),
        ("A title\n\nx\n1\n2\n", "x", ["1", "2"]),
        ("# x y\n1 2\n3 4\n", "x", ["1", "3"]),
        ("a,b\n\nNA,x\n1,y\n", "a", ["NA", "1"]),
        ("Title\nname,2019,2020\nx,1,2\n", "2020", ["2"]),
        ('x\n""\n1\n""\n""\n \n', "x", ["", "1", "", ""]),
        ('x\n""\nmore\n1\n', "x", ["", "more", "1"]),
        ("# rooms,town\nmore,Leeds\n3,York\n", "# rooms", ["more", "3"]),
        ("% fat in milk,farm\nlow,Leeds\n3,York\n4,Leeds\n", "% fat in milk", ["low", "3", "4"]),
        ("a,b\n\nx,y\n1,z\n", "a", ["x", "1"]),
        ("# rooms,town\n2,Leeds\n3,York\n", "# rooms", ["2", "3"]),
        ("a,b\n\nx,y\nw,z\n", "a", ["x", "w"]),
        ("code,b\n007,1\n1.50,2\n", "code", ["007", "1.50"]),
    ],
)
def test_cells_keep_their_text_in_awkward_layouts(content, name, cells):
    assert table_from(content).text(name).tolist() == cells


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "3 columns, but line 3 has 2. Complete"),
        ("a,b\n1,2\n1,200,3\n4,5\n", {}, "line 3 has 3. Quote"),
        ("a,b\n0,1,2\n1,3,4\n", {}, "line 2 has 3. Quote"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "quote in line 3"),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {"encoding": "cp1252"}, "NUL"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "unknown"),
        (CLEAN, {"sep": "::"}, "one character"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
        (SAVED["gzip"][:-12], {}, "cut gzip"),
        (SAVED["Excel"][:200], {}, "not a readable Excel"),
        (SAVED["Parquet"][:200], {}, "not a readable Parquet"),
        (SAVED["Excel"], {"sheet": "other"}, "no sheet 'other'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(content, options, message):
    with refused(message):
        table_from(content, **options)


def test_a_wide_file_of_quoted_separators_is_judged_by_whole_lines():
    header, row = ",".join(f'"a, b; {i}"' for i in range(31)), ",".join(['"x, y; z 31"'] * 31)
    assert len(table_from("\n".join([header, *[row] * 150])).columns) == 31


def test_a_quoted_blank_is_a_row_of_one_column_without_a_header_too():
    assert table_from('""\n1\n""\n', header=False).text("c1").tolist() == ["", "1", ""]


def test_a_skipped_row_as_wide_as_the_table_gets_a_warning():
    _, rows, notes = prepared("Sales\n# made today, by hand\nx,y\n1,2\n3,4\n")
    assert rows.names == ("x",)
    assert notes.startswith("Line 2 is as wide as the table, but was skipped")
    assert prepared("Sales,\nx,y\n1,2\n3,4\n")[2] == ""


@pytest.mark.parametrize("rows", [3, 4])
def test_every_row_with_separators_or_quotes_is_predicted_in_any_batch(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_CELLS", 4)
    monkeypatch.setattr(reading, "_BATCH_CELLS", 4)
    schema, _, _ = prepared("a,b,y\n1,2,1\n3,1,2\n")
    (tmp_path / "new").write_text("a,b\n" + "1,2\n,\n" * rows + '""\n\n  \n')
    notes, batches = new_notes(), read_batches(tmp_path / "new", ReadOptions(), schema.expansion)
    assert sum(len(schema.encode(table)) for table in batches) == 2 * rows + 1
    assert f"Column 'a' has missing values, filled in ({rows + 1} rows)." in list(notes)


def test_only_local_files_are_read(tmp_path):
    for source in (tmp_path / "absent.csv", tmp_path, "https://example.invalid/data.csv"):
        with refused("cannot be read"):
            read_table(source)


@pytest.mark.parametrize("way", ["gzip", "Excel", "Parquet", "decimal commas", "UTF-16 with tabs"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(way):
    rng, errors = random.Random(0), 0
    for _ in range(40):
        content = bytearray(SAVED[way].encode() if isinstance(SAVED[way], str) else SAVED[way])
        for _ in range(3):
            content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            prepared(bytes(content))
        except InputError:
            errors += 1
    assert errors


def test_a_workbook_with_two_tables_needs_a_sheet():
    content = workbook(old=[["a"], [1]], new=[["b"], [2]])
    with refused(r"'old', 'new'.*--sheet"):
        table_from(content)
    assert table_from(content, sheet="NEW").columns == table_from(content, sheet="3").columns == ("b",)


def test_excel_cells_keep_their_types_beside_text():
    rows = [["x", "day", 2020, "y"], [1.234, datetime(1970, 1, 3), True, 1], ["2,5", "1970-01-05", False, 2]]
    assert by_name(prepared(workbook(data=rows))[1]) == {"x": [1.234, 2.5], "day": [2, 4], "2020": [1, 0]}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("intframe.contract.errors.find_spec", lambda _: None)
    for way in ("Excel", "Parquet"):
        with refused(f"'{way.lower()}' extra"):
            table_from(SAVED[way])


@pytest.mark.parametrize("form", ["text", "gzip", "parquet"])
def test_batches_read_alike_and_their_warnings_add_up(form, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH_CELLS", 2**16)
    monkeypatch.setattr(reading, "_SAMPLE_BYTES", 1001)
    schema, _, _ = prepared("x,town,y\n0,a,1\n2000,b,2\n")
    count = 70_000
    frame = pd.DataFrame({"town": ["é"] * count, "x": ["0,5"] + ["1.234"] * (count - 1)})
    text = frame.to_csv(sep=";", index=False).encode()
    path = tmp_path / "new"
    path.write_bytes({"text": text, "gzip": gzip.compress(text, 1), "parquet": parquet(frame)}[form])
    notes = new_notes()
    batches = [schema.encode(table) for table in read_batches(path, ReadOptions(), schema.expansion)]
    assert len(batches) == 3
    assert np.concatenate([rows.features[:, 0] for rows in batches]).tolist() == [0.5] + [1234] * (count - 1)
    assert len(np.unique(np.concatenate([rows.places for rows in batches]))) == count
    (note,) = notes
    assert "'é'" in note
    assert f"({count} rows)" in note


@pytest.mark.parametrize("content", [b"net size,town\n", parquet(FRAME[:0])], ids=["text", "parquet"])
def test_a_file_without_rows_is_one_empty_batch(content, tmp_path):
    schema, _, _ = prepared(CLEAN)
    (tmp_path / "new").write_bytes(content)
    (table,) = read_batches(tmp_path / "new", ReadOptions(), schema.expansion)
    assert quietly(schema.encode, table).features.shape == (0, 3)
