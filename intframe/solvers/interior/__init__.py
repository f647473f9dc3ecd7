"""The structured interior-point solver. `docs/solver.md` explains how its files fit together."""

from intframe.contract import Job, Result, Solver, Status
from intframe.solvers.threads import single_blas_thread

__all__ = ["InteriorPoint"]


class InteriorPoint(Solver):
    """Solves a method's piecewise statement, in time linear in the rows."""

    name = "interior-point"

    def refusal(self, job: Job) -> str | None:
        return "the method has no piecewise statement" if job.piecewise is None else None

    def solve(self, job: Job) -> Result:
        from intframe.solvers.interior.feasibility import explain_failure
        from intframe.solvers.interior.path import Ending
        from intframe.solvers.interior.rounds import minimise

        assert job.piecewise is not None
        with single_blas_thread():
            coefficients, ending = minimise(job, job.piecewise)
            if ending is Ending.STALLED:
                raise explain_failure(job, job.piecewise)
            objective = job.piecewise.loss(job.problem, coefficients)
        status = Status.OPTIMAL if ending is Ending.CONVERGED else Status.FEASIBLE
        return Result(job.piecewise.outputs, coefficients, objective, status, self.name)
