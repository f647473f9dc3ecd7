"""The best model so far, and the order of the stages that improve it and prove it optimal."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status, TracePoint

SHARE_TOLERANCE = 1e-12
"""Shares of the weight that differ by less than this are equal: they are sums of floats."""

START_SECONDS = 1.0
"""The convex start gets this long whatever the time limit, so that the result is no worse than it."""

_REPORT_SECONDS = 0.25


QUICK_NODES = 3_000
"""A tree this small finds the optimum sooner than restarts would."""

_NODES_PER_SECOND = 20_000
"""Some three times the usual speed, so that a proof is tried whenever it has a chance."""

_LONGEST_PROOF_SECONDS = 86_400
RESTARTS_BEFORE_PROOF, _RESTARTS_WITHOUT_PROOF = 15, 150
"""How many restarts in a row may gain nothing."""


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


Best = TypeVar("Best", bound=Incumbent)


class RowSearch(ABC, Generic[Best]):
    """Improves `best` in place: a bound, restarts, and then a proof, as far as the size and the time allow.

    Every stage counts steps and not seconds, so a search that finishes is deterministic.
    """

    def __init__(self, best: Best) -> None:
        self.best = best
        self.rng = np.random.default_rng(best.problem.seed)

    @property
    @abstractmethod
    def too_large(self) -> bool:
        """Whether the linear program is too large to solve many times."""

    @abstractmethod
    def nodes(self) -> float:
        """About how many solves a proof would take."""

    @abstractmethod
    def raise_bound(self) -> None:
        """Raise the bound without a tree."""

    @abstractmethod
    def restart(self, attempt: int) -> None:
        """Go to another local optimum."""

    @abstractmethod
    def prove(self) -> bool:
        """Search the whole tree, and return whether that proves the best model optimal."""

    @cached_property
    def rank(self) -> int:
        """The number of independent columns in the design."""
        return int(np.linalg.matrix_rank(self.best.problem.design))

    def prove_if_quick(self) -> bool:
        """Search the tree if it looks small, and give up if it is not. Returns whether the search ended."""
        if self.too_large or self.best.settled or self.nodes() > QUICK_NODES:
            return self.best.settled
        with self.best.limited_to(4 * QUICK_NODES):
            self._prove_or_warn()
            return True
        return False

    def finish(self) -> None:
        """Do what is left after the first descent, and stop early if nothing more is to be had."""
        best = self.best
        if self.prove_if_quick():
            return
        self.raise_bound()
        self.restart_until_stale(RESTARTS_BEFORE_PROOF)
        if not self._provable():
            self.restart_until_stale(_RESTARTS_WITHOUT_PROOF)
        if best.settled:
            return
        if self._provable():
            self._prove_or_warn()
        else:
            best.notes.append("The search stopped when it no longer gained. A proof would take far longer.")

    def _prove_or_warn(self) -> None:
        self.best.proved = self.prove()
        if not self.best.proved:
            self.best.notes.append(
                "The search finished, but some of its cases are too close to call in floating point, so "
                "there is no proof. Look for extreme values among the rows."
            )

    def _provable(self) -> bool:
        seconds = min(self.best.remaining(), _LONGEST_PROOF_SECONDS)
        return self.nodes() <= max(_NODES_PER_SECOND * seconds, QUICK_NODES)

    def restart_until_stale(self, patience: int) -> None:
        """Restart until this many restarts in a row have gained next to nothing."""
        attempt = last_gain = 0
        while attempt < last_gain + patience and not self.best.settled:
            value, attempt = self.best.value, attempt + 1
            self.restart(attempt)
            if self.best.value < value * (1 - 1e-3):
                last_gain = attempt
