"""Opening a table file, which may be delimited text, Excel or Parquet, and may be compressed."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np

from intframe.contract import InputError, setting
from intframe.contract.extras import require_extra
from intframe.contract.limits import MAX_CELLS, MAX_LINE, MAX_LINE_CELLS, MAX_SHEET_CELLS
from intframe.data.arrays import as_cells
from intframe.data.column import listed
from intframe.data.layout import (
    QUOTED_BLANK,
    ReadOptions,
    Row,
    extent,
    grid_tables,
    take_head,
    without_end,
)
from intframe.data.notation import is_number, readings
from intframe.data.table import Table

__all__ = ["ReadOptions", "read_batches", "read_table"]

_BATCH_CELLS = 2**20
_SAMPLE_BYTES = 2**25
"""How much of a file its encoding is judged by."""

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_PADDING = re.compile(r" *([,;\t|\r\n]) *")
_SAMPLE_CHARACTERS = 20_000
_END = "\0"
"""A line added after the last. If it ends up inside a cell, a quote was left open."""

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>]*(?<!/)>(?!</)""")


def read_table(source: str | Path, options: ReadOptions | None = None) -> Table:
    """A whole file, or standard input for "-". The content decides the format, whatever the name."""
    (table,) = _read(source, options or ReadOptions(), None)
    return table


def read_batches(source: str | Path, options: ReadOptions, expansion: int | None = 1) -> Iterator[Table]:
    """The rows to predict, empty ones too, in at least one batch.

    Each is small enough that a cell can become `expansion` numbers. With None there is only one.
    """
    cells = None if expansion is None else _BATCH_CELLS // max(expansion // 4, 1)
    return _read(source, replace(options, empty_rows=True), cells)


def _read(source: str | Path, options: ReadOptions, batch_cells: int | None) -> Iterator[Table]:
    name = "Standard input" if str(source) == "-" else repr(str(source))
    file: Any
    try:
        with nullcontext(sys.stdin.buffer) if str(source) == "-" else Path(source).open("rb") as file:
            stream = io.BufferedReader(file, _SAMPLE_BYTES)
            if stream.peek().startswith(_GZIP):
                stream = io.BufferedReader(gzip.open(stream), _SAMPLE_BYTES)  # noqa: SIM115
            # A header may begin with PAR1 too, but text has no NUL.
            if stream.peek().startswith(_PARQUET) and b"\0" in stream.peek():
                whole = file if stream.raw is file and file.seekable() else io.BytesIO(stream.read())
                yield from _parquet_tables(whole, name, options, batch_cells)
            elif stream.peek().startswith(_WORKBOOKS):
                rows = _sheet_rows(stream.read(), name, options)
                yield from grid_tables(None, rows, name, options, batch_cells)
            else:
                yield from grid_tables(*_text_rows(stream, name, options), name, options, batch_cells)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut gzip file: {error}. Copy it again.") from error
    except OSError as error:
        remedy = "Download it first: only local files are read" if "://" in str(source) else "Check the path"
        raise InputError(f"{name} cannot be read: {error.strerror or error}. {remedy}.") from error


def _text_rows(stream: io.BufferedReader, source: str, options: ReadOptions) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows."""
    lines: Iterator[str] = islice(_lines(stream, source, options.encoding), options.lines_above, None)
    if options.skip_footer:
        lines = without_end(lines, options.skip_footer, str.strip)
    head, separator = take_head(lines) or [""], options.sep
    head[0] = head[0].removeprefix("\N{BYTE ORDER MARK}")  # An encoding that the user names leaves it in.
    if re.fullmatch("sep=.[\r\n]*", head[0], re.IGNORECASE):  # Excel's hint.
        separator, head[0] = separator or head[0][4], "\n"
    separator = _SEPARATOR_NAMES.get(separator or "", separator) or _detect_separator(head, options.header)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{setting('sep')} must be one character, 'tab' or 'space', not {separator!r}.")
    return separator, _rows(chain(head, lines), source, separator, options.lines_above)


def _lines(stream: io.BufferedReader, source: str, encoding: str | None) -> Iterator[str]:
    import chardet

    remedy = f"If it is text, name its encoding with {setting('encoding')}, such as utf-16-le or cp1250."
    encoding = (
        encoding or chardet.detect(stream.peek(), max_bytes=2**31, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InputError(f"{source} is not a text, gzip, Excel or Parquet file. {remedy}")
    try:
        # Only the start was seen, and what starts as ASCII may go on as UTF-8.
        text = io.TextIOWrapper(stream, encoding.replace("ascii", "utf-8"), newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 1), ""), start=1):
            if "\0" in line:
                raise InputError(f"{source} has a NUL byte in line {number}. Remove it. {remedy}")
            if len(line) > MAX_LINE:
                raise InputError(f"{source} has a huge line {number}: the limit is {MAX_LINE:,} characters.")
            yield line
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{source} cannot be decoded: {error}. {remedy}") from error


def _detect_separator(lines: list[str], header: bool) -> str:
    """CleverCSV's choice of a separator. A single column, which has none, is read as tab-separated."""
    from clevercsv import Detector

    first, *data = (line[: 2 * _SAMPLE_CHARACTERS] for line in lines)
    # 1,5 and Very Good and 5 to 10 may be one cell each, so commas and spaces must show that they part cells.
    data = [line for line in data if not readings(line) or all(map(is_number, line.split()))]
    commas = not header or "," in first or not all(map(is_number, data))
    spaces = any(
        is_number(word.strip('"')) for line in data[-3:] or [first] if " " in line for word in line.split()
    )
    # Spaces that only pad cells are taken out, or they would be taken for the separator.
    sample = "".join(io.StringIO("".join(lines), newline="").readlines(_SAMPLE_CHARACTERS))
    sample = _PADDING.sub(r"\1", sample[: 2 * _SAMPLE_CHARACTERS])
    dialect = Detector().detect(sample, delimiters=list(";\t|" + "," * commas + " " * spaces))
    return (dialect and dialect.delimiter) or "\t"


def _rows(lines: Iterable[str], source: str, separator: str, above: int) -> Iterator[Row]:
    """The rows. A blank line has no cells, which tells it from one quoted empty cell."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    lines = (line.lstrip(" ") if line.isspace() else line for line in lines)
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    place = above + 1
    try:
        for cells in reader:
            if len(cells) > MAX_LINE_CELLS:
                raise InputError(f"{source} has a huge line {place}: the limit is {MAX_LINE_CELLS:,} cells.")
            if not cells or _END not in cells[-1]:
                yield place, cells
            elif cells != [_END]:
                raise InputError(f"{source} has a quote in line {place} that is never closed. Close it.")
            place = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source} has a huge cell in line {place}. Is a quote left open?") from error


def _sheet_rows(content: bytes, source: str, options: ReadOptions) -> Iterator[Row]:
    """The rows of the chosen sheet, or else of the only visible one that holds more than a note."""
    require_extra("excel", "Reading an Excel file")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        names = visible if options.sheet is None else [_sheet_name(book.sheet_names, options.sheet, source)]
        _check_spans(content, names, source)
        sheets = [found for found in map(book.get_sheet_by_name, names) if found.height]
        sheets = [found for found in sheets if found.height > 1 and found.width > 1] or sheets
        if len(sheets) > 1:
            tables = listed([found.name for found in sheets])
            raise InputError(
                f"{source} has tables in the sheets {tables}. Choose one with {setting('sheet')}."
            )
        rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
        merged = sheets[0].merged_cell_ranges if sheets else None
    except CalamineError as error:
        raise InputError(f"{source} is not a readable Excel file: {error}. Unpack or resave it.") from error
    # A value that is merged downwards belongs to each of its rows. A row that is otherwise empty stays so.
    for (top, left), (bottom, _) in merged or ():
        for cells in filter(extent, rows[top + 1 : bottom + 1]):
            cells[left : left + 1] = rows[top][left : left + 1]
    rows = rows[options.lines_above : max(len(rows) - options.skip_footer, 0)]
    return enumerate(([] if cells == QUOTED_BLANK else cells for cells in rows), options.lines_above + 1)


def _sheet_name(names: list[str], wanted: str, source: str) -> str:
    by_key = {str(number): name for number, name in enumerate(names, start=1)}
    by_key |= {name.strip().casefold(): name for name in names}
    key = wanted.strip().casefold()
    if key not in by_key:
        raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listed(names)}.")
    return by_key[key]


def _parquet_tables(
    file: BinaryIO, source: str, options: ReadOptions, batch_cells: int | None
) -> Iterator[Table]:
    """The table, in batches of about `batch_cells` cells, or whole. There is always at least one."""
    require_extra("parquet", "Reading a Parquet file")
    if options.skips:
        raise InputError(f"{source} is a Parquet file, which has no rows above or below its table to skip.")
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        names = tuple(name for name in parquet.schema_arrow.names if not name.startswith("__index_level_"))
        if batch_cells is None and parquet.metadata.num_rows * len(names) > MAX_CELLS:
            size = parquet.metadata.num_rows * len(names)
            raise InputError(f"{source} has {size:,} cells, and the limit is {MAX_CELLS:,}. Take a sample.")
        if batch_cells is None or not parquet.metadata.num_rows:
            batches: Any = [parquet.read(names, use_threads=False)]
        else:
            size = max(batch_cells // max(len(names), 1), 1)
            batches = parquet.iter_batches(size, columns=names, use_threads=False)
        # pandas notes what Parquet has no type for: the frame's index, and categories that are numbers.
        frame = parquet.schema_arrow.pandas_metadata or {}
        levels = frame.get("index_columns", ())
        # An index of evenly spaced integers is not stored, only described. A slice keeps a stale description.
        ranges = [one for one in levels if isinstance(one, dict) and one["name"] not in (None, *names)]
        count = parquet.metadata.num_rows
        ranges = [one for one in ranges if len(range(one["start"], one["stop"], one["step"])) == count]
        index = frozenset([name for name in levels if name in names] + [str(one["name"]) for one in ranges])
        declared = {field.name for field in parquet.schema_arrow if pa.types.is_dictionary(field.type)}
        declared |= {
            c.get("field_name") for c in frame.get("columns", ()) if c.get("pandas_type") == "categorical"
        }
        empty = Table((), (), np.arange(0), notation=options.notation(), from_file=True, index=index)
        empty, first = replace(empty, categorical=frozenset(declared)), 1
        for batch in batches:
            places = np.arange(first, first + batch.num_rows)
            for one in ranges:
                batch = batch.append_column(
                    str(one["name"]), pa.array(one["start"] + one["step"] * (places - 1))
                )
            cells = tuple(as_cells(c.to_pandas(integer_object_nulls=True), source) for c in batch.columns)
            yield replace(empty, columns=tuple(batch.column_names), cells=cells, places=places, stored=batch)
            first += batch.num_rows
    except InputError:
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error} Copy it again.") from error


def _check_spans(content: bytes, names: Sequence[str], source: str) -> None:
    """Refuse a workbook if one of these sheets is huge but nearly empty, as a stray cell makes it.

    The reader allocates the whole rectangle that a sheet spans, so this must be known beforehand.
    """
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            for name, member in _members(archive):
                if name in names:
                    _check_span(archive.open(member), f"The sheet {name!r} of {source}")
    except (BadZipFile, KeyError, ElementTree.ParseError, zlib.error, EOFError, RuntimeError):
        return  # It is another kind of workbook, or a damaged one, which the reader reports.


def _members(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and its file in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        yield sheet.attrib["name"], str(PurePosixPath("/xl", targets[link])).removeprefix("/")


def _check_span(xml: IO[bytes], sheet: str) -> None:
    # The size that a sheet declares counts cells that are only formatted, so the filled ones are sought.
    filled, rest = 0, b""
    last_rows: dict[bytes, bytes] = {}
    for chunk in iter(lambda: xml.read(2**20), b""):
        text = rest + chunk
        cells = _FILLED_CELL.findall(text)
        filled, rest = filled + len(cells), text[-200:]  # A cell may straddle two chunks.
        last_rows.update(cells)
    ends = [(letters.decode(), int(row)) for letters, row in last_rows.items()] or [("A", 1)]
    lowest, rightmost = max(ends, key=lambda end: end[1]), max(ends, key=lambda end: (len(end[0]), end[0]))
    width = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(rightmost[0])))
    if lowest[1] * width > max(MAX_SHEET_CELLS, 20 * filled):
        cells = [f"{letters}{row}" for letters, row in dict.fromkeys([lowest, rightmost])]
        raise InputError(
            f"{sheet} has about {filled:,} filled cells, but reaches as far as {' and '.join(cells)}. "
            f"A sheet so empty may span {MAX_SHEET_CELLS:,} cells. Delete what lies outside the table."
        )
