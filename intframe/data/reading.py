"""The table in a file, which may be delimited text, Excel or Parquet, and may be compressed."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain, count, dropwhile, islice, zip_longest
from operator import contains
from pathlib import Path
from statistics import multimode
from typing import IO, Any, Literal
from zipfile import BadZipFile, ZipFile

import numpy as np

from intframe.contract import Indices, InputError, setting
from intframe.contract.dataset import MAX_CELLS, MAX_LINE, MAX_LINE_CELLS, MAX_SHEET_CELLS
from intframe.contract.errors import note, require_extra
from intframe.data import notation as written
from intframe.data.arrays import as_cells
from intframe.data.column import Cells, listed
from intframe.data.notation import NO_NUMBER, Notation, decimal_shown, is_number, parse_number, spell
from intframe.data.table import Table

_BATCH_CELLS, _BLOCK_CELLS = 2**20, 2**16
"""How many cells are predicted at one time, and how many are Python objects at one time."""
_SAMPLE_BYTES, _SAMPLE_CHARACTERS, _SAMPLE_ROWS = 2**25, 20_000, 200
"""How much of a file its encoding is judged by, its separator, and its header."""

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_PADDING = re.compile(r" *([,;\t|\r\n]) *")
_WORD = re.compile(r"[#%/]* *\S*[^\s:]")
_END = "\0"
"""A line added after the last. If it ends up inside a cell, a quote was left open."""

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^>]*?\br=["']([A-Z]{1,3})(\d{1,7})["'][^>]*(?<!/)>(?!</)""")

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

_QUOTED_BLANK = [""]
"""The cells of the line `""`: in a table of one column, a missing value."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is found out from the file.

    Attributes
    ----------
    sheet
        A sheet's name, or its number from 1.
    header
        Whether a row names the columns. If not, they are c1, c2, ...
    na
        Further spellings of "missing".
    dates
        The order in dates like 01/02/2024.
    header_row
        The header's line or row, from 1.
    skip_rows
        How many lines to pass over under the header, or at the top if there is none.
    skip_footer
        How many lines to pass over, back from the last that is not blank.
    empty_rows
        Whether a row of empty cells is kept, as it is where each row gets a prediction.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    na: tuple[str, ...] = ()
    dates: Literal["day-first", "month-first"] | None = None
    header_row: int | None = None
    skip_rows: int = 0
    skip_footer: int = 0
    empty_rows: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{setting('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.header_row is not None and not self.header:
            raise InputError(f"Without a header, give {setting('skip_rows')}, not {setting('header_row')}.")

    @property
    def lines_above(self) -> int:
        """How many lines at the top are known to be no part of the table."""
        return (self.header_row or 1) - 1 if self.header else self.skip_rows

    def notation(self, separator: str | None = None) -> Notation:
        """What these options say about the way values are written."""
        day_first = None if self.dates is None else self.dates == "day-first"
        return Notation(separator, self.decimal, day_first, tuple(text.strip() for text in self.na))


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
            else:
                read = _sheet_rows if stream.peek().startswith(_WORKBOOKS) else _text_rows
                separator, rows = read(stream, name, options)
                yield from _grid_tables(separator, rows, name, options, batch_cells)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut gzip file: {error}. Copy it again.") from error
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}. Give a local file.") from error


def _text_rows(stream: io.BufferedReader, source: str, options: ReadOptions) -> tuple[str, Iterator[Row]]:
    """The separator, and the rows."""
    lines: Iterator[str] = islice(_lines(stream, source, options.encoding), options.lines_above, None)
    lines = _without_footer(lines, options.skip_footer) if options.skip_footer else lines
    head, separator = list(islice(lines, _SAMPLE_ROWS)) or [""], options.sep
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


def _without_footer(lines: Iterator[str], footer: int) -> Iterator[str]:
    """The lines but for the blank ones at the end, and `footer` more before those."""
    held: deque[str] = deque()
    for line in lines:
        held.append(line)
        while len(held) > footer and line.strip():
            yield held.popleft()


def _detect_separator(lines: list[str], header: bool) -> str:
    """CleverCSV's choice of a separator. A single column, which has none, is read as tab-separated."""
    from clevercsv import Detector

    # Spaces that only pad cells are taken out, or they would be taken for the separator.
    sample = io.StringIO(_PADDING.sub(r"\1", "".join(lines)[: 2 * _SAMPLE_CHARACTERS]), newline="")
    first, *data = lines = sample.readlines(_SAMPLE_CHARACTERS) or [""]
    # 1,5 and Very Good and 5 to 10 may be one cell each, so commas and spaces must show that they part cells.
    data = [row for row in data if not written.interval_readings(row) or all(map(is_number, row.split()))]
    commas = not header or "," in first or not all(map(is_number, data))
    words = (word for line in data[-3:] or [first] if " " in line for word in line.replace('"', "").split())
    candidates = ";\t|" + "," * commas + " " * any(map(is_number, words))
    dialect = Detector().detect("".join(lines), delimiters=list(candidates))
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


def _sheet_rows(stream: IO[bytes], source: str, options: ReadOptions) -> tuple[None, Iterator[Row]]:
    """No separator, and the rows of the chosen sheet, or else of the only visible one that holds a table."""
    require_extra("excel", "Reading an Excel file")
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(content := io.BytesIO(stream.read()))
        visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        names = visible if options.sheet is None else [_sheet_name(book.sheet_names, options.sheet, source)]
        for name in names:
            _check_span(content, book.sheet_names.index(name), f"The sheet {name!r} of {source}")
        sheets = [s for name in names if (s := book.get_sheet_by_name(name, load_merged_cells=True)).height]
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
        for cells in filter(_extent, rows[top + 1 : bottom + 1]):
            cells[left : left + 1] = rows[top][left : left + 1]
    numbered = [(place, [] if cells == _QUOTED_BLANK else cells) for place, cells in enumerate(rows, start=1)]
    return None, iter(numbered[options.lines_above : max(len(rows) - options.skip_footer, 0)])


def _sheet_name(names: list[str], wanted: str, source: str) -> str:
    keys = {str(n): name for n, name in enumerate(names, 1)} | {written.loosely(name): name for name in names}
    if (key := written.loosely(wanted)) not in keys:
        raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listed(names)}.")
    return keys[key]


def _parquet_tables(file: IO[bytes], source: str, options: ReadOptions, batch: int | None) -> Iterator[Table]:
    """The table, in batches of about `batch` cells, or whole. There is always at least one."""
    require_extra("parquet", "Reading a Parquet file")
    if options.header_row or options.skip_rows or options.skip_footer:
        raise InputError(f"{source} is a Parquet file, which has no rows above or below its table to skip.")
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        parquet = pq.ParquetFile(file, pre_buffer=False)
        fields, total = parquet.schema_arrow, parquet.metadata.num_rows
        names = tuple(name for name in fields.names if not name.startswith("__index_level_"))
        if batch is None and (size := total * len(names)) > MAX_CELLS:
            raise InputError(f"{source} has {size:,} cells, and the limit is {MAX_CELLS:,}. Take a sample.")
        parts = parquet.iter_batches((batch or 0) // (len(names) or 1) + 1, columns=names, use_threads=False)
        # pandas notes what Parquet has no type for: the frame's index, and categories that are numbers.
        frame = fields.pandas_metadata or {}
        levels, described = frame.get("index_columns", ()), frame.get("columns", ())
        declared = {one.get("field_name") for one in described if one.get("pandas_type") == "categorical"}
        declared |= {field.name for field in fields if pa.types.is_dictionary(field.type)}
        # An index of evenly spaced integers is not stored, only described. A slice keeps a stale description.
        spaced = [one for one in levels if isinstance(one, dict) and one["name"] not in (None, *names)]
        ranges = {str(one["name"]): range(one["start"], one["stop"], one["step"]) for one in spaced}
        ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == total}
        index, first = frozenset([*ranges, *(name for name in levels if name in names)]), 0
        empty = Table((), (), np.arange(0), notation=options.notation(), from_file=True, index=index)
        empty = replace(empty, categorical=frozenset(declared))
        for part in parts if batch and total else [parquet.read(names, use_threads=False)]:
            rows, first = np.arange(first, first + part.num_rows), first + part.num_rows
            for name, numbers in ranges.items():
                part = part.append_column(name, pa.array(numbers.start + numbers.step * rows))
            cells = tuple(as_cells(c.to_pandas(integer_object_nulls=True), source) for c in part.columns)
            yield replace(empty, columns=tuple(part.column_names), cells=cells, places=rows + 1, stored=part)
    except InputError:
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(f"{source} is not a readable Parquet file: {error} Copy it again.") from error


def _check_span(workbook: IO[bytes], position: int, sheet: str) -> None:
    """Refuse a sheet that is huge but nearly empty, as a stray cell makes it, before it is allocated."""
    filled, last_rows = 0, {b"A": b"1"}
    # Another kind of workbook passes, and so does a damaged one, which the reader reports.
    with suppress(BadZipFile, KeyError, zlib.error, EOFError, RuntimeError), ZipFile(workbook) as archive:
        xml = archive.open(f"xl/worksheets/sheet{position + 1}.xml")
        # The size that a sheet declares counts cells that are only formatted, so the filled ones are sought.
        while chunk := xml.read(2**22):
            last_rows.update(cells := _FILLED_CELL.findall(chunk))
            filled += len(cells)
    row, letters = max(map(int, last_rows.values())), max(last_rows, key=lambda text: (len(text), text))
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
    if row * width > max(MAX_SHEET_CELLS, 20 * filled):
        found = f"{sheet} is nearly empty, but reaches as far as column {letters.decode()} and row {row}"
        raise InputError(f"{found}, past {MAX_SHEET_CELLS:,} cells. Delete what lies outside the table.")


def _grid_tables(
    separator: str | None, rows: Iterator[Row], source: str, options: ReadOptions, batch: int | None
) -> Iterator[Table]:
    """The table in the rows of a text file, or of a sheet if there is no separator.

    It comes in batches of about `batch` cells, or whole. There is always at least one.
    """
    header, notation, word = options.header, options.notation(separator), "line" if separator else "row"
    rows = dropwhile(lambda row: not _extent(row[1]) and (header or row[1] != _QUOTED_BLANK), rows)
    if not (head := list(islice(rows, _SAMPLE_ROWS))):
        raise InputError(f"{source} is empty{', but for what is skipped' * bool(options.lines_above)}.")
    start = 0 if options.header_row else _first_row(head, header)
    titles, body = [spell(cell).strip() for cell in head[start][1]] * header, head[start + header :]
    if separator == " " and titles[:1] == ["#"] and body and len(body[0][1]) < len(titles):
        del titles[0]  # The mark of a comment, which numpy puts before a header.
    if header and not options.header_row and _is_data(titles, body):
        flags = f"{setting('no_header')}, or {setting('header_row', head[start][0])} if those are the names"
        raise InputError(f"{source} starts with data, not with the names of its columns. Pass {flags}.")
    needed = _extent(titles) if header else max(_extent(cells) for _, cells in body)
    width = len(titles) or max(len(cells) for _, cells in body)
    names = [title or f"c{i + 1}" for i, title in enumerate(titles or [""] * width)]
    untitled = frozenset(names) - frozenset(titles) if header else frozenset()
    for place in (place for place, cells in head[:start] if _extent(cells) == needed > 0):
        doubt = f"{word.capitalize()} {place} is as wide as the table, but was skipped as a title or comment"
        note(f"{doubt}. If it is the header, give {setting('header_row', place)}.")
    skipped = options.skip_rows * header
    texts = {cell.strip() for _, cells in body[skipped:] for cell in cells[:100] if isinstance(cell, str)}
    notation.shown.update(filter(None, map(decimal_shown, texts - set(notation.na))))

    data = _data_rows(islice(chain(body, rows), skipped, None), width, options.empty_rows)
    data = (row if len(row[1]) == width else _padded(row, width, needed, source) for row in data)
    for number in count():
        places, columns = _columns(islice(data, batch and batch // width + 1), width, separator is not None)
        if number and not len(places):
            return
        kept = [i for i, name in enumerate(names) if name not in untitled or _extent(columns[i])]
        named, cells = tuple(names[i] for i in kept), tuple(columns[i] for i in kept)
        yield Table(named, cells, places, word, notation, header, from_file=True, untitled=untitled)


def _is_data(titles: list[str], body: list[Row]) -> bool:
    """Whether a header has a number above each column of numbers, and one that could be among them.

    Whole numbers in rising order, as years are, count as names.
    """
    names, rows = [], [map(spell, cells) for _, cells in body[:50] if len(cells) == len(titles)]
    for title, *cells in zip(titles, *rows, strict=True):
        name, *values = (parse_number(text.strip(), decimal_shown(title) or ".") for text in [title, *cells])
        below = [value for value in values if value is not None]
        if name is not None and below and 2 * min(below) - max(below) <= name <= 2 * max(below) - min(below):
            names.append(name)
        elif name is not None or any(map(is_number, cells[:5])):
            return False
    return names != sorted(set(names)) or not all(name.is_integer() for name in names)


def _padded(row: Row, width: int, needed: int, source: str) -> Row:
    """A row of another length with this width, if only blanks without a name make the difference."""
    place, cells = row
    if len(cells) < needed or _extent(cells) > width:
        remedy = "Quote any cell that holds the separator" if len(cells) > width else "Complete it"
        raise InputError(
            f"{source} has {needed} column{'s' * (needed > 1)}, but line {place} has {len(cells)}. {remedy}, "
            f"or give {setting('sep')}. For notes, give {setting('header_row')} or {setting('skip_footer')}."
        )
    return place, (cells + [""] * width)[:width]


def _columns(rows: Iterator[Row], width: int, is_text: bool) -> tuple[Indices, list[Cells]]:
    """The places of the rows, and the cells of each column."""
    dtype = np.dtypes.StringDType() if is_text else np.dtype(object)
    places, blocks, flat = [], [], []
    for place, cells in rows:
        places.append(place)
        flat += cells
        if len(flat) >= _BLOCK_CELLS:
            blocks.append(np.array(flat, dtype))
            flat = []
    blocks.append(np.array(flat, dtype))
    return np.array(places, np.intp), [np.concatenate([b[i::width] for b in blocks]) for i in range(width)]


def _data_rows(rows: Iterator[Row], width: int, keep_empty: bool) -> Iterator[Row]:
    """The rows but for blank lines, and but for rows of empty cells unless those are kept.

    In a table of one column, a blank line above another row is a missing value.
    """
    empty: deque[int] = deque()
    for row in rows:
        place, cells = row
        if cells and (width == 1 or str(cells[0]).strip() or _extent(cells)):
            while empty:
                yield empty.popleft(), [""] * width
            yield row
        elif width == 1 or (cells and keep_empty):
            empty.append(place)
    if width > 1 and len(empty) >= 3:  # A spreadsheet leaves such a run.
        note(f"The {len(empty):,} empty rows at the end are padding, and get no prediction.")
    elif width > 1:
        yield from ((held, [""] * width) for held in empty)


def _extent(cells: Sequence[Any] | Cells) -> int:
    """The length of a row or column without its blank end."""
    return next((i + 1 for i in range(len(cells) - 1, -1, -1) if str(cells[i]).strip()), 0)


def _first_row(head: list[Row], header: bool) -> int:
    """The position of the header, or of the first row of data if there is no header."""
    rows = [c if c == _QUOTED_BLANK else [spell(cell).strip() for cell in c[: _extent(c)]] for _, c in head]
    numeric = [i for i, row in enumerate(rows) if any(map(is_number, list(filter(None, row))[:100]))]
    if header:
        return _header(rows, numeric)
    # Words are a title if they stand alone in a wider table, or in a comment.
    least = min(max(map(len, rows)), 2)
    wide = [i for i, row in enumerate(rows) if len(row) >= least and not _is_comment(row)]
    return min(numeric + wide, default=0)


def _header(rows: list[list[str]], numeric: list[int]) -> int:
    """The first row that is as wide as the `numeric` rows, and at least half filled."""
    sizes = {i: sum(map(bool, row)) for i, row in enumerate(rows) if any(row)}
    width = max(multimode(len(rows[i]) for i in numeric or sizes))
    data = next(i for i in numeric or sizes if len(rows[i]) == width)
    top = list(sizes)[: list(sizes).index(data) + 2]  # What seems to be data may be a title with a number.
    found, *later = [i for i in top if len(rows[i]) >= width and sizes[i] >= max(width / 2, 2)] or top
    # A comment, or a row with an empty one below it, gives way to a later row of names.
    for i in later:
        if (_is_comment(rows[found]) or not rows[i - 1]) and _heads(rows[i], rows[i + 1 :], rows[found]):
            found = i
    # Words just above numbers are the header even if they are one too few, or a row of data would be lost.
    short = found in numeric and found - 1 not in numeric and sizes.get(found - 1, -1) >= sizes[found] - 1
    return found - short


def _heads(row: list[str], below: list[list[str]], rival: list[str]) -> bool:
    """Whether the row names the columns below it, rather than being data under the header `rival`.

    It is data if one of its words recurs in its column. It is too if the rival has one word for each column
    and just one column has numbers, as when `more` stands over 3 and 4.
    """
    columns = list(zip_longest(*(other for other in below if other != row), fillvalue=""))
    numeric = sum(any(map(is_number, column)) for column in columns)
    recurs = any(map(contains, columns, row))
    category = numeric == 1 < len(row) and _are_names(rival) and all(map(_WORD.fullmatch, rival))
    return numeric > 0 and _are_names(row) and not (len(rival) == len(row) and (recurs or category))


def _are_names(row: list[str]) -> bool:
    return not any(is_number(text) or text.lower() in NO_NUMBER for text in row)


def _is_comment(row: list[str]) -> bool:
    return "".join(row).startswith(("#", "%", "//"))
