"""How large a table may be. Each limit is checked before anything of that size is allocated."""

import numpy as np

from intframe.contract.errors import InputError

MAX_CATEGORIES = 2_000
"""Distinct values of one text column, and classes of a classifier."""

MAX_COLUMNS = 5_000
"""Features, once each category has a column of its own."""

MAX_CELLS = 500_000_000
"""Training rows times features, which is 4 GB of numbers."""

MAX_COPIES = 1_000_000
"""Rows that counts may add to a table."""

MAX_SHEET_CELLS = 5_000_000
"""Cells in the rectangle that a sheet spans, if fewer than one in twenty are filled."""

MAX_LINE, MAX_LINE_CELLS = 10_000_000, 200_000
"""Characters and cells in one line of a text file."""


def check_categories(column: str, count: int, remedy: str) -> None:
    """Refuse a text column with too many distinct values."""
    if count > MAX_CATEGORIES:
        limit = f"the limit of {MAX_CATEGORIES:,}"
        raise InputError(f"Column {column!r} has {count:,} different values, past {limit}. {remedy}")


def check_size(what: str, rows: int, columns: int, remedy: str, bytes_each: int = 0) -> None:
    """Refuse `what` if it is past the limits, or if the system lacks `bytes_each` for each of its numbers."""
    found = f"{what} would have {columns:,} columns of {rows:,} rows"
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(f"{found}, past the limit of {MAX_COLUMNS:,} or {MAX_CELLS:,} cells. {remedy}")
    try:
        np.empty(size := bytes_each * rows * columns, np.uint8)  # It costs nothing until it is written to.
    except MemoryError:
        raise InputError(f"{found} and need {size / 1e9:.1f} GB, but there is less. {remedy}") from None
