"""The structured interior-point solver. `docs/solver.md` explains how its files fit together."""

from intframe.contract import Job, Result, Solver, Status
from intframe.solvers.interior.clock import Clock, OutOfTime
from intframe.solvers.threads import single_blas_thread

__all__ = ["InteriorPoint"]


class InteriorPoint(Solver):
    """Solves a method's piecewise statement, in time linear in the rows."""

    name = "interior-point"

    def refusal(self, job: Job) -> str | None:
        return "the method has no piecewise statement" if job.piecewise is None else None

    def solve(self, job: Job) -> Result:
        from intframe.solvers.interior.feasibility import explain_failure
        from intframe.solvers.interior.screening import minimise

        piecewise, problem, clock = job.piecewise, job.problem, Clock(job)
        assert piecewise is not None
        with single_blas_thread():
            try:
                coefficients, status = minimise(piecewise, problem, clock), Status.OPTIMAL
                if coefficients is None:
                    raise explain_failure(piecewise, problem, clock)
            except OutOfTime as latest:
                coefficients, status = latest.coefficients, Status.FEASIBLE
            objective = piecewise.loss(problem, coefficients)
        return Result(piecewise.outputs, coefficients, objective, status, self.name)
