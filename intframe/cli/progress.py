"""Progress on standard error: a live line on a terminal, and a plain line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Protocol

from intframe.cli import tell
from intframe.cli.interrupts import prompt_interrupt
from intframe.data.files.writing import printable

_FIRST_LINE_SECONDS, _LINE_SECONDS = 2.0, 5.0


class Progress(Protocol):
    """Hears what is going on."""

    def report(self, text: str) -> None:
        """What is being done now."""

    def advance(self, done: int, total: int) -> None:
        """How many tasks are done, and of how many."""


@contextmanager
def progress(first: str, prints: bool = False) -> Iterator[Progress]:
    """Progress for the length of the block, which Ctrl-C ends promptly.

    Unless the block `prints` results, what a plugin prints in it goes to standard error. If it does, even a
    terminal gets plain lines.
    """
    with ExitStack() as stack, prompt_interrupt(tidy=stack.close):
        if not prints:
            stack.enter_context(redirect_stdout(sys.stderr))
        if prints or not sys.stderr.isatty():
            yield _Lines()
        else:
            stack.enter_context((bar := _Bar(first)).display)
            yield bar


class _Lines:
    def __init__(self) -> None:
        self._due, self._count = time.monotonic() + _FIRST_LINE_SECONDS, ""

    def report(self, text: str) -> None:
        if time.monotonic() >= self._due:
            tell(f"{self._count}{printable(text)}")
            self._due = time.monotonic() + _LINE_SECONDS

    def advance(self, done: int, total: int) -> None:
        self._count = f"[{done}/{total}] "
        self.report("tasks done")


class _Bar:
    def __init__(self, first: str) -> None:
        from rich import progress
        from rich.console import Console

        self.display = progress.Progress(
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self.display.add_task(first, total=None)

    def report(self, text: str) -> None:
        self.display.update(self._task, description=printable(text))

    def advance(self, done: int, total: int) -> None:
        self.display.update(self._task, completed=done, total=total)
