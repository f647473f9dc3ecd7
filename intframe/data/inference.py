"""What kind of feature each column of a training table is."""

import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np
from msgspec import structs

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.limits import check_categories, check_size
from intframe.contract.notes import Notes
from intframe.data.codes import refuse_codes
from intframe.data.features import Category, Date, Number, Single, match, meaning
from intframe.data.files.column import Column, finite, listed, parse_numbers, quoted
from intframe.data.files.dates import holds_dates, read_dates, refuse_split_century
from intframe.data.files.notation import NO_NUMBER
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table
from intframe.data.matrix import central_mean, learn_numbers

_FEW_NUMBERS = 12
"""Among words, up to this many different numbers are categories too, as in 1, 2, 3, more."""

_MANY_CATEGORIES = 100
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
    if numbers and matrix is not None:
        for number, values in zip(numbers, matrix.T, strict=True):
            refuse_codes(table.column(number.column), values, (number.low, number.high))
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
        # One value among many rows teaches nothing, and would be stored.
        if not strays.any() and np.count_nonzero(~np.isnan(values)) <= (len(values) >= 20):
            but = "" if np.isnan(values).all() else " but for one row"
            notes.add(
                f"Column {column.name!r} is empty{but}, and was left out.", about=("empty", column.name)
            )
            return None
        if not (insist or strays.any()) and _numbers_the_rows(column.name, values):
            _note_identifier(column.name, "numbers the rows", setting("features"), notes)
            return None
        if strays.any() and holds_dates(column):
            refuse_split_century(column, values := read_dates(column))
            order = column.notation.day_firsts.get(column.name)
            return Date(column.name, *_summary(values, weights), order), np.isnan(values)
        if not strays.any() or _meant_as_numbers(column, values, strays):
            column.refuse_strays(strays, "a number")
            refuse_codes(column, finite(column, values))
            return Number(column.name, *_summary(values, weights)), np.isnan(values)
    return _learn_category(column, weights, insist, notes)


def _numbers_the_rows(name: str, values: Array) -> bool:
    """Whether the column is named like an id, and holds a different whole number in each row."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if not (_KEY.fullmatch(words) or _COUNTER.fullmatch(words)):
        return False
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values)) == len(values) >= 6 and (values == values.round()).all()
    return bool(distinct and (_KEY.fullmatch(words) or np.ptp(values) < 2 * len(values)))


def _note_identifier(name: str, reason: str, remedy: str, notes: Notes) -> None:
    notes.add(
        f"Column {name!r} {reason}, and was left out. To use it, name it in {remedy}.",
        about=("identifier", name),
    )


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
    return central_mean(values, weights), float(values.min()), float(values.max())


def _learn_category(column: Column, weights: Array, insist: bool, notes: Notes) -> tuple[Single, Mask] | None:
    (words, codes), gaps = column.distinct, column.absent()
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
        notes.add(f"Column {column.name!r} is empty, and was left out.", about=("empty", column.name))
        return None
    identifies = len(values) >= max(0.9 * filled, 6) or len(values) > max(filled / 2, 50)
    if not (insist or column.categorical):
        _refuse_quantities(column, values)
    if identifies and not (insist or column.categorical):
        reason = f"looks like an identifier, with {len(values):,} different texts in {filled:,} rows"
        _note_identifier(column.name, reason, f"{setting('categorical')} or {setting('features')}", notes)
        return None
    check_categories(
        column.name, len(values), f"Merge the rare ones, or leave it out{either('', ' (--ignore)')}."
    )
    if not column.categorical:
        _note_doubts(column.name, values, notes)
    return Category(column.name, values, tuple(merged[value] / total for value in values)), gaps


def _refuse_quantities(column: Column, values: tuple[str, ...]) -> None:
    """Refuse many different numbers with a unit, which would be lost as categories or as identifiers."""
    units = [found[1] for found in map(_WITH_UNIT.fullmatch, values) if found]
    if len(units) > max(_FEW_NUMBERS, 0.9 * len(values)) and len(set(units)) <= 2:
        raise InputError(
            f"Column {column.name!r} has numbers with a unit, such as {quoted(values[-1])}. Write plain "
            f"numbers, name it in {setting('categorical')}, or leave it out{either('', ' (--ignore)')}."
        )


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
