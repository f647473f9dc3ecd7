"""A classifier's target: its classes, and each row's."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Indices, InputError, Mask, setting
from intframe.contract.limits import check_categories
from intframe.data.features import match
from intframe.data.files.column import Column, finite, parse_numbers
from intframe.data.files.notation import spell_number
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table

ClassType = Literal["text", "integer", "float", "boolean"]
NO_CLASSES: tuple[tuple[str, ...], ClassType] = ((), "text")


def learn_classes(table: Table, roles: Roles) -> tuple[tuple[str, ...], ClassType]:
    """The classes as text, in the order in which numpy sorts their values, and their type.

    In a file 1 and 2 are numbers, unless written 01 and 02. From Python, text stays text.
    """
    if roles.target is None:
        raise InputError(f"A classifier needs one column of classes, not two ends. Give {setting('target')}.")
    column, from_file = table.column(roles.target), table.from_file
    values, strays = parse_numbers(column)
    words, present = column.distinct[0], ~np.isnan(values)
    first = column.cells[int(present.argmax())]
    padded = any(len(word) > 1 and word[0] == "0" and word.isdigit() for word in words)
    kind: ClassType
    if strays.any() or padded or (isinstance(first, str) and not from_file):
        kind, classes = "text", sorted(words[code] for code in np.flatnonzero(~column.absent_words()))
    elif str(first).strip().lower() in ("true", "false"):
        kind, classes = "boolean", [str(bool(value)) for value in np.unique(values[present])]
    elif (fractional := present & (finite(column, values) != np.round(values))).any():
        raise InputError(
            f"Unknown label type: column {column.name!r} is continuous ({column.quote(fractional)} in "
            f"{column.where(fractional)}), and a classifier needs classes. Use a regression method."
        )
    else:
        kind = "float" if isinstance(first, float | np.floating) and not from_file else "integer"
        codes, rows = np.unique(column.distinct[1][present], return_index=True)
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


def read_labels(column: Column, classes: tuple[str, ...], kind: ClassType) -> tuple[Indices, Mask]:
    """(n,) positions in `classes`, -1 for any other, and (n,) the rows that have no label."""
    words, codes = column.distinct
    labels = match(words, classes)[codes]
    if kind == "text":
        return labels, column.absent()
    values, strays = parse_numbers(column)
    other = (labels < 0) & ~np.isnan(values)
    if other.any():
        spelled = [spell_number(float(value)) for value in class_values(classes, kind)]
        labels[other] = match([spell_number(value) for value in values[other].tolist()], spelled)
    return labels, np.isnan(values) & ~strays
