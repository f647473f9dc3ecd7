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


class Progress:
    """What is being done, after the count of the steps if those are known."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show, self._began, self._count = show, time.monotonic(), ""

    def report(self, text: str) -> None:
        """Say what is being done."""
        self._show(self._count + cell(text))

    def advance(self, done: int, total: int) -> None:
        """Count the steps, and estimate the time left. The first is not timed, as it loads the libraries."""
        if done <= 1:
            self._began, self._count = time.monotonic(), f"[{done}/{total}] "
            return
        left = timedelta(seconds=round((time.monotonic() - self._began) * (total - done) / (done - 1)))
        self._count = f"[{done}/{total}, about {left} left] "
        self.report("fitting")


@contextmanager
def progress(first: str, prints: bool = False) -> Iterator[Progress]:
    """Progress for the length of the block, which Ctrl-C ends promptly.

    A terminal gets one live line, and a log a plain line every few seconds. Unless the block `prints`
    results, what a plugin prints in it goes to standard error. If it does, even a terminal gets plain lines.
    """
    due = time.monotonic() + _FIRST_LINE_SECONDS

    def log(line: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            tell(line)
            due = time.monotonic() + _LINE_SECONDS

    with ExitStack() as stack, _prompt_interrupt(tidy=stack.close):
        if not prints:
            stack.enter_context(redirect_stdout(sys.stderr))
        if prints or not sys.stderr.isatty():
            yield Progress(log)
        else:
            from rich.console import Console
            from rich.text import Text

            status = stack.enter_context(Console(stderr=True).status(first))
            yield Progress(lambda line: status.update(Text(line)))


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
