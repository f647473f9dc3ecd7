"""Giving a job to the solver that the user named, or to the first that can take it."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from intframe.contract import InfeasibleError, InputError, Job, Result, SolveError, Solver, Status, setting
from intframe.contract.solver import silent
from intframe.solvers.external import PyomoSolver
from intframe.solvers.highs import Highs, OuterApproximation
from intframe.solvers.interior import InteriorPoint
from intframe.solvers.verify import checked_answer

_EXTERNAL_SOLVERS = ("gurobi", "cplex", "scip", "scip_direct", "ipopt")
"""Where `auto` looks for a solver of a model that HiGHS does not take."""


def solve_job(job: Job, chosen: Solver | None) -> Result:
    """The checked answer. If a solver fails and there is another, the result's notes say so."""
    reason = chosen and chosen.refusal(job)
    if chosen and reason:
        raise InputError(
            f"The solver {chosen.name} cannot take this problem, because {reason}. "
            f"Try {setting('solver', 'auto')}."
        )
    failures: list[SolveError] = []
    for solver in _candidates(job, chosen):
        try:
            result = _attempt(solver, job)
        except SolveError as failure:
            if isinstance(failure, InfeasibleError) or not job.remaining():
                raise
            failures.append(failure)
            job = replace(job, options={})
            job.report(f"{solver.name} gave no answer")
            continue
        fallback = "HiGHS" if solver.name == Highs.name else solver.name
        notes = [f"{failure.message} {fallback} solved the problem instead." for failure in failures[:1]]
        return replace(result, notes=(*result.notes, *notes))
    if failures:
        raise failures[-1]
    raise InputError(
        f"No solver here can take this model. HiGHS cannot, because {OuterApproximation().refusal(job)}. "
        f"Install SCIP, or name another solver, as in {setting('solver', 'baron')}."
    )


def _candidates(job: Job, chosen: Solver | None) -> Iterator[Solver]:
    if chosen:
        yield chosen
        if not isinstance(chosen, InteriorPoint):
            return
    elif not InteriorPoint().refusal(job):
        yield InteriorPoint()
    if not Highs().refusal(job):
        yield Highs()
        return
    outside = (solver for solver in map(PyomoSolver, _EXTERNAL_SOLVERS) if solver.installed())
    yield from (solver for solver in chain(outside, [OuterApproximation()]) if not solver.refusal(job))


def _attempt(solver: Solver, job: Job) -> Result:
    log, problem, began = job.log or silent, job.problem, time.monotonic()
    size = f"{len(problem)} rows, {len(problem.names)} terms"
    log(f"== {solver.name}: {size}, l1 {problem.l1:g}, l2 {problem.l2:g}\n")
    result = checked_answer(job, solver.solve(job))
    log(f"== {result.status}, scaled objective {result.objective:.10g}, {time.monotonic() - began:.3f} s\n")
    if result.status is Status.FEASIBLE and not job.remaining():
        return replace(result, notes=(*result.notes, "The time limit ended the solve before a proof."))
    return result
