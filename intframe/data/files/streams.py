"""Writing to standard output, a pipe or a device: every byte or an error, and no control characters."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from intframe.contract import InputError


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
        taken = sink.write(rest)
        if not taken:  # A pipe that does not block is full.
            time.sleep(0.01)
        rest = rest[taken or 0 :]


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
        raise InputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Free some space or choose another place."
        ) from error
