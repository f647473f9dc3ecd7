"""The structured interior-point solver. `docs/solver.md` explains how its files fit together."""

from functools import partial

import numpy as np

from intframe.contract import Job, Result, SolveError, Solver, Status
from intframe.solvers.interior.clock import Clock, OutOfTime, running
from intframe.solvers.threads import single_blas_thread

__all__ = ["InteriorPoint"]


class InteriorPoint(Solver):
    """Solves a method's piecewise statement, in time linear in the rows."""

    name = "interior-point"

    def refusal(self, job: Job) -> str | None:
        return "the method has no piecewise statement" if job.piecewise is None else None

    def solve(self, job: Job) -> Result:
        from intframe.solvers.interior.feasibility import check_feasible
        from intframe.solvers.interior.plan import minimise
        from intframe.solvers.interior.statement import usable_start

        piecewise, problem = job.piecewise, job.problem
        assert piecewise is not None
        start = usable_start(piecewise, problem)
        zero = np.zeros((len(piecewise.outputs), problem.design.shape[1]))
        clock = Clock(job, zero if start is None else start)
        with single_blas_thread():
            try:
                with running(clock), np.errstate(all="ignore"):
                    optimum = minimise(piecewise, problem, partial(check_feasible, piecewise, problem))
                if optimum is None:
                    raise SolveError("The interior-point solver did not converge.")
                coefficients, status, duals = optimum.coefficients, Status.OPTIMAL, optimum.side_duals()
            except OutOfTime:
                coefficients, status, duals = clock.latest, Status.FEASIBLE, {}
            objective = piecewise.loss(problem, coefficients)
        return Result(piecewise.outputs, coefficients, objective, status, self.name, duals=duals)
