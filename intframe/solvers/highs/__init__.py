"""HiGHS, for any linear, mixed-integer or convex quadratic Pyomo model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from intframe.contract import Job, LinearConstraints, Result, Solver


class Highs(Solver):
    """HiGHS. What it does not take as it is, it solves by outer approximation."""

    name = "highs"

    def refusal(self, job: Job) -> str | None:
        reason: str | None = job.matrices().refusal("integer", "quadratic_objective", "quadratic_constraint")
        return reason

    def check_options(self, options: Mapping[str, Any]) -> None:
        from intframe.solvers.highs.engine import new_highs

        new_highs(options)

    def solve(self, job: Job) -> Result:
        from intframe.solvers.highs.engine import run_highs, solve_by_tangents

        return (run_highs if in_one_run(job) else solve_by_tangents)(job, self.name)


def in_one_run(job: Job) -> bool:
    """Whether the model is a mixed-integer linear program or a convex quadratic one."""
    form = job.matrices()
    return not (form.refusal("integer") and form.refusal("quadratic_objective"))


def contradictory(constraints: LinearConstraints) -> bool:
    """Whether no coefficients meet all of these constraints, whatever the rows are."""
    matrix = constraints.matrix.reshape(len(constraints.names), constraints.matrix[:1].size)
    if (constraints.lower > constraints.upper).any():
        return True
    # Independent constraints always hold together, which spares most fits the loading of a solver.
    if not len(matrix) or np.linalg.matrix_rank(matrix) == len(matrix):
        return False
    # scipy's copy of HiGHS loads no Pyomo. Its status 2 means infeasible.
    limits = scipy.optimize.LinearConstraint(matrix, constraints.lower, constraints.upper)
    return bool(scipy.optimize.milp(0 * matrix[0], bounds=(-np.inf, np.inf), constraints=limits).status == 2)
