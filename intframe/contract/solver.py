"""What a solver provides."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from intframe.contract.piecewise import Piecewise
from intframe.contract.problem import Problem
from intframe.contract.result import Result

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

Report = Callable[[str], None]
"""Shows a line of progress."""


def silent(text: str) -> None:
    """The `Report` that shows nothing."""


@dataclass(frozen=True, eq=False)
class Job:
    """One solve.

    Attributes:
        problem: the data, with the penalty.
        piecewise: the statement as plain data, if the method has one.
        build: makes the Pyomo statement. Read `model` instead, which builds it once.
        deadline: when to stop, on the clock of `time.monotonic`.
        report: shows a line of progress.
    """

    problem: Problem
    piecewise: Piecewise | None
    build: Callable[[], ConcreteModel]
    deadline: float = math.inf
    report: Report = silent

    @cached_property
    def model(self) -> ConcreteModel:
        """The Pyomo statement."""
        return self.build()

    def remaining(self) -> float:
        """Seconds left, which may be infinite."""
        return max(self.deadline - time.monotonic(), 0.0)


class Solver(ABC):
    """Solves a job's Pyomo model or its piecewise statement. The core checks what it returns."""

    name: str

    def refusal(self, job: Job) -> str | None:
        """Why the solver cannot take the job, as a clause that follows "because"; None if it can."""
        return None

    @abstractmethod
    def solve(self, job: Job) -> Result:
        """The answer, or `SolveError`.

        A solver of `job.model` leaves the answer in its variables and returns `read_result(...)`.
        """
