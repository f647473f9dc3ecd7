"""A column's cells as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import compress
from numbers import Real

import numpy as np

from intframe.contract import Array, InputError, Mask, either
from intframe.data.files.column import Column
from intframe.data.files.notation import (
    CURRENCIES,
    NO_NUMBER,
    decimal_shown,
    is_number,
    parse_number,
    spell_number,
)

_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[$£¥₹(]|,000$|^-?\d{3}$|\d\d,")
"""What shows, between commas, that a comma groups thousands: money, or values like 950 and 12,500."""
_VOTERS = 1_000
"""How many of a column's different numbers have a say in its decimal mark."""


def read_numbers(column: Column) -> Array:
    """(n,) the numbers, NaN where missing. Anything else is refused."""
    values, strays = parse_numbers(column)
    column.refuse_strays(strays, "a number")
    return values


def finite(column: Column, values: Array) -> Array:
    """The values, unless one is infinite."""
    infinite = np.isinf(values)
    if np.count_nonzero(infinite):
        raise InputError(
            f"Column {column.name!r} is infinite in {column.where(infinite)}. Only the ends of an interval "
            "target may be. Correct the value, or leave it missing."
        )
    return values


def parse_numbers(column: Column) -> tuple[Array, Mask]:
    """(n,) the numbers, NaN where there is none, and (n,) the cells that hold something else."""
    values = plain_numbers(column)
    values, strays = _written_numbers(column) if values is None else (values, np.zeros(len(values), bool))
    return without_codes(column, values), strays


def without_codes(column: Column, values: Array) -> Array:
    """(n,) the values, with NaN for the numbers that the user declared to mean "missing"."""
    for text in column.notation.na:
        code = parse_number(text, decimal_shown(text) or column.notation.settled(column.name) or ".")
        if code is not None:
            with np.errstate(over="ignore"):  # What passed through single precision is only near the code.
                single = float(np.float32(code)) if code != round(code, 0) or abs(code) > 2**53 else code
            values = np.where((values == code) | (values == single), np.nan, values)
    return values


def plain_numbers(column: Column) -> Array | None:
    """The quick way, for a column without grouping, signs of currency or doubt about its decimal mark."""
    cells, notation = column.cells, column.notation
    if cells.dtype.kind in "fiub":
        return cells.astype(np.float64, copy=False)
    if cells.dtype.kind == "O" and set(map(type, cells)) <= {float, int, bool, type(None)}:
        return cells.astype(np.float64)
    if cells.dtype.kind != "T" or not any(map(is_number, cells[:20])):
        return None
    # Python reads 1_000 as a number. Where the mark is known to be a point, any comma fails the cast below.
    sought = "_" if notation.settled(column.name) == "." else ".,_"
    having = {mark: np.flatnonzero(np.strings.find(cells, mark) >= 0) for mark in sought}
    marks = [mark for mark, rows in having.items() if len(rows)]
    if marks and marks != [notation.settled(column.name) or _vote(cells[having[marks[0]][:20]].tolist())]:
        return None
    cells = np.strings.replace(cells, ",", ".") if marks == [","] else cells
    filled = (cells != "") & (cells != "NA")
    values = np.full(len(cells), np.nan)
    try:
        values[filled] = (cells if filled.all() else cells[filled]).astype(np.float64)
    except ValueError:
        return None
    if marks:
        notation.decimals[column.name] = marks[0]
    return values


def _written_numbers(column: Column) -> tuple[Array, Mask]:
    (words, codes), absent = column.distinct, column.absent_words(NO_NUMBER)
    if all(gone or word.lower() in ("true", "false") for word, gone in zip(words, absent, strict=True)):
        truths = np.where(absent, np.nan, [word.lower() == "true" for word in words])
        return truths[codes], np.zeros(len(codes), dtype=bool)
    if _holds_durations(column, absent):
        days = np.array([np.nan if gone else _days(word) for word, gone in zip(words, absent, strict=True)])
        return days[codes], np.zeros(len(codes), dtype=bool)
    typed = np.zeros(len(codes), dtype=bool)
    if column.cells.dtype.kind == "O":
        kinds = {kind for kind in set(map(type, column.cells)) if issubclass(kind, Real | Decimal)}
        typed = np.array([type(cell) in kinds for cell in column.cells], dtype=bool) if kinds else typed
    written = (np.bincount(codes[~typed], minlength=len(words)) > 0) & ~absent
    texts = [words[code] for code in np.flatnonzero(written)]
    signs = set("".join(texts)) & set(CURRENCIES)
    if len(signs) > 1 and all(map(is_number, texts)):
        raise InputError(
            f"Column {column.name!r} mixes {' and '.join(sorted(signs))}. Convert it to one currency."
        )
    mark = _decimal(column, texts)
    values = np.array([parse_number(word, mark) for word in words], dtype=np.float64)[codes]
    if typed.any():
        values[typed] = column.cells[typed].astype(np.float64)
    return np.where(absent[codes], np.nan, values), np.isnan(values) & ~absent[codes]


def _holds_durations(column: Column, absent: Mask) -> bool:
    """Whether the cells are durations, or written as pandas writes them. 12:30:00 alone is a time of day."""
    words = compress(column.distinct[0], ~absent)
    return all(map(_DURATION.fullmatch, words)) and any(
        isinstance(cell, timedelta) or "day" in str(cell) for cell in column.cells
    )


def _days(duration: str) -> float:
    days, hours, minutes, seconds = (float(part or 0) for part in _DURATION.findall(duration)[0])
    return (86_400 * days + 3_600 * hours + 60 * minutes + seconds) / 86_400


def _vote(words: Sequence[str]) -> str | None:
    """The decimal mark that most of the words show beyond doubt, if any does."""
    votes = Counter(decimal_shown(word.strip()) for word in words[:: len(words) // _VOTERS + 1])
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def _decimal(column: Column, words: list[str]) -> str:
    """The decimal mark: as stated, as the column shows, or as the rest of the file suggests."""
    notation = column.notation
    marked = [word for word in words if "." in word or "," in word]
    mark = notation.settled(column.name) or _vote(marked)
    doubtful = next(filter(is_number, marked), "")
    if mark is None and not doubtful:
        return "."
    mark = mark or notation.presume_decimal(doubtful)
    if mark is None and notation.separator == "," and any(map(_THOUSANDS.search, words)):
        mark = "."
    if mark is None:
        point, comma = (spell_number(parse_number(doubtful, mark) or 0.0) for mark in ".,")
        rows = column.distinct[1] == column.distinct[0].index(doubtful)
        raise InputError(
            f"Column {column.name!r} has {doubtful!r} in {column.where(rows)}, which is {point} with a "
            f"decimal point and {comma} with a decimal comma. "
            + either(
                "Write it so that it reads one way, or convert it to numbers.",
                "Pass --decimal . or --decimal ,",
            )
        )
    notation.decimals[column.name] = mark
    return mark
