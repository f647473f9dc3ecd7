"""What kind of feature each column of a training table is."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.limits import check_categories, check_size
from intframe.contract.notes import note
from intframe.data.checks import refuse_codes
from intframe.data.column import Column, finite, listed, parse_numbers, quoted
from intframe.data.dates import holds_dates, read_dates, refuse_split_century
from intframe.data.encoding import column_ranges
from intframe.data.features import Category, Date, Number, Single, match, meaning
from intframe.data.notation import NO_NUMBER
from intframe.data.roles import Roles
from intframe.data.table import Table

_FEW_NUMBERS = 12
"""Among words, up to this many different numbers are categories too, as in 1, 2, 3, more."""

_MANY_CATEGORIES = 100
_MEDIAN_ROWS = 1_000
_WHOLE = re.compile(r"-?\d+(\.0)?")
_CODE = re.compile(r"0\d{3,}")
_KEY = re.compile(r"(.*[\W_])?(id|idx|rowid)|id[\W_].*|_*(index|row[\W_]?names?|unnamed: 0(\.\d+)?|level_0)")
"""The names of ids, in lower case."""
_COUNTER = re.compile(
    r"#|(.*[\W_])?(row|obs|observation|record|serial|case|index|no|nr|num|number|rownum)\.?"
)
"""Names that are those of ids only if the numbers are about consecutive."""
_WITH_UNIT = re.compile(
    r"[-+]?(?:0|[1-9][\d,]*)(?:\.\d+)? ?([a-zµ°][a-zµ²³/]{0,7}|°[CF]|(?<= )[A-Z][A-Za-z]{0,3})"
)
_QUANTITY = re.compile(r"[^\w\s]{0,2} ?\d+(?:[.,]\d+)? ?\D{0,8}")


class _UselessColumnError(Exception):
    """A column is no feature. The arguments are the kind of warning, the reason, and how to keep it."""


def learn_features(table: Table, roles: Roles, weights: Array) -> tuple[list[Single], dict[str, Mask]]:
    """The features, and each one's (n,) gaps, which are left out for one matrix of finite numbers."""
    names = roles.offered(table.columns)
    if len(table.columns) == table.appended and not roles.intercept_only:
        raise InputError(
            f"X has 0 feature(s) (shape=({len(table)}, 0)) while a minimum of 1 is required. "
            f"For a model without any, give {setting('intercept_only', True)}."
        )
    check_size(len(table), dict.fromkeys(names, 1))
    references = roles.references(table)
    matrix = None if references else table.matrix_of(names)
    numbers = None if matrix is None else _learn_matrix(matrix, names, weights)
    if numbers and matrix is not None:
        for number, values in zip(numbers, matrix.T, strict=True):
            refuse_codes(table.column(number.column), values, (number.low, number.high))
        return list(numbers), {}
    features, gaps, left_out = [], {}, []
    for name in names:
        named, column = name in (*roles.features, *references, roles.around), table.column(name)
        if name in table.index and not named:
            continue
        try:
            if name in table.untitled and not named:
                raise _UselessColumnError("untitled", "has no name in the header", " To use it, name it.")
            column = replace(column, categorical=True) if name in references else column
            feature, gaps[name] = _learn_feature(column, weights, named)
            features.append(_with_reference(feature, references.get(name)))
        except _UselessColumnError as useless:
            kind, reason, remedy = useless.args
            left_out.append(f"Column {name!r} {reason}, and was left out.{remedy}")
            note(left_out[-1], about=(kind, name))
    if not features and (names or not (roles.ignore or roles.intercept_only)):
        reasons = (
            " ".join(left_out[:3])
            or f"For a model without any, give {setting('intercept_only', True)}. {table.hint()}"
        )
        raise InputError(f"No column is left to use as a feature. {reasons}".strip())
    return features, gaps


def _learn_feature(column: Column, weights: Array, named: bool) -> tuple[Single, Mask]:
    """The column as a feature and (n,) its gaps. An identifier is kept if the user `named` it."""
    if not column.categorical and not _holds_codes(column):
        values, strays = parse_numbers(column)
        # A single value among many rows has no slope, and the model would store it as the fill.
        if not strays.any() and np.count_nonzero(~np.isnan(values)) <= (len(values) >= 20):
            but = "" if np.isnan(values).all() else " but for one row"
            raise _UselessColumnError("empty", f"is empty{but}", "")
        if not (named or strays.any()) and _numbers_the_rows(column.name, values):
            remedy = f" To use it, name it in {setting('features')}."
            raise _UselessColumnError("identifier", "numbers the rows", remedy)
        if strays.any() and holds_dates(column):
            refuse_split_century(column, values := read_dates(column))
            order = column.notation.day_firsts.get(column.name)
            return Date(column.name, *_summary(values, weights), order), np.isnan(values)
        if not strays.any() or _meant_as_numbers(column, values, strays):
            column.refuse_strays(strays, "a number")
            refuse_codes(column, finite(column, values))
            return Number(column.name, *_summary(values, weights)), np.isnan(values)
    return _learn_category(column, weights, named)


def _numbers_the_rows(name: str, values: Array) -> bool:
    """Whether the column is named like an id, and holds a different whole number in each row."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (_KEY.fullmatch(words) or _COUNTER.fullmatch(words)):
        return False
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values)) == len(values) >= 6 and (values == values.round()).all()
    return bool(distinct and (_KEY.fullmatch(words) or np.ptp(values) < 2 * len(values)))


def _with_reference(feature: Single, level: str | None) -> Single:
    if level is None or not isinstance(feature, Category):
        return feature
    position = match([level], feature.values)[0]
    if position < 0:
        raise InputError(
            f"Column {feature.column!r} has no category {quoted(level)} to be its reference. "
            f"Choose one of {listed(feature.values)}."
        )
    return structs.replace(feature, reference=feature.values[position])


def _holds_codes(column: Column) -> bool:
    """Whether the cells are digits of one length with leading zeros, as postcodes and serial numbers are."""
    if column.cells.dtype.kind not in "TUO" or not all(
        isinstance(cell, str) and len(cell.strip()) >= 4 and cell.strip().isdigit()
        for cell in column.cells[:20]
        if cell is not None and cell != ""
    ):
        return False
    words = [word for word in column.words if word]
    return (
        len(set(map(len, words))) == 1 and all(map(str.isdigit, words)) and any(map(_CODE.fullmatch, words))
    )


def _meant_as_numbers(column: Column, values: Array, strays: Mask) -> bool:
    """Whether the words in a column of numbers and words are mistakes rather than categories."""
    numbers = values[~np.isnan(values)]
    if not len(numbers):
        return False
    words = np.unique(column.codes[strays])
    if len(np.unique(numbers)) > max(_FEW_NUMBERS, len(words)):
        return True
    recurring = strays.sum() >= max(3 * len(words), 0.1 * len(values))
    worded = any(letter.isalnum() for code in words for letter in column.words[code])
    return bool(len(numbers) >= strays.sum() and not (recurring and worded))


def _summary(values: Array, weights: Array) -> tuple[float, float, float]:
    present = ~np.isnan(values)
    values, weights = values[present], weights[present]
    return _central_mean(values, weights), float(values.min()), float(values.max())


def _learn_category(column: Column, weights: Array, named: bool) -> tuple[Single, Mask]:
    words, codes, gaps = column.words, column.codes, column.absent()
    given = [word for word in words if word.lower() not in NO_NUMBER]
    if column.categorical and given and all(map(_WHOLE.fullmatch, given)):
        # Codes that passed through floats are written 1.0, and their gaps NA.
        words, gaps = [word.removesuffix(".0") for word in words], column.absent(NO_NUMBER)
    elif column.categorical and not any(isinstance(cell, str) for cell in column.cells[~gaps][:1]):
        words = list(map(meaning, words))
    totals = np.bincount(codes[~gaps], weights[~gaps], minlength=len(words))
    merged: dict[str, float] = defaultdict(float)
    for code in np.flatnonzero(totals):
        merged[unicodedata.normalize("NFC", words[code])] += float(totals[code])
    values, filled, total = tuple(sorted(merged)), int((~gaps).sum()), math.fsum(merged.values())
    if not values:
        raise _UselessColumnError("empty", "is empty", "")
    if not (named or column.categorical):
        _refuse_quantities(column, values)
        if len(values) >= max(0.9 * filled, 6) or len(values) > max(filled / 2, 50):
            reason = f"looks like an identifier, with {len(values):,} different texts in {filled:,} rows"
            remedy = f" To use it, name it in {setting('categorical')} or {setting('features')}."
            raise _UselessColumnError("identifier", reason, remedy)
    check_categories(
        column.name, len(values), f"Merge the rare ones, or leave it out{either('', ' (--ignore)')}."
    )
    if not column.categorical:
        _note_odd_categories(column.name, values)
    return Category(column.name, values, tuple(merged[value] / total for value in values)), gaps


def _refuse_quantities(column: Column, values: tuple[str, ...]) -> None:
    """Refuse many different numbers with a unit, which would be lost as categories or as identifiers."""
    units = [found[1] for found in map(_WITH_UNIT.fullmatch, values) if found]
    if len(units) > max(_FEW_NUMBERS, 0.9 * len(values)) and len(set(units)) <= 2:
        raise InputError(
            f"Column {column.name!r} has numbers with a unit, such as {quoted(values[-1])}. Write plain "
            f"numbers, name it in {setting('categorical')}, or leave it out{either('', ' (--ignore)')}."
        )


def _note_odd_categories(name: str, values: tuple[str, ...]) -> None:
    quantities = [value for value in values if _QUANTITY.fullmatch(value)]
    if len(quantities) > 1 and 2 * len(quantities) >= len(values):
        note(
            f"Column {name!r} was read as {len(values):,} categories, such as {quoted(values[0])} and "
            f"{quoted(values[-1])}. If it is a quantity, write plain numbers{either('', ', or see --na')}."
        )
    elif len(values) > _MANY_CATEGORIES:
        note(f"Column {name!r} has {len(values):,} categories, and each becomes a feature.")
    spellings: dict[str, str] = {}
    for value in values:
        alike = " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".,;")
        other = spellings.setdefault(alike, value)
        if other != value:
            note(f"Column {name!r} has both {quoted(other)} and {quoted(value)}, as two categories.")
            break


def _central_mean(values: Array, weights: Array) -> float:
    """The mean of the five or six values around the weighted median, which alone would be one row's value."""
    if weights.min() == weights.max():
        ordered, first, last = np.sort(values), (len(values) - 1) // 2, len(values) // 2
    else:
        order = np.lexsort((weights, values))
        ordered, below = values[order], np.cumsum(weights[order] / weights.max())
        first, last = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12])).tolist()
    central = ordered[max(min(first - 2, len(values) - 5), 0) : max(last + 3, 5)].tolist()
    return float(min(max(math.fsum(value / len(central) for value in central), central[0]), central[-1]))


def _learn_matrix(matrix: Array, names: Sequence[str], weights: Array) -> list[Number] | None:
    """A feature for each column, or None unless all values are finite.

    No training row needs the fills, so above 1,000 rows they come from an even sample of the rows.
    """
    low, high = column_ranges(matrix)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return None
    rows = np.linspace(0, len(matrix) - 1, min(len(matrix), _MEDIAN_ROWS)).astype(np.intp)
    fills = [_central_mean(values, weights[rows]) for values in matrix[rows].T]
    return [Number(*record) for record in zip(names, fills, low.tolist(), high.tolist(), strict=True)]
