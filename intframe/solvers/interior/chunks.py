"""Passes over large arrays in chunks, with a check of the time limit before each.

A chunk fits in the cache, and no single call of BLAS is long, since Ctrl-C has to wait for its end. Every
long loop checks the time, so the clock is a context variable and not an argument of each function.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

from intframe.contract import Array, Indices, Job

_REPORT_SECONDS = 1.0

Rows = Indices | slice

_CHUNK_CELLS = 2**17
_MIN_CHUNK_ROWS = 1024
MAX_PRODUCTS = 5 * 10**9
"""The most multiplications in one call of BLAS, which neither the clock nor Ctrl-C can stop."""


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass
class Clock:
    """A solve's job, a function that gives its latest answer, and what it is doing."""

    job: Job
    latest: Callable[[], Array]
    activity: str = "preparing the columns"
    last_report: float = field(default_factory=time.monotonic)


_CLOCK: ContextVar[Clock | None] = ContextVar("clock", default=None)


@contextmanager
def running(clock: Clock) -> Iterator[None]:
    """Make this the clock that ticks."""
    token = _CLOCK.set(clock)
    try:
        yield
    finally:
        _CLOCK.reset(token)


def record_progress(activity: str, answer: Callable[[], Array]) -> None:
    """Note a step of the solve and its point, and tick."""
    clock = _CLOCK.get()
    if clock is not None:
        clock.activity, clock.latest = activity, answer
        check_time()


def check_time() -> None:
    """Raise `OutOfTime` at the deadline, and report the activity if nothing has been said for a while."""
    clock, now = _CLOCK.get(), time.monotonic()
    if clock is None:
        return
    if now >= clock.job.deadline:
        raise OutOfTime
    if now >= clock.last_report + _REPORT_SECONDS:
        clock.job.report(clock.activity)
        clock.last_report = now


def slices(count: int, step: int) -> Iterator[slice]:
    """Slices that cover a range. The clock ticks before each."""
    for first in range(0, count, step):
        check_time()
        yield slice(first, first + step)


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Slices that cover the rows of a matrix."""
    columns = max(columns, 1)
    return slices(rows, min(max(_CHUNK_CELLS // columns, _MIN_CHUNK_ROWS), MAX_PRODUCTS // columns**2 + 1))


def product(left: Array, right: Array) -> Array:
    """`left @ right` for matrices, in parts that each take a fraction of a second."""
    result = np.empty((len(left), right.shape[1]))
    for part in slices(right.shape[1], MAX_PRODUCTS // max(left.size, 1) + 1):
        np.matmul(left, right[:, part], out=result[:, part])
    return result


def pick(matrix: Array, rows: Rows, axis: int = 0) -> Array:
    """Some rows of a matrix, or with `axis=1` some columns. For a list of them, `take` is twice as fast."""
    if isinstance(rows, slice):
        return matrix[:, rows] if axis else matrix[rows]
    return matrix.take(rows, axis)


def gram(matrix: Array, weights: Array) -> Array:
    """`matrix.T @ diag(weights) @ matrix`, for weights of at least 0."""
    total, alike = np.zeros((matrix.shape[1],) * 2), weights.min() == weights.max()
    for part in chunks(*matrix.shape):
        scaled = matrix[part] if alike else matrix[part] * np.sqrt(weights[part, None])
        total += scaled.T @ scaled
    return weights[0] * total if alike else total
