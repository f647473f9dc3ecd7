"""Rows of a file that are no data: totals and footnotes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from intframe.contract import Mask, either
from intframe.contract.dataset import name_places
from intframe.io.brackets import readings
from intframe.io.column import spell
from intframe.io.notation import NO_NUMBER, is_number
from intframe.io.numerals import parse_numbers
from intframe.io.table import Table

_TOTAL = re.compile(r"((grand )?totals?|totale|totaal|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_NOTE = re.compile(r"[*#†(©]|[^\W\d]+:|(\S+ ){3}")
"""How a footnote starts: with a mark, with a word and a colon, or with several words."""

_LONGEST_FOOTER = 20


def total_rows(table: Table, numbers: Sequence[str], known: Mapping[str, Sequence[str]]) -> Mask:
    """(n,) the totals and footnotes at the end of a file, or else a total in its first row.

    Each begins with a label that is in no other row of its column, nor among that column's `known`
    categories. A total is labelled as one, or holds the sums of the columns in `numbers`.
    """
    found = np.zeros(len(table), dtype=bool)
    if not table.from_file or len(table) < 3:
        return found
    for row in range(len(table) - 1, max(len(table) - _LONGEST_FOOTER, 1), -1):
        label, alone = _label(table, row, known)
        worded = _TOTAL.fullmatch(label) or (alone and _NOTE.match(label))
        if not (worded or (label and _holds_sums(table, row, numbers, found))):
            break
        found[row] = True
    found[0] = not found[-1] and _label(table, 0, known)[0] and _holds_sums(table, 0, numbers, found)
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
    filled = [c for c in map(table.column, table.columns) if spell(c.cells[row]).strip() not in ("", "NaT")]
    if not filled or not isinstance(cell := filled[0].cells[row], str):
        return "", False
    label = cell.strip()
    value = label.lower() in NO_NUMBER or is_number(label) or readings(label)
    if value or label in known.get(filled[0].name, ()) or np.count_nonzero(filled[0].cells == cell) > 1:
        return "", False
    return label, len(filled) == 1 < len(table.columns)


def _holds_sums(table: Table, row: int, numbers: Sequence[str], aside: Mask) -> bool:
    """Whether the row's first number, and one more if it has any, is the sum of five or more others."""
    others = ~aside & (np.arange(len(table)) != row)
    columns = (parse_numbers(c)[0] for c in map(table.column, numbers) if is_number(spell(c.cells[row])))
    sums = (abs(np.nansum(c[others]) / c[row] - 1) < 1e-3 and (c[others] > 0).sum() > 4 for c in columns)
    with np.errstate(all="ignore"):
        return bool(next(sums, False) and (next(sums, True) or any(sums)))
