"""The columns that are not features: target, weights, groups and times, and the rows that they rule out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, InputError, Mask, setting
from intframe.contract.dataset import Dataset
from intframe.contract.limits import check_categories
from intframe.contract.notes import note, note_rows
from intframe.data import checks, totals
from intframe.data.censoring import read_ends
from intframe.data.column import Cells, Column, finite, parse_numbers, read_numbers
from intframe.data.dates import holds_dates, read_dates
from intframe.data.features import match, meaning
from intframe.data.notation import MISSING, is_number, spell_number
from intframe.data.roles import Roles
from intframe.data.table import Table

ClassType = Literal["text", "integer", "float", "boolean"]
NO_CLASSES: tuple[tuple[str, ...], ClassType] = ((), "text")


def bare_rows(table: Table) -> Dataset:
    """Every row with its place and a weight of 1, and as yet nothing else."""
    ones = np.ones(len(table))
    return Dataset(np.empty((len(table), 0)), (), ones, table.places, place_word=table.place_word)


def weighted_rows(table: Table, roles: Roles, levels: Mapping[str, Sequence[str]]) -> Dataset:
    """The rows of data that have a positive weight, as yet without features. `levels` label no total."""
    if not len(table):
        raise InputError("The table has a header but no rows.")
    name = roles.weight
    found = totals.total_rows(table, [*roles.ends, *roles.offered(table.columns)], levels)
    if found.any():
        note(totals.described(table, found, kept=False))
        table = table.at(table.places[~found])
    weights = np.ones(len(table)) if name is None else _read_weights(table.column(name))
    if table.from_file:
        note_rows(f"Rows whose weight {name!r} is 0 were left out", int((weights == 0).sum()))
    return _take(replace(bare_rows(table), weights=weights, weighted=name is not None), weights > 0)


def _read_weights(column: Column) -> Array:
    weights = read_numbers(column)
    bad = ~((weights >= 0) & (weights < np.inf))
    if bad.any():
        raise InputError(
            f"The weight {column.name!r} is missing, negative or infinite in {column.where(bad)}. "
            "Give each row a weight of 0 or more."
        )
    if not weights.any():
        raise InputError(f"Every weight in {column.name!r} is zero. Give some rows a positive weight.")
    return weights


def with_ends(rows: Dataset, table: Table, roles: Roles) -> Dataset:
    """Those of the rows that have a point or interval target, with it."""
    lower, upper = read_ends(table, roles)
    for name, values in zip(roles.ends, (lower, upper), strict=False):
        checks.refuse_codes(table.column(name), values)
    if roles.target is not None:
        checks.refuse_possible_zeros(table.column(roles.target), lower)
    return _without(replace(rows, lower=lower, upper=upper), np.isnan(lower), roles)


def with_labels(
    rows: Dataset, table: Table, roles: Roles, classes: tuple[str, ...], kind: ClassType
) -> Dataset:
    """Those of the rows that have a class, with it."""
    column = table.column(roles.ends[0])
    labels, absent = _read_labels(column, classes, kind)
    unseen = (labels < 0) & ~absent
    note_rows(
        f"Column {column.name!r} has classes that the model has not seen, such as {column.quote(unseen)}",
        int(unseen.sum()),
    )
    return _without(replace(rows, labels=labels), absent, roles)


def _without(rows: Dataset, absent: Mask, roles: Roles) -> Dataset:
    target = " and ".join(map(repr, roles.ends))
    if absent.all():
        raise InputError(f"No row has a target: every value of {target} is blank or NaN.")
    note_rows(f"Rows without a target in {target} were left out", int(absent.sum()))
    return _take(rows, ~absent)


def whole_rows(rows: Dataset, gaps: dict[str, Mask], missing: str) -> Dataset:
    """The rows that lack no feature, where `missing` is "drop". Where it is "error", any other is refused."""
    whole, remedy = np.ones(len(rows), dtype=bool), setting("missing", "impute")
    for name, absent in gaps.items():
        if missing == "error" and absent.any():
            raise InputError(
                f"Column {name!r} is missing in {rows.where(absent)}. Fill it in, or give {remedy}."
            )
        note_rows(f"Rows that lack {name!r} were left out", int((absent & whole).sum()))
        whole &= ~absent
    if len(rows) and not whole.any():
        raise InputError(f"Every row lacks a feature. Give {remedy}, or leave out the emptiest columns.")
    return _take(rows, whole)


def _take(rows: Dataset, kept: Mask) -> Dataset:
    """The kept rows, with no copy if that is all of them."""
    return rows if kept.all() else rows.take(kept)


def with_groups(rows: Dataset, table: Table, name: str | None) -> Dataset:
    """The rows with a code for each group, in the order of their texts."""
    if name is None:
        return rows
    column = table.at(rows.places).column(name)
    _refuse_gaps(column, column.absent(), "group")
    return replace(rows, groups=np.array(column.words, dtype=object).argsort().argsort()[column.codes])


def with_context(
    rows: Dataset, table: Table, roles: Roles, day_first: bool | None, literal: Sequence[str]
) -> Dataset:
    """The rows with their times, given predictions and strata. The last two arguments are from training."""
    if roles.time is not None:
        column = table.column(roles.time)
        rows = replace(
            rows, times=read_dates(column, day_first) if holds_dates(column) else read_numbers(column)
        )
        _refuse_gaps(column, ~np.isfinite(rows.times), "time")
    if roles.around is not None:
        rows = replace(rows, around=read_numbers(table.column(roles.around)))
        _refuse_gaps(table.column(roles.around), ~np.isfinite(rows.around), "prediction")
    if roles.calibrate_by is not None:
        # A number is spelled one way in any source, and what is missing is blank.
        column = table.column(roles.calibrate_by)
        texts = np.array([word if word in literal else meaning(word) for word in column.words], dtype=object)
        rows = replace(rows, strata=np.where(column.absent_words(), "", texts)[column.codes])
    return rows


def literal_strata(table: Table, name: str | None) -> tuple[str, ...]:
    """The values that only their spelling tells from another, as 007 beside 7 and 1.10 beside 1.1."""
    if not name:
        return ()
    words = {word.removesuffix(".0") for word in table.column(name).words if is_number(word)}
    counts = Counter(map(meaning, words))
    return tuple(sorted(word for word in words if counts[meaning(word)] > 1 and word != meaning(word)))


def side_values(column: Column) -> Cells:
    """(n,) the numbers, NaN where missing, or if there are words the texts, blank where missing."""
    values, strays = parse_numbers(column)
    return np.where(column.absent(), "", column.texts) if strays.any() else values


def _refuse_gaps(column: Column, gaps: Mask, role: str) -> None:
    if gaps.any():
        raise InputError(f"The {role} {column.name!r} is missing in {column.where(gaps)}. Give each row one.")


def learn_classes(table: Table, roles: Roles) -> tuple[tuple[str, ...], ClassType]:
    """The classes as text, in the order in which numpy sorts their values, and their type.

    In a file 1 and 2 are numbers, unless written 01 and 02. From Python, text stays text.
    """
    if roles.target is None:
        raise InputError(f"A classifier needs one column of classes, not two ends. Give {setting('target')}.")
    column, from_file = table.column(roles.target), table.from_file
    values, strays = parse_numbers(column)
    words, present = column.words, ~np.isnan(values)
    first = column.cells[int(present.argmax())]
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in words)
    kind: ClassType
    if strays.any() or padded or (isinstance(first, str) and not from_file):
        kind, classes = "text", sorted(column.present_words(MISSING))
    elif str(first).strip().lower() in ("true", "false"):
        kind, classes = "boolean", [str(bool(value)) for value in np.unique(values[present])]
    elif (fractional := present & (finite(column, values) != np.round(values))).any():
        raise InputError(
            f"Unknown label type: column {column.name!r} is continuous ({column.quote(fractional)} in "
            f"{column.where(fractional)}), and a classifier needs classes. Use a regression method."
        )
    else:
        kind = "float" if isinstance(first, float | np.floating) and not from_file else "integer"
        codes, rows = np.unique(column.codes[present], return_index=True)
        spelled = zip((words[code] for code in codes), values[present][rows], strict=True)
        # A long integer has all its digits only in its text.
        classes = list(
            map(str, sorted({int(word if word.isdecimal() else value) for word, value in spelled}))
        )
    check_categories(column.name, len(classes), "A classifier needs classes: is this the right target?")
    return tuple(classes), kind


def class_values(classes: tuple[str, ...], kind: ClassType) -> NDArray[Any]:
    """(classes,) the classes in the type that they came in."""
    if kind == "text":
        return np.array(classes, dtype=object)
    if kind == "boolean":
        return np.array([name == "True" for name in classes])
    return np.array([float(name) if kind == "float" else int(name) for name in classes])


def _read_labels(column: Column, classes: tuple[str, ...], kind: ClassType) -> tuple[Indices, Mask]:
    """(n,) positions in `classes`, -1 for any other, and (n,) the rows that have no label."""
    labels = match(column.words, classes)[column.codes]
    if kind == "text":
        return labels, column.absent()
    values, strays = parse_numbers(column)
    other = (labels < 0) & ~np.isnan(values)
    if other.any():
        spelled = [spell_number(float(value)) for value in class_values(classes, kind)]
        labels[other] = match([spell_number(value) for value in values[other].tolist()], spelled)
    return labels, np.isnan(values) & ~strays
