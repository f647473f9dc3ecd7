"""The thread pools of BLAS and HiGHS during a fit, and after it.

numpy and scipy each bring a pool of threads that spin while they wait. On matrices of the size met here
that costs more than it gains, and many times more on a busy machine.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any


@cache
def _pools(scipy_is_loaded: bool) -> Any:
    """The BLAS libraries in the process. The search is slow, so it is repeated only once scipy's is there."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit is the whole process's, so the first to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limited: Any = None
        self._undo = ExitStack()

    def enter(self) -> None:
        with self._lock:
            pools = _pools("scipy.linalg" in sys.modules)
            if pools is not self._limited:
                self._undo.enter_context(pools.limit(limits=1))
                self._limited = pools
            self._holders += 1

    def leave(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limited = None
                self._undo.close()


_LIMIT = _SharedLimit()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. It may be nested, and entered from several threads at once."""
    _LIMIT.enter()
    try:
        yield
    finally:
        _LIMIT.leave()


@contextmanager
def highs_threads_released() -> Iterator[None]:
    """Undo the pool that HiGHS starts in this thread, unless the caller already had one.

    The first run in a thread fixes the pool's size, and any later run that asks for another size fails.
    """
    had_one = "highspy" in sys.modules and sys.modules["highspy"].Highs().getThreadSchedulerNumThreads()
    try:
        yield
    finally:
        if "highspy" in sys.modules and not had_one:
            sys.modules["highspy"].Highs.resetGlobalScheduler(True)
