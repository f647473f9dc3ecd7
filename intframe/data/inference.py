"""What kind of feature each column of a training table is."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import Array, InputError, either, setting
from intframe.contract.dataset import check_categories, check_size
from intframe.contract.errors import note
from intframe.data.column import Column, listed, quoted
from intframe.data.features import Box, Category, Date, Feature, Number, Single, match
from intframe.data.notation import MISSING, canonical, composed, loosely
from intframe.data.table import Roles, Table

_FEW_NUMBERS = 12
"""Among words, up to this many different numbers are categories too, as in 1, 2, 3, more."""

_KEY = re.compile(r"(.*[\W_])?(id|idx|rowid)|id[\W_].*|_*(index|row[\W_]?names?|unnamed: 0(\.\d+)?|level_0)")
"""The names of ids, in lower case."""
_COUNTER = re.compile(r"#|(.*[\W_])?(row(num)?|obs(ervation)?|record|serial|case|index|no|nr|num(ber)?)\.?")
"""Names that are those of ids only if the numbers are about consecutive."""
_MADE_UP = re.compile(r"X(\.\d+)?|V1|\.\.\.1|Column1")
"""What R and spreadsheets call a first column without a name, which may hold the numbers of the rows."""

_FIT_BYTES = 80
"""The memory that a fit with tuning takes for each number: nine copies, and one spare."""
_FEWER = f"Use fewer columns{either('', ' (--features, --ignore)')}, or fit on a sample of the rows."
_LEAVE_OUT = "leave it out" + either("", " (--ignore)")
_QUANTITY = re.compile(r"[^\w\s]{0,2} ?\d[\d.,]*(\D{0,9})")
"""A number with any unit, or with a letter as in 12A."""

_ENDS = {"lower": "upper", "min": "max", "low": "high", "lb": "ub", "lo": "hi"}
_END = f"(?i:(?P<end>(?P<word>{'|'.join(_ENDS)})(?:[-_. ]?bound)?))"
_LOWER_ENDS = (
    rf"(?P<stem>.*)[-_. ]{_END}",
    rf"{_END}(?:[-_. ]|(?<=[a-z])(?=[A-Z]))(?P<stem>.+)",
    rf"(?P<stem>.*[a-z\d])(?=[A-Z]){_END}",
)
"""The name of a box's lower end: size_min, then min_size or MinSize, then sizeMin."""


class _UselessColumnError(Exception):
    """A column is no feature. The arguments are the kind of warning, and the reason."""


def learn_features(table: Table, roles: Roles, weights: Array) -> list[Single]:
    """A feature for each useful column."""
    names, references = roles.offered(table.columns), roles.references(table)
    without = f"For a model without any, give {setting('intercept_only', True)}."
    if not table.width and not roles.intercept_only:
        empty = f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required."
        raise InputError(f"{empty} {without}")
    check_size("The features", len(table), len(names), _FEWER)
    unequal = weights if np.ptp(weights) else None
    if not (references or table.named or table.numbered) and table.is_finite_matrix(names):
        return _learn_matrix(table, unequal)
    features, left_out, named = [], [], {*roles.features, *references, roles.around}
    for name in (name for name in names if name in named or name not in table.index):
        column = replace(table.column(name), categorical=True) if name in references else table.column(name)
        try:
            if name in table.untitled and name not in named:
                raise _UselessColumnError("untitled", "has no name in the header")
            leading = name == table.columns[0] and len(names) > 1
            measure = _learn_measure(column, unequal, name in named, leading)
            features.append(measure or _learn_category(column, weights, name in named, references.get(name)))
        except _UselessColumnError as useless:
            kind, reason = useless.args
            remedy = "" if kind == "empty" else f" To use it, name it in {setting('features')}."
            left_out.append(f"Column {name!r} {reason}, and was left out.{remedy}")
            note(left_out[-1], about=(kind, name))
    if not features and (names or not (roles.ignore or roles.intercept_only)):
        reasons = " ".join(left_out[:3]) or without + table.hint
        raise InputError(f"No column is left to use as a feature. {reasons}")
    if (total := sum(len(one.names) for one in features)) > len(features):
        widest = max(features, key=lambda one: len(one.names))
        remedy = f"Column {widest.column!r} alone has {len(widest.names):,} categories: merge the rare ones."
        swollen = total > 10 * len(features)
        check_size("The features", len(table), total, f"{remedy} {_FEWER}", _FIT_BYTES if swollen else 0)
    return features


def _learn_matrix(table: Table, weights: Array | None) -> list[Single]:
    """A feature for each column of a finite array. No training row needs a fill, so a sample gives those."""
    rows = np.linspace(0, len(table) - 1, min(len(table), 1_000)).astype(np.intp)
    matrix, ranges = np.asarray(table.matrix), dict(zip(table.columns, table.ranges.T.tolist(), strict=False))
    for name, values in zip(ranges, matrix.T, strict=True):
        table.column(name).refuse_codes(values, ranges[name])
    fills = (_summary(sample, None if weights is None else weights[rows])[0] for sample in matrix[rows].T)
    return [Number(name, fill, *ranges[name]) for name, fill in zip(ranges, fills, strict=True)]


def _learn_measure(column: Column, weights: Array | None, named: bool, leading: bool) -> Single | None:
    """The column as numbers or dates. None if it holds categories.

    An identifier is kept if the user `named` it. A `leading` column is the first, and other features follow.
    """
    if column.categorical or _holds_codes(column):
        return None
    values, strays = column.parsed
    if strays.any() and column.holds_dates():
        fill, low, high = _summary(days := column.dates(), weights)
        if len(days) >= 10 and high - low > 90 * 365 and not re.search(r"\d{4}", column.quote(days == high)):
            column.refuse(days == high, "Its century is in doubt, so write the years in full")
        return Date(column.name, fill, low, high, column.notation.day_firsts.get(column.name))
    if strays.any() and not _meant_as_numbers(column):
        return None
    # A single value among many rows has no slope, and the model would store it as the fill.
    if (count := np.count_nonzero(~np.isnan(column.numbers()))) <= (len(values) >= 20):
        raise _UselessColumnError("empty", "is empty" + " but for one row" * count)
    if not named and _numbers_the_rows(column.name, values, leading):
        raise _UselessColumnError("identifier", "numbers the rows")
    fill, low, high = _summary(column.finite(values), weights)
    column.refuse_codes(values, (low, high))
    return Number(column.name, fill, low, high)


def _numbers_the_rows(name: str, values: Array, leading: bool) -> bool:
    """Whether the column is named like an id, and holds a different whole number in each row."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (_KEY.fullmatch(words) or _COUNTER.fullmatch(words) or (leading and _MADE_UP.fullmatch(name))):
        return False
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values)) == len(values) >= 6 and (values == values.round()).all()
    return bool(distinct and (_KEY.fullmatch(words) or np.ptp(values) < 2 * len(values)))


def _holds_codes(column: Column) -> bool:
    """Whether the cells are digits of one length with leading zeros, as postcodes and serial numbers are."""
    first = (cell for cell in column.cells[:20] if cell is not None and cell != "")
    if not all(isinstance(cell, str) and re.fullmatch(r"\d{4,}", cell.strip()) for cell in first):
        return False
    words = list(filter(None, column.words))
    return len(set(map(len, words))) == 1 and all(map(str.isdigit, words)) and min(words).startswith("0")


def _meant_as_numbers(column: Column) -> bool:
    """Whether the words in a column of numbers and words are mistakes rather than categories."""
    values, strays = column.parsed
    numbers, words = values[~np.isnan(values)], np.flatnonzero(np.bincount(column.codes[strays]))
    if len(np.unique(numbers)) > max(_FEW_NUMBERS, len(words)):
        return True
    recurring = strays.sum() >= max(3 * len(words), 0.1 * len(values))
    worded = any(letter.isalnum() for code in words for letter in column.words[code])
    return bool(len(numbers) >= strays.sum() and not (recurring and worded))


def _summary(values: Array, weights: Array | None) -> tuple[float, float, float]:
    """The fill, the least and the greatest of the values that are not NaN. Equal weights are given as None.

    The fill is the mean of the five or six values around the median, which alone would be one row's value.
    """
    ordered = np.sort(values)
    count = int(ordered.searchsorted(np.nan))
    first, last = (count - 1) // 2, count // 2
    if weights is not None:
        below = np.cumsum(weights[np.lexsort((weights, values))[:count]] / weights.max())
        first, last = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12])).tolist()
    central = ordered[max(min(first - 2, count - 5), 0) : min(max(last + 3, 5), count)].tolist()
    mean = math.fsum(value / len(central) for value in central)
    return min(max(mean, central[0]), central[-1]), float(ordered[0]), float(ordered[count - 1])


def _learn_category(column: Column, weights: Array, named: bool, level: str | None) -> Single:
    """The column as categories, with `level` as their reference if that is given."""
    words, gaps, given = column.words, column.absent(MISSING), column.present_words()
    if column.categorical and given and all(re.fullmatch(r"-?\d+(\.0)?", word) for word in given):
        # Codes that passed through floats are written 1.0, and their gaps NA.
        words, gaps = [word.removesuffix(".0") for word in words], column.absent()
    elif column.categorical and not isinstance(column.cells[gaps.argmin()], str):
        words = list(map(canonical, words))
    spelled, codes = np.unique(np.array(list(map(composed, words)), object), return_inverse=True)
    totals = np.bincount(codes[column.codes[~gaps]], weights[~gaps], minlength=len(spelled))
    if not (values := tuple(spelled[totals > 0].tolist())):
        raise _UselessColumnError("empty", "is empty")
    if not column.categorical:
        _check_words(column.name, values, int((~gaps).sum()), named)
    check_categories(column.name, len(values), f"Merge the rare ones, or {_LEAVE_OUT}.")
    if level is not None and (position := match([level], values)[0]) < 0:
        lacking = f"Column {column.name!r} has no category {quoted(level)} to be its reference"
        raise InputError(f"{lacking}. Choose one of {listed(values)}.")
    shares = tuple((totals[totals > 0] / math.fsum(totals)).tolist())
    return Category(column.name, values, shares, None if level is None else values[position])


def _check_words(name: str, values: tuple[str, ...], rows: int, named: bool) -> None:
    """Refuse many numbers with a unit, leave out texts that hardly recur, and warn of doubtful categories."""
    endings = [found[1] for found in map(_QUANTITY.fullmatch, values) if found]
    units = [ending for ending in endings if len(ending) > 1 or ending.islower()]
    if not named and len(units) > max(_FEW_NUMBERS, 0.9 * len(values)) and len(set(units)) <= 2:
        found = f"Column {name!r} has numbers with a unit, such as {quoted(values[-1])}"
        raise InputError(f"{found}. Drop the unit, name it in {setting('categorical')}, or {_LEAVE_OUT}.")
    if not named and (len(values) >= max(0.9 * rows, 6) or len(values) > max(rows / 2, 50)):
        raise _UselessColumnError("identifier", f"looks like an identifier, with {len(values):,} texts")
    if len(endings) >= max(len(values) / 2, 2):
        found = f"Column {name!r} was read as {len(values):,} categories, such as {listed(values[:2])}"
        note(f"{found}. If it is a quantity, write plain numbers{either('', ', or see --na')}.")
    spellings: dict[str, str] = {}
    for value in values:
        if (other := spellings.setdefault(loosely(value).rstrip(".,;"), value)) != value:
            note(f"Column {name!r} has both {quoted(other)} and {quoted(value)}, as two categories.")
            break


def box_pairs(table: Table) -> list[tuple[str, str, str]]:
    """The name of each box in the table, and its lower and upper column."""
    pairs, taken = [], set[str]()
    for lower in filter(re.compile(_END).search, table.columns):
        for found in filter(None, (re.fullmatch(pattern, lower) for pattern in _LOWER_ENDS)):
            other = lower[: found.start("word")] + _ENDS[found["word"].lower()] + lower[found.end("word") :]
            upper = next(iter(table.matches(other)), None)
            if upper is None or not taken.isdisjoint((lower, upper)):
                continue
            # low_income and high_income are two quantities, which shows in rows that have them crossed.
            if found["end"].lower() in ("low", "lower", "lo") and not lower.endswith("_" + found["end"]):
                least, most = (table.column(name).parsed[0] for name in (lower, upper))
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
