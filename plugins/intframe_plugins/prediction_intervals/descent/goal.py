"""Moving any centre and width to meet the budget or the coverage, and the user's constraints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, InfeasibleError, LinearConstraints, Problem, weighted_quantile

ROUNDING = 1e-10
_DOUBLINGS, _BISECTIONS = 16, 30


class Projection:
    """Projection onto the constraints, where distance is the length of the steps that make a move.

    Parameters
    ----------
    constraints : LinearConstraints
    steps : two ndarrays of shape (1 + d, any)
        In columns, the change in the centre's and in the width's coefficients of each step of length 1.
    """

    def __init__(self, constraints: LinearConstraints, steps: Sequence[Array]) -> None:
        # Each finite limit becomes one row of G x >= h.
        limits = np.r_[constraints.lower, -constraints.upper]
        self.limits = limits[np.isfinite(limits)]
        self.matrix = np.r_[constraints.matrix, -constraints.matrix][np.isfinite(limits)]
        normals = [self.matrix[:, output] @ own for output, own in enumerate(steps)]
        lengths = np.maximum(np.linalg.norm(np.hstack(normals), axis=1), 1e-12)
        self.lengths, self.triangle = lengths, np.linalg.qr(np.hstack(normals).T / lengths, mode="r")
        self.moves = np.stack([along @ own.T for along, own in zip(normals, steps, strict=True)], axis=1)

    def __call__(self, coefficients: Array) -> Array:
        """(2, 1 + d) the nearest coefficients that keep the constraints."""
        for _ in range(2):  # the second pass removes the rounding of the first
            coefficients = coefficients + np.tensordot(self._multipliers(coefficients), self.moves, 1)
        return coefficients

    def distance(self, coefficients: Array) -> tuple[float, Array]:
        """Half the squared distance to the nearest such coefficients, and its gradient."""
        multipliers = self._multipliers(coefficients)
        value = np.square(self.triangle @ (multipliers * self.lengths)).sum() / 2
        return float(value), -np.tensordot(multipliers, self.matrix, 1)

    def _multipliers(self, coefficients: Array) -> Array:
        """Least distance programming by non-negative least squares (Lawson and Hanson, chapter 23)."""
        from scipy.optimize import nnls

        # The margin keeps an equation, which is two opposite limits, feasible under rounding.
        shortfalls = (self.limits - 1e-11 - np.tensordot(self.matrix, coefficients, 2)) / self.lengths
        size = shortfalls.max(initial=0.0)
        if size <= 0:
            return np.zeros(len(shortfalls))
        system = np.vstack([shortfalls / size, self.triangle])
        weights, residual = nnls(system, np.eye(1, len(system))[0], maxiter=30 * len(system))
        if residual < 1e-9:
            raise InfeasibleError("No model meets the constraints.")
        return np.asarray(weights * size / residual**2 / self.lengths)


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
        # Add to the widths, since no multiple of a negative one covers anything.
        lift = _width_shortfall(problem, centre, width)
        coefficients[1, 0] += lift
        spent = problem.mean(np.maximum(width + lift, 0))
        return Fit(coefficients, spent, spent)

    assert problem.budget is not None
    if width.max() <= 0:
        coefficients[1], width[:] = np.eye(1, coefficients.shape[1]), 1.0
    factor = problem.budget / problem.mean(np.maximum(width, 0))
    coefficients[1] *= factor
    return Fit(coefficients, problem.budget, problem.mean(~problem.covered(centre, factor * width)))


def _width_shortfall(problem: Problem, centre: Array, width: Array) -> float:
    """What must be added to every width in order to reach the coverage."""
    assert problem.coverage is not None
    needed = 2 * problem.reach(centre)
    rounding = 1e-13 * (needed + np.abs(centre) + np.abs(width))
    return weighted_quantile(needed - width + rounding, problem.weights, problem.coverage)


def _evaluated(problem: Problem, coefficients: Array) -> Fit:
    """These coefficients unchanged, with an infinite objective if they do not meet the goal."""
    centre, width = problem.outputs(coefficients)
    spent = problem.mean(np.maximum(width, 0))
    if problem.budget is None:
        return Fit(
            coefficients, spent, spent if _width_shortfall(problem, centre, width) <= 1e-7 else math.inf
        )
    misses = problem.mean(~problem.covered(centre, width))
    return Fit(coefficients, spent, misses if spent <= problem.budget + ROUNDING else math.inf)


def _along_constraints(problem: Problem, start: Array, projection: Projection, size: float) -> Fit:
    """Add to the widths and project, with a bisection for the amount that just meets the goal."""
    widening = np.zeros(start.shape)
    widening[1, 0] = size

    def moved(amount: float) -> Fit:
        return _evaluated(problem, projection(start + amount * widening))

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
