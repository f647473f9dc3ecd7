"""One column of a table, and its cells as text or as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, either
from intframe.contract.dataset import name_places
from intframe.data.notation import (
    CURRENCIES,
    MISSING,
    NO_NUMBER,
    Notation,
    decimal_shown,
    is_number,
    parse_number,
    spell_number,
)

Cells = NDArray[Any]
"""(n,) text, numbers, dates, or objects where these are mixed."""

_CONTAINERS = {dict, list, set, tuple, complex, np.ndarray}

_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[$£¥₹(]|,000$|^-?\d{3}$|\d\d,")
"""What shows, between commas, that a comma groups thousands: money, or values like 950 and 12,500."""
_DECIMAL_SAMPLE = 1_000
"""How many of a column's different numbers are examined for its decimal mark."""


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text, a number nor a date."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, with what it takes to read them and to point at one.

    Attributes
    ----------
    categorical
        Whether the source itself declares the cells to be categories.
    """

    name: str
    cells: Cells
    places: Indices
    place_word: str
    notation: Notation
    categorical: bool = False

    @property
    def words(self) -> list[str]:
        """The different texts, without the spaces around them."""
        return self._distinct[0]

    @property
    def codes(self) -> Indices:
        """(n,) the position in `words` of each row's text."""
        return self._distinct[1]

    @property
    def texts(self) -> NDArray[np.object_]:
        """(n,) each row's text."""
        return np.array(self.words, dtype=object)[self.codes]

    @cached_property
    def _distinct(self) -> tuple[list[str], Indices]:
        if self.cells.dtype.kind in "fiubM":
            values, positions = np.unique(self.cells, return_inverse=True)
            values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
            return [spell(value) for value in values.tolist()], positions
        texts = self.cells.tolist()
        types: set[type] = {str} if self.cells.dtype.kind == "T" else set(map(type, texts))
        if types == {str, type(None)}:
            texts = [text or "" for text in texts]
        elif types != {str}:
            if types & _CONTAINERS:
                rows = np.array([type(cell) in _CONTAINERS for cell in texts])
                raise CellTypeError(
                    f"Column {self.name!r} holds a {type(texts[rows.argmax()]).__name__} in "
                    f"{self.where(rows)}, but each cell of that argument must be a string, a number or a "
                    "date."
                )
            texts = [spell(cell) for cell in texts]
        words: dict[str, int] = {}
        codes = {text: words.setdefault(text.strip(), len(words)) for text in dict.fromkeys(texts)}
        return list(words), np.fromiter(map(codes.__getitem__, texts), np.intp, len(texts))

    def absent_words(self, spellings: frozenset[str] = MISSING) -> Mask:
        """Which of the different texts spell "missing"."""
        own = self.notation.na
        return np.array([word.lower() in spellings or word in own for word in self.words], dtype=bool)

    def absent(self, spellings: frozenset[str] = MISSING) -> Mask:
        """(n,) the cells that spell "missing"."""
        return self.absent_words(spellings)[self.codes]

    def present_words(self, spellings: frozenset[str] = NO_NUMBER) -> list[str]:
        """The different texts that do not spell "missing"."""
        return list(compress(self.words, ~self.absent_words(spellings)))

    def refuse(self, rows: Mask, why: str) -> None:
        """Refuse the marked cells, if there are any. `why` completes a sentence that quotes the first."""
        if np.count_nonzero(rows):
            raise InputError(f"Column {self.name!r} has {self.quote(rows)} in {self.where(rows)}, {why}.")

    def refuse_strays(self, strays: Mask, kind: str) -> None:
        """Refuse the marked cells, which should each be `kind`."""
        if not np.count_nonzero(strays):
            return
        if strays.all() and len(self.words) > 1:
            raise InputError(
                f"Column {self.name!r} has {self.quote(strays)} where {kind} is expected, and every other "
                "row has such a text too. Check that it is the right column, and how it is written."
            )
        value, layout = self.quote(strays), self.advice_on_layout(strays)
        flags = either("", f" or pass --na {value}{'. ' * bool(layout)}{layout}")
        raise InputError(
            f"Column {self.name!r} has {value} where {kind} is expected, in {self.where(strays)}. "
            f"Correct it. If it means missing, blank it{flags}."
        )

    def advice_on_layout(self, strays: Mask) -> str:
        """The flag that passes over the marked cells, if they are just the first or the last few rows."""
        rows = np.flatnonzero(strays)
        if rows[-1] < 3 and rows[-1] == len(rows) - 1:
            count = self.places[rows[-1]] - self.places[0] + 1
            return f"If it is no data, but units for instance, pass --skip-rows {count}"
        if rows[0] >= max(len(strays) - 5, 3):
            count = self.places[-1] - self.places[rows[0]] + 1
            return f"If it is a total or a note, pass --skip-footer {count}"
        return ""

    def where(self, rows: Mask) -> str:
        """The marked rows, in words."""
        return name_places(self.place_word, np.unique(self.places[rows]))

    def quote(self, rows: Mask) -> str:
        """The first marked cell, for a message."""
        return quoted(spell(self.cells[int(rows.argmax())]).strip())


def spell(cell: object) -> str:
    """A cell of any type as text, which is blank if the cell is missing."""
    if isinstance(cell, float | np.floating):
        return spell_number(float(cell))
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def quoted(text: str) -> str:
    """A user's text, shortened and with control characters escaped, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(quoted, names[:12])) + more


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
    """(n,) the numbers by a fast cast, or None if there is grouping, a currency or an unclear mark."""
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
    if marks and marks != [
        notation.settled(column.name) or _commonest_mark(cells[having[marks[0]][:20]].tolist())
    ]:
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
    words, codes, absent = column.words, column.codes, column.absent_words(NO_NUMBER)
    present = column.present_words()
    if all(word.lower() in ("true", "false") for word in present):
        truths = np.where(absent, np.nan, [word.lower() == "true" for word in words])
        return truths[codes], np.zeros(len(codes), dtype=bool)
    # Durations are written as pandas writes them. 12:30:00 alone is a time of day.
    if all(map(_DURATION.fullmatch, present)) and any(
        isinstance(cell, timedelta) or "day" in str(cell) for cell in column.cells
    ):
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


def _days(duration: str) -> float:
    days, hours, minutes, seconds = (float(part or 0) for part in _DURATION.findall(duration)[0])
    return (86_400 * days + 3_600 * hours + 60 * minutes + seconds) / 86_400


def _commonest_mark(words: Sequence[str]) -> str | None:
    """The decimal mark that most of the words show beyond doubt, if any does."""
    votes = Counter(decimal_shown(word.strip()) for word in words[:: len(words) // _DECIMAL_SAMPLE + 1])
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def _decimal(column: Column, words: list[str]) -> str:
    """The decimal mark: as stated, as the column shows, or as the rest of the file suggests."""
    notation = column.notation
    marked = [word for word in words if "." in word or "," in word]
    mark = notation.settled(column.name) or _commonest_mark(marked)
    doubtful = next(filter(is_number, marked), "")
    if mark is None and not doubtful:
        return "."
    mark = mark or notation.presume_decimal(doubtful)
    if mark is None and notation.separator == "," and any(map(_THOUSANDS.search, words)):
        mark = "."
    if mark is None:
        point, comma = (spell_number(parse_number(doubtful, mark) or 0.0) for mark in ".,")
        remedy = either(
            "Write it so that it reads one way, or convert it to numbers.", "Pass --decimal . or --decimal ,"
        )
        raise InputError(
            f"Column {column.name!r} has {doubtful!r} in {column.where(column.texts == doubtful)}, which is "
            f"{point} with a decimal point and {comma} with a decimal comma. {remedy}"
        )
    notation.decimals[column.name] = mark
    return mark
