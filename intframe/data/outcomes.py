"""The columns that are not features: targets, classes, weights and groups."""

from typing import Literal

import numpy as np

from intframe.contract import Array, Indices, InputError, Mask
from intframe.contract.notes import Notes
from intframe.data.column import Cells, Column
from intframe.data.encoding import refuse_crossed
from intframe.data.features import finite, match, meaning
from intframe.data.limits import check_categories
from intframe.data.notation import spell_number
from intframe.data.roles import Roles
from intframe.data.table import Table

ClassType = Literal["text", "integer", "float", "boolean"]


def read_weights(table: Table, name: str | None, notes: Notes) -> Array:
    """(n,) weights, none negative and some positive."""
    if name is None:
        return np.ones(len(table))
    column = table.column(name)
    weights = column.numbers()
    if (bad := ~((weights >= 0) & (weights < np.inf))).any():
        raise InputError(
            f"The weight {column.name!r} is missing, negative or infinite in {column.where(bad)}. "
            "Give each row a weight of 0 or more."
        )
    if len(weights) and not weights.any():
        raise InputError(f"Every weight in {column.name!r} is zero. Give some rows a positive weight.")
    if table.from_file:
        notes.count(f"Rows whose weight {column.name!r} is 0 were left out", int((weights == 0).sum()))
    return weights


def read_ends(table: Table, roles: Roles, decimal: str | None) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, which are one array for a point target. NaN marks no target."""
    columns = [table.column(name) for name in roles.ends]
    if len(columns) == 1:
        point = finite(columns[0], columns[0].numbers(decimal))
        return point, point
    lower, upper = (column.numbers(decimal) for column in columns)
    for column, end, other, sign in ((columns[0], lower, upper, "-"), (columns[1], upper, lower, "")):
        if (blank := np.isnan(end) & ~np.isnan(other)).any() and not roles.blank_ends_open:
            raise InputError(
                f"The end {column.name!r} is blank in {column.where(blank)}. If the interval is open "
                f"there, pass --blank-ends open, or write {sign}inf."
            )
        if (wrong := end == (np.inf if sign else -np.inf)).any():
            raise InputError(
                f"The end {column.name!r} is {column.quote(wrong)} in {column.where(wrong)}. "
                f"Write an open end as {sign}inf."
            )
    refuse_crossed(table, columns[0].name, columns[1].name, lower > upper)
    no_lower, no_upper = np.isnan(lower), np.isnan(upper)
    return np.where(no_lower & ~no_upper, -np.inf, lower), np.where(no_upper & ~no_lower, np.inf, upper)


def learn_classes(table: Table, name: str) -> tuple[tuple[str, ...], ClassType]:
    """The classes as text, in the order in which numpy sorts their values, and their type."""
    column = table.column(name)
    values, strays = column.parse()
    words, codes = column.distinct
    present = ~np.isnan(values)
    first = column.cells[int(present.argmax())]
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in words)
    kind: ClassType
    if strays.any() or padded or not present.any() or (isinstance(first, str) and not table.from_file):
        kind, classes = "text", sorted(words[code] for code in np.unique(codes[~column.absent()]))
    elif str(first).strip().lower() in ("true", "false"):
        kind, classes = "boolean", [str(bool(value)) for value in np.unique(values[present])]
    elif (fractional := present & (finite(column, values) != np.round(values))).any():
        raise InputError(
            f"Unknown label type: column {name!r} is continuous ({column.quote(fractional)} in "
            f"{column.where(fractional)}), and a classifier needs classes. Use a regression method."
        )
    else:
        kind = "float" if isinstance(first, float | np.floating) and not table.from_file else "integer"
        exact = column.cells if column.cells.dtype.kind in "iu" else values
        classes = [str(int(value)) for value in np.unique(exact[present])]
    check_categories(name, len(classes), "A classifier needs classes: is this the right target?")
    return tuple(classes), kind


def read_labels(column: Column, classes: tuple[str, ...], kind: ClassType) -> tuple[Indices, Mask]:
    """(n,) positions in `classes`, -1 for any other, and (n,) the rows that have no label."""
    words, codes = column.distinct
    labels = match(words, classes)[codes]
    if kind == "text":
        return labels, column.absent()
    values, strays = column.parse()
    if kind != "boolean" and (other := (labels < 0) & ~np.isnan(values)).any():
        labels[other] = match([spell_number(value) for value in values[other].tolist()], classes)
    return labels, np.isnan(values) & ~strays


def read_groups(column: Column) -> Indices:
    """(n,) a code for each group, in sorted order."""
    words, codes = column.distinct
    if (absent := column.absent()).any():
        raise InputError(
            f"The group {column.name!r} is missing in {column.where(absent)}. Give each row one."
        )
    ranks = np.empty(len(words), dtype=np.intp)
    ranks[sorted(range(len(words)), key=words.__getitem__)] = np.arange(len(words))
    return ranks[codes]


def read_strata(column: Column) -> Cells:
    """(n,) each row's value as text, blank if it is missing. Numbers have one spelling, whatever the source."""
    words, codes = column.distinct
    spelled = np.array([meaning(word) for word in words], dtype=object)
    return np.where(column.absent(), "", spelled[codes])
