"""Passes over large arrays in chunks, with a check of the time limit before each.

A chunk fits in the cache, and no single call of BLAS is long, since Ctrl-C has to wait for its end. Every
long loop checks the time, so the clock is a context variable and not an argument of each function.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Job

_REPORT_SECONDS = 1.0

Rows = Indices | slice
Float32Array = NDArray[np.float32]
"""Numbers for each row that only steer the search, at half the memory."""

_CHUNK_CELLS = 2**17
_MIN_CHUNK_ROWS = 1024
MAX_PRODUCTS = 5 * 10**9
"""The most multiplications in one call of BLAS, which neither the clock nor Ctrl-C can stop."""


class OutOfTime(Exception):
    """The deadline has passed."""


@dataclass
class Clock:
    """A solve's job, its latest coefficients, and what it is doing."""

    job: Job
    latest: Array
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


def record_progress(activity: str, coefficients: Array) -> None:
    """Note a step of the solve and its point, and tick."""
    clock = _CLOCK.get()
    if clock is not None:
        clock.activity, clock.latest = activity, coefficients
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


def pick(matrix: Array, rows: Rows) -> Array:
    """`matrix[rows]`. For a list of rows, `take` is twice as fast."""
    return matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)


def times(matrix: Array, lines: Array) -> Array:
    """`matrix @ lines.T`. On a chunk, BLAS is three times as fast if the small factor is contiguous."""
    return matrix @ np.ascontiguousarray(lines.T)


def mean_squares(matrix: Array, lines: Array, rows: Indices | None = None) -> Float32Array:
    """For each of the rows, the mean square of its products with the lines."""
    means = np.empty(len(matrix if rows is None else rows), np.float32)
    shares = np.full(len(lines), 1 / len(lines))
    for part in chunks(len(means), 2 * matrix.shape[1]):
        products = times(pick(matrix, part if rows is None else rows[part]), lines)
        means[part] = np.square(products, out=products) @ shares
    return means


def gram(matrix: Array, weights: Array, rows: Indices | None = None) -> Array:
    """`matrix[rows].T @ diag(weights) @ matrix[rows]`, for weights of at least 0."""
    total = np.zeros((matrix.shape[1],) * 2)
    for part in chunks(len(weights), matrix.shape[1]):
        scaled = pick(matrix, part if rows is None else rows[part]) * np.sqrt(weights[part, None])
        total += scaled.T @ scaled
    return total
