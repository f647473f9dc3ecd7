"""The solvers, clock and log of one fit. Each job goes to a solver that can take it, and is checked."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    InfeasibleError,
    InputError,
    Job,
    Method,
    Piecewise,
    PluginError,
    Problem,
    Result,
    Session,
    SolveError,
    Solver,
    Status,
    setting,
)
from intframe.contract.errors import with_keywords
from intframe.contract.modelling import TOLERANCE, output_variables
from intframe.contract.solver import Report, UnboundedError, silent
from intframe.solvers import intframe_solvers
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs, in_one_run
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


_EXTERNAL_SOLVERS = ("gurobi", "cplex", "scip", "scip_direct", "ipopt")
"""Where `auto` looks for a solver of a model that HiGHS does not take in one run."""


def solve_job(job: Job, chosen: Solver | None) -> Result:
    """The checked answer. It says why its solver ran, with a warning if that is a slower one than need be."""
    failure: SolveError | None = None
    reason = "it was asked for" if chosen else ""
    for solver in _candidates(job, chosen):
        if (refusal := solver.refusal(job)) and solver is chosen:
            raise InputError(
                f"The solver {solver.name} cannot take this problem, because {refusal}. "
                f"Try {setting('solver', 'auto')}."
            )
        if refusal:
            reason = reason or f"{solver.name} cannot take the model, as {refusal}"
            continue
        try:
            result = _attempt(solver, job)
        except (InfeasibleError, UnboundedError):
            raise
        except SolveError as error:
            is_last = isinstance(solver, Highs) or not isinstance(chosen, InteriorPoint | None)
            if is_last or not job.remaining():
                raise
            reason, failure, job = f"{solver.name} gave no answer", failure or error, replace(job, options={})
            job.report(reason)
            continue
        notes, name = tuple(result.notes), "HiGHS" if solver.name == Highs.name else solver.name
        if failure:
            notes += (f"{failure.message} {name} solved the problem instead.",)
        elif reason and not (chosen or job.matrices().integer.any() or hasattr(job.model, "needs_vertex")):
            notes += (f"The solver {solver.name} ran, because {reason}.",)
        shape = "has a piecewise statement" if job.piecewise else "is convex and row-wise"
        return replace(result, notes=notes, solver_reason=with_keywords(reason or f"the model {shape}"))
    raise failure or InputError(
        f"No solver here can take this model. HiGHS cannot, because {refusal}. "
        f"Install SCIP, or name another solver, as in {setting('solver', 'baron')}."
    )


def _candidates(job: Job, chosen: Solver | None) -> Iterator[Solver]:
    yield chosen or InteriorPoint()
    if isinstance(chosen, InteriorPoint | None):
        if not in_one_run(job):
            yield from filter(PyomoSolver.installed, map(PyomoSolver, _EXTERNAL_SOLVERS))
        yield Highs()


def _attempt(solver: Solver, job: Job) -> Result:
    log, problem, began = job.log or silent, job.problem, time.monotonic()
    size = f"{len(problem)} rows, {len(problem.names)} terms"
    log(f"== {solver.name}: {size}, l1 {problem.l1:g}, l2 {problem.l2:g}\n")
    result = checked_answer(job, solver.solve(job))
    log(f"== {result.status}, scaled objective {result.objective:.10g}, {time.monotonic() - began:.3f} s\n")
    if result.status is Status.FEASIBLE and not job.remaining():
        return replace(result, notes=(*result.notes, "The time limit ended the solve before a proof."))
    return result


def checked_answer(job: Job, result: Result) -> Result:
    """A solver's result, if it keeps the constraints of the statement that was solved."""
    result, piecewise = well_formed(result, job.problem), job.piecewise
    if piecewise is None:
        broken = job.matrices().broken()
    else:
        result = _with_scalars(result, piecewise, job)
        if result.status is Status.FEASIBLE and result.outputs == ("centre", "width"):
            result = _repaired(result, piecewise, job.problem)
        slack = TOLERANCE * max(1, job.problem.budget or 0) + 1e-13 * np.abs(result.coefficients).max()
        violation = piecewise.violation(job.problem, result.coefficients)
        broken = None if violation <= slack else f"a constraint by {violation:.2g}"
    if broken:
        if job.remaining():
            raise SolveError(f"The solver {result.solver} broke {broken}.")
        raise SolveError(
            f"The solver {result.solver} ran out of time while its answer still broke {broken}. "
            f"Allow more time with {setting('time_limit')}, or give fewer rows."
        )
    return result


def well_formed(result: object, problem: Problem) -> Result:
    """What a plugin returned, if it is a result with finite coefficients of the right shape."""
    if not isinstance(result, Result):
        raise PluginError(f"solve() returned {type(result).__name__}, not a Result.")
    shape = (len(result.outputs), problem.design.shape[1])
    if np.shape(result.coefficients) != shape:
        raise PluginError(f"The coefficients have the shape {np.shape(result.coefficients)}, not {shape}.")
    if not np.isfinite(result.coefficients).all():
        raise SolveError(f"The solver {result.solver} gave coefficients that are not finite.")
    return result


def _with_scalars(result: Result, piecewise: Piecewise, job: Job) -> Result:
    """The result with the statement's scalars, which a Pyomo model may hold as plain variables."""
    for name in piecewise.outputs[len(result.outputs) :]:
        if job.model.component(name) is None:
            raise PluginError(f"piecewise() has the output {name}, and build() has no variable of that name.")
        row = job.model.component(name)() * np.eye(1, result.coefficients.shape[1])
        coefficients = np.vstack([result.coefficients, row])
        result = replace(result, outputs=(*result.outputs, name), coefficients=coefficients)
    return result


def _repaired(result: Result, piecewise: Piecewise, problem: Problem) -> Result:
    """An unfinished answer with its widths lifted to 0 and shrunk to the budget."""
    centre, width = result.coefficients.copy()
    if piecewise.nonnegative:
        width[0] -= min((problem.design @ width).min(), 0)
    spent = problem.mean(np.maximum(problem.design @ width, 0))
    if problem.budget is not None and spent > problem.budget:
        width *= problem.budget / spent
    coefficients = np.array([centre, width])
    return replace(result, coefficients=coefficients, objective=piecewise.loss(problem, coefficients))
