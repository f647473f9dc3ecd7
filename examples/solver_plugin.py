"""A solver plugin in one file: SciPy's `milp` on Pyomo's matrix form of any linear model.

intframe --plugin examples/solver_plugin.py fit examples/engel.csv --target food \
    --method surrogate --budget 300 --l2 0 --solver scipy
"""

import numpy as np
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler
from scipy.optimize import Bounds, LinearConstraint, milp

from intframe.contract import Job, Result, SolveError, Solver, Status, hookimpl, read_result, setting


class Scipy(Solver):
    name = "scipy"

    def refusal(self, job: Job) -> str | None:
        return f"it takes no quadratic penalty ({setting('l2', 0)} has none)" if job.problem.l2 else None

    def solve(self, job: Job) -> Result:
        form = LinearStandardFormCompiler().write(job.model)
        answer = milp(
            form.c.toarray()[0],
            constraints=LinearConstraint(form.A, ub=form.rhs),
            integrality=[variable.is_integer() for variable in form.columns],
            bounds=Bounds(
                [-np.inf if variable.lb is None else variable.lb for variable in form.columns],
                [np.inf if variable.ub is None else variable.ub for variable in form.columns],
            ),
            options={"time_limit": job.remaining(), "mip_rel_gap": 1e-7},
        )
        if answer.x is None:
            raise SolveError(f"SciPy found no solution: {answer.message}")
        for variable, value in zip(form.columns, answer.x.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        return read_result(job.model, self.name, Status.OPTIMAL if answer.success else Status.FEASIBLE)


@hookimpl
def intframe_solvers() -> list[Solver]:
    return [Scipy()]
