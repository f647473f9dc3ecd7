"""Recognising the rows of a table that are totals or footnotes."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from intframe.contract import Array, Indices, InputError, Mask
from intframe.contract.dataset import name_places
from intframe.contract.notes import note
from intframe.data.brackets import readings
from intframe.data.column import parse_numbers
from intframe.data.notation import NO_NUMBER, is_number, spell
from intframe.data.table import Table

_TOTAL = re.compile(r"(?i)\b((grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|average|mean)\b:?")
_NOTE = re.compile(r"[*#†(©]|[^\W\d]+:|(\S+ ){3}")
"""How a footnote starts: with a mark, with a word and a colon, or with several words."""

_LONGEST_FOOTER = 20
_SUMMED_COLUMNS = 12
_END_ROWS = 1_000
"""A long table is searched for sums only if this many rows at each end show some."""


Levels = Mapping[str, Sequence[str]]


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
    if len(table) <= 2 * _END_ROWS or _ends_show_sums(table, numbers, known, found):
        _mark_sums(table, numbers, known, found)
    if found.any():
        where, many = name_places(table.place_word, table.places[found]).capitalize(), found.sum() > 1
        what = "look like totals or notes" if many else "looks like a total or a note"
        left_out = f", and {'were' if many else 'was'} left out"
        predicted = f". Every row gets a prediction, so disregard {'those' if many else 'that one'}"
        note(f"{where} {what}, not data{predicted if kept else left_out}.")
    return found


def _ends_show_sums(table: Table, numbers: Sequence[str], known: Levels, footer: Mask) -> bool:
    """Whether the first or the last row stands out, or the rows near either hold sums."""
    ends = table.at(table.places[np.r_[:_END_ROWS, -_END_ROWS : -np.count_nonzero(footer)]])
    values, found = np.abs(_numbers(ends, numbers)), np.zeros(len(ends), dtype=bool)
    _mark_sums(ends, numbers, known, found)
    return bool(found.any() or (values[[0, -1]] > 1.5 * values[1:-1].max(axis=0)).any())


def _label(table: Table, row: int, known: Levels) -> tuple[str, bool]:
    """The row's first text, if it is a word that its column has nowhere else, and whether it stands alone."""
    filled = [c for c in map(table.column, table.columns) if spell(c.cells[row]).strip() not in ("", "NaT")]
    if not filled or not isinstance(cell := filled[0].cells[row], str):
        return "", False
    label = cell.strip()
    value = label.lower() in NO_NUMBER or is_number(label) or readings(label)
    if value or label in known.get(filled[0].name, ()) or np.count_nonzero(filled[0].cells == cell) > 1:
        return "", False
    return label, len(filled) == 1 < len(table.columns)


def _numbers(table: Table, names: Sequence[str]) -> Array:
    """(n, k) the first few of these columns that hold numbers, with 0 for any other cell."""
    # Totals must not decide a column's decimal mark, so the notation is a copy.
    notation, columns = replace(table.notation, decimals={}), [np.zeros(len(table))]
    numeric = (c for c in map(table.column, names) if any(is_number(spell(cell)) for cell in c.cells[:3]))
    for column in islice(numeric, _SUMMED_COLUMNS):
        with suppress(InputError):
            columns.append(parse_numbers(replace(column, notation=notation))[0])
    return np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)


def _mark_sums(table: Table, numbers: Sequence[str], known: Levels, found: Mask) -> None:
    """Add to the rows `found` those that hold the sums of the other rows above or below them."""
    values = _numbers(table, numbers)

    def labelled(row: int, most: bool) -> bool:
        """Whether the row is called a total, or if `most` columns add up, has its own label at an end."""
        worded = any(isinstance(cells[row], str) and _TOTAL.search(cells[row]) for cells in table.cells)
        return worded or (most and row in (rows[0], rows[-1]) and bool(_label(table, row, known)[0]))

    while len(rows := np.flatnonzero(~found)):  # Without the subtotals, their total is the sum of the rest.
        totals = _closing_rows(values, rows, labelled) or _closing_rows(values, rows[::-1], labelled)
        if not totals:
            return
        found[totals] = True


def _closing_rows(values: Array, rows: Indices, labelled: Callable[[int, bool], bool]) -> list[int]:
    """The `rows` that each hold the sums of those since the last one, unless chance could explain them.

    Two columns must add up, and half of those that the row fills. With a label, one is enough.
    """
    closing: list[int] = []
    start, length = 0, 256
    while start < len(rows):
        block = rows[start : start + length]
        above, cells = values[block[:-1]], values[block[1:]]
        with np.errstate(all="ignore"):
            equal = np.abs(above.cumsum(axis=0) - cells) < 1e-3 * np.abs(cells)
        # Small whole numbers often add up by chance, unless the sum is larger than each of them.
        largest = np.minimum(np.maximum.accumulate(np.abs(above)), 100)
        equal &= (np.abs(cells) > largest) | (cells != np.rint(cells))
        added, filled = equal.sum(axis=1), np.count_nonzero(cells, axis=1)
        plain = (added >= 2) & (2 * added >= filled)
        plain[:1] &= bool(closing)  # Two equal rows are no sum.
        candidates = np.flatnonzero(added).tolist()
        sums = (i for i in candidates if plain[i] or labelled(block[i + 1], 2 * added[i] > filled[i]))
        if (position := next(sums, None)) is not None:
            closing.append(block[position + 1])
            start, length = start + position + 2, 256
        elif start + length < len(rows):
            length *= 8
        else:
            break
    several = len(closing) > 1 and 3 * start >= len(rows) and np.ptp(values[closing], axis=0).any()
    return closing if several or start == len(rows) > 5 * len(closing) else []
