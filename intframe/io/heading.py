"""Telling a table from the titles above it and the notes below it."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from intframe.io.column import Cells, spell
from intframe.io.notation import NO_NUMBER, is_number

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

QUOTED_BLANK = [""]
"""The cells of the line `""`: in a table of one column, a missing value."""

_COMMENTS = ("#", "%", "//")
_T = TypeVar("_T")


def extent(cells: Sequence[Any] | Cells) -> int:
    """The length of a row or column without its blank end."""
    return next((i + 1 for i in range(len(cells) - 1, -1, -1) if str(cells[i]).strip()), 0)


def first_few(items: Iterator[_T]) -> list[_T]:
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
    rows = {i: [spell(c).strip() for c in cells[: extent(cells)]] for i, (_, cells) in enumerate(head)}
    rows = {i: texts for i, texts in rows.items() if texts}
    words = {i: list(filter(None, texts)) for i, texts in rows.items()}
    numeric = [i for i in rows if any(map(is_number, words[i][:100]))]
    comments = {i for i in rows if words[i][0].startswith(_COMMENTS)}
    if not header:
        wide = any(len(texts) > 1 for texts in rows.values())
        data = [i for i in rows if i not in comments and len(rows[i]) > wide]
        blanks = [i for i, (_, cells) in enumerate(head) if cells == QUOTED_BLANK and not wide]
        return min(numeric + data + blanks, default=0)

    # The header is the first row that is as wide as the data and at least half filled.
    counts = Counter(len(rows[i]) for i in numeric or rows)
    width = max(counts, key=lambda length: (counts[length], length))
    order, apart = list(rows), {i for i in rows if i and i - 1 not in rows and head[i - 1][1] != QUOTED_BLANK}
    above = order[: order.index(next(i for i in numeric or rows if len(rows[i]) == width)) + 2]
    found, *others = [
        i for i in above if len(rows[i]) >= width and len(words[i]) >= max(width / 2, 2)
    ] or above
    # A later row of names takes its place, if it follows a comment or an empty row.
    for i in others:
        follows = (i in apart or found in comments) and i < max(numeric, default=0)
        if (
            follows
            and _names(rows[i])
            and not _is_data(rows[i], rows[found], [rows[j] for j in rows if j > i])
        ):
            found = i
    # A header that is too short is an error later, rather than a row of data lost.
    before = order[max(order.index(found) - 1, 0)]
    short = found in numeric and found not in apart and before not in numeric
    return before if short and len(words[before]) >= len(words[found]) - 1 else found


def _names(texts: list[str]) -> bool:
    """Whether each of the texts could name a column."""
    return not any(is_number(text) or text.lower() in NO_NUMBER for text in texts)


def _is_data(row: list[str], above: list[str], below: list[list[str]]) -> bool:
    """Whether a row of words is data under the header `above`, rather than the header under a title.

    It is if one of its words recurs in its column. It is too if `above` has a single word for each column,
    and just one of the row's words stands over numbers, as `more` does over 3 and 4.
    """
    columns = [{texts[i] for texts in below if i < len(texts) and texts != row} for i in range(len(row))]
    recurs = any(text in column for text, column in zip(row, columns, strict=True))
    terse = all(len(text.lstrip("#%/").split()) == 1 and not text.endswith(":") for text in above)
    lone = terse and _names(above) and len(row) > 1 and sum(any(map(is_number, c)) for c in columns) == 1
    return len(above) == len(row) and (recurs or lone)
