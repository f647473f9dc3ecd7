"""Giving a job to the solver that the user named, or to the first that can take it."""

import time
from collections.abc import Iterator
from dataclasses import replace

from intframe.contract import InfeasibleError, InputError, Job, Result, SolveError, Solver, Status, setting
from intframe.contract.errors import with_keywords
from intframe.contract.solver import UnboundedError, silent
from intframe.solvers.answers import checked_answer
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs, in_one_run
from intframe.solvers.interior import InteriorPoint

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
