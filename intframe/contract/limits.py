"""How large a table may be. Each limit is checked before anything of that size is allocated."""

import math

import numpy as np

from intframe.contract.errors import InputError, either

MAX_CATEGORIES = 2_000
"""Distinct values of one text column, and classes of a classifier."""

MAX_COLUMNS = 5_000
"""Features, once each category has a column of its own."""

MAX_CELLS = 500_000_000
"""Training rows times features, which is 4 GB of numbers."""

MAX_COPIES = 1_000_000
"""Rows that counts may add to a table."""

_FIT_BYTES = 80
"""The memory that a fit with tuning takes for each number of a swollen table: nine copies, and one spare."""

MAX_SHEET_CELLS = 5_000_000
"""Cells in the rectangle that a sheet spans, if fewer than one in twenty are filled."""

MAX_LINE, MAX_LINE_CELLS = 10_000_000, 200_000
"""Characters and cells in one line of a text file."""


def check_categories(column: str, count: int, remedy: str) -> None:
    """Refuse a text column with too many distinct values."""
    if count > MAX_CATEGORIES:
        raise InputError(
            f"Column {column!r} has {count:,} different values, and the limit is {MAX_CATEGORIES:,}. {remedy}"
        )


def check_size(rows: int, widths: dict[str, int]) -> None:
    """Refuse features that are too large together. `widths` is what each column expands to."""
    total = sum(widths.values())
    if total > MAX_COLUMNS:
        excess = f"The table expands to {total:,} features, and the limit is {MAX_COLUMNS:,}."
    elif rows * total > MAX_CELLS:
        excess = f"{rows:,} rows of {total:,} features are over the limit of {MAX_CELLS:,} numbers."
    elif total > 10 * len(widths) and not _can_allocate(_FIT_BYTES * rows * total):
        gigabytes = _FIT_BYTES * rows * total / 1e9
        excess = f"{rows:,} rows of {total:,} features need about {gigabytes:.1f} GB, and there is less."
    else:
        return
    widest = max(widths, key=widths.__getitem__)
    cause = (
        f" Column {widest!r} alone has {widths[widest]:,} categories: merge the rare ones."
        if widths[widest] > 1
        else ""
    )
    rows_too = ", or fit on a sample of the rows" if total <= MAX_COLUMNS else ""
    raise InputError(f"{excess}{cause} Use fewer columns{either('', ' (--features, --ignore)')}{rows_too}.")


def check_dense(what: str, shape: tuple[int, ...]) -> None:
    """Refuse a sparse matrix that is too large once its zeros are written out."""
    cells = math.prod(shape)
    if math.prod(shape[1:]) > MAX_COLUMNS or cells > MAX_CELLS or not _can_allocate(16 * cells):
        raise InputError(
            f"{what} is a sparse matrix of the shape {shape}, too large to make dense. The limits are "
            f"{MAX_COLUMNS:,} columns, {MAX_CELLS:,} numbers and the free memory. Give fewer rows or columns."
        )


def _can_allocate(size: int) -> bool:
    """Memory that is never written to costs nothing, so asking for it is instant."""
    try:
        np.empty(size, np.uint8)
    except MemoryError:
        return False
    return True
