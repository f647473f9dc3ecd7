"""What Python passes as `X`, `y`, weights and groups, as one table. Numbers are not copied."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from itertools import chain, compress
from math import prod
from typing import Any

import numpy as np

from intframe.contract import InputError, Task
from intframe.contract.dataset import check_size
from intframe.contract.errors import distinct
from intframe.data.column import Cells
from intframe.data.table import BESIDE_X, Roles, Table

_ONE_CELL = (str, bytes, Mapping)
_ROLES = {"y": "target", "values": "target"} | {keyword: role for role, keyword in BESIDE_X.items()}
"""The roles of the arguments. Any other is named after its role."""


def as_table(X: Any) -> Table:
    """A frame, dicts, an (n, d) array, list or sparse matrix, or an (n, d, 2) array of boxes, as a table."""
    if isinstance(X, Table):
        return X
    # pandas keeps a frame of floats as one matrix, which is much quicker to read than its columns.
    if is_frame(X) and len(X) > 1 and hasattr(X, "iloc") and set(X.dtypes) == {np.dtype(float)}:
        table, given = as_table(X.to_numpy()), _column_names(labels := X.columns.tolist())
        return replace(table, columns=given or tuple(map(str, labels)), named=bool(given), numbered=not given)
    if found := _named_columns(X, "X"):
        labels, series = found
        _check_shape(shape := X.shape if is_frame(X) else (len(series[0]) if series else 1, len(series)))
        given, cells = _column_names(labels), tuple(as_cells(each, "X") for each in series)
        names = given or tuple(map(str, labels))
        for name in (name for name, each in zip(names, cells, strict=True) if each.ndim != 1):
            raise InputError(f"Column {name!r} of X holds lists. Give each row one value.")
        types = (type(getattr(each, "dtype", None)).__name__ for each in series)
        declared = frozenset(compress(names, (kind.startswith(("Categorical", "Enum")) for kind in types)))
        table = Table(names, cells, np.arange(shape[0]), categorical=declared)
        return table if given else replace(table, named=False, numbered=True)
    array = as_cells(X, "X")
    _check_shape(array.shape)
    names = tuple(f"x{position + 1}" for position in range(array.shape[1]))
    if boxed := array.ndim == 3:
        names = tuple(f"{name}_{end}" for name in names for end in ("lower", "upper"))
        array = array.reshape(len(array), len(names))
    matrix = array.astype(np.float64, copy=False) if names and array.dtype.kind in "fiub" else None
    columns = tuple((array if matrix is None or array.dtype.kind in "iu" else matrix).T)
    return Table(names, columns, np.arange(len(array)), named=False, matrix=matrix, boxed=boxed)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or shape[2:] not in ((), (2,)):
        wanted = "(rows, features), or (rows, features, 2) for boxes"
        raise InputError(f"X has the shape {shape}. Reshape your data to {wanted}.")
    if not shape[0]:
        raise InputError(f"X has 0 sample(s) (shape={shape}) while a minimum of 1 is required.")


def from_arrays(
    X: Any, y: Any, task: Task, sample_weight: Any = None, groups: Any = None, **others: Any
) -> tuple[Table, Roles]:
    """The arguments of an estimator's `fit` as one table, and the roles of its columns.

    Rows are matched by position. A model without features may be given None for `X`. The `others` are
    `entry` and `counts`.
    """
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    table = as_table(np.empty((len(y), 0)) if X is None and hasattr(y, "__len__") else X)
    weights = np.full(len(table), sample_weight) if np.isscalar(sample_weight) else sample_weight
    arguments = {"y": y, "sample_weight": weights, "groups": groups, **others}
    return with_arguments(table, arguments, 2 - task.has_classes)


def with_arguments(table: Table, arguments: dict[str, Any], ends: int = 2) -> tuple[Table, Roles]:
    """The table with the arguments that are not None as columns, and their roles.

    The target may have up to `ends` columns.
    """
    roles: dict[str, Any] = {}
    for what, values in ((what, values) for what, values in arguments.items() if values is not None):
        role = _ROLES.get(what, what)
        table, names = _append(table, values, what, ends if role == "target" else 1)
        flags = [name for name in names if _is_records(values) and table.column(name).cells.dtype.kind == "b"]
        if len(names) == 1:
            roles[role] = names[0]
        elif len(flags) == 1:  # As scikit-survival has it: whether the event came, and when.
            roles["event"], roles["target"] = flags[0], names[1 - names.index(flags[0])]
        else:
            roles["lower"], roles["upper"] = names
    return table, Roles(**roles)


def _append(table: Table, values: Any, what: str, most: int) -> tuple[Table, tuple[str, ...]]:
    """The table with one or two more columns, and their names, which are the caller's if those are free."""
    if is_frame(values) or _is_records(values):
        labels, series = _named_columns(values, what) or ([], [])
        given, shape = _column_names(labels), (len(values), len(labels))
        cells = [as_cells(each, what) for each in series]
    else:
        array, label = as_cells(values, what), getattr(values, "name", None)
        given, shape = (label,) if label and isinstance(label, str) else None, array.shape
        cells = list(array.T) if array.ndim == 2 else [array]
    if len(shape) not in (1, 2) or shape[0] != len(table) or not 1 <= len(cells) <= most:
        wanted = f"({len(table)},)" + (f", or ({len(table)}, 2) for intervals" if most == 2 else "")
        raise InputError(f"There are {len(table)} rows, so {what} must have the shape {wanted}, not {shape}.")
    names = distinct([*table.columns, *(given or ((what,) if len(cells) == 1 else ("lower", "upper")))])
    longer = replace(table, columns=names, cells=(*table.cells, *cells), appended=len(names) - table.width)
    return longer, names[-len(cells) :]


def is_frame(values: Any) -> bool:
    """Whether `values` has named columns, as a DataFrame of pandas or Polars has."""
    return hasattr(values, "columns") and len(getattr(values, "shape", ())) == 2


def _is_records(values: Any) -> bool:
    """Whether `values` is one of numpy's arrays with named fields."""
    return isinstance(values, np.ndarray) and values.dtype.names is not None and values.ndim == 1


def as_cells(values: Any, what: str) -> Cells:
    """`values` as an array of any shape. Whatever marks a missing value becomes NaN, NaT or None."""
    if type(values) is np.ndarray:
        cells = values
    elif hasattr(values, "toarray"):
        check_size(f"The sparse {what}", values.shape[0], prod(values.shape[1:]), "Give a part of it.", 16)
        cells = np.asarray(values.toarray())
    elif hasattr(values, "isna"):
        cells = _from_pandas(getattr(values, "array", values))
    elif isinstance(values, np.ma.MaskedArray):
        cells = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    else:
        try:
            cells = np.asarray(values)
        except ValueError as error:
            raise InputError(f"The rows of {what} differ in length. Give each the same columns.") from error
        # numpy makes texts of numbers among texts, and floats of long integers among gaps.
        if cells.dtype.kind in "US" or (cells.ndim == 1 < len(cells) and _has_long_floats(cells)):
            listed = getattr(values, "to_pylist", None) or getattr(values, "to_list", None)
            cells = np.array(listed() if listed else values, dtype=object)
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers.")
    return cells / np.timedelta64(1, "D") if cells.dtype.kind == "m" else cells


def _has_long_floats(cells: Cells) -> bool:
    """Whether any cell is a float so large that it stands for several integers."""
    return cells.dtype.kind == "f" and bool((np.isfinite(cells) & (np.abs(cells) >= 2**53)).any())


def _from_pandas(values: Any) -> Cells:
    dtype = getattr(values, "dtype", np.dtype(object))
    if dtype.kind in "fiubc" and not np.asarray(values.isna()).any():
        return np.asarray(values, dtype=getattr(dtype, "numpy_dtype", None))
    if dtype.kind in "fiu":
        floats = np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
        if dtype.kind == "f" or not _has_long_floats(floats):
            return floats
    if dtype.kind in "mM":  # A time with a zone becomes one in UTC.
        missing = np.dtype(f"{dtype.kind}8").type("NaT")
        return np.asarray(values.to_numpy(f"{dtype.kind}8[us]", na_value=missing))
    return np.where(np.asarray(values.isna()), np.array(None), np.asarray(values.astype(object)))


def _named_columns(source: Any, what: str) -> tuple[list[Any], list[Any]] | None:
    """The labels and columns of a frame, a dict of columns, a dict of one row, or a list of such rows."""
    if is_frame(source):
        labels = list(getattr(source, "column_names", source.columns))
        pandas = hasattr(source, "iloc")
        # To make a Series of each cell of one row would take longer than its prediction.
        if len(source) == 1 and pandas:
            return labels, list(source.to_numpy(object).T)
        if len(source) == 1 and hasattr(source, "row"):
            return labels, [[cell] for cell in source.row(0)]
        return labels, [each for _, each in source.items()] if pandas else [source[key] for key in labels]
    if _is_records(source):
        return list(source.dtype.names), [source[name] for name in source.dtype.names]
    if isinstance(source, Mapping) and not hasattr(source, "toarray"):
        whole = {key for key, v in source.items() if isinstance(v, Sized) and not isinstance(v, _ONE_CELL)}
        if len({len(source[key]) if key in whole else None for key in source}) > 1:
            raise InputError(f"The values of {what} differ in length. Give one row, or equal columns.")
        return list(source), list(source.values()) if whole else [[each] for each in source.values()]
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        labels = list(dict.fromkeys(chain.from_iterable(source)))
        return labels, [[row.get(label) for row in source] for label in labels]
    return None


def _column_names(labels: list[Any]) -> tuple[str, ...] | None:
    """The labels as text, or None if they are just 0, 1, ..."""
    names = tuple("_".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels)
    return None if labels == list(range(len(labels))) else names
