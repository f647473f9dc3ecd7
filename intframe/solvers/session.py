"""Choosing a solver for each job, within one fit's time."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field, replace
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
    setting,
)
from intframe.contract.modelling import check_model, has_integers, output_variables
from intframe.contract.solver import Report, silent
from intframe.solvers import intframe_solvers
from intframe.solvers.answers import TOLERANCE, checked_answer
from intframe.solvers.building import built_model
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs
from intframe.solvers.interior import InteriorPoint

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


def open_session(
    solver: str | Solver | None = "auto",
    seconds: float = math.inf,
    report: Report = silent,
    jobs: int = 1,
    gap: float = 0.0,
) -> SolverSession:
    """A session that ends `seconds` from now."""
    return SolverSession(find_solver(solver), time.monotonic() + seconds, report, jobs, gap)


@dataclass(frozen=True)
class Usage:
    """What a method's own `solve` asked of its session: whose statements, and which Pyomo models."""

    methods: set[type[Method]] = field(default_factory=set)
    models: list[ConcreteModel] = field(default_factory=list)


@dataclass(frozen=True)
class SolverSession:
    """The core's `Session`. Unless one is `chosen`, the interior point goes first and HiGHS second."""

    chosen: Solver | None
    deadline: float
    progress: Report
    jobs: int = 1
    gap: float = 0.0
    usage: Usage | None = None

    @property
    def solver(self) -> str:
        return "auto" if self.chosen is None else self.chosen.name

    def build(self, method: Method, problem: Problem) -> ConcreteModel:
        model = built_model(method, problem)
        if self.usage:
            self.usage.methods.add(type(method))
            self.usage.models[:] = [model]
        return model

    def solve(self, method: Method, problem: Problem) -> Result:
        if self.usage:
            self.usage.methods.add(type(method))
        piecewise = None if method.model_changed(problem, "piecewise") else method.piecewise(problem)
        if piecewise and problem.constraints:
            piecewise = replace(
                piecewise, constraints=problem.constraints.on(piecewise.outputs, problem.budget)
            )
        return self._run(
            Job(problem, piecewise, lambda: self.build(method, problem), self.deadline, self.report)
        )

    def solve_model(self, model: ConcreteModel, problem: Problem) -> Result:
        check_model(model)
        if self.usage:
            self.usage.models[:] = [model]
        return self._run(Job(problem, None, lambda: model, self.deadline, self.report))

    def admits(self, method: Method, problem: Problem, result: Result) -> bool:
        """Whether the method's Pyomo model has a feasible point with the result's coefficients."""
        import pyomo.environ as pyo

        model, named = (
            built_model(method, problem),
            dict(zip(result.outputs, result.coefficients, strict=True)),
        )
        model.pinned = pyo.ConstraintList()
        for name in named.keys() & set(model.outputs):
            for variable, value in zip(output_variables(model, name), named[name], strict=True):
                model.pinned.add((value - TOLERANCE, variable, value + TOLERANCE))
        model.objective.expr = 0
        try:
            replace(self, chosen=None, usage=None).solve_model(model, replace(problem, l2=0.0))
        except InfeasibleError:
            return False
        return True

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
        if job.piecewise is None and math.isinf(job.deadline) and has_integers(job.model):
            model = job.model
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
            return replace(
                result, notes=(*result.notes, f"{failure.message} HiGHS solved the problem instead.")
            )


def _attempt(solver: Solver, job: Job) -> Result:
    reason = solver.refusal(job)
    if reason:
        raise InputError(
            f"The solver {solver.name} cannot take this problem, because {reason}. "
            f"Try {setting('solver', 'auto')}."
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
    external = PyomoSolver(name)
    if not external.installed():
        raise InputError(
            f"There is no solver {name!r} here. Use auto, {', '.join(built_in)}, a plugin's solver, "
            "or a solver that Pyomo knows and that is installed."
        )
    return external
