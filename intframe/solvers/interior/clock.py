"""The time limit, and progress on long solves."""

import time

from intframe.contract import Array, Job

_QUIET_SECONDS = 1.0


class OutOfTime(Exception):
    """The deadline has passed. `coefficients` is the latest point."""

    def __init__(self, coefficients: Array) -> None:
        self.coefficients = coefficients


class Clock:
    """Ticks once for each step of a solve."""

    def __init__(self, job: Job) -> None:
        self._job, self._last_report = job, time.monotonic()

    def tick(self, activity: str, coefficients: Array) -> None:
        """Report the activity if nothing has been said for a while, and raise `OutOfTime` at the deadline."""
        now = time.monotonic()
        if now >= self._job.deadline:
            raise OutOfTime(coefficients)
        if now >= self._last_report + _QUIET_SECONDS:
            self._job.report(activity)
            self._last_report = now
