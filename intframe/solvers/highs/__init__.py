"""HiGHS, for any linear, mixed-integer or convex quadratic Pyomo model."""

from collections.abc import Mapping
from typing import Any

from intframe.contract import Job, Result, Solver, setting
from intframe.solvers.structure import demands


class Highs(Solver):
    """HiGHS, for any linear, mixed-integer or convex quadratic Pyomo model."""

    name = "highs"

    def refusal(self, job: Job) -> str | None:
        if job.piecewise is not None:  # which is a linear or a convex quadratic program
            return None
        asked = demands(job.model)
        for capability in asked.keys() - {"integer", "quadratic_objective"}:
            return f"it takes no {asked[capability]}"
        if len(asked) == 2:
            return f"it takes no quadratic term beside integers ({setting('l2', 0)} has none)"
        return OuterApproximation().refusal(job) if "quadratic_objective" in asked else None

    def check_options(self, options: Mapping[str, Any]) -> None:
        from intframe.solvers.highs.engine import new_highs

        new_highs(options)

    def solve(self, job: Job) -> Result:
        from intframe.solvers.highs.run import run_highs

        return run_highs(job, self.name)


class OuterApproximation(Solver):
    """HiGHS on tangents to convex quadratic terms, for the models that it does not take as they are."""

    name = "highs"

    def refusal(self, job: Job) -> str | None:
        from intframe.solvers.highs.matrices import nonconvex_part

        asked = demands(job.model)
        for capability in asked.keys() - {"integer", "quadratic_objective", "quadratic_constraint"}:
            return f"it takes no {asked[capability]}"
        part = nonconvex_part(job.model)
        return part and f"{part} is not convex"

    def solve(self, job: Job) -> Result:
        from intframe.solvers.highs.tangents import solve_by_tangents

        return solve_by_tangents(job, self.name)
