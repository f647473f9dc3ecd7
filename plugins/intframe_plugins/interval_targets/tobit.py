"""The normal likelihood fit of interval targets."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Loss, Method, Problem, Result, Session, Status, Takes, Task
from intframe_plugins.interval_targets.newton import Ending, maximise_likelihood
from intframe_plugins.interval_targets.normal import likelihood

_DOUBTS = {
    Ending.SEPARATED: (
        "The likelihood has no maximum: it goes on rising as sigma falls to 0 or a coefficient grows, "
        "because some rows can be fitted without error. Do not interpret the size of the coefficients "
        "or of sigma. A penalty (l2) or minimin may suit this data better."
    ),
    Ending.NO_SCALE: (
        "These intervals give no finite estimate of sigma, so it was held at the spread of their ends. "
        "Add rows with two finite ends, or use minimin."
    ),
    Ending.UNFINISHED: "Newton's method stopped before it reached the maximum of the likelihood.",
}


@dataclass(frozen=True)
class Tobit(Method):
    """Maximum likelihood with normal noise: Tobit, or interval regression.

        minimise the mean of  -log P(lower <= f + sigma Z <= upper)

    over the linear f and sigma, with the density in place of P on exact rows. The penalties are on the
    slopes divided by sigma, which keeps the problem convex. There is no Pyomo model.
    """

    name = "tobit"
    task = Task.INTERVAL_TARGETS
    takes = Takes.L1 | Takes.L2 | Takes.INTERVALS | Takes.OPEN_ENDS

    def solve(self, problem: Problem, session: Session) -> Result:
        estimate = maximise_likelihood(problem, lambda: session.remaining() > 0)
        doubt = _DOUBTS.get(estimate.ending)
        notes = [doubt] if doubt else []
        return Result(
            ("prediction",),
            estimate.coefficients[None],
            _mean_loss(problem, estimate.coefficients, estimate.sigma),
            Status.FEASIBLE if doubt else Status.OPTIMAL,
            "newton",
            notes=tuple(notes),
            details={"sigma": estimate.sigma * problem.unit},
        )

    def objective(self, problem: Problem, result: Result) -> float:
        return _mean_loss(problem, result.coefficients[0], result.details["sigma"] / problem.unit)

    def held_out_loss(self, problem: Problem, result: Result) -> float:
        return self.objective(problem, result)

    def objective_degree(self, problem: Problem) -> int:
        return 0

    def residual_loss(self) -> Loss:
        return Loss("squared")

    def gradient(self, problem: Problem, predictions: Array) -> Array:
        """The derivative times sigma squared, at the best sigma: minus each row's expected residual."""
        lower, upper = problem.lower - predictions, problem.upper - predictions
        residuals = replace(problem, design=problem.design[:, :1], names=(), lower=lower, upper=upper)
        sigma = maximise_likelihood(residuals).sigma
        expected: Array = sigma * likelihood(problem.lower, problem.upper, predictions, sigma).moments[0]
        return -expected


def _mean_loss(problem: Problem, coefficients: Array, sigma: float) -> float:
    """In the target's own units: unlike a probability, a density changes with the unit."""
    rows = likelihood(problem.lower, problem.upper, problem.design @ coefficients, sigma)
    return problem.mean(rows.loss + np.log(problem.unit) * (problem.lower == problem.upper))
