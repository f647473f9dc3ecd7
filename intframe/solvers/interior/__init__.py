"""The structured interior-point solver. `docs/solver.md` explains how its files fit together."""

from dataclasses import replace

import numpy as np

from intframe.contract import Job, Result, SolveError, Solver, Status, setting
from intframe.solvers.interior.chunks import Clock, OutOfTime, running
from intframe.solvers.threads import single_blas_thread

__all__ = ["InteriorPoint"]


class InteriorPoint(Solver):
    """Solves a method's piecewise statement, in time linear in the rows."""

    name = "interior-point"

    def refusal(self, job: Job) -> str | None:
        return "the method has no piecewise statement" if job.piecewise is None else None

    def solve(self, job: Job) -> Result:
        from intframe.solvers.interior.coordinates import Spectrum
        from intframe.solvers.interior.routes import minimise
        from intframe.solvers.interior.standard_form import usable_start

        piecewise, problem = job.piecewise, job.problem
        assert piecewise is not None
        start = usable_start(piecewise, problem)
        zero = np.zeros((len(piecewise.outputs), problem.design.shape[1]))
        clock = Clock(job, zero if start is None else start)
        with single_blas_thread():
            try:
                with running(clock), np.errstate(all="ignore"):
                    optimum = minimise(piecewise, problem)
                if optimum is None:
                    raise SolveError("The interior-point solver did not converge.")
                coefficients, status, duals = optimum.coefficients, Status.OPTIMAL, optimum.side_duals()
            except OutOfTime:
                coefficients, status, duals = clock.latest, Status.FEASIBLE, {}
            objective = piecewise.loss(problem, coefficients)
        result = Result(piecewise.outputs, coefficients, objective, status, self.name, duals=duals)
        if (
            status is Status.OPTIMAL
            and not problem.penalised
            and Spectrum.lost_real_direction(problem.design)
        ):
            note = (
                "Some terms are so nearly dependent that the optimum cannot be proved without a penalty. "
                f"Give a small {setting('l2')}."
            )
            return replace(result, status=Status.FEASIBLE, notes=(note,))
        return result
