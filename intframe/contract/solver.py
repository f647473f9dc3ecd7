"""What a solver provides."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from intframe.contract.errors import InputError, SolveError, setting
from intframe.contract.modelling import pyo
from intframe.contract.piecewise import Piecewise
from intframe.contract.problem import Problem
from intframe.contract.result import Result

Report = Callable[[str], None]
"""Shows a line of progress."""


def silent(text: str) -> None:
    """The `Report` that shows nothing."""


COMPILE_REPORT: ContextVar[Report] = ContextVar("compile_report", default=silent)
"""Is told whenever numba compiles. It is here so that it can be set without loading numba."""


class UnboundedError(SolveError):
    """The objective can fall without limit."""

    def __init__(self, message: str = "") -> None:
        remedy = "Bound its variables, or add the constraint that is missing."
        super().__init__(message or f"The model is unbounded: its objective can fall without limit. {remedy}")


@dataclass(frozen=True, eq=False)
class Job:
    """One solve.

    Attributes
    ----------
    problem : Problem
        The data, with the penalty.
    piecewise : Piecewise or None
        The statement as plain data, if the method has one and its Pyomo model has not been changed.
    build : callable
        Makes the Pyomo statement. Read `model` instead, which builds it once.
    deadline : float
        When to stop, on the clock of `time.monotonic`.
    report : callable
        Shows a line of progress.
    options : mapping
        The user's options for this solver, which `Solver.check_options` has let through.
    log : callable or None
        Appends text to the user's log, if there is one.
    threads : int
        How many the solver may use.
    gap : float
        The relative gap at which a search over integers may stop; 0 asks for a proof.
    matrices : callable
        Gives `model` in the form that the built-in solvers read, which is not public.
    """

    problem: Problem
    piecewise: Piecewise | None
    build: Callable[[], pyo.ConcreteModel]
    deadline: float = math.inf
    report: Report = silent
    options: Mapping[str, Any] = field(default_factory=dict)
    log: Report | None = None
    threads: int = 1
    gap: float = 0.0
    matrices: Callable[[], Any] = lambda: None

    @cached_property
    def model(self) -> pyo.ConcreteModel:
        """The Pyomo statement."""
        return self.build()

    def remaining(self) -> float:
        """Seconds left, which may be infinite."""
        return max(self.deadline - time.monotonic(), 0.0)


class Solver(ABC):
    """Solves a job's Pyomo model or its piecewise statement. The core checks what it returns.

    Attributes
    ----------
    name : str
        What ``solver=`` and ``--solver`` take.
    """

    name: str

    def refusal(self, job: Job) -> str | None:
        """Say why the solver cannot take a job.

        Parameters
        ----------
        job : Job

        Returns
        -------
        str or None
            A clause that follows "because", or None if it can.
        """
        return None

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Refuse the options that the solver does not have. Unless this is overridden, it has none.

        Parameters
        ----------
        options : mapping
            The user's ``solver_options``; never empty. From the command line, every value is text.

        Raises
        ------
        InputError
        """
        raise InputError(
            f"The solver {self.name} has no option {next(iter(options))!r}, nor any other. "
            f"Leave out {setting('solver_options')}."
        )

    @abstractmethod
    def solve(self, job: Job) -> Result:
        """Solve a job.

        Parameters
        ----------
        job : Job

        Returns
        -------
        Result
            A solver of ``job.model`` leaves the answer in its variables and returns `read_result`.

        Raises
        ------
        SolveError
            If there is no answer; `InfeasibleError` if none exists.
        """
