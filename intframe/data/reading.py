"""Opening a table file, which may be delimited text, Excel or Parquet, and may be compressed."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, BinaryIO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np

from intframe.contract import InputError, setting
from intframe.contract.errors import require_extra
from intframe.contract.limits import MAX_CELLS, MAX_LINE, MAX_LINE_CELLS, MAX_SHEET_CELLS
from intframe.data.arrays import as_cells
from intframe.data.brackets import readings
from intframe.data.column import listed
from intframe.data.layout import QUOTED_BLANK, ReadOptions, Row, extent, grid_tables, take_head
from intframe.data.notation import is_number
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
    lines = _without_footer(lines, options.skip_footer) if options.skip_footer else lines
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
    if not encoding:
        encoding = chardet.detect(stream.peek(), max_bytes=2**31, include_encodings=_ENCODINGS)["encoding"]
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


def _without_footer(lines: Iterator[str], count: int) -> Iterator[str]:
    """The lines but for the blank ones at the end, and `count` more before those."""
    held: deque[str] = deque()
    for line in lines:
        held.append(line)
        while len(held) > count and line.strip():
            yield held.popleft()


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
            tables = f"tables in the sheets {listed([found.name for found in sheets])}"
            raise InputError(f"{source} has {tables}. Choose one with {setting('sheet')}.")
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
    if (key := wanted.strip().casefold()) not in by_key:
        raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listed(names)}.")
    return by_key[key]


def _parquet_tables(file: BinaryIO, source: str, options: ReadOptions, batch: int | None) -> Iterator[Table]:
    """The table, in batches of about `batch` cells, or whole. There is always at least one."""
    require_extra("parquet", "Reading a Parquet file")
    if options.header_row or options.skip_rows or options.skip_footer:
        raise InputError(f"{source} is a Parquet file, which has no rows above or below its table to skip.")
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        fields, count = parquet.schema_arrow, parquet.metadata.num_rows
        names = tuple(name for name in fields.names if not name.startswith("__index_level_"))
        if batch is None and (size := count * len(names)) > MAX_CELLS:
            raise InputError(f"{source} has {size:,} cells, and the limit is {MAX_CELLS:,}. Take a sample.")
        if batch is None or not count:
            parts: Any = [parquet.read(names, use_threads=False)]
        else:
            parts = parquet.iter_batches(batch // max(len(names), 1) or 1, columns=names, use_threads=False)
        # pandas notes what Parquet has no type for: the frame's index, and categories that are numbers.
        frame = fields.pandas_metadata or {}
        levels, described = frame.get("index_columns", ()), frame.get("columns", ())
        declared = {one.get("field_name") for one in described if one.get("pandas_type") == "categorical"}
        declared |= {field.name for field in fields if pa.types.is_dictionary(field.type)}
        # An index of evenly spaced integers is not stored, only described. A slice keeps a stale description.
        spaced = [one for one in levels if isinstance(one, dict) and one["name"] not in (None, *names)]
        ranges = {str(one["name"]): range(one["start"], one["stop"], one["step"]) for one in spaced}
        ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == count}
        index, first = frozenset([*ranges, *(name for name in levels if name in names)]), 0
        empty = Table((), (), np.arange(0), notation=options.notation(), from_file=True, index=index)
        empty = replace(empty, categorical=frozenset(declared))
        for part in parts:
            rows, first = np.arange(first, first + part.num_rows), first + part.num_rows
            for name, numbers in ranges.items():
                part = part.append_column(name, pa.array(numbers.start + numbers.step * rows))
            cells = tuple(as_cells(c.to_pandas(integer_object_nulls=True), source) for c in part.columns)
            yield replace(empty, columns=tuple(part.column_names), cells=cells, places=rows + 1, stored=part)
    except InputError:
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error} Copy it again.") from error


def _check_spans(content: bytes, names: Sequence[str], source: str) -> None:
    """Refuse a workbook if one of these sheets is huge but nearly empty, as a stray cell makes it.

    The reader allocates the whole rectangle that a sheet spans, so this must be known beforehand.
    """
    # Another kind of workbook passes, and so does a damaged one, which the reader reports.
    damage = BadZipFile, KeyError, ElementTree.ParseError, zlib.error, EOFError, RuntimeError
    with suppress(*damage), ZipFile(io.BytesIO(content)) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        files = {link.attrib["Id"]: str(PurePosixPath("/xl", link.attrib["Target"]))[1:] for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            if (name := sheet.attrib["name"]) in names:
                link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
                _check_span(archive.open(files[link]), f"The sheet {name!r} of {source}")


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
