"""HiGHS, for any linear, mixed-integer or convex quadratic Pyomo model."""

from intframe.contract import Job, Result, Solver, setting
from intframe.contract.modelling import has_integers


class Highs(Solver):
    """HiGHS, for any linear, mixed-integer or convex quadratic Pyomo model."""

    name = "highs"

    def refusal(self, job: Job) -> str | None:
        if job.problem.l2 and has_integers(job.model):
            return f"it takes no quadratic term beside integers ({setting('l2', 0)} has none)"
        return None

    def solve(self, job: Job) -> Result:
        from intframe.solvers.highs.run import run_highs

        return run_highs(job, self.name)
