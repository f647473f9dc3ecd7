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

    return ThreadpoolController().select(user_api="blas").lib_controllers


_LOCK, _UNDO = threading.Lock(), ExitStack()
_HOLDERS: list[Any] = []
"""The pools that each present holder has limited. The limit is the whole process's, so the last lifts it."""


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. It may be nested, and entered from several threads at once."""
    with _LOCK:
        pools = _pools("scipy.linalg" in sys.modules)
        for pool in pools if pools not in _HOLDERS else ():
            if (threads := pool.num_threads) != 1:
                _UNDO.callback(pool.set_num_threads, threads)
                pool.set_num_threads(1)
        _HOLDERS.append(pools)
    try:
        yield
    finally:
        with _LOCK:
            _HOLDERS.remove(pools)
            if not _HOLDERS:
                _UNDO.close()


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
