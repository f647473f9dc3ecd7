"""Where the table is in a grid of cells: below any title, and without its empty rows and columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, zip_longest
from operator import contains
from statistics import multimode
from typing import Any, Literal, TypeVar

import numpy as np

from intframe.contract import Indices, InputError, setting
from intframe.contract.notes import note
from intframe.data.column import Cells
from intframe.data.notation import NO_NUMBER, Notation, decimal_shown, is_number, parse_number, spell
from intframe.data.table import Table

_BLOCK_CELLS = 2**16
"""How many cells are Python objects at one time."""

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

Block = tuple[Indices, Cells]
"""The (k,) places and the (k, width) cells of some rows."""

QUOTED_BLANK = [""]
"""The cells of the line `""`: in a table of one column, a missing value."""

_WORD = re.compile(r"[#%/]* *\S*[^\s:]")
_T = TypeVar("_T")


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


def grid_tables(
    separator: str | None, rows: Iterator[Row], source: str, options: ReadOptions, batch: int | None
) -> Iterator[Table]:
    """The table in the rows of a text file, or of a sheet if there is no separator.

    It comes in batches of about `batch` cells, or whole. There is always at least one.
    """
    header, notation, word = options.header, options.notation(separator), "line" if separator else "row"
    head = take_head(dropwhile(lambda row: not extent(row[1]) and (header or row[1] != QUOTED_BLANK), rows))
    if not head:
        skips = bool(options.lines_above or options.skip_footer)
        raise InputError(f"{source} is empty{', but for what is skipped' * skips}.")
    start = 0 if options.header_row else _first_row(head, header)
    titles, body = [spell(cell).strip() for cell in head[start][1]] * header, head[start + header :]
    if separator == " " and titles[:1] == ["#"] and body and len(body[0][1]) < len(titles):
        del titles[0]  # The mark of a comment, which numpy puts before a header.
    if header and not options.header_row and _is_data(titles, body):
        raise InputError(
            f"{source} starts with data, not with the names of its columns. Pass {setting('no_header')} to "
            f"name them c1, c2, ... If those are the names, give {setting('header_row', head[start][0])}."
        )
    needed = extent(titles) if header else max(extent(cells) for _, cells in body)
    width = len(titles) or max(len(cells) for _, cells in body)
    names = [title or f"c{i + 1}" for i, title in enumerate(titles or [""] * width)]
    untitled = frozenset(names) - frozenset(titles) if header else frozenset()
    for place in (place for place, cells in head[:start] if extent(cells) == needed > 0):
        doubt = f"{word.capitalize()} {place} is as wide as the table, but was skipped as a title or comment"
        note(f"{doubt}. If it is the header, give {setting('header_row', place)}.")
    skipped = options.skip_rows * header
    written = {cell.strip() for _, cells in body[skipped:] for cell in cells[:100] if isinstance(cell, str)}
    notation.shown.update(filter(None, map(decimal_shown, written - set(notation.na))))

    data = _data_rows(islice(chain(body, rows), skipped, None), width, options.empty_rows)
    blocks = _blocks(data, width, needed, source, separator)
    while taken := list(islice(blocks, batch and max(batch // _BLOCK_CELLS, 1))):
        places = np.concatenate([block[0] for block in taken])
        columns = [np.concatenate([block[1][:, i] for block in taken]) for i in range(width)]
        del taken
        kept = [i for i, name in enumerate(names) if name not in untitled or extent(columns[i])]
        named, cells = tuple(names[i] for i in kept), tuple(columns[i] for i in kept)
        yield Table(named, cells, places, word, notation, header, from_file=True, untitled=untitled)


def _data_rows(rows: Iterator[Row], width: int, keep_empty: bool) -> Iterator[Row]:
    """The rows but for blank lines, and but for rows of empty cells unless those are kept.

    In a table of one column, a blank line above another row is a missing value.
    """
    empty: list[int] = []
    for row in rows:
        place, cells = row
        if cells and (width == 1 or str(cells[0]).strip() or extent(cells)):
            if empty:
                yield from ((held, [""] * width) for held in empty)
                empty.clear()
            yield row
        elif width == 1 or (cells and keep_empty):
            empty.append(place)
    if width > 1 and len(empty) >= 3:  # A spreadsheet leaves such a run.
        note(f"The {len(empty):,} empty rows at the end are padding, and get no prediction.")
    elif width > 1:
        yield from ((held, [""] * width) for held in empty)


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


def _blocks(rows: Iterator[Row], width: int, needed: int, source: str, sep: str | None) -> Iterator[Block]:
    """The rows, a few at a time. One may have another length, if only unnamed blanks make the difference."""
    dtype = np.dtypes.StringDType() if sep else np.dtype(object)
    places: list[int] = []
    flat: list[object] = []
    for place, cells in rows:
        if len(flat) >= _BLOCK_CELLS:
            yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width)
            places, flat = [], []
        if len(cells) != width and (len(cells) < needed or extent(cells) > width):
            remedy = "Quote any cell that holds the separator" if len(cells) > width else "Complete it"
            raise InputError(
                f"{source} has {needed} column{'s' * (needed > 1)}, but line {place} has {len(cells)} cell"
                f"{'s' * (len(cells) > 1)}. {remedy}, or give {setting('sep')} if the split is wrong. For "
                f"notes, give {setting('header_row')}, {setting('skip_rows')} or {setting('skip_footer')}."
            )
        places.append(place)
        flat += cells if len(cells) == width else (cells + [""] * width)[:width]
    yield np.array(places, np.intp), np.array(flat, dtype).reshape(-1, width)


def extent(cells: Sequence[Any] | Cells) -> int:
    """The length of a row or column without its blank end."""
    return next((i + 1 for i in range(len(cells) - 1, -1, -1) if str(cells[i]).strip()), 0)


def take_head(items: Iterator[_T]) -> list[_T]:
    """Take the lines or rows that show the separator and the header: 200, or fewer if they are very long."""
    head, size = [], 0
    for item in islice(items, 200):
        head.append(item)
        size += len(str(item))
        if size > 2**22 and len(head) > 2:
            break
    return head


def _first_row(head: list[Row], header: bool) -> int:
    """The position of the header, or of the first row of data if there is no header."""
    rows = [c if c == QUOTED_BLANK else [spell(cell).strip() for cell in c[: extent(c)]] for _, c in head]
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
