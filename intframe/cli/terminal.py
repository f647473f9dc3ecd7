"""The terminal: results on standard output; warnings and progress on standard error; and Ctrl-C.

Users' text is never markup.
"""

import json
import os
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from datetime import timedelta
from itertools import pairwise
from typing import Any

import click

from intframe.api.tables import Record, TextTable, cell

BAD_INPUT, NO_SOLUTION, INTERRUPTED = 2, 3, 130

_FIRST_LINE_SECONDS, _LINE_SECONDS = 2.0, 5.0
_INTERRUPT_SECONDS = 1.0


def finish(document: Record, blocks: Iterable[str | TextTable] = ()) -> None:
    """Print the running command's warnings and its result: the document under --json, or else the blocks.

    Under `-o -` the command's table is on standard output already, so only the warnings are printed.
    """
    from intframe.contract.errors import noted, with_flags

    given, warnings = click.get_current_context().params, list(map(with_flags, noted()))
    for text in warnings:
        tell(f"Warning: {cell(text)}")
    if given.get("as_json"):
        print_json({**document, "warnings": warnings})
    elif given.get("output") != "-":
        for before, block in pairwise(list[str | TextTable](["", *blocks])):
            if before and TextTable in (type(before), type(block)):
                _write("")
            _write(_rendered(cell(with_flags(block)) if isinstance(block, str) else _table(block)))


def _table(given: TextTable) -> Any:
    """For rich, with the caption under it."""
    from rich import box, console, table

    rule = box.SIMPLE_HEAD if given.header else None
    drawn = table.Table(box=rule, show_header=bool(given.header), show_edge=False, pad_edge=False)
    for place, name in enumerate(given.header or [""] * given.words):
        drawn.add_column(cell(name), justify="left" if place < given.words else "right", overflow="fold")
    for row in (*given.rows, *given.footer):
        drawn.add_row(*map(cell, row))
    return console.Group(drawn, cell(given.caption)) if given.caption else drawn


def _rendered(content: Any) -> str:
    from rich.console import Console

    width = shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else 160
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    lines = "".join(segment.text for segment in console.render(content)).splitlines()
    return "\n".join(line.rstrip() for line in lines)


def tell(line: str) -> None:
    """Print a line to standard error. If that cannot be written, the work goes on without it."""
    try:
        click.echo(line, err=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: Any) -> None:
    """Drop what a failed stream still holds. Python would try again at exit, and change the exit code."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(document: Record) -> None:
    """Print strict JSON, in which a number that is infinite or undefined is null."""
    click.get_current_context().meta["json"] = False  # No error may add a second document.
    _write(json.dumps(json.loads(json.dumps(document), parse_constant=lambda _: None), indent=2))


def print_error(kind: str, message: str) -> None:
    """Under --json, print an error as the command's document, if standard output can still be written."""
    if click.get_current_context().meta.get("json"):
        with suppress(ValueError):
            print_json({"error": {"kind": kind, "message": message}})


def _write(text: str) -> None:
    from intframe.data.writing import send_result

    with suppress(BrokenPipeError):  # A reader such as `head` may stop early. The files are still saved.
        send_result(text + "\n")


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
    from intframe.contract.solver import COMPILE_REPORT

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
            shown = Progress(log)
        else:
            from rich.console import Console
            from rich.text import Text

            status = stack.enter_context(Console(stderr=True).status(first))
            shown = Progress(lambda line: status.update(Text(line)))
        stack.callback(COMPILE_REPORT.set, COMPILE_REPORT.get())
        COMPILE_REPORT.set(shown.report)
        yield shown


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

    def repeat_if_lost(lost: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception in a finaliser or a callback from C, and numba's compiler runs many."""
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        else:
            earlier_hook(lost)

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
    earlier_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_lost
    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(earlier)
        sys.unraisablehook = earlier_hook
        sender.close()
        raised.set()
