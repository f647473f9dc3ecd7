"""The structured interior-point solver. `docs/solver.md` explains how its files fit together."""

from dataclasses import replace

import numpy as np

from intframe.contract import Job, Piecewise, Result, SolveError, Solver, Status, setting
from intframe.solvers.interior.chunks import Clock, OutOfTime, running
from intframe.solvers.threads import single_blas_thread


class InteriorPoint(Solver):
    """Solves a piecewise statement or a row-wise convex Pyomo model, in time linear in the rows."""

    name = "interior-point"

    def refusal(self, job: Job) -> str | None:
        if job.piecewise is not None:
            return None
        from intframe.solvers.interior.blocks import refusal

        return refusal(job.matrices())

    def solve(self, job: Job) -> Result:
        from intframe.solvers.interior.coordinates import Spectrum

        with single_blas_thread(), np.errstate(all="ignore"):
            if job.piecewise is None:
                from intframe.solvers.interior.rowwise import solve_model

                result = solve_model(job, self.name)
            else:
                result = self._solve_piecewise(job, job.piecewise)
        proved_without_penalty = result.status is Status.OPTIMAL and not job.problem.penalised
        if proved_without_penalty and Spectrum.lost_real_direction(job.problem.design):
            note = (
                "Some terms are so nearly dependent that the optimum cannot be proved without a penalty. "
                f"Give a small {setting('l2')}."
            )
            return replace(result, status=Status.FEASIBLE, notes=(note,))
        return result

    def _solve_piecewise(self, job: Job, piecewise: Piecewise) -> Result:
        from intframe.solvers.interior.routes import minimise
        from intframe.solvers.interior.standard_form import usable_start

        problem, start = job.problem, usable_start(piecewise, job.problem)
        zero = np.zeros((len(piecewise.outputs), problem.design.shape[1]))
        clock = Clock(job, (zero if start is None else start).copy)
        try:
            with running(clock):
                optimum = minimise(piecewise, problem)
            if optimum is None:
                raise SolveError("The interior-point solver did not converge.")
            coefficients, status, duals = optimum.coefficients, Status.OPTIMAL, optimum.side_duals()
        except OutOfTime:
            coefficients, status, duals = clock.latest(), Status.FEASIBLE, {}
        objective = piecewise.loss(problem, coefficients)
        return Result(piecewise.outputs, coefficients, objective, status, self.name, duals=duals)
