"""Choosing a solver for each job, within one fit's time."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from intframe.contract import (
    SEARCH_SECONDS,
    InfeasibleError,
    InputError,
    Job,
    Method,
    Problem,
    Result,
    SolveError,
    Solver,
    Status,
)
from intframe.contract.modelling import check_model, has_integers
from intframe.contract.solver import Report, silent
from intframe.solvers import intframe_solvers
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs
from intframe.solvers.interior import InteriorPoint
from intframe.solvers.verify import checked_answer

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

MAX_MODEL_CELLS = 20_000_000
"""The most rows times columns for which a Pyomo model is built. Each takes some 200 bytes."""


def open_session(
    solver: str | Solver | None = "auto",
    seconds: float = math.inf,
    report: Report = silent,
    jobs: int = 1,
    gap: float = 0.0,
) -> SolverSession:
    """A session that ends `seconds` from now."""
    return SolverSession(find_solver(solver), time.monotonic() + seconds, report, jobs, gap)


def built_model(method: Method, problem: Problem) -> ConcreteModel:
    """The method's Pyomo model, checked to be one that an answer can be read from."""
    if problem.design.size > MAX_MODEL_CELLS:
        raise InputError(
            f"A Pyomo model of {len(problem):,} rows and {len(problem.names):,} features is past the limit "
            f"of {MAX_MODEL_CELLS:,} cells. Use fewer rows or features, or a method with a fast path."
        )
    model = method.build(problem)
    check_model(model)
    return model


@dataclass(frozen=True)
class SolverSession:
    """The core's `Session`. Unless one is `chosen`, the interior point goes first and HiGHS second."""

    chosen: Solver | None
    deadline: float
    progress: Report
    jobs: int = 1
    gap: float = 0.0

    @property
    def solver(self) -> str:
        return "auto" if self.chosen is None else self.chosen.name

    def build(self, method: Method, problem: Problem) -> ConcreteModel:
        return built_model(method, problem)

    def solve(self, method: Method, problem: Problem) -> Result:
        piecewise = method.piecewise(problem)
        return self._run(
            Job(problem, piecewise, lambda: built_model(method, problem), self.deadline, self.report)
        )

    def solve_model(self, model: ConcreteModel, problem: Problem) -> Result:
        check_model(model)
        return self._run(Job(problem, None, lambda: model, self.deadline, self.report))

    def remaining(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    def within(self, seconds: float) -> SolverSession:
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))

    def at_least(self, seconds: float) -> SolverSession:
        return replace(self, deadline=max(self.deadline, time.monotonic() + seconds))

    def automatic(self) -> SolverSession:
        return replace(self, chosen=None)

    def report(self, text: str) -> None:
        self.progress(text)

    def _run(self, job: Job) -> Result:
        if job.piecewise is None and math.isinf(job.deadline) and has_integers(model := job.model):
            job = replace(job, build=lambda: model, deadline=time.monotonic() + SEARCH_SECONDS)
        solver = self.chosen or (Highs() if InteriorPoint().refusal(job) else InteriorPoint())
        try:
            return _attempt(solver, job)
        except SolveError as failure:
            if (
                isinstance(failure, InfeasibleError)
                or not isinstance(solver, InteriorPoint)
                or not job.remaining()
            ):
                raise
            job.report("solving again with HiGHS")
            result = _attempt(Highs(), job)
            return replace(result, notes=(*result.notes, f"{failure} HiGHS solved the problem instead."))


def _attempt(solver: Solver, job: Job) -> Result:
    if reason := solver.refusal(job):
        raise InputError(
            f"The solver {solver.name} cannot take this problem, because {reason}. Try --solver auto."
        )
    result = checked_answer(job, solver.solve(job))
    if result.status is Status.FEASIBLE and not job.remaining():
        return replace(result, notes=(*result.notes, "The time limit ended the solve before a proof."))
    return result


def find_solver(name: str | Solver | None) -> Solver | None:
    """A solver object as it is, a built-in or Pyomo solver by name, or None for `auto`."""
    if name is None or isinstance(name, Solver):
        return name
    if name == "auto":
        return None
    built_in = {solver.name: solver for solver in intframe_solvers()}
    if name in built_in:
        return built_in[name]
    if not (external := PyomoSolver(name)).installed():
        raise InputError(
            f"There is no solver {name!r} here. Use auto, {', '.join(built_in)}, a plugin's solver, "
            "or a solver that Pyomo knows and that is installed."
        )
    return external
