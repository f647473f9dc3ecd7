"""The solvers, the clock and the log of one fit. Each job goes to the first solver that can take it."""

from __future__ import annotations

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intframe.contract import SEARCH_SECONDS, Method, Piecewise, Problem, Result, Status, pyo
from intframe.contract.errors import InfeasibleError, InputError, SolveError, setting, with_keywords
from intframe.contract.solver import Job, Report, Solver, UnboundedError, silent
from intframe.solvers.checks import checked_answer
from intframe.solvers.highs import Highs, in_one_run
from intframe.solvers.interior import InteriorPoint

if TYPE_CHECKING:
    from intframe.solvers.matrices import MatrixForm

_EXTERNAL_SOLVERS = ("gurobi", "cplex", "scip", "scip_direct", "ipopt")
"""Where `auto` looks for a solver of a model that HiGHS does not take in one run."""


def open_session(
    solver: str | Solver | None = "auto", seconds: float = math.inf, report: Report = silent, **fields: Any
) -> SolverSession:
    """A session that ends `seconds` from now. A bad solver option or path for the log is refused at once."""
    session = SolverSession(find_solver(solver), time.monotonic() + seconds, report, **fields)
    if session.options:
        if session.chosen is None:
            remedy = f"so name it, as in {setting('solver', 'highs')}"
            raise InputError(f"{setting('solver_options')} is for one solver, {remedy}.")
        session.chosen.check_options(session.options)
    _append(session.log, "")
    return session


def find_solver(name: str | Solver | None) -> Solver | None:
    """A solver object as it is, a built-in or Pyomo solver by name, or None for `auto`."""
    if name is None or isinstance(name, Solver):
        return name
    built_in = {"auto": None, InteriorPoint.name: InteriorPoint(), Highs.name: Highs()}
    if name in built_in:
        return built_in[name]
    if external := next(_installed(name), None):
        return external
    raise InputError(
        f"There is no solver {name!r} here. Use {', '.join(built_in)}, a plugin's solver, "
        "or a solver that Pyomo knows and that is installed."
    )


def _installed(*names: str) -> Iterator[Solver]:
    from intframe.solvers.external import PyomoSolver

    return filter(PyomoSolver.installed, map(PyomoSolver, names))


def _append(path: str | Path | None, text: str) -> None:
    try:
        if path is not None:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}, the {setting('solver_log')}: {error.strerror}.") from None


@dataclass(frozen=True)
class SolverSession:
    """The core's `Session`.

    Attributes
    ----------
    chosen
        The solver that the user named, if any.
    log
        The file that each solve adds its log to.
    import_seconds
        The time spent loading Pyomo and compiled code. Every copy of the session adds it to its deadline.
    models
        The compiled models of a search over penalties or goals. Outside one, every model is built afresh.
    latest
        The latest solve, if there was one: its method unless it was given as a model, its job and its answer.
    """

    chosen: Solver | None
    deadline: float
    progress: Report
    jobs: int = 1
    gap: float = 0.0
    options: Mapping[str, Any] | None = None
    log: str | Path | None = None
    import_seconds: list[float] = field(default_factory=list)
    models: dict[Hashable, Any] | None = None
    latest: deque[tuple[Method | None, Job, Result]] = field(default_factory=lambda: deque(maxlen=0))

    @property
    def solver(self) -> str:
        return "auto" if self.chosen is None else self.chosen.name

    def build(self, method: Method, problem: Problem) -> pyo.ConcreteModel:
        self._load("model")
        from intframe.solvers.model import built_model

        return built_model(method, problem)

    def solve(self, method: Method, problem: Problem) -> Result:
        return self._solve(method, self.job(method, problem))

    def solve_model(self, model: pyo.ConcreteModel, problem: Problem) -> Result:
        from intframe.solvers.model import check_model, compiled

        check_model(model)
        return self._solve(None, self._job(problem, None, partial(compiled, model)))

    def job(self, method: Method, problem: Problem) -> Job:
        """The job of solving a method. It has no piecewise statement if the Pyomo model was changed."""
        piecewise = None if method.model_changed(problem, "piecewise") else method.piecewise(problem)
        if piecewise and problem.constraints:
            constraints = problem.constraints.on(piecewise.outputs, problem.budget)
            piecewise = replace(piecewise, constraints=constraints)

        def form() -> MatrixForm:
            from intframe.solvers.model import matrix_form

            # Only the built-in solvers read the matrices. Any other gets a model of plain numbers.
            built_in = isinstance(self.chosen, InteriorPoint | Highs | None)
            return matrix_form(method, problem, self.models if built_in else None)

        return self._job(problem, piecewise, form)

    def remaining(self) -> float:
        return max(self.deadline - self._now(), 0.0)

    def within(self, seconds: float) -> SolverSession:
        return replace(self, deadline=min(self.deadline, self._now() + seconds))

    def at_least(self, seconds: float) -> SolverSession:
        return replace(self, deadline=max(self.deadline, self._now() + seconds))

    def automatic(self) -> SolverSession:
        return replace(self, chosen=None, options={})

    def report(self, text: str) -> None:
        _append(self.log, f"{text}\n")
        self.progress(text)

    def _job(self, problem: Problem, piecewise: Piecewise | None, make: Callable[[], MatrixForm]) -> Job:
        interior = isinstance(self.chosen, InteriorPoint | None)
        if interior:
            self._load("interior.routes" if piecewise else "interior.rowwise")
        if not (piecewise and interior):
            self._load("model")
        form, deadline = cache(make), self.deadline + sum(self.import_seconds)
        if piecewise is None and math.isinf(deadline) and form().integer.any():
            deadline = time.monotonic() + SEARCH_SECONDS
        wishes = self.options or {}, partial(_append, self.log) if self.log else None, self.jobs, self.gap
        return Job(problem, piecewise, lambda: form().model, deadline, self.report, *wishes, form)

    def _solve(self, method: Method | None, job: Job) -> Result:
        """The checked answer of the first solver that gives one, with the reason why that solver ran."""
        reason, failure = "it was asked for" if self.chosen else "", None
        for solver in self._solvers(job):
            if refusal := solver.refusal(job):
                if solver is self.chosen:
                    raise InputError(
                        f"The solver {solver.name} cannot take this problem, because {refusal}. "
                        f"Try {setting('solver', 'auto')}."
                    )
                reason = reason or f"{solver.name} cannot take the model, as {refusal}"
                continue
            try:
                result = _attempt(solver, job)
            except SolveError as error:
                is_final = isinstance(error, InfeasibleError | UnboundedError) or not job.remaining()
                if is_final or isinstance(solver, Highs):
                    raise
                reason, failure = f"{solver.name} gave no answer", failure or error
                job = replace(job, options={})
                continue
            notes = [f"{failure.message} The solver {solver.name} took its place."] if failure else []
            reason = with_keywords(reason or "the model is convex and row-wise")
            result = replace(result, notes=(*result.notes, *notes), solver_reason=reason)
            self.latest.append((method, job, result))
            return result
        raise failure or InputError(
            f"No solver here can take this model. HiGHS cannot, because {refusal}. "
            f"Install SCIP, or name another solver, as in {setting('solver', 'baron')}."
        )

    def _solvers(self, job: Job) -> Iterator[Solver]:
        yield self.chosen or InteriorPoint()
        if isinstance(self.chosen, InteriorPoint | None):
            yield from () if in_one_run(job) else _installed(*_EXTERNAL_SOLVERS)
            yield Highs()

    def _now(self) -> float:
        return time.monotonic() - sum(self.import_seconds)

    def _load(self, module: str) -> None:
        if (name := f"intframe.solvers.{module}") not in sys.modules:
            began = time.monotonic()
            import_module(name)
            self.import_seconds.append(time.monotonic() - began)


def _attempt(solver: Solver, job: Job) -> Result:
    log, problem, began = job.log or silent, job.problem, time.monotonic()
    size = f"{len(problem)} rows, {len(problem.names)} terms"
    log(f"== {solver.name}: {size}, l1 {problem.l1:g}, l2 {problem.l2:g}\n")
    result = checked_answer(job, solver.solve(job))
    log(f"== {result.status}, scaled objective {result.objective:.10g}, {time.monotonic() - began:.3f} s\n")
    if result.status is Status.FEASIBLE and not job.remaining():
        return replace(result, notes=(*result.notes, "The time limit ended the solve before a proof."))
    return result
