"""The state of a search: its best model, its lower bound, and its limits on time and work."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status, TracePoint

SHARE_TOLERANCE = 1e-12
"""Shares of the weight that differ by less than this are equal: they are sums of floats."""

START_SECONDS = 1.0
"""The convex start gets this long whatever the time limit, so that the result is no worse than it."""

_REPORT_SECONDS = 0.25


class _WorkLimitError(Exception):
    """A block of `work_limit` has used up its work."""


class Incumbent(ABC):
    """The best model so far. A model is accepted only after its value has been recounted from the data.

    Attributes
    ----------
    coefficients, value
        The best model, and its objective plus any penalty. The value is infinite until one is feasible.
    bound
        A proved lower bound on the value.
    proved
        Whether a finished search has found no lower value.
    work
        The effort so far, in units of about one small linear program. The stages of a search are limited by
        work and not by seconds, so a search that finishes is deterministic.
    session
        The clock, the gap and the progress line, once `time_limit` has been entered.
    """

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.coefficients, self.value = problem, start, math.inf
        self.bound, self.proved, self.interrupted = 0.0, False, False
        self.work, self._max_work = 0.0, math.inf
        self.solver = "row-search"
        self.notes: list[str] = []
        self.details: dict[str, float] = {}
        self.session: Session | None = None
        self._trace: list[TracePoint] = []
        self._began, self._reported, self._timed_out = time.monotonic(), -math.inf, False
        self.offer(start)

    @abstractmethod
    def recount(self, coefficients: Array) -> tuple[Array, float]:
        """A feasible model near this one, and its value. The value is infinite if none is found."""

    @abstractmethod
    def cutoff(self, given_up: float = 0.0) -> float:
        """What the linear program of a better model stays under, if it gives up this share of the rows.

        It is `-inf` if no better model gives up so much, and it never rises with the share.
        """

    @property
    def allowance(self) -> float:
        """The largest share of the rows that a better model can give up."""
        return self.value - SHARE_TOLERANCE

    @property
    def max_misses(self) -> int:
        """The largest number of rows that a better model can give up."""
        cumulative = np.cumsum(np.sort(self.problem.shares))
        return int(np.searchsorted(cumulative, self.allowance + SHARE_TOLERANCE / 2))

    @property
    def optimal(self) -> bool:
        """Whether no model is better than the best one."""
        return self.proved or self.value <= self.bound + SHARE_TOLERANCE or self.cutoff() == -math.inf

    @property
    def gap(self) -> float:
        """The relative gap that the user accepts."""
        return self.session.gap if self.session else 0.0

    @property
    def done(self) -> bool:
        """Whether the best model is optimal, or within the accepted gap."""
        return self.optimal or self.bound >= self.value * (1 - self.gap)

    def describe(self) -> str:
        """The best value and the bound, for the progress line."""
        return f"best {self.value:.2%} of rows lost, bound {self.bound:.2%}"

    def offer(self, coefficients: Array, wins_ties: bool = False) -> None:
        """Keep the model if it is better."""
        if np.isfinite(coefficients).all():
            repaired, value = self.recount(coefficients)
            tied = value <= self.value * (1 + SHARE_TOLERANCE)
            if value < self.value * (1 - SHARE_TOLERANCE) or (wins_ties and tied):
                self.coefficients, self.value = repaired, value
                self._record()

    def offer_result(self, result: Result) -> None:
        """Offer a solver's answer, and pass on any Ctrl-C that cut it short."""
        self.offer(result.coefficients)
        if result.interrupted:
            raise KeyboardInterrupt

    def raise_bound(self, bound: float) -> None:
        """Record that no model has a lower value. A share of equal rows is rounded up to whole rows."""
        shares = self.problem.shares
        if self.problem.coverage is None and not self.problem.l1 and shares.min() == shares.max():
            bound = math.ceil(bound / shares[0] - 1e-6) * float(shares[0])
        self.bound = max(self.bound, bound)
        self._record()

    def _record(self) -> None:
        bound = self.value if self.proved else min(self.bound, self.value)
        last = self._trace[-1] if self._trace else {"objective": math.inf, "bound": 0.0}
        if self.value < math.inf and (self.value, bound) != (last["objective"], last["bound"]):
            self._trace.append({"seconds": self.elapsed(), "objective": self.value, "bound": bound})

    def elapsed(self) -> float:
        """Seconds since the search began."""
        return time.monotonic() - self._began

    def remaining(self) -> float:
        """Seconds left, which may be infinite."""
        return self.session.remaining() if self.session else math.inf

    def checkpoint(self, work: float = 1.0) -> None:
        """Count some work, show progress, and leave a block of `time_limit` or `work_limit` that is over."""
        if self.session and time.monotonic() > self._reported + _REPORT_SECONDS:
            self._reported = time.monotonic()
            self.session.report(self.describe())
        if self.remaining() <= 0:
            raise TimeoutError
        self.work += work
        if self.work > self._max_work:
            raise _WorkLimitError

    @contextmanager
    def work_limit(self, work: float) -> Iterator[None]:
        """Leave the block quietly after this much more work. Such blocks can be nested."""
        outer, self._max_work = self._max_work, min(self._max_work, self.work + work)
        try:
            yield
        except _WorkLimitError:
            if self.work > outer:
                raise
        finally:
            self._max_work = outer

    @contextmanager
    def time_limit(self, session: Session) -> Iterator[None]:
        """Leave the block quietly when the session's time is up."""
        self.session, self._timed_out = session, False
        try:
            yield
        except TimeoutError:
            self._timed_out = True

    def result(self, outputs: tuple[str, ...], objective: float) -> Result:
        """The outcome, where `objective` is the value without any penalty."""
        self.proved = self.optimal
        self._record()
        late = ["The time limit ended the search before a proof."] * (self._timed_out and not self.done)
        return Result(
            outputs,
            self.coefficients,
            objective,
            Status.OPTIMAL if self.optimal else Status.FEASIBLE,
            self.solver,
            bound=objective if self.optimal else min(self.bound, objective),
            interrupted=self.interrupted,
            notes=(*self.notes, *late),
            details=self.details,
            trace=self._trace,
        )


@contextmanager
def interruptible(*searches: Incumbent) -> Iterator[None]:
    """Leave the block quietly on Ctrl-C, and mark the searches as interrupted."""
    try:
        yield
    except KeyboardInterrupt:
        for search in searches:
            search.interrupted = True
