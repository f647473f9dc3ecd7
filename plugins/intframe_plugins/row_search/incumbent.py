"""The best model so far, and what is known about it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status, TracePoint

SHARE_TOLERANCE = 1e-12
"""Shares of the weight that differ by less than this are equal: they are sums of floats."""

START_SECONDS = 1.0
"""The convex start gets this long whatever the time limit, so that the result is no worse than it."""

_REPORT_SECONDS = 0.25


class _OutOfStepsError(Exception):
    """A stage has used up its steps."""


class Incumbent(ABC):
    """The state of one search. Only a model that has been recounted from the data gets in.

    Attributes
    ----------
    problem
        The rows.
    costs : ndarray of shape (m,)
        What giving up each row costs, summing to 1.
    coefficients
        The best model so far.
    value
        Its objective, with any penalty.
    bound
        A proved lower bound on the value.
    proved
        Whether a finished search has found no lower value.
    solver
        What to name as the solver.
    session
        The clock, the gap and the progress line, once `searching` has been entered.
    """

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.costs = problem, problem.shares
        self.coefficients, self.value = start, math.inf
        self.bound, self.proved, self.interrupted = 0.0, False, False
        self.solver = "row-search"
        self.notes: list[str] = []
        self.details: dict[str, float] = {}
        self.session: Session | None = None
        self._trace: list[TracePoint] = []
        self._began, self._reported, self._steps_left = time.monotonic(), -math.inf, math.inf
        self._timed_out = False
        self.offer(start)

    @property
    def allowance(self) -> float:
        """The most weight, as a share, that a better model can give up."""
        return self.value - SHARE_TOLERANCE

    @abstractmethod
    def recount(self, coefficients: Array) -> tuple[Array, float]:
        """A model near this one that meets the constraints, and its value; infinite if there is none."""

    @abstractmethod
    def cutoff(self, given_up: float) -> float:
        """The program's value that a better model stays under if it gives up rows of this cost.

        It is `-inf` where no better model gives up so much, and it never rises with the cost.
        """

    def describe(self) -> str:
        """The best value and the bound, in words."""
        return f"best {self.value:.2%} of rows lost, bound {self.bound:.2%}"

    def affords(self, given_up: float) -> bool:
        """Whether a better model could give up rows of this cost."""
        return self.cutoff(given_up) > -math.inf

    @property
    def optimal(self) -> bool:
        """Whether no model is better than the best one."""
        return self.proved or self.value <= self.bound + SHARE_TOLERANCE or not self.affords(0)

    @property
    def settled(self) -> bool:
        """Whether the best model is optimal, or within the gap that the user accepts."""
        return self.optimal or self.bound >= self.value * (1 - (self.session.gap if self.session else 0))

    def most_misses(self, allowance: float) -> int:
        """The most rows whose costs fit in the allowance."""
        return int(np.searchsorted(np.cumsum(np.sort(self.costs)), allowance + SHARE_TOLERANCE / 2))

    def offer(self, coefficients: Array, wins_ties: bool = False) -> None:
        """Keep the model if it is better."""
        if np.isfinite(coefficients).all():
            repaired, value = self.recount(coefficients)
            if value < self.value * (1 - SHARE_TOLERANCE) or (
                wins_ties and value <= self.value * (1 + SHARE_TOLERANCE)
            ):
                self.coefficients, self.value = repaired, value
                self._record()

    def start_from(self, result: Result) -> None:
        """Offer a solver's answer, and pass on the Ctrl-C that cut it short."""
        self.offer(result.coefficients)
        if result.interrupted:
            raise KeyboardInterrupt

    def raise_bound(self, bound: float) -> None:
        """Record that no model has a lower value. A count of equal rows is rounded up to a whole one."""
        if self.problem.coverage is None and not self.problem.l1 and self.costs.min() == self.costs.max():
            bound = math.ceil(bound / self.costs[0] - 1e-6) * float(self.costs[0])
        if bound > self.bound:
            self.bound = bound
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

    def check_in(self) -> None:
        """Call between steps. It shows progress, and ends a block of `searching` or of `limited_to`."""
        if self.session:
            if time.monotonic() > self._reported + _REPORT_SECONDS:
                self._reported = time.monotonic()
                self.session.report(self.describe())
            if self.session.remaining() <= 0:
                raise TimeoutError
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _OutOfStepsError

    @contextmanager
    def limited_to(self, steps: float) -> Iterator[None]:
        """End the block quietly after this many calls of `check_in`."""
        self._steps_left = steps
        try:
            with suppress(_OutOfStepsError):
                yield
        finally:
            self._steps_left = math.inf

    @contextmanager
    def searching(self, session: Session) -> Iterator[None]:
        """Show progress, and end the block quietly at the time limit or on Ctrl-C."""
        self.session, self._timed_out = session, False
        try:
            yield
        except TimeoutError:
            self._timed_out = True
        except KeyboardInterrupt:
            self.interrupted = True

    def result(self, outputs: tuple[str, ...], objective: float) -> Result:
        """The outcome, where `objective` is the value without any penalty."""
        self.proved = self.optimal
        self._record()
        late = ["The time limit ended the search before a proof."] * (self._timed_out and not self.settled)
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
