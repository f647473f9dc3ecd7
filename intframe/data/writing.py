"""Output: files that are replaced whole or not at all, standard output, and tables in either."""

from __future__ import annotations

import gzip
import os
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import msgspec
import numpy as np

from intframe.contract.errors import InputError, note, require_extra
from intframe.data.notation import is_number, spell

if TYPE_CHECKING:
    import pandas as pd

_UNWRITTEN = {".xlsx", ".xls", ".xlsm", ".ods", ".json", ".zip", ".bz2", ".xz", ".zst", ".feather"}
_unfinished: set[Path] = set()
_waiting: ContextVar[ExitStack | None] = ContextVar("waiting", default=None)

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def check_output(path: str | Path, inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    with reported(path):
        target = Path(path)
        if target.is_dir() or str(path).endswith(("/", os.sep)):
            raise InputError(f"The output {str(path)!r} is a folder. Name a file.")
        for source in inputs:
            read = Path("/dev/stdin" if str(source) == "-" else source)
            if target.is_file() and read.exists() and target.samefile(read):
                raise InputError(f"The output {str(path)!r} is also an input. Choose another name.")
        if not _is_stream(target):
            tempfile.TemporaryFile(dir=Path(os.path.realpath(target)).parent).close()
            if target.exists():  # A file that may not be written to is not replaced either.
                target.open("ab").close()


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """A temporary file with the same suffix, which replaces `path` if the block succeeds.

    A device or a pipe cannot be replaced, so it is sent the finished content.
    """
    check_output(path, ())
    with reported(path), ExitStack() as stack:
        stream = _is_stream(Path(path))
        target = Path(path if stream else os.path.realpath(path))
        folder = Path(tempfile.gettempdir()) if stream else target.parent
        temporary = folder / f".intframe-{secrets.token_hex(8)}{Path(path).suffix}"
        stack.enter_context(_removed(temporary))
        temporary.touch(0o600 if stream else 0o666, exist_ok=False)
        if not stream and target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("r+b") as written:
            if stream:
                with target.open("ab", buffering=0) as sink:
                    while lines := written.readlines(2**20):
                        send(b"".join(lines), sink)
                return
            os.fsync(written.fileno())
        stack.enter_context(_replacing(target, temporary))
        if waiting := _waiting.get():
            waiting.enter_context(stack.pop_all())


@contextmanager
def together() -> Iterator[None]:
    """Put the files that the block writes in place only once all of the block has succeeded."""
    with ExitStack() as waiting:
        waiting.callback(_waiting.reset, _waiting.set(waiting))
        yield


@contextmanager
def rewriting(path: str | Path) -> Iterator[None]:
    """Like `together`, for a block that reads `path` and writes it back. Other such blocks wait their turn.

    If a program that takes no lock changes the file meanwhile, its version stays and this one is refused.
    """
    with ExitStack() as locks:
        with reported(path):
            found, locked = version(path), None
            while found != locked:  # Whoever held the lock may have replaced the file that it is on.
                locks.close()
                _lock(path, locks)
                found, locked = version(path), found
        with together():
            yield
            if version(path) != locked:
                raise InputError(f"Another program changed {str(path)!r}, so nothing was saved. Try again.")


def version(path: str | Path) -> str | None:
    """What changes whenever a file is written or replaced. None if `path` is not an ordinary file."""
    if _is_stream(Path(path)) or not Path(path).exists():
        return None
    status = Path(path).stat()
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"


def _lock(path: str | Path, locks: ExitStack) -> None:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(locks.enter_context(Path(path).open("r+b")), fcntl.LOCK_EX)  # noqa: SIM115


@contextmanager
def _replacing(target: Path, temporary: Path) -> Iterator[None]:
    yield
    with reported(target):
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
    fatal = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    main = threading.current_thread() is threading.main_thread()
    caught = [number for number in fatal if main and signal.getsignal(number) is signal.SIG_DFL]
    with ExitStack() as undo:
        for number in caught:
            undo.callback(signal.signal, number, signal.signal(number, remove_and_die))
        undo.callback(_unfinished.discard, path)
        undo.callback(path.unlink, missing_ok=True)
        _unfinished.add(path)
        yield


def table_format(path: str | Path) -> str:
    """The suffix that gives a table's format. A format that cannot be written is refused."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN or name.endswith(".parquet.gz"):
        raise InputError(f"A table cannot be saved as {name!r}. End it in .csv, .tsv, .csv.gz or .parquet.")
    if suffix == ".parquet":
        require_extra("parquet", "Writing a Parquet file")
    return suffix


def write_table(batches: Iterable[pd.DataFrame], path: str | Path | None) -> None:
    """Write one table that comes in batches, in the format of the suffix, or as CSV to standard output.

    A reader that closes its pipe has all the rows that it wants, so the rest are left out.
    """
    with suppress(BrokenPipeError):
        if path is None or str(path) == "-":
            for text in _csv_text(batches, ","):
                send_result(text, "utf-8")
            return
        suffix, zipped = table_format(path), str(path).lower().endswith(".gz")
        with atomic(path) as temporary, temporary.open("wb") as file:
            if suffix == ".parquet":
                _write_parquet(batches, file)
                return
            with gzip.GzipFile("", "wb", 3, file, mtime=0) if zipped else file as sink:
                sink.writelines(map(str.encode, _csv_text(batches, "\t" if suffix == ".tsv" else ",")))


def _is_stream(path: Path) -> bool:
    """Whether `path` is a device or a pipe, or stands for a file that this process was handed open."""
    handed = str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) in ("/dev/fd", "/proc/self/fd")
    return handed or (path.exists() and not path.is_file())


def printable(text: object) -> str:
    """The text with control characters written out, so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def send(content: bytes, sink: IO[bytes]) -> None:
    """Write all of the content to an unbuffered file, which may take only a part at each call."""
    if sink.isatty():
        lines = content.decode(errors="backslashreplace").split("\n")
        content = "\n".join(map(printable, lines)).encode()
    rest = memoryview(content)
    while rest:
        rest = rest[sink.write(rest) or 0 :]


def send_result(text: str, encoding: str | None = None) -> None:
    """Write to standard output, in its own encoding unless one is given."""
    if sys.stdout is None:
        raise InputError("Standard output is closed. To discard what is printed, send it to /dev/null.")
    with reported("standard output"):
        sys.stdout.flush()
        # What stayed in the buffer after a failure would fail again at exit, and change the exit code.
        sink = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        send(text.encode(encoding or sys.stdout.encoding, "backslashreplace"), sink)
        sink.flush()


@contextmanager
def reported(path: str | Path) -> Iterator[None]:
    """Turn a failure to write into a message. A closed pipe may be the reader's choice, and passes."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {str(path)!r}: {reason}. Fix that, or write elsewhere.") from error


def beside(kept: Mapping[str, Any], own: Mapping[str, Any], taken: Sequence[str]) -> pd.DataFrame:
    """Columns of the input, then our `own`. One named like ours gets a name that is not `taken`."""
    import pandas as pd

    renamed = {}
    for column, values in kept.items():
        name = column
        while name in own or (name != column and name in taken):
            name += "_input"
        if name != column:
            note(f"The kept column {column!r} is written as {name!r}, since a prediction has its name.")
        renamed[name] = values
    return pd.DataFrame({**renamed, **own})


def _csv_text(batches: Iterable[pd.DataFrame], separator: str) -> Iterator[str]:
    """The text of each batch, the first with the header."""
    for number, batch in enumerate(batches):
        columns = [_spelled(column) for _, column in batch.items()]
        lines = [separator.join(_cell(str(name)) for name in batch.columns)] if number == 0 else []
        lines += map(separator.join, zip(*columns, strict=True))
        yield "".join((line or '""') + "\n" for line in lines)


def _spelled(column: pd.Series[Any]) -> list[str]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "f" and len(column):
        values = column.to_numpy()
        # JSON's numbers are the shortest that read back exactly, and are made ten times faster than by repr.
        texts = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
        for row in np.flatnonzero(~np.isfinite(values)):
            texts[row] = "" if np.isnan(values[row]) else str(values[row])
        return texts
    return list(map(cache(_cell), map(spell, column.astype(object).where(column.notna(), "").tolist())))


def _cell(text: str) -> str:
    """Text as a CSV cell. An apostrophe goes before what a spreadsheet would run as a formula."""
    if _FORMULA.match(text) and len(text) > 1 and not is_number(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_parquet(batches: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    """Write the batches as one Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(batch, preserve_index=False, nthreads=1) for batch in batches)
    first = next(tables, pa.table({}))
    # pandas reads long integers with gaps as floats unless told, and cannot read Arrow's names of types.
    about = first.schema.pandas_metadata or {"columns": []}
    for column, field in zip(about["columns"], first.schema, strict=True):
        if column["numpy_type"].endswith(("[pyarrow]", "string")):
            integer = str(field.type).title().replace("Ui", "UI")
            column["numpy_type"] = integer if pa.types.is_integer(field.type) else "object"
    schema = first.schema.with_metadata({"pandas": msgspec.json.encode(about)} if first.num_columns else {})
    with pq.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))
