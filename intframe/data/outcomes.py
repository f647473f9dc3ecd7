"""The rows of a table that are data, with their targets, weights, groups and times."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Dataset, InputError, Mask, either, setting
from intframe.contract.dataset import MAX_COPIES, check_categories
from intframe.contract.notes import note_rows
from intframe.data import notation
from intframe.data.censoring import read_ends
from intframe.data.column import Cells, Column
from intframe.data.features import Feature, match, singles
from intframe.data.notation import MISSING, canonical, is_number, spell
from intframe.data.table import Roles, Table
from intframe.data.totals import Levels, total_rows

ClassType = Literal["text", "integer", "float", "boolean"]

_MERGED_COPIES = 100_000
"""About so many rows are added where the counts are too large to repeat, and a copy stands for several."""


def bare_rows(table: Table) -> Dataset:
    """Every row with its place and a weight of 1, and as yet nothing else."""
    count = len(table)
    return Dataset(np.empty((count, 0)), (), np.ones(count), table.places, place_word=table.place_word)


def weighted_rows(table: Table, roles: Roles, levels: Levels) -> Dataset:
    """The rows of data with a positive weight, each as often as its count says, as yet without features.

    `levels` label no total.
    """
    if not len(table):
        raise InputError("The table has a header but no rows.")
    rows = _take(bare_rows(table), ~total_rows(table, [*roles.ends, *roles.offered(table.columns)], levels))
    if roles.count is not None:
        rows = _repeated(rows, table.at(rows.places).column(roles.count))
    if roles.weight is None:
        return rows
    weights = _amounts(column := table.at(rows.places).column(roles.weight), "weight")
    note_rows(f"Rows whose weight {column.name!r} is 0 were left out", table.from_file * (weights == 0).sum())
    return _take(replace(rows, weights=rows.weights * weights, weighted=True), weights > 0)


def _amounts(column: Column, what: str) -> Array:
    """(n,) weights or counts."""
    values, advice = column.numbers(), f"Give each row a {what} of 0 or more"
    column.refuse(~((values >= 0) & (values < np.inf)), advice, "is missing, negative or infinite")
    if not values.any():
        raise InputError(f"Every {what} in {column.name!r} is zero. Give some rows a positive {what}.")
    return values


def _repeated(rows: Dataset, column: Column) -> Dataset:
    """The table that the counts stand for, so that every later step gives the result of that table."""
    counts = _amounts(column, "count")
    advice = f"A count is a whole number. For shares, give {setting('sample_weight')}"
    column.refuse((counts != np.floor(counts)) | (counts >= 2**53), advice)
    total = counts.sum()
    most = 1 if total <= len(rows) + MAX_COPIES else np.ceil(total / (len(rows) + _MERGED_COPIES))
    copies = np.ceil(counts / most).astype(np.intp)
    positions = np.repeat(np.arange(len(rows)), copies)
    each = counts[positions] / copies[positions]
    return replace(rows.take(positions), weights=each, counts=each)


def with_ends(rows: Dataset, table: Table, roles: Roles) -> Dataset:
    """Those of the rows that have a point or interval target, with it."""
    lower, upper = read_ends(table, roles)
    for name, values in zip(roles.ends, (lower, upper), strict=False):
        table.column(name).refuse_codes(values)
    # A dash or "none" often means 0, unless the column writes its zeros out.
    if roles.target and np.isnan(lower).sum() >= (many := max(0.1 * len(lower), 3)) and (lower != 0).all():
        column = table.column(roles.target)
        marked = column.absent(notation.MAYBE_ZERO) & ~column.absent(frozenset())
        advice = "If it means missing, blank it" + either("", f" or pass --na {column.quote(marked)}")
        column.refuse(marked & (marked.sum() >= many), f"That often means 0. If so, write 0. {advice}")
    rows = with_entries(replace(rows, lower=lower, upper=upper), table, roles.entry)
    return _with_target(rows, np.isnan(lower), roles.ends)


def with_entries(rows: Dataset, table: Table, name: str | None) -> Dataset:
    """The rows with their entries. An interval that begins below its entry is cut there."""
    if name is None:
        return rows
    entries = (column := table.column(name)).numbers()
    advice = "For a row that was seen from the start, give -inf, or 0 for a time"
    column.refuse(~(entries < np.inf) & ~np.isnan(rows.lower), advice)
    reported = np.where(np.isposinf(rows.upper) & np.isfinite(rows.lower), rows.lower, rows.upper)
    early = (reported < entries) | ((rows.lower < rows.upper) & (rows.upper == entries))
    column.refuse(early, "A row is seen only above its entry, so give both one origin", "is above the target")
    return replace(rows, lower=np.maximum(rows.lower, entries), entries=entries)


def with_labels(rows: Dataset, column: Column, classes: Sequence[str], kind: ClassType) -> Dataset:
    """Those of the rows that have a class, with its position in `classes`, or -1 for any other class."""
    labels, absent = match(column.words, classes)[column.codes], column.absent(MISSING)
    if kind != "text":  # A number may be spelled in a way that only its column explains, such as 1,0.
        values, strays = column.parsed
        absent, other = np.isnan(values) & ~strays, (labels < 0) & ~np.isnan(values)
        numbers = [spell(float(value)) for value in class_values(classes, kind)]
        labels[other] = match(list(map(spell, values[other])), numbers)
    unseen = (labels < 0) & ~absent
    found = f"Column {column.name!r} has classes that the model has not seen, such as {column.quote(unseen)}"
    note_rows(found, int(unseen.sum()))
    return _with_target(replace(rows, labels=labels), absent, [column.name])


def _with_target(rows: Dataset, absent: Mask, names: Sequence[str]) -> Dataset:
    target = " and ".join(map(repr, names))
    if absent.all():
        raise InputError(f"No row has a target: every value of {target} is blank or NaN.")
    note_rows(f"Rows without a target in {target} were left out", int(absent.sum()))
    return _take(rows, ~absent)


def whole_rows(rows: Dataset, table: Table, features: Sequence[Feature], missing: str) -> Dataset:
    """The rows that lack no feature, where `missing` is "drop". Where it is "error", any other is refused."""
    whole, remedy = np.ones(len(rows), dtype=bool), setting("missing", "impute")
    for one in singles(features):
        absent = one.absent(column := table.column(one.column))
        column.refuse(absent & (missing == "error"), f"Fill it in, or give {remedy}", "is missing")
        note_rows(f"Rows that lack {one.column!r} were left out", int((absent & whole).sum()))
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
    column.refuse(column.absent(MISSING), "Give each row a group", "is missing")
    return replace(rows, groups=np.array(column.words, dtype=object).argsort().argsort()[column.codes])


def with_context(
    rows: Dataset, table: Table, roles: Roles, day_first: bool | None, literal: Sequence[str]
) -> Dataset:
    """The rows with their times, given predictions and strata. The last two arguments are from training."""
    if roles.time is not None:
        column = table.column(roles.time)
        rows = replace(rows, times=column.dates(day_first) if column.holds_dates() else column.numbers())
        column.refuse(~np.isfinite(rows.times), "Give each row a time", "is missing")
    if roles.around is not None:
        rows = replace(rows, around=(column := table.column(roles.around)).numbers())
        column.refuse(~np.isfinite(rows.around), "Give each row a prediction", "is missing")
    strata = {name: _stratum_texts(table.column(name), literal) for name in roles.strata}
    if len(strata) > 1:
        cells = list(zip(*strata.values(), strict=True))
        texts = {row: json.dumps(dict(zip(strata, row, strict=True)), ensure_ascii=False) for row in {*cells}}
        return replace(rows, strata=np.array([texts[row] for row in cells], object))
    return replace(rows, strata=strata[roles.strata[0]]) if strata else rows


def _stratum_texts(column: Column, literal: Sequence[str]) -> Cells:
    """(n,) the values as text. A number is spelled one way in any source, and what is missing is blank."""
    texts = np.array([word if word in literal else canonical(word) for word in column.words], object)
    return np.where(column.absent(MISSING), "", texts[column.codes])


def literal_strata(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """The values that only their spelling tells from another, as 007 beside 7 and 1.10 beside 1.1."""
    words = {word.removesuffix(".0") for name in names for word in table.column(name).words}
    counts = Counter(map(canonical, filter(is_number, words)))
    return tuple(sorted(word for word in words if counts[canonical(word)] > 1 and word != canonical(word)))


def side_values(column: Column) -> Cells:
    """(n,) the numbers, NaN where missing, or if there are words the texts, blank where missing."""
    values, strays = column.parsed
    return np.where(column.absent(MISSING), "", column.texts) if strays.any() else values


def learn_classes(column: Column, from_file: bool) -> tuple[tuple[str, ...], ClassType]:
    """The classes as text, in the order in which numpy sorts their values, and their type.

    In a file 1 and 2 are numbers, unless written 01 and 02. From Python, text stays text.
    """
    values, strays = column.parsed
    present = ~np.isnan(values)
    first = column.cells[int(present.argmax())]
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in column.words)
    kind: ClassType
    if strays.any() or padded or (isinstance(first, str) and not from_file):
        kind, classes = "text", sorted(column.present_words(MISSING))
    elif str(first).strip().lower() in ("true", "false"):
        kind, classes = "boolean", [str(bool(value)) for value in np.unique(values[present])]
    else:
        advice = "Unknown label type: a classifier needs classes, not continuous values. Use a regression"
        column.refuse(present & (column.finite(values) != np.round(values)), advice)
        kind = "float" if isinstance(first, float | np.floating) and not from_file else "integer"
        # A long integer has all its digits only in its text.
        rows = np.flatnonzero(present)[np.unique(column.codes[present], return_index=True)[1]]
        spelled = ((column.words[column.codes[row]], values[row]) for row in rows)
        classes = list(map(str, sorted({int(word if word.isdecimal() else v) for word, v in spelled})))
    check_categories(column.name, len(classes), "A classifier needs classes: is this the right target?")
    return tuple(classes), kind


def class_values(classes: Sequence[str], kind: ClassType) -> NDArray[Any]:
    """(classes,) the classes in the type that they came in."""
    types: dict[str, Any] = {"text": str, "boolean": lambda name: name == "True", "float": float}
    return np.array(list(map(types.get(kind, int), classes)), object if kind == "text" else None)
