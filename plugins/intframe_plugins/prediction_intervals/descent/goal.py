"""Making any centre and width keep the budget or the coverage, and counting what that leaves."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Problem, weighted_quantile


@dataclass(frozen=True, eq=False)
class Fit:
    """A model that meets the problem's goal.

    Attributes:
        coefficients: (2, 1 + d) of the centre and of the width.
        centre, width: (m,) their values on the problem's rows. A negative width is a point.
        mean_width: the mean of the widths, with negative ones taken as 0.
        objective: the share of misses for a budget, and the mean width for a coverage.
    """

    coefficients: Array
    centre: Array
    width: Array
    mean_width: float
    objective: float


def meet_goal(problem: Problem, coefficients: Array) -> Fit:
    """The same centre, with the widths multiplied to spend the budget or raised to reach the coverage."""
    coefficients = coefficients.copy()
    centre, width = problem.outputs(coefficients)
    if problem.coverage is not None:
        # No multiple of a negative width covers anything, so this one adds.
        needed = 2 * problem.reach(centre)
        rounding = 1e-13 * (needed + np.abs(centre) + np.abs(width))
        lift = weighted_quantile(needed - width + rounding, problem.weights, problem.coverage)
        coefficients[1, 0] += lift
        width += lift
        spent = problem.mean(np.maximum(width, 0))
        return Fit(coefficients, centre, width, spent, spent)

    assert problem.budget is not None
    if width.max() <= 0:
        coefficients[1], width[:] = np.eye(1, coefficients.shape[1]), 1.0
    factor = problem.budget / problem.mean(np.maximum(width, 0))
    coefficients[1] *= factor
    width *= factor
    return Fit(coefficients, centre, width, problem.budget, problem.mean(~problem.covered(centre, width)))
