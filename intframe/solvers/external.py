"""Any other solver that Pyomo knows, by name."""

import logging
import math
from dataclasses import dataclass

from intframe.contract import InfeasibleError, Job, Result, SolveError, Solver, Status, read_result, setting


@dataclass
class PyomoSolver(Solver):
    """A solver that Pyomo can drive, such as `glpk`, `cbc`, `gurobi` or `ipopt`."""

    name: str

    def installed(self) -> bool:
        """Whether Pyomo knows the name and can run the solver."""
        import pyomo.environ as pyo

        # Pyomo would try an unknown name as the path of a program.
        return self.name in pyo.SolverFactory and bool(pyo.SolverFactory(self.name).available(False))

    def refusal(self, job: Job) -> str | None:
        import pyomo.environ as pyo

        # Only Pyomo's older interfaces say what they can do.
        can = getattr(pyo.SolverFactory(self.name), "has_capability", None)
        if job.problem.l2 and can and can("linear") and not can("quadratic_objective"):
            return f"it takes no quadratic penalty ({setting('l2', 0)} has none)"
        return None

    def solve(self, job: Job) -> Result:
        import pyomo.environ as pyo
        from pyomo.common.log import LoggingIntercept

        model, ends = job.model, pyo.TerminationCondition
        limit = {} if math.isinf(job.remaining()) else {"timelimit": math.ceil(job.remaining())}
        # Pyomo logs to standard output, which is kept for results.
        with LoggingIntercept(module="pyomo", level=logging.CRITICAL):
            try:
                answer = pyo.SolverFactory(self.name).solve(model, load_solutions=False, **limit)
                if len(answer.solution):
                    model.solutions.load_from(answer)
            except Exception as error:
                raise SolveError(f"The solver {self.name} failed: {error}") from error
        ended = answer.solver.termination_condition
        if ended == ends.infeasible:
            raise InfeasibleError("No model meets the constraints.")
        if not len(answer.solution) or ended == ends.unbounded:
            raise SolveError(f"The solver {self.name} ended without a solution ({ended}).")
        proved = ended in (ends.optimal, ends.globallyOptimal)
        return read_result(model, self.name, Status.OPTIMAL if proved else Status.FEASIBLE)
