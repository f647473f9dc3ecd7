"""Python's containers as arrays of cells, without copying numbers and without importing pandas."""

from typing import Any

import numpy as np

from intframe.contract import InputError
from intframe.io.column import Cells


def is_frame(values: Any) -> bool:
    """Whether `values` has named columns, as a DataFrame of pandas or Polars has."""
    return hasattr(values, "columns") and len(getattr(values, "shape", ())) == 2


def is_records(values: Any) -> bool:
    """Whether `values` is one of numpy's arrays with named fields."""
    return isinstance(values, np.ndarray) and values.dtype.names is not None and values.ndim == 1


def as_cells(values: Any, what: str) -> Cells:
    """`values` as an array of any shape. Whatever marks a missing value becomes NaN, NaT or None."""
    if hasattr(values, "toarray"):
        raise InputError(
            f"{what} is a sparse matrix, and sparse input is not supported. Use {what}.toarray()."
        )
    if hasattr(values, "isna"):
        cells = _from_pandas(values)
    elif isinstance(values, np.ma.MaskedArray):
        cells = np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    else:
        try:
            cells = np.asarray(values)
        except ValueError as error:
            raise InputError(f"The rows of {what} differ in length. Give each the same columns.") from error
        if cells.dtype.kind in "US" and not isinstance(values, np.ndarray):
            cells = np.array(values, dtype=object)
    if cells.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {what} must hold real numbers.")
    return cells / np.timedelta64(1, "D") if cells.dtype.kind == "m" else cells


def _from_pandas(values: Any) -> Cells:
    dtype = getattr(values, "dtype", np.dtype(object))
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return np.asarray(values)
    if dtype.kind in "fiu" and np.asarray(values.isna()).any():
        floats = np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
        if dtype.kind == "f" or not (np.abs(floats) >= 2**53).any():  # Longer integers would lose digits.
            return floats
    if dtype.kind in "fiub" and not np.asarray(values.isna()).any():
        return np.asarray(values.to_numpy(dtype=getattr(dtype, "numpy_dtype", None)))
    return np.where(np.asarray(values.isna()), np.array(None), np.asarray(values.astype(object)))


def frame_columns(frame: Any, what: str) -> tuple[tuple[str, ...] | None, list[Cells], list[bool]]:
    """A frame's names (None if they are just 0, 1, ...), its columns, and which are declared categories."""
    labels = list(getattr(frame, "column_names", frame.columns))
    if hasattr(frame, "iloc"):
        series = [column for _, column in frame.items()]
    else:
        series = [frame[label] for label in labels]
    names = tuple("_".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in labels)
    declared = [str(getattr(column, "dtype", "")).lower().startswith("categor") for column in series]
    cells = [as_cells(column, what) for column in series]
    return None if labels == list(range(len(labels))) else names, cells, declared
