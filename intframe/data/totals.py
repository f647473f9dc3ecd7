"""Rows that are totals, subtotals or notes, and not data."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from intframe.contract import Array, Indices, InputError, Mask
from intframe.contract.dataset import name_places
from intframe.contract.notes import note
from intframe.data import notation
from intframe.data.notation import is_number, spell
from intframe.data.table import Table

_TOTAL = re.compile(r"(?i)\b((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|average|mean)\b:?")
_NOTE = re.compile(r"[*#†(©]|[^\W\d]+:|(\S+ ){3}")
"""How a footnote starts: with a mark, with a word and a colon, or with several words."""

_LONGEST_FOOTER = 20
_SUMMED_COLUMNS = 12
_END_ROWS = 500
"""A long table is searched for sums only if this many rows at each end show a sign of them."""

Levels = Mapping[str, Sequence[str]]
Labelled = Callable[[int, bool], bool]


def total_rows(table: Table, numbers: Sequence[str], known: Levels, kept: bool = False) -> Mask:
    """(n,) the footnotes, totals and subtotals. A warning names them, and says whether they are `kept`.

    A total at the end may be labelled as one, with a word that is in no other row of its column, nor among
    that column's `known` categories. Any other holds sums of the columns in `numbers`.
    """
    found = np.zeros(len(table), dtype=bool)
    for row in range(len(table) - 1, max(len(table) - _LONGEST_FOOTER, 1), -1):
        label, alone = _label(table, row, known)
        if not (_TOTAL.fullmatch(label) or (alone and _NOTE.match(label))):
            break
        found[row] = True
    _mark_sums(table, numbers, known, found)
    if found.any():
        where, many = name_places(table.place_word, table.places[found]).capitalize(), found.sum() > 1
        what = "look like totals or notes" if many else "looks like a total or a note"
        note(f"{where} {what}, not data. Such rows {'are predicted too' if kept else 'are left out'}.")
    return found


def _label(table: Table, row: int, known: Levels) -> tuple[str, bool]:
    """The row's first text, if it is a word that its column has nowhere else, and whether it stands alone."""
    filled = (c for c in map(table.column, table.columns) if spell(c.cells[row]).strip() not in ("", "NaT"))
    if (first := next(filled, None)) is None or not isinstance(cell := first.cells[row], str):
        return "", False
    label = cell.strip()
    value = label.lower() in notation.NO_NUMBER or is_number(label) or notation.interval_readings(label)
    if value or label in known.get(first.name, ()) or np.count_nonzero(first.cells == cell) > 1:
        return "", False
    return label, len(table.columns) > 1 and next(filled, None) is None


def _numbers(table: Table, names: Sequence[str], rows: Indices) -> Array:
    """(k, rows) the first few of these columns that hold numbers, with 0 for any other cell."""
    numeric = (c for c in map(table.column, names) if c.plain is not None or any(map(is_number, c.words[:3])))
    values = np.zeros((min(len(names), _SUMMED_COLUMNS), len(rows)))
    for own, column in zip(values, numeric, strict=False):
        with suppress(InputError):
            own[:] = column.parsed[0][rows]
    return np.where(np.isfinite(values), values, 0.0)


@np.errstate(all="ignore")
def _mark_sums(table: Table, names: Sequence[str], known: Levels, found: Mask) -> None:
    """Add to the rows `found` those that hold the sums of the other rows above or below them."""
    texts, rows = [cells for cells in table.cells if cells.dtype.kind in "OTU"], np.flatnonzero(~found)

    def labelled(row: int, most: bool) -> bool:
        """Whether the row is called a total, or if `most` columns add up, has its own label at an end."""
        worded = any(isinstance(cells[row], str) and _TOTAL.search(cells[row]) for cells in texts)
        return worded or (most and row in (rows[0], rows[-1]) and bool(_label(table, row, known)[0]))

    if len(rows) > 2 * _END_ROWS:  # The sum of a short run is near an end, and that of a long one stands out.
        ends = np.array([rows[:_END_ROWS], rows[::-1][:_END_ROWS]])
        top, bottom = np.hsplit(_numbers(table, names, ends.ravel()), 2)
        stands_out = any((abs(end[:, 0]) > 3 * abs(end[:, 1:]).max(axis=1)).any() for end in (top, bottom))
        if not (stands_out or any(_sums(top, ends[0], labelled)) or any(_sums(bottom, ends[1], labelled))):
            return
    values = _numbers(table, names, rows)
    while totals := _totals(values, rows, labelled) or _totals(values[:, ::-1], rows[::-1], labelled):
        found[totals] = True  # Without the subtotals, their total is the sum of the rest.
        values, rows = values[:, ~found[rows]], rows[~found[rows]]


def _totals(values: Array, rows: Indices, labelled: Labelled) -> list[int]:
    """The `rows` that hold sums, unless chance could explain them: there are several, or one is the last."""
    sums = list(_sums(values, rows, labelled))
    end = max(sums, default=0) + 1
    several = len(sums) > 1 and 3 * end >= len(rows) and np.ptp(values[:, sums], axis=1).any()
    return rows[sums].tolist() if several or end == len(rows) > 5 * len(sums) else []


def _sums(values: Array, rows: Indices, labelled: Labelled) -> Iterator[int]:
    """The positions of those `rows` whose (k, rows) values are the sums of all since the last such row.

    Two columns must add up, and half of those that the row fills. With a label, one is enough.
    """
    start, length = 0, _END_ROWS
    while start < len(rows):
        block = values[:, start : start + length]
        above, sizes = block[:, :-1], abs(block[:, 1:])
        equal = abs(above.cumsum(axis=1) - block[:, 1:]) < 1e-3 * sizes
        at = np.flatnonzero(equal.any(axis=0))
        # Small whole numbers often add up by chance, unless the sum is larger than each of them.
        largest = np.maximum.accumulate(abs(above[:, : at.max(initial=0) + 1]), axis=1)[:, at]
        sizes = sizes[:, at]
        counted = equal[:, at] & ((sizes > np.minimum(largest, 100)) | (sizes != np.rint(sizes)))
        for position, added, filled in np.array([start + at + 1, counted.sum(0), (sizes > 0).sum(0)]).T:
            plain = added >= 2 and 2 * added >= filled and position > 1  # Two equal rows are no sum.
            if plain or (added and labelled(rows[position], 2 * added > filled)):
                yield position
                start, length = position + 1, _END_ROWS
                break
        else:
            if start + length >= len(rows):
                return
            length *= 8
