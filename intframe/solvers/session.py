"""One fit's solver, clock and log."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from intframe.contract import (
    SEARCH_SECONDS,
    InfeasibleError,
    InputError,
    Job,
    Method,
    Piecewise,
    Problem,
    Result,
    Session,
    Solver,
    setting,
)
from intframe.contract.modelling import TOLERANCE, output_variables
from intframe.contract.solver import Report, silent
from intframe.solvers import intframe_solvers
from intframe.solvers.dispatch import solve_job
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs
from intframe.solvers.interior import InteriorPoint
from intframe.solvers.model import built_model, check_model, compiled

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

    from intframe.solvers.matrices import MatrixForm
    from intframe.solvers.reuse import ReusedModel


def open_session(
    solver: str | Solver | None = "auto",
    seconds: float = math.inf,
    report: Report = silent,
    jobs: int = 1,
    gap: float = 0.0,
    options: Mapping[str, Any] | None = None,
    log: str | Path | None = None,
) -> SolverSession:
    """A session that ends `seconds` from now. It adds to the end of the `log` file."""
    chosen = find_solver(solver)
    if options and chosen is None:
        raise InputError(
            f"{setting('solver_options')} is for one solver, so name it, as in {setting('solver', 'highs')}."
        )
    if options and chosen:
        chosen.check_options(options)
    append = None if log is None else partial(_append, Path(log))
    if append:
        append("")  # so that a bad path is refused now
    return SolverSession(chosen, time.monotonic() + seconds, report, jobs, gap, dict(options or {}), append)


def _append(path: Path, text: str) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}, which {setting('solver_log')} names: {error.strerror}."
        ) from None


@dataclass
class MethodRun:
    """A call of a method's `solve`, which may ask the session for any number of solves.

    Attributes
    ----------
    job, result
        The latest of those solves.
    is_own
        Whether that was of this method on this problem.
    """

    method: Method
    problem: Problem
    job: Job | None = None
    result: Result | None = None
    is_own: bool = False


@dataclass(frozen=True)
class SolverSession:
    """The core's `Session`. Unless a solver is `chosen`, each job goes to the first that can take it."""

    chosen: Solver | None
    deadline: float
    progress: Report
    jobs: int = 1
    gap: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict)
    log: Report | None = None
    import_seconds: list[float] = field(default_factory=list)
    """The time spent importing Pyomo. Every copy of this session shares it, and adds it to its deadline."""
    models: dict[Hashable, ReusedModel] | None = None
    """The compiled models of a search over penalties or goals. Outside one, every model is built afresh."""
    run: MethodRun | None = None

    @property
    def solver(self) -> str:
        return "auto" if self.chosen is None else self.chosen.name

    def build(self, method: Method, problem: Problem) -> ConcreteModel:
        self._load_pyomo()
        return built_model(method, problem)

    def solve(self, method: Method, problem: Problem) -> Result:
        # The same request twice suggests that something else has changed, such as a list of cuts.
        run = self.run
        is_own = run is not None and run.method is method and run.problem is problem
        reuse = run is not None and is_own and run.job is None
        return self._solve(self.job(method, problem, reuse), is_own)

    def solve_model(self, model: ConcreteModel, problem: Problem) -> Result:
        check_model(model)
        return self._solve(self._job(problem, None, lambda: model), False)

    def _solve(self, job: Job, is_own: bool) -> Result:
        result = solve_job(job, self.chosen)
        if self.run:
            self.run.job, self.run.result, self.run.is_own = job, result, is_own
        return result

    def job(self, method: Method, problem: Problem, reuse: bool = False) -> Job:
        """The job of solving a method. It has no piecewise statement if the Pyomo model was changed."""
        piecewise = None if method.model_changed(problem, "piecewise") else method.piecewise(problem)
        if piecewise and problem.constraints:
            constraints = problem.constraints.on(piecewise.outputs, problem.budget)
            piecewise = replace(piecewise, constraints=constraints)
        # Only the built-in solvers read the matrices. Any other gets a model of plain numbers.
        if not reuse or self.models is None or not isinstance(self.chosen, InteriorPoint | Highs | None):
            return self._job(problem, piecewise, cache(partial(self.build, method, problem)))
        matrices = cache(partial(_reused_form, method, problem, self.models))
        return self._job(problem, piecewise, lambda: matrices().model, matrices)

    def admits(self, model: ConcreteModel, problem: Problem, result: Result) -> bool:
        """Whether the model has a feasible point with the result's coefficients. This alters the model."""
        import pyomo.environ as pyo

        named = dict(zip(result.outputs, result.coefficients, strict=True))
        model.pinned, model.needs_vertex = pyo.ConstraintList(), "the coefficients are pinned"
        for name in named.keys() & set(model.outputs):
            for variable, value in zip(output_variables(model, name), named[name], strict=True):
                model.pinned.add((value - TOLERANCE, variable, value + TOLERANCE))
        model.objective.expr = 0
        try:
            self.automatic().at_least(SEARCH_SECONDS).solve_model(model, replace(problem, l2=0.0))
        except InfeasibleError:
            return False
        return True

    def remaining(self) -> float:
        return max(self.deadline - self._now(), 0.0)

    def within(self, seconds: float) -> SolverSession:
        return replace(self, deadline=min(self.deadline, self._now() + seconds))

    def at_least(self, seconds: float) -> SolverSession:
        return replace(self, deadline=max(self.deadline, self._now() + seconds))

    def automatic(self) -> SolverSession:
        return replace(self, chosen=None, options={})

    def report(self, text: str) -> None:
        if self.log:
            self.log(f"{text}\n")
        self.progress(text)

    def _job(
        self,
        problem: Problem,
        piecewise: Piecewise | None,
        build: Callable[[], Any],
        matrices: Callable[[], MatrixForm] | None = None,
    ) -> Job:
        if piecewise is None or not isinstance(self.chosen, InteriorPoint | None):
            self._load_pyomo()
        matrices = matrices or cache(lambda: compiled(build()))
        deadline = self.deadline + sum(self.import_seconds)
        if piecewise is None:
            from pyomo.common.gc_manager import PauseGC

            with PauseGC():  # Once for both the build and the compile.
                if matrices().integer.any() and math.isinf(deadline):
                    deadline = time.monotonic() + SEARCH_SECONDS
        wishes = self.options, self.log, self.jobs, self.gap
        return Job(problem, piecewise, build, deadline, self.report, *wishes, matrices)

    def _now(self) -> float:
        return time.monotonic() - sum(self.import_seconds)

    def _load_pyomo(self) -> None:
        if not self.import_seconds:
            began = time.monotonic()
            import_module("intframe.solvers.compiler")
            self.import_seconds.append(time.monotonic() - began)


def _reused_form(method: Method, problem: Problem, models: dict[Hashable, ReusedModel]) -> MatrixForm:
    from intframe.solvers.reuse import matrix_form

    return matrix_form(method, problem, models)


def reusing(session: Session) -> SolverSession:
    """The same session for a search, in which one compiled model may serve many penalties and goals."""
    assert isinstance(session, SolverSession)
    return replace(session, models={})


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
