"""What kind of feature each column of a training table is."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from intframe.contract import Array, InputError, Mask, either, setting, weighted_median
from intframe.contract.limits import check_categories, check_size
from intframe.contract.notes import Notes
from intframe.io.column import Column, listed, quoted
from intframe.io.dates import holds_dates, read_dates
from intframe.io.notation import NO_NUMBER
from intframe.io.numerals import finite, parse_numbers
from intframe.io.roles import Roles
from intframe.io.table import Table
from intframe.preprocessing.features import ENDS, Box, Category, Date, Feature, Number, Single, match
from intframe.preprocessing.matrix import learn_numbers

_FEW_NUMBERS = 12
"""Among words, up to this many different numbers are categories too, as in 1, 2, 3, more."""

_MANY_CATEGORIES = 100
_WHOLE = re.compile(r"-?\d+(\.0)?")
_CODE = re.compile(r"0\d{3,}")
_QUANTITY = re.compile(r"[^\w\s]{0,2} ?\d+(?:[.,]\d+)? ?\D{0,8}")


def learn_features(
    table: Table, roles: Roles, weights: Array, notes: Notes
) -> tuple[list[Single], dict[str, Mask]]:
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
    numbers = None if matrix is None else learn_numbers(matrix, names, weights)
    if numbers:
        return list(numbers), {}
    features, gaps, remarks = [], {}, Notes()
    for name in names:
        named, column = name in (*roles.features, *references, roles.around), table.column(name)
        if name in table.untitled and not named:
            remarks.add(
                f"Column {name!r} has no name in the header, and was left out. To use it, name it.",
                about=("untitled", name),
            )
            continue
        if name in table.index and not named:
            continue
        learned = _learn_feature(
            replace(column, categorical=True) if name in references else column, weights, named, remarks
        )
        if learned:
            features.append(_with_reference(learned[0], references.get(name)))
            gaps[name] = learned[1]
    if not features and (names or not (roles.ignore or roles.intercept_only)):
        reasons = (
            " ".join(remarks)
            or f"For a model without any, give {setting('intercept_only', True)}. {table.hint()}"
        )
        raise InputError(f"No column is left to use as a feature. {reasons}".strip())
    notes.add(*remarks)
    return features, gaps


def _learn_feature(column: Column, weights: Array, insist: bool, notes: Notes) -> tuple[Single, Mask] | None:
    """The column as a feature and (n,) its gaps, or None if it is of no use. `insist` keeps identifiers."""
    if not column.categorical and not _holds_codes(column):
        values, strays = parse_numbers(column)
        if not strays.any() and np.isnan(values).all():
            notes.add(f"Column {column.name!r} is empty, and was left out.", about=("empty", column.name))
            return None
        if strays.any() and holds_dates(column):
            values = read_dates(column)
            order = column.notation.day_firsts.get(column.name)
            return Date(column.name, *_summary(values, weights), order), np.isnan(values)
        if not strays.any() or _meant_as_numbers(column, values, strays):
            column.refuse_strays(strays, "a number")
            return Number(column.name, *_summary(finite(column, values), weights)), np.isnan(values)
    return _learn_category(column, weights, insist, notes)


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
    words = [word for word in column.distinct[0] if word]
    return (
        len(set(map(len, words))) == 1 and all(map(str.isdigit, words)) and any(map(_CODE.fullmatch, words))
    )


def _meant_as_numbers(column: Column, values: Array, strays: Mask) -> bool:
    """Whether the words in a column of numbers and words are mistakes rather than categories."""
    numbers = values[~np.isnan(values)]
    if not len(numbers):
        return False
    words = np.unique(column.distinct[1][strays])
    if len(np.unique(numbers)) > max(_FEW_NUMBERS, len(words)):
        return True
    recurring = strays.sum() >= max(3 * len(words), 0.1 * len(values))
    worded = any(letter.isalnum() for code in words for letter in column.distinct[0][code])
    return bool(len(numbers) >= strays.sum() and not (recurring and worded))


def _summary(values: Array, weights: Array) -> tuple[float, float, float]:
    present = ~np.isnan(values)
    values, weights = values[present], weights[present]
    low, high = float(values.min()), float(values.max())
    return min(max(2 * weighted_median(values / 2, weights), low), high), low, high


def _learn_category(column: Column, weights: Array, insist: bool, notes: Notes) -> tuple[Single, Mask] | None:
    (words, codes), gaps = column.distinct, column.absent()
    given = [word for word in words if word.lower() not in NO_NUMBER]
    if column.categorical and given and all(map(_WHOLE.fullmatch, given)):
        # Codes that passed through floats are written 1.0, and their gaps NA.
        words, gaps = [word.removesuffix(".0") for word in words], column.absent(NO_NUMBER)
    totals = np.bincount(codes[~gaps], weights[~gaps], minlength=len(words))
    merged: dict[str, float] = defaultdict(float)
    for code in np.flatnonzero(totals):
        merged[unicodedata.normalize("NFC", words[code])] += float(totals[code])
    values, filled, total = tuple(sorted(merged)), int((~gaps).sum()), math.fsum(merged.values())
    if not values:
        notes.add(f"Column {column.name!r} is empty, and was left out.", about=("empty", column.name))
        return None
    identifies = len(values) >= max(0.9 * filled, 6) or len(values) > max(filled / 2, 50)
    if identifies and not (insist or column.categorical):
        notes.add(
            f"Column {column.name!r} looks like an identifier, with {len(values):,} different texts such as "
            f"{quoted(values[0])} in {filled:,} rows, and was left out. To use it, name it in "
            f"{setting('categorical')}{either('', ' or --features')}.",
            about=("identifier", column.name),
        )
        return None
    check_categories(
        column.name, len(values), f"Merge the rare ones, or leave it out{either('', ' (--ignore)')}."
    )
    if not column.categorical:
        _note_doubts(column.name, values, notes)
    return Category(column.name, values, tuple(merged[value] / total for value in values)), gaps


def _note_doubts(name: str, values: tuple[str, ...], notes: Notes) -> None:
    quantities = [value for value in values if _QUANTITY.fullmatch(value)]
    if len(quantities) > 1 and 2 * len(quantities) >= len(values):
        notes.add(
            f"Column {name!r} was read as {len(values):,} categories, such as {quoted(values[0])} and "
            f"{quoted(values[-1])}. If it is a quantity, write plain numbers{either('', ', or see --na')}."
        )
    elif len(values) > _MANY_CATEGORIES:
        notes.add(f"Column {name!r} has {len(values):,} categories, and each becomes a feature.")
    spellings: dict[str, str] = {}
    for value in values:
        alike = " ".join(unicodedata.normalize("NFKC", value).casefold().split()).rstrip(".,;")
        other = spellings.setdefault(alike, value)
        if other != value:
            notes.add(f"Column {name!r} has both {quoted(other)} and {quoted(value)}, as two categories.")
            break


def join_boxes(features: Sequence[Single]) -> tuple[Feature, ...]:
    """The features, with each pair like `size_lower` and `size_upper` as one box."""
    measures = {f.column.casefold(): f for f in features if not isinstance(f, Category)}
    joined: dict[str, Feature] = {feature.column: feature for feature in features}
    for lower in measures.values():
        stem, _, end = lower.column.rpartition("_")
        upper = measures.get(f"{stem}_{ENDS[end.lower()]}".casefold()) if end.lower() in ENDS else None
        if upper is not None:
            joined[lower.column] = Box(stem, lower, upper)
            del joined[upper.column]
    return tuple(joined.values())
