"""While a command works: its progress on standard error, and a prompt answer to Ctrl-C."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from datetime import timedelta

from intframe.cli.terminal import INTERRUPTED, cell, tell

_FIRST_LINE_SECONDS, _LINE_SECONDS = 2.0, 5.0
_INTERRUPT_SECONDS = 1.0


class _Lines:
    """Progress for a log: a plain line every few seconds."""

    def __init__(self) -> None:
        self._began, self._count = time.monotonic(), ""
        self._due = self._began + _FIRST_LINE_SECONDS

    def report(self, text: str) -> None:
        if time.monotonic() >= self._due:
            tell(f"{self._count}{cell(text)}")
            self._due = time.monotonic() + _LINE_SECONDS

    def advance(self, done: int, total: int) -> None:
        """Count the jobs, and estimate the time left from the mean time of those that are done."""
        if not done:
            self._began, self._count = time.monotonic(), f"[0/{total}] "
            return
        left = timedelta(seconds=round((time.monotonic() - self._began) * (total - done) / done))
        self._count = f"[{done}/{total}, about {left} left] "
        self.report("fitting")


class _Bar(_Lines):
    """Progress for a terminal: one live line."""

    def __init__(self, first: str) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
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
        self.display.update(self._task, description=self._count + cell(text))

    def advance(self, done: int, total: int) -> None:
        super().advance(done, total)
        self.display.update(self._task, completed=done, total=total)


@contextmanager
def progress(first: str, prints: bool = False) -> Iterator[_Lines]:
    """Progress for the length of the block, which Ctrl-C ends promptly.

    Unless the block `prints` results, what a plugin prints in it goes to standard error. If it does, even a
    terminal gets plain lines.
    """
    with ExitStack() as stack, _prompt_interrupt(tidy=stack.close):
        if not prints:
            stack.enter_context(redirect_stdout(sys.stderr))
        if prints or not sys.stderr.isatty():
            yield _Lines()
        else:
            stack.enter_context((bar := _Bar(first)).display)
            yield bar


@contextmanager
def _prompt_interrupt(tidy: Callable[[], object]) -> Iterator[None]:
    """End the process, after `tidy`, if the block does not get `KeyboardInterrupt` within a second of Ctrl-C.

    Python raises it only once a call of compiled code has returned, which can take long. But it writes the
    signal's number to its wakeup descriptor at once, where another thread can read it. A block that does get
    the exception may take its time to save its best model.
    """
    from intframe.data.writing import remove_unfinished

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Ctrl-C is ignored, or a host program handles it.
        return
    raised = threading.Event()

    def handle(_number: int, _frame: object) -> None:
        raised.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            for number in iter(lambda: receiver.recv(1), b""):
                if ord(number) == signal.SIGINT and not raised.wait(_INTERRUPT_SECONDS):
                    try:
                        remove_unfinished()
                        tidy()
                        tell("Interrupted.")
                    finally:
                        os._exit(INTERRUPTED)

    receiver, sender = socket.socketpair()  # On Windows the descriptor cannot be a pipe.
    sender.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(sender.fileno())
    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(earlier)
        sender.close()
        raised.set()
