"""The one way out: a file is replaced whole or not at all, and never an input."""

from __future__ import annotations

import gzip
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from intframe.contract import InputError
from intframe.io.formats import csv_text, write_parquet

if TYPE_CHECKING:
    import pandas as pd

_UNWRITTEN = {".xlsx", ".xls", ".xlsm", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".feather"}
_unfinished: set[Path] = set()


def check_output(path: str | Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    with reported(path):
        target = Path(path)
        if target.is_dir() or str(path).endswith(("/", os.sep)):
            raise InputError(f"The output {str(path)!r} is a folder. Name a file.")
        if _is_stream(target):
            return
        folder = Path(os.path.realpath(target)).parent
        if not folder.is_dir():
            raise InputError(f"The folder of the output {str(path)!r} does not exist. Create it first.")
        if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InputError(f"There is no permission to write {str(path)!r}. Choose another place.")
        for source in inputs:
            read = Path("/dev/stdin" if str(source) == "-" else source)
            if target.exists() and read.exists() and target.samefile(read):
                raise InputError(f"The output {str(path)!r} is also an input. Choose another name.")


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A temporary file with the same suffix, which replaces `path` if the block succeeds.

    A device or a pipe cannot be replaced, so it is sent the finished content.
    """
    check_output(path, ())
    with reported(path):
        stream = _is_stream(Path(path))
        target = Path(path if stream else os.path.realpath(path))
        folder = Path(tempfile.gettempdir()) if stream else target.parent
        temporary = folder / f".intframe-{secrets.token_hex(8)}{Path(path).suffix}"
        with _removed(temporary):
            temporary.touch(0o600 if stream else 0o666, exist_ok=False)
            if not stream and target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("r+b") as written:
                if stream:
                    with target.open("ab") as sink:
                        shutil.copyfileobj(written, sink)
                    return
                os.fsync(written.fileno())
            temporary.replace(target)


def remove_unfinished() -> None:
    """Remove the temporary files that are being written, before the process ends without unwinding."""
    for path in list(_unfinished):
        path.unlink(missing_ok=True)


@contextmanager
def _removed(path: Path) -> Iterator[None]:
    """Remove `path` when the block ends, or before a signal ends the process without unwinding it."""

    def remove_and_die(number: int, _frame: object) -> None:
        remove_unfinished()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # Only the main thread may set a handler, and a program's own handlers are left alone.
    fatal = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    main = threading.current_thread() is threading.main_thread()
    caught = [number for number in fatal if main and signal.getsignal(number) is signal.SIG_DFL]
    try:
        _unfinished.add(path)
        for number in caught:
            signal.signal(number, remove_and_die)
        yield
    finally:
        path.unlink(missing_ok=True)
        _unfinished.discard(path)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def write_table(batches: Iterable[pd.DataFrame], path: str | Path | None) -> None:
    """Write one table that comes in batches, in the format of the suffix, or as CSV to standard output."""
    if path is None or str(path) == "-":
        with reported("standard output"):
            sys.stdout.flush()
            for text in csv_text(batches, ","):
                sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN or name.endswith(".parquet.gz"):
        raise InputError(
            f"A table cannot be written as {str(path)!r}. End it in .csv, .tsv, .csv.gz or .parquet."
        )
    with atomic(path) as temporary:
        if suffix == ".parquet":
            write_parquet(batches, temporary)
            return
        with temporary.open("wb") as file:
            sink = gzip.GzipFile("", "wb", 3, file, mtime=0) if name.endswith(".gz") else file
            with sink:
                for text in csv_text(batches, "\t" if suffix == ".tsv" else ","):
                    sink.write(text.encode())


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or a pipe, or stands for a file that this process was handed open."""
    handed = str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) in ("/dev/fd", "/proc/self/fd")
    return handed or (path.exists() and not path.is_file())


@contextmanager
def reported(path: str | Path) -> Iterator[None]:
    """Turn a failure to write into a message. A closed pipe is the reader's choice, and passes."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Free some space or choose another place."
        ) from error
