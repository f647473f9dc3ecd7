"""The time limit, and progress on long solves.

Every long loop ticks, down to the passes over chunks of rows, so the clock is a context variable and not
an argument of each. No single call of BLAS is long either, since Ctrl-C has to wait for its end.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from intframe.contract import Array, Job

_QUIET_SECONDS = 1.0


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


def record(activity: str, coefficients: Array) -> None:
    """Note a step of the solve and its point, and tick."""
    clock = _CLOCK.get()
    if clock is not None:
        clock.activity, clock.latest = activity, coefficients
        tick()


def tick() -> None:
    """Raise `OutOfTime` at the deadline, and report the activity if nothing has been said for a while."""
    clock, now = _CLOCK.get(), time.monotonic()
    if clock is None:
        return
    if now >= clock.job.deadline:
        raise OutOfTime
    if now >= clock.last_report + _QUIET_SECONDS:
        clock.job.report(clock.activity)
        clock.last_report = now
