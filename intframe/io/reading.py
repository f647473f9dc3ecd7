"""The one way in for table files."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from intframe.contract import InputError
from intframe.io import delimited
from intframe.io.layout import Grid
from intframe.io.notation import Notation
from intframe.io.table import Table
from intframe.io.typed_files import parquet_tables, sheet_rows

_BATCH_CELLS = 2**20
_SAMPLE_BYTES = 2**25
"""How much of a file its encoding is judged by."""

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is found out from the file.

    Attributes:
        sheet: a sheet's name, or its number from 1.
        header: whether a row names the columns. If not, they are c1, c2, ...
        na: further spellings of "missing".
        dates: the order in dates like 01/02/2024.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    na: tuple[str, ...] = ()
    dates: Literal["day-first", "month-first"] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise InputError(f"--dates must be day-first or month-first, not {self.dates!r}.")

    def notation(self, separator: str | None = None) -> Notation:
        """What these options say about the way values are written."""
        day_first = None if self.dates is None else self.dates == "day-first"
        return Notation(separator, self.decimal, day_first, tuple(text.strip() for text in self.na))


_DETECT = ReadOptions()


def read_table(source: str | Path, options: ReadOptions = _DETECT) -> Table:
    """A whole file, or standard input for "-". The content decides the format, whatever the name."""
    (table,) = _read(source, options, None)
    return table


def read_batches(source: str | Path, options: ReadOptions, expansion: int = 1) -> Iterator[Table]:
    """A file in at least one batch, each small enough that a cell can become `expansion` numbers."""
    return _read(source, options, _BATCH_CELLS // max(expansion // 4, 1))


def _read(source: str | Path, options: ReadOptions, batch_cells: int | None) -> Iterator[Table]:
    name = "Standard input" if str(source) == "-" else repr(str(source))
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if str(source) == "-" else stack.enter_context(Path(source).open("rb"))
            stream = file
            start = stream.read(_SAMPLE_BYTES)
            if start.startswith(_GZIP):
                stream = stack.enter_context(gzip.open(_rejoined(start, stream)))
                start = stream.read(_SAMPLE_BYTES)
            if start.startswith(_PARQUET):
                whole = file if stream is file and file.seekable() else io.BytesIO(start + stream.read())
                yield from parquet_tables(whole, name, options.notation(), batch_cells)
            elif start.startswith(_WORKBOOKS):
                grid = Grid(sheet_rows(start + stream.read(), name, options.sheet), name, "row", object)
                yield from grid.tables(options.header, options.notation(), batch_cells)
            else:
                encoding = options.encoding or delimited.detect_encoding(start, name)
                separator, rows = delimited.read_rows(
                    _rejoined(start, stream), name, encoding, options.sep, options.header
                )
                grid = Grid(rows, name, "line", np.dtypes.StringDType())
                yield from grid.tables(options.header, options.notation(separator), batch_cells)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut gzip file: {error}. Copy it again.") from error
    except OSError as error:
        remedy = "Download it first: only local files are read" if "://" in str(source) else "Check the path"
        raise InputError(f"{name} cannot be read: {error.strerror or error}. {remedy}.") from error


class _Rejoined(io.RawIOBase):
    """A stream that cannot seek, with the bytes already taken from it put back in front."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _rejoined(start: bytes, rest: BinaryIO) -> BinaryIO:
    return io.BufferedReader(_Rejoined(start, rest), 2**16)
