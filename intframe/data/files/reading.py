"""The one way in for table files."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from intframe.contract import InputError
from intframe.data.files.delimited import read_rows
from intframe.data.files.layout import grid_tables
from intframe.data.files.options import ReadOptions
from intframe.data.files.table import Table
from intframe.data.files.typed_files import parquet_tables, sheet_rows

__all__ = ["ReadOptions", "read_batches", "read_table"]

_BATCH_CELLS = 2**20
_SAMPLE_BYTES = 2**25
"""How much of a file its encoding is judged by."""

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: str | Path, options: ReadOptions | None = None) -> Table:
    """A whole file, or standard input for "-". The content decides the format, whatever the name."""
    (table,) = _read(source, options or ReadOptions(), None)
    return table


def read_batches(source: str | Path, options: ReadOptions, expansion: int | None = 1) -> Iterator[Table]:
    """The rows to predict, empty ones too, in at least one batch.

    Each is small enough that a cell can become `expansion` numbers. With None there is only one.
    """
    cells = None if expansion is None else _BATCH_CELLS // max(expansion // 4, 1)
    return _read(source, replace(options, empty_rows=True), cells)


def _read(source: str | Path, options: ReadOptions, batch_cells: int | None) -> Iterator[Table]:
    name = "Standard input" if str(source) == "-" else repr(str(source))
    file: Any
    try:
        with nullcontext(sys.stdin.buffer) if str(source) == "-" else Path(source).open("rb") as file:
            stream = io.BufferedReader(file, _SAMPLE_BYTES)
            if stream.peek().startswith(_GZIP):
                stream = io.BufferedReader(gzip.open(stream), _SAMPLE_BYTES)  # noqa: SIM115
            # A header may begin with PAR1 too, but text has no NUL.
            if stream.peek().startswith(_PARQUET) and b"\0" in stream.peek():
                whole = file if stream.raw is file and file.seekable() else io.BytesIO(stream.read())
                yield from parquet_tables(whole, name, options, batch_cells)
            elif stream.peek().startswith(_WORKBOOKS):
                yield from grid_tables(
                    None, sheet_rows(stream.read(), name, options), name, options, batch_cells
                )
            else:
                yield from grid_tables(*read_rows(stream, name, options), name, options, batch_cells)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut gzip file: {error}. Copy it again.") from error
    except OSError as error:
        remedy = "Download it first: only local files are read" if "://" in str(source) else "Check the path"
        raise InputError(f"{name} cannot be read: {error.strerror or error}. {remedy}.") from error
