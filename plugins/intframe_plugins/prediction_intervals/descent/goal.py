"""Making any centre and width keep the budget or the coverage, and counting what that leaves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Problem, weighted_quantile
from intframe_plugins.prediction_intervals.descent.projection import Projection

ROUNDING = 1e-10
_DOUBLINGS, _BISECTIONS = 16, 30


@dataclass(frozen=True, eq=False)
class Fit:
    """A model that meets the problem's goal, unless its objective is infinite.

    Attributes
    ----------
    coefficients : ndarray of shape (2, 1 + d)
        Of the centre and of the width.
    mean_width : float
        The mean of the widths, with negative ones taken as 0.
    objective : float
        The share of misses for a budget, and the mean width for a coverage.
    """

    coefficients: Array
    mean_width: float
    objective: float


def best_of(fits: Sequence[Fit]) -> Fit:
    """The first of those with the least objective, rounding aside."""
    least = min(fit.objective for fit in fits)
    return next(fit for fit in fits if fit.objective <= least + ROUNDING)


def meet_goal(problem: Problem, coefficients: Array, projection: Projection | None = None) -> Fit:
    """The same centre, with the widths multiplied to spend the budget or raised to reach the coverage.

    With a projection, the nearest such model that keeps the constraints.
    """
    if projection is None or problem.constraints is None:
        return _resized(problem, coefficients)
    kept = projection(_resized(problem, coefficients).coefficients)
    fit = _resized(problem, kept)
    if problem.constraints.violation(fit.coefficients) <= ROUNDING:
        return fit
    return _along_constraints(problem, kept, projection, abs(fit.mean_width) + 1e-3)


def _resized(problem: Problem, coefficients: Array) -> Fit:
    coefficients = coefficients.copy()
    centre, width = problem.outputs(coefficients)
    if problem.coverage is not None:
        # No multiple of a negative width covers anything, so this one adds.
        lift = _lift(problem, centre, width)
        coefficients[1, 0] += lift
        spent = problem.mean(np.maximum(width + lift, 0))
        return Fit(coefficients, spent, spent)

    assert problem.budget is not None
    if width.max() <= 0:
        coefficients[1], width[:] = np.eye(1, coefficients.shape[1]), 1.0
    factor = problem.budget / problem.mean(np.maximum(width, 0))
    coefficients[1] *= factor
    return Fit(coefficients, problem.budget, problem.mean(~problem.covered(centre, factor * width)))


def _lift(problem: Problem, centre: Array, width: Array) -> float:
    """What must be added to every width in order to reach the coverage."""
    assert problem.coverage is not None
    needed = 2 * problem.reach(centre)
    rounding = 1e-13 * (needed + np.abs(centre) + np.abs(width))
    return weighted_quantile(needed - width + rounding, problem.weights, problem.coverage)


def as_it_is(problem: Problem, coefficients: Array) -> Fit:
    """These coefficients unchanged, with an infinite objective if they do not meet the goal."""
    centre, width = problem.outputs(coefficients)
    spent = problem.mean(np.maximum(width, 0))
    if problem.budget is None:
        return Fit(coefficients, spent, spent if _lift(problem, centre, width) <= 1e-7 else math.inf)
    misses = problem.mean(~problem.covered(centre, width))
    return Fit(coefficients, spent, misses if spent <= problem.budget + ROUNDING else math.inf)


def _along_constraints(problem: Problem, start: Array, projection: Projection, size: float) -> Fit:
    """Add to the widths and project, with a bisection for the amount that just meets the goal."""
    widening = np.zeros(start.shape)
    widening[1, 0] = size

    def moved(amount: float) -> Fit:
        return as_it_is(problem, projection(start + amount * widening))

    unmoved = moved(0.0)
    met = math.isfinite(unmoved.objective)
    # Widen to use a spare budget or to reach a coverage. Narrow in the other two cases.
    near, far = 0.0, (1 if met == (problem.budget is not None) else -1) / 64
    for _ in range(_DOUBLINGS):
        if math.isfinite(moved(far).objective) != met:
            break
        near, far = far, 2 * far
    else:
        return unmoved
    good, bad = (near, far) if met else (far, near)
    for _ in range(_BISECTIONS):
        middle = (good + bad) / 2
        good, bad = (middle, bad) if math.isfinite(moved(middle).objective) else (good, middle)
    return best_of([moved(good), unmoved])
