"""The kinds of feature, as the model file stores them, and how each turns a column into numbers."""

import math
import re
import sys
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from msgspec import Struct, structs

from intframe.contract import Array, Indices, Mask
from intframe.data.column import Column, finite, parse_numbers, read_numbers
from intframe.data.dates import FIRST_YEAR, read_dates
from intframe.data.notation import MISSING, NO_NUMBER, parse_number, spell_short
from intframe.data.table import Table

_FAR = 0.5
"""A value is far outside the training range when it is beyond it by more than this share of its length."""

_ENDS = {"lower": "upper", "min": "max", "low": "high", "lb": "ub", "lo": "hi"}
"""The words in the names of the two columns of a box."""

_END = f"(?P<end>(?P<word>{'|'.join(_ENDS)})(?:[-_. ]?bound)?)"
_NAMES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<stem>.*)[-_. ](?i:{_END})",
        rf"(?i:{_END})(?:[-_. ]|(?<=[a-z])(?=[A-Z]))(?P<stem>.+)",
        rf"(?P<stem>.*[a-z\d])(?=[A-Z])(?i:{_END})",
    )
]
"""The name of a lower end: size_min, then min_size or MinSize, then sizeMin."""


class Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="kind"):
    """A part of the model file."""


class Measure(Record, frozen=True):
    """A column that becomes one number.

    Attributes
    ----------
    fill
        What stands in for a missing value.
    low, high
        The training range, rounded outwards.
    """

    column: str
    fill: float
    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low <= self.fill <= self.high:
            raise ValueError(f"the range of column {self.column!r} does not hold its fill")

    @property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names."""
        return (self.column,)

    @property
    def usual(self) -> tuple[float, float]:
        """The values that are not far outside the training range."""
        margin = _FAR * self.high - _FAR * self.low
        return self.low - margin, self.high + margin

    def rounded(self) -> Self:
        """With the range rounded outwards to two digits of its length, so that it gives no row's value."""
        if self.low == self.high:
            return self
        low, high = Decimal(repr(self.low)), Decimal(repr(self.high))
        step = Decimal(10) ** ((high - low).adjusted() - 1)
        ends = float(math.floor(low / step) * step), float(math.ceil(high / step) * step)
        return structs.replace(
            self, low=max(ends[0], -sys.float_info.max), high=min(ends[1], sys.float_info.max)
        )

    def span(self, low: float, high: float) -> str:
        """A range of values, for a message."""
        return f"{low:g} to {high:g}"


class Number(Measure, frozen=True, tag="number"):
    """A column of numbers."""

    def read(self, column: Column) -> Array:
        """(n,) the numbers, NaN where missing."""
        return finite(column, read_numbers(column))


class Date(Measure, frozen=True, tag="date"):
    """A column of dates, as days since 1970.

    Attributes
    ----------
    day_first
        The training file's order, if it had one.
    first_year
        The earliest year that the 70 of 13-Feb-70 may stand for.
    """

    day_first: bool | None = None
    first_year: int = FIRST_YEAR

    def read(self, column: Column) -> Array:
        """(n,) the days, NaN where missing."""
        return read_dates(column, self.day_first, self.first_year)

    def span(self, low: float, high: float) -> str:
        """A range of days, for a message."""
        days = np.clip([low, high], -1e9, 1e9).astype(np.int64)
        return " to ".join(map(str, days.astype("datetime64[D]")))


class Category(Record, frozen=True, dict=True, tag="category"):
    """A column of categories, each with a feature that is 1 or 0.

    A missing or unknown category is encoded as `shares`, the weighted share of each in training, so a
    linear model gives it the average of their predictions. `reference` is the level, if the user chose one,
    that a table of estimates states the others against.
    """

    column: str
    values: tuple[str, ...]
    shares: tuple[float, ...]
    reference: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.values) == len(self.shares) or not all(0 <= share <= 1 for share in self.shares):
            raise ValueError(f"column {self.column!r} needs one share for each category")
        if self.reference not in (None, *self.values):
            raise ValueError(f"the reference of column {self.column!r} is none of its categories")

    @property
    def baseline(self) -> str:
        """The reference level: the one chosen, or else the first, as R has it. Codes go by their value."""
        first = (
            min(self.values, key=lambda value: parse_number(value, ".") or 0)
            if self.coded
            else self.values[0]
        )
        return self.reference or first

    @cached_property
    def coded(self) -> bool:
        """Whether the categories are numbers."""
        return all(parse_number(value, ".") is not None for value in self.values)

    def absent(self, column: Column) -> Mask:
        """(n,) the rows in which the column is missing. Among codes, `NA` is missing too."""
        return column.absent(NO_NUMBER if self.coded else MISSING)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names."""
        return tuple(f"{self.column}={value}" for value in self.values)

    @property
    def low(self) -> float:
        """The least value of each of its features in training."""
        return float(len(self.values) == 1)

    @property
    def high(self) -> float:
        """The greatest value of each of its features in training."""
        return 1.0


class Box(Record, frozen=True, tag="box"):
    """Two columns that are the ends of an interval."""

    name: str
    lower: Number | Date
    upper: Number | Date

    @property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names."""
        return (self.name,)


Single = Number | Date | Category
Feature = Single | Box


def singles(features: Sequence[Feature]) -> list[Single]:
    """One record for each column that the features read."""
    return [one for f in features for one in ((f.lower, f.upper) if isinstance(f, Box) else (f,))]


def spans(features: Sequence[Feature]) -> list[slice]:
    """Each feature's columns in the encoded matrix."""
    edges = accumulate((len(feature.names) for feature in features), initial=0)
    return [slice(*ends) for ends in pairwise(edges)]


def match(words: Sequence[str], known: Sequence[str]) -> Indices:
    """Each word's position in `known`, or -1. Failing an exact match, 1.0 finds 1 and TRUE finds True."""
    exact, by_meaning = _positions(tuple(known))
    return np.array(
        [exact[word] if word in exact else by_meaning.get(meaning(word), -1) for word in words], np.intp
    )


@lru_cache(maxsize=256)
def _positions(known: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """Each value's position by its text, and by its meaning, which is -1 if several share that."""
    by_meaning: dict[str, int] = {}
    for position, meant in enumerate(map(meaning, known)):
        by_meaning[meant] = -1 if meant in by_meaning else position
    return {value: position for position, value in enumerate(known)}, by_meaning


def meaning(word: str) -> str:
    """One spelling for words that programs write in several ways."""
    number = parse_number(word, ".")
    if number is not None and abs(number) < 2**53:
        return spell_short(number)
    return word.capitalize() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word)


def box_pairs(table: Table) -> list[tuple[str, str, str]]:
    """The name of each box in the table, and its lower and upper column."""
    pairs, taken = [], set[str]()
    for lower in table.columns:
        for found in filter(None, (pattern.fullmatch(lower) for pattern in _NAMES)):
            other = lower[: found.start("word")] + _ENDS[found["word"].lower()] + lower[found.end("word") :]
            upper = next(iter(table.matches(other)), None)
            if upper is None or not taken.isdisjoint((lower, upper)):
                continue
            # low_income and high_income are two quantities, which shows in rows that have them crossed.
            if found["end"].lower() in ("low", "lower", "lo") and not lower.endswith("_" + found["end"]):
                least, most = (parse_numbers(table.column(name))[0] for name in (lower, upper))
                if (least > most).sum() > 0.05 * len(table):
                    continue
            pairs.append((found["stem"], lower, upper))
            taken |= {lower, upper}
    return pairs


def join_boxes(features: Sequence[Single], table: Table) -> tuple[Feature, ...]:
    """The features, with each pair like `size_lower` and `size_upper` as one box."""
    measures = {feature.column: feature for feature in features if not isinstance(feature, Category)}
    joined: dict[str, Feature] = {feature.column: feature for feature in features}
    for stem, lower, upper in box_pairs(table):
        if lower in measures and upper in measures:
            joined[lower] = Box(stem, measures[lower], measures[upper])
            del joined[upper]
    return tuple(joined.values())
