"""Python's containers as arrays of cells, without copying numbers and without importing pandas."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from intframe.contract import InputError
from intframe.contract.limits import check_dense
from intframe.data.files.column import Cells


def is_frame(values: Any) -> bool:
    """Whether `values` has named columns, as a DataFrame of pandas or Polars has."""
    return hasattr(values, "columns") and len(getattr(values, "shape", ())) == 2


def is_records(values: Any) -> bool:
    """Whether `values` is one of numpy's arrays with named fields."""
    return isinstance(values, np.ndarray) and values.dtype.names is not None and values.ndim == 1


def as_cells(values: Any, what: str) -> Cells:
    """`values` as an array of any shape. Whatever marks a missing value becomes NaN, NaT or None."""
    if type(values) is np.ndarray:
        cells = values
    elif hasattr(values, "toarray"):
        check_dense(what, values.shape)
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
        return np.asarray(
            values.to_numpy(f"{dtype.kind}8[us]", na_value=np.dtype(f"{dtype.kind}8").type("NaT"))
        )
    return np.where(np.asarray(values.isna()), np.array(None), np.asarray(values.astype(object)))


def named_columns(source: Any, what: str) -> tuple[list[Any], list[Any]] | None:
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
    if is_records(source):
        return list(source.dtype.names), [source[name] for name in source.dtype.names]
    if isinstance(source, Mapping) and not hasattr(source, "toarray"):
        whole = {key for key, each in source.items() if _is_sequence(each)}
        if len({len(source[key]) if key in whole else None for key in source}) > 1:
            raise InputError(
                f"The values of {what} differ in length. Give one row, or columns of one length."
            )
        return list(source), list(source.values()) if whole else [[each] for each in source.values()]
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        labels = list(dict.fromkeys(chain.from_iterable(source)))
        return labels, [[row.get(label) for row in source] for label in labels]
    return None


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def column_names(labels: list[Any]) -> tuple[str, ...] | None:
    """The labels as text, or None if they are just 0, 1, ..."""
    if labels == list(range(len(labels))):
        return None
    return tuple("_".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels)


def is_categorical(column: Any) -> bool:
    """Whether a column of pandas or Polars is declared to hold categories."""
    return type(getattr(column, "dtype", None)).__name__.startswith(("Categorical", "Enum"))
