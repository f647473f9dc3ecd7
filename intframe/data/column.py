"""One column of a table, and its cells as text, as numbers or as dates."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain, compress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, either
from intframe.contract.dataset import name_places
from intframe.data import notation as written
from intframe.data.notation import (
    MAYBE_ZERO,
    NO_NUMBER,
    Notation,
    decimal_shown,
    is_number,
    parse_number,
    spell,
    spell_short,
)

Cells = NDArray[Any]
"""(n,) text, numbers, dates, or objects where these are mixed."""

_CONTAINERS = {dict, list, set, tuple, complex, np.ndarray}
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[$£¥₹(]|,000$|^-?\d{3}$|\d\d,")
"""What shows, between commas, that a comma groups thousands: money, or values like 950 and 12,500."""
_ORDERS = ("month-first", "day-first")


class CellTypeError(InputError, TypeError):
    """A cell holds something that is neither text, a number nor a date."""


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, with what it takes to read them and to point at one.

    Attributes
    ----------
    categorical
        Whether the source or the user declares the cells to be categories.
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

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if it is stated or settled."""
        return self.notation.decimal or self.notation.decimals.get(self.name)

    @cached_property
    def _distinct(self) -> tuple[list[str], Indices]:
        if self.cells.dtype.kind in "fiubM":
            values, positions = np.unique(self.cells, return_inverse=True)
            values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
            return [spell(value) for value in values.tolist()], positions
        cells = self.cells.tolist()
        types: set[type] = {str} if self.cells.dtype.kind == "T" else set(map(type, cells))
        if types & _CONTAINERS:
            rows = np.array([type(cell) in _CONTAINERS for cell in cells])
            raise CellTypeError(
                f"Column {self.name!r} holds a {type(cells[rows.argmax()]).__name__} in {self.where(rows)}, "
                "but each cell of that argument must be a string, a number or a date."
            )
        if not types <= {str, type(None)}:
            cells = list(map(spell, cells))
        words: dict[str, int] = {}
        codes = {text: words.setdefault((text or "").strip(), len(words)) for text in dict.fromkeys(cells)}
        return list(words), np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))

    def absent_words(self, spellings: frozenset[str] = NO_NUMBER) -> Mask:
        """Which of the different texts spell "missing"."""
        own = self.notation.na
        return np.array([word.lower() in spellings or word in own for word in self.words], dtype=bool)

    def absent(self, spellings: frozenset[str] = NO_NUMBER) -> Mask:
        """(n,) the cells that spell "missing"."""
        return self.absent_words(spellings)[self.codes]

    def present_words(self, spellings: frozenset[str] = NO_NUMBER) -> list[str]:
        """The different texts that do not spell "missing"."""
        return list(compress(self.words, ~self.absent_words(spellings)))

    def refuse(self, rows: Mask, advice: str, fault: str = "") -> None:
        """Refuse the marked cells, if there are any. The first is quoted, unless `fault` describes them."""
        if np.count_nonzero(rows):
            fault = fault or f"has {self.quote(rows)}"
            raise InputError(f"Column {self.name!r} {fault} in {self.where(rows)}. {advice}.")

    def refuse_strays(self, strays: Mask, kind: str) -> None:
        """Refuse the marked cells, which should each be `kind`."""
        if np.count_nonzero(strays):
            flags = either("", f" or pass --na {self.quote(strays)}{self.advice_on_layout(strays)}")
            advice = f"Correct it. If it means missing, blank it{flags}"
            if strays.all() and len(self.words) > 1:
                advice = "Every row has such a text. Check that it is the right column, and how it is written"
            self.refuse(strays, advice, f"has {self.quote(strays)} where {kind} is expected,")

    def advice_on_layout(self, strays: Mask) -> str:
        """A sentence on the flag that skips the marked cells, if they are the first or the last few rows."""
        rows = np.flatnonzero(strays)
        if rows[-1] < 3 and rows[-1] == len(rows) - 1:
            count = self.places[rows[-1]] - self.places[0] + 1
            return f". If it is no data, but units for instance, pass --skip-rows {count}"
        if rows[0] >= max(len(strays) - 5, 3):
            count = self.places[-1] - self.places[rows[0]] + 1
            return f". If it is a total or a note, pass --skip-footer {count}"
        return ""

    def where(self, rows: Mask) -> str:
        """The marked rows, in words."""
        return name_places(self.place_word, np.unique(self.places[rows]))

    def quote(self, rows: Mask) -> str:
        """The first marked cell, for a message."""
        return quoted(spell(self.cells[int(rows.argmax())]).strip())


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
    advice = "Only the ends of an interval target may be. Correct the value, or leave it missing"
    column.refuse(np.isinf(values), advice, "is infinite")
    return values


def parse_numbers(column: Column) -> tuple[Array, Mask]:
    """(n,) the numbers, NaN where there is none, and (n,) the cells that hold something else."""
    values, strays = plain_numbers(column), np.zeros(len(column.cells), dtype=bool)
    if values is None:
        values, absent = _written_numbers(column), column.absent()
        values, strays = np.where(absent, np.nan, values), np.isnan(values) & ~absent
    return without_codes(column, values), strays


def without_codes(column: Column, values: Array) -> Array:
    """(n,) the values, with NaN for the numbers that the user declared to mean "missing"."""
    for text in column.notation.na:
        code = parse_number(text, decimal_shown(text) or column.decimal or ".")
        if code is not None:
            with np.errstate(over="ignore"):  # What passed through single precision is only near the code.
                single = float(np.float32(code)) if code != round(code, 0) or abs(code) > 2**53 else code
            values = np.where((values == code) | (values == single), np.nan, values)
    return values


def plain_numbers(column: Column) -> Array | None:
    """(n,) the numbers by a fast cast, or None if there is grouping, a currency or an unclear mark."""
    cells, kind = column.cells, column.cells.dtype.kind
    if kind in "fiub" or (kind == "O" and set(map(type, cells)) <= {float, int, bool, type(None)}):
        return cells.astype(np.float64, copy=False)
    if kind != "T" or not any(map(is_number, cells[:20])):
        return None
    # Python reads 1_000 as a number. Where the mark is known to be a point, any comma fails the cast below.
    sought = "_" if column.decimal == "." else ".,_"
    having = {mark: np.flatnonzero(np.strings.find(cells, mark) >= 0)[:20] for mark in sought}
    marks = [mark for mark, rows in having.items() if len(rows)]
    if marks and marks != [column.decimal or _commonest_mark(cells[having[marks[0]]].tolist())]:
        return None
    cells = np.strings.replace(cells, ",", ".") if marks == [","] else cells
    filled, values = (cells != "") & (cells != "NA"), np.full(len(cells), np.nan)
    try:
        values[filled] = (cells if filled.all() else cells[filled]).astype(np.float64)
    except ValueError:
        return None
    if marks:
        column.notation.decimals[column.name] = marks[0]
    return values


def _written_numbers(column: Column) -> Array:
    """(n,) truth values, durations in days, or numbers in any notation. NaN stands for any other cell."""
    words, codes, cells, present = column.words, column.codes, column.cells, column.present_words()
    if all(word.lower() in ("true", "false") for word in present):
        return np.array([word.lower() == "true" for word in words], np.float64)[codes]
    # Durations are written as pandas writes them. 12:30:00 alone is a time of day.
    with_days = (isinstance(cell, timedelta) or "day" in str(cell) for cell in cells)
    if all(map(_DURATION.fullmatch, present)) and any(with_days):
        return np.array(list(map(_duration, words)))[codes]
    # A cell that is a number already, as in a sheet, has no decimal mark.
    types = set(map(type, cells)) if cells.dtype.kind == "O" else set()
    kinds = {kind for kind in types if issubclass(kind, Real | Decimal)}
    typed = np.array([type(cell) in kinds for cell in cells]) if kinds else np.zeros(len(cells), dtype=bool)
    as_text = np.bincount(codes[~typed], minlength=len(words)) > 0
    texts = list(compress(words, as_text & ~column.absent_words()))
    signs = sorted(set("".join(texts)) & set(written.CURRENCIES))
    if len(signs) > 1 and all(map(is_number, texts)):
        raise InputError(f"Column {column.name!r} mixes {' and '.join(signs)}. Convert it to one currency.")
    mark = _decimal(column, texts)
    values = np.array([parse_number(word, mark) for word in words], dtype=np.float64)[codes]
    values[typed] = cells[typed].tolist()
    return values


def _duration(word: str) -> float:
    match = _DURATION.fullmatch(word)
    days, hours, minutes, seconds = map(float, match.groups("0")) if match else [np.nan] * 4
    return (86_400 * days + 3_600 * hours + 60 * minutes + seconds) / 86_400


def _commonest_mark(words: Sequence[str]) -> str | None:
    """The decimal mark that most of a sample of the words show beyond doubt, if any does."""
    votes = Counter(decimal_shown(word.strip()) for word in words[:: len(words) // 1_000 + 1])
    return "," if votes[","] > votes["."] else "." if votes["."] else None


def _decimal(column: Column, words: list[str]) -> str:
    """The decimal mark: as stated, as the column shows, or as the rest of the file suggests."""
    notation, marked = column.notation, [word for word in words if "." in word or "," in word]
    doubtful = next(filter(is_number, marked), "")
    if not doubtful:
        return column.decimal or "."
    mark = column.decimal or _commonest_mark(marked) or notation.presume_decimal(doubtful)
    if mark is None and not (notation.separator == "," and any(map(_THOUSANDS.search, words))):
        point, comma = (spell(parse_number(doubtful, mark)) for mark in ".,")
        remedy = either("Write it so that it reads one way", "Pass --decimal . or --decimal , to say which")
        found = f"That is {point} with a decimal point and {comma} with a decimal comma"
        column.refuse(column.texts == doubtful, f"{found}. {remedy}")
    return notation.decimals.setdefault(column.name, mark or ".")


def holds_dates(column: Column) -> bool:
    """Whether most of the cells that are filled have the shape of a date."""
    if column.cells.dtype.kind in "Mfiub":
        return column.cells.dtype.kind == "M"
    shaped = np.array([any(written.date_readings(word)) for word in column.words], dtype=bool)
    return bool(2 * shaped[column.codes].sum() > (~column.absent()).sum())


def read_dates(column: Column, day_first: bool | None = None, first_year: int = written.FIRST_YEAR) -> Array:
    """(n,) days since 1970, NaN where missing. `day_first` is the order in the training file."""
    if column.cells.dtype.kind == "M":
        elapsed = column.cells.astype("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(elapsed / np.timedelta64(1, "D"), dtype=np.float64)
    both = chain.from_iterable(written.date_readings(word, first_year) for word in column.words)
    readings, absent = np.fromiter(both, object).reshape(-1, 2).T, column.absent()
    chosen = readings[int(_day_first(column, readings, day_first))]
    days = np.array([written.parse_date(text) if text else np.nan for text in chosen], float)[column.codes]
    column.refuse_strays(np.isnan(days) & ~absent, "a date")
    return np.where(absent, np.nan, days)


def _day_first(column: Column, readings: Cells, trained: bool | None) -> bool:
    """The order of day and month: as stated, as in training, or as dates like 13/02/2024 show.

    `readings` is (2, words): each different text with its month first, and with its day first.
    """
    notation, differ, remedy = column.notation, readings[0] != readings[1], "Write the dates as YYYY-MM-DD"
    only = differ & (readings[::-1] == "")
    if trained is not None and notation.day_first is None:
        flag = either("", f", or pass --dates {_ORDERS[not trained]} if they are all in that order")
        against = only[int(not trained)][column.codes]
        column.refuse(against, f"The column was {_ORDERS[trained]} in training. {remedy}{flag}")
    order = notation.day_firsts.get(column.name, notation.day_first)
    if order is None and differ.any():
        order = bool(only[1].sum() >= only[0].sum()) if only.any() else trained
    if order is None:
        flag = either("", ", pass --dates day-first or --dates month-first, or --ignore the column")
        column.refuse(differ[column.codes], f"Its day and month are ambiguous. {remedy}{flag}")
        return False
    return notation.day_firsts.setdefault(column.name, order)


_USUAL_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,})|-9")
"""The usual codes: nines, and those that surveys put beside them."""


@np.errstate(all="ignore")
def refuse_codes(column: Column, values: Array, ends: Sequence[float] = ()) -> None:
    """Refuse a code among (n,) values, if there are ten. `ends` are the least and the greatest, if known."""
    low, high = ends or [
        float(f.reduce(values[np.isfinite(values)], initial=np.nan)) for f in (np.fmin, np.fmax)
    ]
    sample, fifth = values[:: len(values) // 1_000 + 1], high / 5 - low / 5
    # Any but a usual code leaves the middle fifth of the range empty. The sample spares most columns a sort.
    apart = (low.is_integer() or high.is_integer()) and not (
        abs(sample - low - 2.5 * fifth) < fifth / 2
    ).any()
    if len(values) >= 10 and (apart or _is_usual(low) or _is_usual(high)):
        for code in _codes(values) if _codes(np.append(sample, [low, high] * 3)) else ():
            _refuse(column, values, code, "its other values")


def refuse_new_codes(column: Column, values: Array, far: Mask) -> None:
    """Refuse a usual code among the values that are `far` from the training range.

    One row cannot show whether a large value is real, so only negative codes count.
    """
    for code in filter(_is_usual, np.unique(values[far & (values < -9)]).tolist()):
        _refuse(column, values, code, "its training range")


def refuse_possible_zeros(column: Column, values: Array) -> None:
    """Refuse a target in which many cells are a dash or "none", unless it writes its zeros as 0."""
    many = max(0.1 * len(values), 3)
    if np.isnan(values).sum() >= many and not (values == 0).any():
        marked = column.absent(MAYBE_ZERO) & ~column.absent(frozenset())
        if marked.sum() >= many:
            flag = either("", f" or pass --na {column.quote(marked)}")
            column.refuse(marked, f"That often means 0. If so, write 0. If it means missing, blank it{flag}")


def _codes(values: Array) -> list[float]:
    """The values that are far from the rest, and are either usual codes or whole numbers that recur."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    usual = sorted(filter(_is_usual, map(float, {*distinct[:3], *distinct[-3:]})))
    rest = distinct[~np.isin(distinct, usual)]
    if len(rest) < 2:
        return []
    found = [code for code in usual if _gap(code, rest) > (3 if 0 < code < 100 else 1.5)]
    found += [code for code in usual if code <= -98 and rest[0] >= 0]
    if found and np.mean([spell(value).endswith("9") for value in rest[:20].tolist()]) > 0.5:
        found = [code for code in found if code < 0]  # Prices end in nines too.
    for end, others in ((0, distinct[1:]), (-1, distinct[:-1])):
        value = float(distinct[end])
        recurs = counts[end] >= 3 and len(others) >= 10 and value != 0 and value.is_integer()
        # A top code or a heavy tail can be ten times as far out as the rest reach.
        if recurs and _gap(value, others) > (1.5 if value < 0 else 20):
            found.append(value)
    return found


def _gap(value: float, others: Array) -> float:
    """How far the value lies outside the sorted `others`, in units of their range."""
    low, high = float(others[0]), float(others[-1])
    return max(low - value, value - high) / (high - low)


def _is_usual(value: float) -> bool:
    return abs(value) >= 9 and bool(_USUAL_CODE.fullmatch(spell_short(value)))


def _refuse(column: Column, values: Array, code: float, others: str) -> None:
    """Refuse the code, unless the user has declared it real."""
    text = spell_short(code)
    if {code, float(text)}.isdisjoint(column.notation.not_na):
        missing = either("replace it with NaN", f"pass --na {text}")
        real = either(f"fit with not_na=[{text}]", f"pass --not-na {text}")
        advice = f"That is far from {others} and looks like a code for missing. If it is, {missing}"
        column.refuse(values == code, f"{advice}. If it is a real value, {real}", f"has {text}")
