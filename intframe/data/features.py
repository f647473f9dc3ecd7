"""The kinds of feature, as the model file stores them, and how they turn columns into numbers.

Each feature reads one of the user's columns, or two for a box, and becomes a run of encoded features.
`spans` says which.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Self, TypeVar

import numpy as np
from msgspec import Struct, structs

from intframe.contract import Array, Dataset, Indices, Mask
from intframe.contract.errors import note_rows
from intframe.data.column import Column, listed
from intframe.data.notation import FIRST_YEAR, MISSING, NO_NUMBER, canonical, parse_number
from intframe.data.table import Table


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
        """The training range and half of its length on either side. Any other value is far outside it."""
        margin = self.high / 2 - self.low / 2
        return self.low - margin, self.high + margin

    def rounded(self) -> Self:
        """With the range rounded outwards to two digits of its length, so that it gives no row's value."""
        if self.low == self.high:
            return self
        low, high, largest = Decimal(repr(self.low)), Decimal(repr(self.high)), sys.float_info.max
        step = Decimal(10) ** ((high - low).adjusted() - 1)
        ends = float(math.floor(low / step) * step), float(math.ceil(high / step) * step)
        return structs.replace(self, low=max(ends[0], -largest), high=min(ends[1], largest))

    def read(self, column: Column) -> Array:
        """(n,) the numbers, NaN where missing."""
        return column.finite(column.numbers())

    def absent(self, column: Column) -> Mask:
        """(n,) the rows in which the column is missing."""
        return np.isnan(self.read(column))

    def encode(self, column: Column, out: Array, gaps: Mask, _unknown: Mask) -> None:
        """Write the values in (n, 1) `out`, and mark in (n, 1) `gaps` those that are filled in."""
        out[:, 0] = values = self.read(column)
        least, most = self.usual
        if np.count_nonzero((least <= values) & (values <= most)) < len(values):
            far, missing = (values < least) | (values > most), np.isnan(values)
            column.refuse_new_codes(values, far)
            trouble = f"values far outside its training range, {self._range()}, so the model extrapolates"
            _count(self.column, "far", trouble, far)
            _count(self.column, "missing", "missing values, filled in", missing)
            out[missing], gaps[missing] = self.fill, True

    def _range(self) -> str:
        return f"{self.low:g} to {self.high:g}"


class Number(Measure, frozen=True, tag="number"):
    """A column of numbers."""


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
        return column.dates(self.day_first, self.first_year)

    def _range(self) -> str:
        days = np.clip([self.low, self.high], -1e9, 1e9).astype(np.int64)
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
        if not 0 < len(self.values) == len(self.shares) or self.reference not in (None, *self.values):
            raise ValueError(f"the shares or reference of {self.column!r} do not fit its categories")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The encoded features' names."""
        return tuple(f"{self.column}={value}" for value in self.values)

    @cached_property
    def coded(self) -> bool:
        """Whether the categories are numbers."""
        return all(parse_number(value, ".") is not None for value in self.values)

    @property
    def baseline(self) -> str:
        """The reference level: the one chosen, or else the first, as R has it. Codes go by their value."""
        ordered = sorted(self.values, key=lambda v: parse_number(v, ".") or 0) if self.coded else self.values
        return self.reference or ordered[0]

    def absent(self, column: Column) -> Mask:
        """(n,) the rows in which the column is missing. Among codes, `NA` is missing too."""
        return column.absent(NO_NUMBER if self.coded else MISSING)

    def encode(self, column: Column, out: Array, gaps: Mask, unknown: Mask) -> None:
        """Write in (n, categories) `out`, which holds zeros, and mark the rows filled in and the unknown."""
        positions = match(column.words, self.values)[column.codes]
        out[np.arange(len(out)), positions], filled = 1.0, positions < 0
        if np.count_nonzero(filled):
            new = filled & ~self.absent(column)
            out[filled], gaps[filled], unknown[new] = self.shares, True, True
            _count(self.column, "missing", "missing values, filled in", filled & ~new)
            if examples := listed([column.words[code] for code in np.unique(column.codes[new])[:5]]):
                examples = column.notation.unknowns.setdefault(self.column, examples)
                _count(self.column, "unknown", f"unknown categories, such as {examples}, filled in", new)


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
_Kind = TypeVar("_Kind", bound=Feature)


def singles(features: Sequence[Feature]) -> list[Single]:
    """One record for each column that the features read."""
    return [one for f in features for one in ((f.lower, f.upper) if isinstance(f, Box) else (f,))]


def spans(features: Sequence[_Kind]) -> list[tuple[_Kind, slice]]:
    """Each feature with its run of encoded features."""
    edges = list(accumulate([len(feature.names) for feature in features], initial=0))
    return list(zip(features, map(slice, edges, edges[1:]), strict=True))


def with_features(
    rows: Dataset, table: Table, features: Sequence[Feature], boxed: bool, new: bool
) -> Dataset:
    """The rows with their `features`, `gaps` and `unknown`, and their `radii` if the model is `boxed`.

    In `new` rows, a box that is missing may be anything seen in training.
    """
    columns = singles(features)
    if (matrix := _ready_matrix(table, columns)) is None:
        matrix = np.zeros((len(table), sum(len(one.names) for one in columns)))
        gaps, unknown = np.zeros((2, *matrix.shape), dtype=bool)
        for one, own in spans(columns):
            one.encode(table.column(one.column), matrix[:, own], gaps[:, own], unknown[:, own])
        if gaps.any():
            rows = replace(rows, gaps=gaps, unknown=unknown if unknown.any() else rows.unknown)
    rows = replace(rows, features=matrix)
    if len(columns) > len(features):
        rows = _with_boxes(rows, table, features)
    elif boxed:
        rows = replace(rows, radii=np.zeros(matrix.shape))
    if boxed and new and len(rows.gaps):
        _widen_gaps(rows, features)
    return rows


def _ready_matrix(table: Table, columns: Sequence[Single]) -> Array | None:
    """The table's own matrix, if it is exactly these columns, and has no gap and no value far out."""
    numbers = {one.column: one.usual for one in columns if isinstance(one, Number)}
    if len(numbers) < len(columns) or table.notation.na or not table.is_finite_matrix(numbers):
        return None
    (low, high), (least, most) = table.ranges, np.array(list(numbers.values())).T
    return table.matrix if ((least <= low) & (high <= most)).all() else None


def _with_boxes(rows: Dataset, table: Table, features: Sequence[Feature]) -> Dataset:
    """The rows with the two ends of each box turned into a centre and a radius."""
    paired = np.array([isinstance(feature, Box) for feature in features for _ in feature.names])
    last = np.cumsum(1 + paired) - 1
    lower, upper = rows.features.take(last - paired, axis=1), rows.features.take(last, axis=1)
    if len(rows.gaps):  # An end that was filled in never crosses the other.
        no_lower, no_upper = rows.gaps[:, last - paired], rows.gaps[:, last]
        np.minimum(lower, upper, out=lower, where=no_lower)
        np.maximum(lower, upper, out=upper, where=no_upper)
        unknown = rows.unknown[:, last] if len(rows.unknown) else rows.unknown
        rows = replace(rows, gaps=no_lower | no_upper, unknown=unknown)
    radii = (upper - lower) / 2
    for box, own in spans(features) if (radii < 0).any() else ():
        if isinstance(box, Box):
            table.refuse_crossed(box.lower.column, box.upper.column, radii[:, own.start] < 0)
    return replace(rows, features=lower + radii, radii=radii)


def _widen_gaps(rows: Dataset, features: Sequence[Feature]) -> None:
    """Grow the rows' radii so that a box around what was filled in holds the whole training range."""
    for feature, own in spans(features):
        measures = [one for one in singles([feature]) if isinstance(one, Measure)]
        low = min((one.low for one in measures), default=len(feature.names) == 1)
        high, cells = max((one.high for one in measures), default=1), (rows.gaps[:, own.start], own)
        filled = rows.features[cells]
        rows.radii[cells] = np.maximum.reduce([rows.radii[cells], filled - low, high - filled])


def _count(column: str, kind: str, trouble: str, rows: Mask) -> None:
    note_rows(f"Column {column!r} has {trouble}", int(rows.sum()), about=(kind, column))


def match(words: Sequence[str], known: Sequence[str]) -> Indices:
    """Each word's position in `known`, or -1. Failing an exact match, 1.0 finds 1 and TRUE finds True."""
    exact, alike = _positions(tuple(known))
    return np.array([exact[word] if word in exact else alike.get(canonical(word), -1) for word in words], int)


@lru_cache(maxsize=256)
def _positions(known: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
    """Each value's position by its text, and by its canonical spelling, which is -1 if several share that."""
    alike: dict[str, int] = {}
    for position, spelled in enumerate(map(canonical, known)):
        alike[spelled] = -1 if spelled in alike else position
    return {value: position for position, value in enumerate(known)}, alike
