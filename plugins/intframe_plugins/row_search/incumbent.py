"""The best model so far, and what is known about it."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status

SHARE_TOLERANCE = 1e-12
"""Shares of the weight that differ by less than this are equal: they are sums of floats."""

START_SECONDS = 1.0
"""The convex start gets this long whatever the time limit, so that the result is no worse than it."""

_REPORT_SECONDS = 0.25


class OutOfStepsError(Exception):
    """A stage has used up its steps."""


class Incumbent(ABC):
    """The state of one search. Only a model that has been recounted from the data gets in.

    Attributes:
        problem: the rows.
        costs: (m,) what giving up each row costs, summing to 1.
        coefficients: the best model so far.
        value: its objective, with any penalty.
        bound: a proved lower bound on the value.
        proved: whether a finished search has found no lower value.
        solver: what to name as the solver.
        steps_left: how many more calls of `check_in` the present stage may make.
    """

    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem, self.costs = problem, problem.shares
        self.coefficients, self.value = start, math.inf
        self.bound, self.proved, self.interrupted = 0.0, False, False
        self.solver = "row-search"
        self.notes: list[str] = []
        self.steps_left = math.inf
        self._watch: Callable[[], None] = lambda: None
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
    def settled(self) -> bool:
        """Whether the best model is known to be optimal."""
        return self.proved or self.value <= self.bound + SHARE_TOLERANCE or not self.affords(0)

    def most_misses(self, allowance: float) -> int:
        """The most rows whose costs fit in the allowance."""
        return int(np.searchsorted(np.cumsum(np.sort(self.costs)), allowance + SHARE_TOLERANCE / 2))

    def offer(self, coefficients: Array, wins_ties: bool = False) -> None:
        """Keep the model if it is better."""
        if np.isfinite(coefficients).all():
            repaired, value = self.recount(coefficients)
            if value < self.value * (1 - SHARE_TOLERANCE) or (wins_ties and value <= self.value):
                self.coefficients, self.value = repaired, value

    def start_from(self, result: Result) -> None:
        """Offer a solver's answer, and pass on the Ctrl-C that cut it short."""
        self.offer(result.coefficients)
        if result.interrupted:
            raise KeyboardInterrupt

    def raise_bound(self, given_up: float) -> None:
        """Record that every model gives up rows of at least this cost, where that cost is the value."""
        if self.costs.min() == self.costs.max():
            given_up = math.ceil(given_up / self.costs[0] - 1e-6) * float(self.costs[0])
        self.bound = max(self.bound, given_up)

    def check_in(self) -> None:
        """Call between steps. It raises `TimeoutError` to end the search, or `OutOfStepsError` the stage."""
        self._watch()
        self.steps_left -= 1
        if self.steps_left < 0:
            raise OutOfStepsError

    @contextmanager
    def searching(self, session: Session) -> Iterator[None]:
        """Show progress, and end the block quietly at the time limit or on Ctrl-C."""
        reported = -math.inf

        def watch() -> None:
            nonlocal reported
            if time.monotonic() > reported + _REPORT_SECONDS:
                reported = time.monotonic()
                session.report(self.describe())
            if session.remaining() <= 0:
                raise TimeoutError

        self._watch = watch
        try:
            yield
        except TimeoutError:
            if not self.settled:
                self.notes.append("The time limit ended the search before a proof.")
        except KeyboardInterrupt:
            self.interrupted = True

    def result(self, outputs: tuple[str, ...], objective: float) -> Result:
        """The outcome, where `objective` is the value without any penalty."""
        return Result(
            outputs,
            self.coefficients,
            objective,
            Status.OPTIMAL if self.settled else Status.FEASIBLE,
            self.solver,
            bound=objective if self.settled else min(self.bound, objective),
            interrupted=self.interrupted,
            notes=tuple(self.notes),
        )
