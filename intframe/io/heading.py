"""Telling a table's header from the titles and comments above it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from intframe.io.column import Cells, spell
from intframe.io.notation import NO_NUMBER, is_number

Row = tuple[int, list[Any]]
"""A row's number in its source, and its cells."""

HEAD_ROWS = 200
"""How many rows are looked at to find the separator and the header."""

QUOTED_BLANK = [""]
"""The cells of the line `""`: in a table of one column, a missing value."""

_MARKS = ("#", "%", "//")


def extent(cells: Sequence[Any] | Cells) -> int:
    """The length of a row or column without its blank end."""
    return next((i + 1 for i in range(len(cells) - 1, -1, -1) if str(cells[i]).strip()), 0)


@dataclass(frozen=True)
class _Shape:
    """What a row that is not empty looks like.

    Attributes:
        wordy: it has no number.
        names: it could name every column, having no number and no missing value.
        apart: an empty row is just above it.
        texts: its cells, without the spaces around them.
    """

    position: int
    extent: int
    filled: int
    wordy: bool
    names: bool
    comment: bool
    apart: bool
    texts: list[str]


def _shapes(head: list[Row]) -> list[_Shape]:
    shapes: list[_Shape] = []
    for position, (_, cells) in enumerate(head):
        if texts := [text for cell in cells if (text := spell(cell).strip())]:
            wordy, comment = not any(map(is_number, texts[:100])), texts[0].startswith(_MARKS)
            names = wordy and len(texts) == extent(cells) and NO_NUMBER.isdisjoint(map(str.lower, texts))
            between = head[shapes[-1].position + 1 : position] if shapes else []
            apart = any(empty != QUOTED_BLANK for _, empty in between)
            spelled = [spell(cell).strip() for cell in cells]
            shapes.append(_Shape(position, extent(cells), len(texts), wordy, names, comment, apart, spelled))
    return shapes


def first_row(head: list[Row], header: bool) -> int:
    """The position of the header, or of the first row of data if there is no header."""
    shapes = _shapes(head)
    if header:
        return _header(shapes).position
    wide = any(shape.extent > 1 for shape in shapes)
    data = [s.position for s in shapes if not (s.wordy and (s.comment or (wide and s.extent == 1)))]
    data += [position for position, (_, cells) in enumerate(head) if cells == QUOTED_BLANK and not wide]
    return min(data, default=0)


def _header(shapes: list[_Shape]) -> _Shape:
    """The first row as wide as the data, unless a later row of words follows a comment or an empty row."""
    numeric = [shape for shape in shapes if not shape.wordy]
    counts = Counter(shape.extent for shape in numeric or shapes)
    usual = max(counts, key=lambda length: (counts[length], length))
    above = shapes[: shapes.index(next(shape for shape in numeric or shapes if shape.extent == usual)) + 2]
    full = [s for s in above if s.extent >= usual and s.filled > 1 and 2 * s.filled >= usual] or above
    header = full[0]
    for shape in full[1:]:
        if (
            numeric
            and shape.names
            and (shape.apart or header.comment)
            and shape.position < numeric[-1].position
            and not _is_data(shape, header, [s for s in shapes if s.position > shape.position])
        ):
            header = shape
    before = shapes[max(shapes.index(header) - 1, 0)]
    if not header.wordy and not header.apart and before.wordy and before.filled >= header.filled - 1:
        return before  # A header that is too short, which is an error, rather than a row of data lost.
    return header


def _is_data(row: _Shape, above: _Shape, below: list[_Shape]) -> bool:
    """Whether a row of words is data under the header `above`, rather than the header under a title.

    It is if one of its words recurs in its column. It is too if `above` has a single word for each column,
    and just one of the row's words stands over numbers, as `more` does over 3 and 4.
    """
    if above.extent != row.extent:
        return False
    others = [shape.texts for shape in below if shape.texts != row.texts]
    columns = [{texts[i] for texts in others if i < len(texts)} for i in range(row.extent)]
    if any(text in column for text, column in zip(row.texts, columns, strict=False)):
        return True
    titles = [text.lstrip("".join(_MARKS)) for text in above.texts[: above.extent]]
    terse = all(len(title.split()) == 1 and not title.endswith(":") for title in titles)
    return terse and above.names and row.extent > 1 and sum(any(map(is_number, c)) for c in columns) == 1
