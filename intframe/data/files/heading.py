"""Telling a table from the titles above it and the notes below it."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from operator import contains
from statistics import multimode
from typing import Any, TypeVar

from intframe.data.files.column import Cells, spell
from intframe.data.files.notation import NO_NUMBER, is_number

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

QUOTED_BLANK = [""]
"""The cells of the line `""`: in a table of one column, a missing value."""

_WORD = re.compile(r"[#%/]* *\S*[^\s:]")
_T = TypeVar("_T")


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


def without_end(items: Iterator[_T], count: int, filled: Callable[[_T], object]) -> Iterator[_T]:
    """The items but for the blank ones at the end, and `count` more before those."""
    held: deque[_T] = deque()
    for item in items:
        held.append(item)
        while len(held) > count and filled(item):
            yield held.popleft()


def first_row(head: list[Row], header: bool) -> int:
    """The position of the header, or of the first row of data if there is no header."""
    rows = [c if c == QUOTED_BLANK else [spell(cell).strip() for cell in c[: extent(c)]] for _, c in head]
    numeric = [i for i, row in enumerate(rows) if any(map(is_number, list(filter(None, row))[:100]))]
    if header:
        return _header(rows, numeric)
    # Words are a title if they stand alone in a wider table, or in a comment.
    least = min(max(map(len, rows)), 2)
    return min(
        numeric + [i for i, row in enumerate(rows) if len(row) >= least and not _is_comment(row)], default=0
    )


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
