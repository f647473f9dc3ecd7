"""Rows of a file that are no data: totals and footnotes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from intframe.contract import Mask, either
from intframe.contract.dataset import name_places
from intframe.io.brackets import readings
from intframe.io.column import Cells, spell
from intframe.io.notation import NO_NUMBER, is_number, parse_number
from intframe.io.numerals import parse_numbers
from intframe.io.table import Table

_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_NOTE = re.compile(r"[*#†(©]|[^\W\d]+:|(\S+ ){3}")
"""How a footnote starts: with a mark, with a word and a colon, or with several words."""

_LONGEST_FOOTER = 20
_LONG = 5_000
"""Past this many rows, a column is summed only for a row that stands out."""


def total_rows(table: Table, numbers: Sequence[str], known: Mapping[str, Sequence[str]]) -> Mask:
    """(n,) the totals and footnotes at the end of a file, and a total in its first row.

    Each begins with a label that is in no other row of its column, nor among that column's `known`
    categories. A total is labelled as one, or holds the sums of the columns in `numbers`.
    """
    found = np.zeros(len(table), dtype=bool)
    if not table.from_file:
        return found
    for row in range(len(table) - 1, max(len(table) - _LONGEST_FOOTER, 1), -1):
        label, alone = _label(table, row, known)
        found[row] = bool(label) and bool(
            _TOTAL.fullmatch(label)
            or (_NOTE.match(label) if alone else _holds_sums(table, row, numbers, found))
        )
        if not found[row]:
            break
    if len(table) > 2 and not found[-1] and _label(table, 0, known)[0]:
        found[0] = _holds_sums(table, 0, numbers, found)
    return found


def described(table: Table, rows: Mask, kept: bool) -> str:
    """A warning that names the marked rows, and says whether they were kept."""
    where, many = name_places(table.place_word, table.places[rows]), rows.sum() > 1
    what = "totals or notes" if many else "a total or a note"
    start = f"{where.capitalize()} {'look' if many else 'looks'} like {what}, not data"
    if not kept:
        return f"{start}, and {'were' if many else 'was'} left out."
    flag = "--skip-rows 1" if rows[0] else f"--skip-footer {table.places[-1] - table.places[rows][0] + 1}"
    return f"{start}. Disregard the predictions there{either('', f', or pass {flag}')}."


def _label(table: Table, row: int, known: Mapping[str, Sequence[str]]) -> tuple[str, bool]:
    """The row's first text, if it is a word that its column has nowhere else, and whether it stands alone."""
    texts = {name: spell(cells[row]).strip() for name, cells in zip(table.columns, table.cells, strict=True)}
    filled = [name for name, text in texts.items() if text not in ("", "NaT")]
    label = texts[filled[0]] if filled else ""
    if label.lower() in NO_NUMBER or is_number(label) or readings(label) or label in known.get(filled[0], ()):
        return "", False
    cells = table.column(filled[0]).cells
    if not isinstance(cells[row], str) or np.count_nonzero(cells == cells[row]) > 1:
        return "", False
    return label, len(filled) == 1 < len(texts)


def _holds_sums(table: Table, row: int, numbers: Sequence[str], aside: Mask) -> bool:
    """Whether the row has, to three digits, the sum of the others in its first number and in one more."""
    agree: list[bool] = []
    for column in map(table.column, numbers):
        if not is_number(spell(column.cells[row])):
            continue
        if not agree and len(table) > _LONG and not _stands_out(column.cells, row):
            return False
        values = parse_numbers(column)[0]
        others = np.delete(np.where(aside, np.nan, values), row)
        with np.errstate(all="ignore"):
            sums = abs(np.nansum(others) / values[row] - 1) < 1e-3
        agree.append(bool(sums and np.count_nonzero(others > 0) > 4))
        if not agree[0] or sum(agree) == 2:
            break
    return bool(sum(agree) >= min(max(len(agree), 1), 2))


def _stands_out(cells: Cells, row: int) -> bool:
    """Whether a number is ten times a usual one, as the sum of a long column is."""
    texts = [spell(cell).strip() for cell in (cells[row], *cells[:: len(cells) // 30])]
    sizes = [abs(parse_number(text, ".") or parse_number(text, ",") or 0) for text in texts]
    return bool(sizes[0] > 10 * np.median(sizes[1:]))
