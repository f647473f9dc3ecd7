"""What Python passes as `X`, `y`, weights and groups, as one table."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from intframe.contract import InputError, Task
from intframe.data.files.arrays import (
    as_cells,
    column_names,
    is_categorical,
    is_frame,
    is_records,
    named_columns,
)
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table


def as_table(X: Any) -> Table:
    """A frame, dicts, an (n, d) array, list or sparse matrix, or an (n, d, 2) array of boxes, as a table."""
    if isinstance(X, Table):
        return X
    if found := named_columns(X, "X"):
        labels, series = found
        shape = X.shape if is_frame(X) else (len(series[0]) if series else 1, len(series))
        _check_shape(shape)
        given = column_names(labels)
        names = given or tuple(map(str, labels))
        cells = tuple(as_cells(each, "X") for each in series)
        for name in (name for name, each in zip(names, cells, strict=True) if each.ndim != 1):
            raise InputError(f"Column {name!r} of X holds lists. Give each row one value.")
        declared = frozenset(compress(names, map(is_categorical, series)))
        return Table(
            names, cells, np.arange(shape[0]), named=bool(given), numbered=not given, categorical=declared
        )
    array = as_cells(X, "X")
    _check_shape(array.shape)
    names = tuple(f"x{position + 1}" for position in range(array.shape[1]))
    boxed = array.ndim == 3
    if boxed:
        names = tuple(f"{name}_{end}" for name in names for end in ("lower", "upper"))
        array = array.reshape(len(array), len(names))
    matrix = array.astype(np.float64, copy=False) if names and array.dtype.kind in "fiub" else None
    columns = tuple((array if matrix is None or array.dtype.kind in "iu" else matrix).T)
    return Table(names, columns, np.arange(len(array)), named=False, matrix=matrix, boxed=boxed)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {shape}. Reshape your data with "
            "X.reshape(-1, 1) for a single feature, or X.reshape(1, -1) for a single row."
        )
    if shape[2:] not in ((), (2,)):
        raise InputError(f"X has the shape {shape}. Give (rows, features), or (rows, features, 2) for boxes.")
    if not shape[0]:
        raise InputError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")


def from_arrays(
    X: Any, y: Any, task: Task, sample_weight: Any = None, groups: Any = None
) -> tuple[Table, Roles]:
    """The arguments of an estimator's `fit` as one table, and the roles of its columns.

    Rows are matched by position. A model without features may be given None for `X`.
    """
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    table = as_table(np.empty((len(y), 0)) if X is None and hasattr(y, "__len__") else X)
    table, roles = with_target(table, y, Roles(), "y", most=1 if task.has_classes else 2)
    weights = np.full(len(table), sample_weight) if np.isscalar(sample_weight) else sample_weight
    return with_roles(table, roles, weight=(weights, "sample_weight"), group=(groups, "groups"))


def with_roles(table: Table, roles: Roles, **arguments: tuple[Any, str]) -> tuple[Table, Roles]:
    """The table with a column for each role that has values. Each comes with its argument's name."""
    names: dict[str, Any] = {}
    for role, (values, what) in arguments.items():
        if values is not None:
            table, (names[role],) = _append(table, values, what)
    return table, replace(roles, **names)


def with_target(table: Table, y: Any, roles: Roles, what: str, most: int = 2) -> tuple[Table, Roles]:
    """The table with a target of one column or two, and the roles with their names."""
    table, names = _append(table, y, what, most)
    if len(names) == 1:
        return table, replace(roles, target=names[0], lower=None, upper=None)
    flags = [name for name in names if table.column(name).cells.dtype.kind == "b"]
    if is_records(y) and len(flags) == 1:  # As scikit-survival has it: whether the event came, and when.
        time = names[1 - names.index(flags[0])]
        return table, replace(roles, target=time, lower=None, upper=None, event=flags[0])
    return table, replace(roles, target=None, lower=names[0], upper=names[1])


def _append(table: Table, values: Any, what: str, most: int = 1) -> tuple[Table, tuple[str, ...]]:
    """The table with one or two more columns, and their names, which are the caller's if those are free."""
    if is_frame(values) or is_records(values):
        labels, series = named_columns(values, what) or ([], [])
        given, shape = column_names(labels), (len(values), len(labels))
        cells = [as_cells(each, what) for each in series]
    else:
        array, label = as_cells(values, what), getattr(values, "name", None)
        given, shape = (label,) if label and isinstance(label, str) else None, array.shape
        cells = list(array.T) if array.ndim == 2 else [array]
    if len(shape) not in (1, 2) or shape[0] != len(table) or not 1 <= len(cells) <= most:
        wanted = f"({len(table)},)" + (f", or ({len(table)}, 2) for intervals" if most == 2 else "")
        raise InputError(f"There are {len(table)} rows, so {what} must have the shape {wanted}, not {shape}.")
    columns = list(table.columns)
    for name in given or ((what,) if len(cells) == 1 else ("lower", "upper")):
        while name in columns:
            name += "_"
        columns.append(name)
    longer = replace(
        table, columns=tuple(columns), cells=(*table.cells, *cells), appended=table.appended + len(cells)
    )
    return longer, longer.columns[-len(cells) :]
