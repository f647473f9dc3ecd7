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
from intframe.contract.errors import first_few
from intframe.data import notation as written
from intframe.data.notation import NO_NUMBER, Notation, decimal_shown, is_number, parse_number, spell

Cells = NDArray[Any]
"""(n,) text, numbers, dates, or objects where these are mixed."""

_CONTAINERS = {dict, list, set, tuple, complex, np.ndarray}
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
_THOUSANDS = re.compile(r"[$£¥₹(]|,000$|^-?\d{3}$|\d\d,")
"""What shows, between commas, that a comma groups thousands: money, or values like 950 and 12,500."""
_USUAL_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,})|-9")
"""The usual codes for "missing": nines, and those that surveys put beside them."""
SKIP_ADVICE = ". For lines of units or notes, pass --skip-rows or --skip-footer"
_DATES = "Write dates as YYYY-MM-DD" + either("", ", or pass --dates day-first or --dates month-first")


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
    def texts(self) -> NDArray[np.object_]:
        """(n,) each row's text."""
        return np.array(self.words, object)[self.codes]

    @property
    def codes(self) -> Indices:
        """(n,) the position in `words` of each row's text."""
        return self._distinct[1]

    @cached_property
    def _distinct(self) -> tuple[list[str], Indices]:
        if self.cells.dtype.kind in "fiubM":
            values, positions = np.unique(self.cells, return_inverse=True)
            values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
            return [spell(value) for value in values.tolist()], positions
        cells = self.cells.tolist()
        types: set[type] = {str} if self.cells.dtype.kind == "T" else set(map(type, cells))
        for kind in types & _CONTAINERS:
            found = f"holds a {kind.__name__} in {self.where([type(cell) is kind for cell in cells])}"
            rule = "each cell of that argument must be a string, a number or a date"
            raise CellTypeError(f"Column {self.name!r} {found}, but {rule}.")
        cells = cells if types <= {str, type(None)} else list(map(spell, cells))
        words: dict[str, int] = {}
        codes = {text: words.setdefault((text or "").strip(), len(words)) for text in dict.fromkeys(cells)}
        return list(words), np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))

    def present_words(self, spellings: frozenset[str] = NO_NUMBER) -> list[str]:
        """The different texts that do not spell "missing"."""
        return [word for word in self.words if word.lower() not in spellings and word not in self.notation.na]

    def absent(self, spellings: frozenset[str] = NO_NUMBER) -> Mask:
        """(n,) the cells that spell "missing"."""
        present = set(self.present_words(spellings))
        return np.array([word not in present for word in self.words], bool)[self.codes]

    def where(self, rows: Mask | list[bool]) -> str:
        """The marked rows, in words."""
        return name_places(self.place_word, np.unique(self.places[rows]))

    def quote(self, rows: Mask) -> str:
        """The first marked cell, for a message."""
        return quoted(spell(self.cells[int(rows.argmax())]).strip())

    def refuse(self, rows: Mask, advice: str, fault: str = "") -> None:
        """Refuse the marked cells, if there are any. The first is quoted, unless `fault` describes them."""
        if np.count_nonzero(rows):
            fault = fault or f"has {self.quote(rows)}"
            raise InputError(f"Column {self.name!r} {fault} in {self.where(rows)}. {advice}.")

    def refuse_strays(self, strays: Mask, kind: str) -> None:
        """Refuse the marked cells, which should each be `kind`."""
        if np.count_nonzero(strays):
            flags = either("", f" or pass --na {self.quote(strays)}{SKIP_ADVICE}")
            advice = f"Correct it. If it means missing, blank it{flags}"
            if strays.all() and len(self.words) > 1:
                advice = "Every row has such a text. Check that it is the right column, and how it is written"
            self.refuse(strays, advice, f"has {self.quote(strays)} where {kind} is expected,")

    def numbers(self) -> Array:
        """(n,) the numbers, NaN where missing. Anything else is refused."""
        values, strays = self.parsed
        self.refuse_strays(strays, "a number")
        return values

    def finite(self, values: Array) -> Array:
        """The values, unless one is infinite."""
        advice = "Only the ends of an interval target may be. Correct the value, or leave it missing"
        self.refuse(np.isinf(values), advice, "is infinite")
        return values

    @cached_property
    def parsed(self) -> tuple[Array, Mask]:
        """(n,) the numbers, NaN where there is none, and (n,) the cells that hold something else."""
        if self.plain is not None:
            return self.without_codes(self.plain), np.zeros(len(self.cells), bool)
        values, absent = self._written_numbers(), self.absent()
        return self.without_codes(np.where(absent, np.nan, values)), np.isnan(values) & ~absent

    def without_codes(self, values: Array) -> Array:
        """(n,) the values, with NaN for the numbers that the user declared to mean "missing"."""
        for text in self.notation.na:
            if (code := parse_number(text, decimal_shown(text) or self._mark or ".")) is not None:
                with np.errstate(over="ignore"):  # A value in single precision is only near the code.
                    single = float(np.float32(code)) if code != round(code, 0) or abs(code) > 2**53 else code
                values = np.where((values == code) | (values == single), np.nan, values)
        return values

    @property
    def _mark(self) -> str | None:
        """The decimal mark, if it is stated or settled."""
        return self.notation.decimal or self.notation.decimals.get(self.name)

    @cached_property
    def plain(self) -> Array | None:
        """(n,) the numbers by a fast cast, or None if there is grouping, a currency or an unclear mark."""
        cells, kind = self.cells, self.cells.dtype.kind
        if kind in "fiub" or (kind == "O" and set(map(type, cells)) <= {float, int, bool, type(None)}):
            return cells.astype(np.float64, copy=False)
        if kind != "T" or not any(map(is_number, cells[:20])):
            return None
        mark = self._mark or _commonest_mark(cells)
        # Python reads 1_000 as a number. Any comma but a decimal one fails the cast.
        if any((np.strings.find(cells, sign) >= 0).any() for sign in ("_" if mark == "." else "_.")):
            return None
        cells = np.strings.replace(cells, ",", ".") if mark == "," else cells
        filled, values = (cells != "") & (cells != "NA"), np.full(len(cells), np.nan)
        try:
            values[filled] = (cells if filled.all() else cells[filled]).astype(np.float64)
        except ValueError:
            return None
        self.notation.decimals.update({self.name: mark} if mark else {})
        return values

    def _written_numbers(self) -> Array:
        """(n,) truth values, durations in days, or numbers in any notation. NaN stands for any other cell."""
        words, codes, cells, present = self.words, self.codes, self.cells, self.present_words()
        if all(word.lower() in ("true", "false") for word in present):
            return np.array([word.lower() == "true" for word in words], np.float64)[codes]
        # Durations are written as pandas writes them. 12:30:00 alone is a time of day.
        with_days = (isinstance(cell, timedelta) or "day" in str(cell) for cell in cells)
        if all(map(_DURATION.fullmatch, present)) and any(with_days):
            parts = [each.groups("0") if each else [np.nan] * 4 for each in map(_DURATION.fullmatch, words)]
            return np.asarray(np.array(parts, float) @ [86_400, 3_600, 60, 1] / 86_400)[codes]
        # A cell that is a number already, as in a sheet, has no decimal mark.
        kinds = {kind for kind in set(map(type, cells.tolist())) if issubclass(kind, Real | Decimal)}
        typed = np.array([type(cell) in kinds for cell in cells]) if kinds else np.zeros(len(cells), bool)
        texts = list(compress(words, np.bincount(codes[~typed & ~self.absent()])))
        signs = sorted(set("".join(texts)) & set(written.CURRENCIES))
        if len(signs) > 1 and all(map(is_number, texts)):
            raise InputError(f"Column {self.name!r} mixes {' and '.join(signs)}. Convert it to one currency.")
        mark = self._settled_mark(texts)
        values = np.array([parse_number(word, mark) for word in words], np.float64)[codes]
        values[typed] = cells[typed].tolist()
        return values

    def _settled_mark(self, words: list[str]) -> str:
        """The decimal mark: as stated, as the column shows, or as the rest of the file suggests."""
        notation, marked = self.notation, [word for word in words if "." in word or "," in word]
        if not (doubtful := next(filter(is_number, marked), "")):
            return self._mark or "."
        mark = self._mark or _commonest_mark(marked) or notation.presume_decimal(doubtful)
        if mark is None and not (notation.separator == "," and any(map(_THOUSANDS.search, words))):
            point, comma = (spell(parse_number(doubtful, mark)) for mark in ".,")
            remedy = either("Write it so that it reads one way", "Pass --decimal . or --decimal , for it")
            found = f"That is {point} with a decimal point and {comma} with a decimal comma"
            self.refuse(self.texts == doubtful, f"{found}. {remedy}")
        return notation.decimals.setdefault(self.name, mark or ".")

    def holds_words(self) -> bool:
        """Whether the cells are mostly words. True and False are words."""
        values, strays = self.parsed
        numbers = self.cells[~np.isnan(values)]
        truths = any(str(cell).strip().lower() in ("true", "false") for cell in numbers[:1])
        return bool(self.categorical or truths or strays.sum() > len(numbers))

    def holds_dates(self) -> bool:
        """Whether most of the cells that are filled have the shape of a date."""
        if self.cells.dtype.kind == "M" or self.plain is not None:
            return self.plain is None
        shaped = np.array([any(written.date_readings(word)) for word in self.words], bool)
        return bool(2 * shaped[self.codes].sum() > (~self.absent()).sum())

    def dates(self, trained: bool | None = None, first_year: int = written.FIRST_YEAR) -> Array:
        """(n,) days since 1970, NaN where missing. `trained` is whether the day came first in training.

        The order of day and month is as stated, as in training, or as dates like 13/02/2024 show.
        """
        if self.cells.dtype.kind == "M":
            return np.asarray((self.cells.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
        both = chain.from_iterable(written.date_readings(word, first_year) for word in self.words)
        readings, absent, notation = np.fromiter(both, object).reshape(-1, 2).T, self.absent(), self.notation
        differ, order = readings[0] != readings[1], notation.day_firsts.get(self.name, notation.day_first)
        if differ.any():
            if order is None and trained is None:
                lacking = (differ & (readings == "")).sum(axis=1)
                self.refuse(differ[self.codes] & ~lacking.any(), f"Its day and month are ambiguous. {_DATES}")
                order = bool(lacking[0] >= lacking[1])
            order = notation.day_firsts[self.name] = bool(trained if order is None else order)
            against = (differ & (readings[int(order)] == ""))[self.codes]
            self.refuse(against, f"The column's dates are {'day' if order else 'month'}-first. {_DATES}")
        days = [written.parse_date(text) if text else np.nan for text in readings[int(bool(order))]]
        values = np.where(absent, np.nan, np.array(days, float)[self.codes])
        self.refuse_strays(np.isnan(values) & ~absent, "a date")
        return values

    @np.errstate(all="ignore")
    def refuse_codes(self, values: Array, ends: Sequence[float] = ()) -> None:
        """Refuse a code for "missing" among ten values or more. `ends` are their extremes, if known."""
        known = values if ends else values[np.isfinite(values)]
        low, high = ends or [float(extreme.reduce(known, initial=np.nan)) for extreme in (np.fmin, np.fmax)]
        # Any but a usual code leaves the middle fifth of the range empty. A sample spares most sorts.
        sample, whole = values[:: len(values) // 1_000 + 1], low.is_integer() or high.is_integer()
        apart = whole and not (abs(sample - low / 2 - high / 2) < high / 10 - low / 10).any()
        if len(values) >= 10 and (apart or _is_usual(low) or _is_usual(high)):
            for code in _codes(values) if _codes(np.append(sample, [low, high] * 3)) else ():
                self._refuse_code(values, code, "its other values")

    def refuse_new_codes(self, values: Array, far: Mask) -> None:
        """Refuse a usual code among the values that are `far` from the training range.

        One row cannot show whether a large value is real, so only negative codes count.
        """
        for code in filter(_is_usual, np.unique(values[far & (values < -9)]).tolist()):
            self._refuse_code(values, code, "its training range")

    def _refuse_code(self, values: Array, code: float, others: str) -> None:
        text = written.spell_short(code)
        if {code, float(text)}.isdisjoint(self.notation.not_na):
            missing = either("replace it with NaN", f"pass --na {text}")
            real = either(f"fit with not_na=[{text}]", f"pass --not-na {text}")
            advice = f"That is far from {others} and looks like a code for missing. If it is, {missing}"
            self.refuse(values == code, f"{advice}. If it is a real value, {real}", f"has {text}")


def quoted(text: str) -> str:
    """A user's text, shortened and with control characters escaped, for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return first_few(list(map(quoted, names)), 12)


def _commonest_mark(words: Sequence[str] | Cells) -> str | None:
    """The decimal mark that most of a sample of the words show beyond doubt, if any does."""
    sample = [word.strip() for word in words[:: len(words) // 500 + 1] if "." in word or "," in word]
    votes = Counter(map(decimal_shown, sample))
    return "," if votes[","] > votes["."] else "." if votes["."] else None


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
    return abs(value) >= 9 and bool(_USUAL_CODE.fullmatch(written.spell_short(value)))
