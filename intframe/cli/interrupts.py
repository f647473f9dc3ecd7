"""Ctrl-C during a long call of compiled code, such as one eigendecomposition of thousands of terms.

Python raises `KeyboardInterrupt` only once such a call has returned. But it writes the signal's number to its
wakeup descriptor at once, and there another thread can see it.
"""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from intframe.cli import INTERRUPTED
from intframe.data.files.writing import remove_unfinished

_PATIENCE_SECONDS = 1.0


@contextmanager
def prompt_interrupt(tidy: Callable[[], object]) -> Iterator[None]:
    """End the process, after `tidy`, if the block does not hear Ctrl-C within a second.

    A block that hears it gets `KeyboardInterrupt` as usual, and may take its time to save its best model.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Ctrl-C is ignored, or a host program handles it.
        return
    heard = threading.Event()

    def hear(_number: int, _frame: object) -> None:
        heard.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with receiver:
            for number in iter(lambda: receiver.recv(1), b""):
                if ord(number) == signal.SIGINT and not heard.wait(_PATIENCE_SECONDS):
                    _exit(tidy)

    receiver, sender = socket.socketpair()  # On Windows the descriptor cannot be a pipe.
    sender.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(sender.fileno())
    try:
        signal.signal(signal.SIGINT, hear)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(earlier)
        sender.close()
        heard.set()


def _exit(tidy: Callable[[], object]) -> NoReturn:
    try:
        remove_unfinished()
        tidy()
        click.echo("Interrupted.", err=True)
    finally:
        os._exit(INTERRUPTED)
