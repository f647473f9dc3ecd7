"""The logistic loss at the worst point of each box, minimised by L-BFGS-B.

Each slope is split into a positive and a negative part, whose sum stands for its absolute value and makes
the objective smooth. With more than two classes, each difference between two classes' slopes is split too,
and an augmented Lagrangian ties those parts to the slopes.
"""

from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status, setting
from intframe_plugins.interval_features.margins import class_scores, output_names, worst_margins

_TOLERANCE = 1e-6
"""How nearly the optimality conditions must hold, on standardised features."""
_ROUNDS, _ITERATIONS = 30, 5000
"""The most updates of the multipliers, and the most iterations between two of them."""


def logistic_loss(problem: Problem, costs: Array, radius_scale: float, coefficients: Array) -> float:
    """The objective without the penalty, for (m,) row costs."""
    return float(costs @ np.logaddexp.reduce(-worst_margins(problem, coefficients, radius_scale), axis=1))


class _Lagrangian:
    """A smooth function of a point: the intercepts, the positive parts, then the negative parts."""

    def __init__(self, problem: Problem, costs: Array, radius_scale: float) -> None:
        self.problem, self.scores = problem, class_scores(problem)
        classes, self.outputs = self.scores.shape
        pairs = list(combinations(range(classes), 2)) if classes > 2 and radius_scale else []
        self.differences = np.reshape([self.scores[k] - self.scores[j] for j, k in pairs], (-1, self.outputs))
        self.shape = (2, self.outputs + len(pairs), len(problem.names))
        self.gap_of = np.zeros((classes, classes), int)  # Which of the parts is two classes' gap.
        for part, (j, k) in enumerate(pairs, self.outputs):
            self.gap_of[j, k] = self.gap_of[k, j] = part
        members = (problem.labels == own for own in range(classes))
        self.by_class = [(problem.design[i], radius_scale * problem.radii[i], costs[i]) for i in members]
        self.multipliers = np.zeros((len(pairs), len(problem.names)))
        self.rho = 0.1

    def point(self, coefficients: Array) -> Array:
        """The point that stands for these coefficients."""
        signed = np.vstack([coefficients[:, 1:], self.differences @ coefficients[:, 1:]])
        return np.concatenate([coefficients[:, 0], np.maximum([signed, -signed], 0).ravel()])

    def read(self, point: Array) -> tuple[Array, Array, Array]:
        """The coefficients, the parts' sums, and how far the pairs' parts are from the true differences."""
        positive, negative = point[self.outputs :].reshape(self.shape)
        slopes, gaps = np.split(positive - negative, [self.outputs])
        coefficients = np.column_stack([point[: self.outputs], slopes])
        return coefficients, positive + negative, self.differences @ slopes - gaps

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        coefficients, sizes, residual = self.read(point)
        l1, l2, slopes = self.problem.l1, self.problem.l2, coefficients[:, 1:]
        duals = self.multipliers + self.rho * residual
        value = l1 * sizes[: self.outputs].sum() + l2 / 2 * np.square(slopes).sum()
        value += np.sum((self.multipliers + duals) / 2 * residual)  # multipliers.r + rho/2 |r|^2
        gradient, size_gradient = np.zeros_like(coefficients), np.zeros_like(sizes)
        gradient[:, 1:] = l2 * slopes + self.differences.T @ duals
        size_gradient[: self.outputs] = l1
        for own, (design, radii, costs) in enumerate(self.by_class):
            contrasts = np.delete(self.scores - self.scores[own], own, axis=0)
            gaps = np.delete(self.gap_of[own], own)
            # log(1 + sum exp(-margin)), with the largest exponent taken out so that nothing overflows.
            exponents = contrasts @ coefficients @ design.T + sizes[gaps] @ radii.T
            top = exponents.max(axis=0, initial=0.0)
            odds = np.exp(exponents - top)
            total = np.exp(-top) + odds.sum(axis=0)
            value += costs @ (top + np.log(total))
            softmax = odds * (costs / total)
            gradient += contrasts.T @ (softmax @ design)
            size_gradient[gaps] += softmax @ radii
        signed = np.vstack([gradient[:, 1:], -duals])
        return float(value), np.r_[gradient[:, 0], *(size_gradient + signed), *(size_gradient - signed)]


def fit_logistic(problem: Problem, costs: Array, radius_scale: float, session: Session) -> Result:
    """Minimise the logistic loss plus the penalty. `optimal` means that the KKT conditions were met."""
    from scipy.optimize import Bounds, minimize

    def check_time(_: Any) -> None:
        if session.remaining() <= 0:
            raise StopIteration

    lagrangian = _Lagrangian(problem, costs, radius_scale)
    start = np.zeros((lagrangian.outputs, problem.design.shape[1]))
    if problem.start is not None and problem.start.shape == start.shape and problem.penalised:
        start = problem.start
    point = lagrangian.point(start)
    lower = np.where(np.arange(len(point)) < lagrangian.outputs, -np.inf, 0.0)
    options = {"ftol": 0, "gtol": _TOLERANCE / 30, "maxiter": _ITERATIONS, "maxcor": 20}
    settings = {"jac": True, "method": "L-BFGS-B", "callback": check_time, "options": options}
    last_residual = np.inf
    for _ in range(_ROUNDS):
        point = minimize(lagrangian, point, bounds=Bounds(lower, np.inf), **settings).x
        coefficients, _, residual = lagrangian.read(point)
        stationarity = np.abs(np.minimum(lagrangian(point)[1], point - lower)).max()
        largest_residual = np.abs(residual).max(initial=0.0)
        converged = max(stationarity, largest_residual) <= _TOLERANCE
        if converged or session.remaining() <= 0:
            break
        # The method of multipliers: rho grows unless the residual fell to a quarter.
        lagrangian.multipliers += lagrangian.rho * residual
        if largest_residual > max(last_residual / 4, _TOLERANCE):
            lagrangian.rho *= 4
        last_residual = largest_residual

    doubt = None if converged else "The logistic fit stopped before it met the optimality conditions."
    rivals_beaten = (worst_margins(problem, coefficients, radius_scale) > 0).sum(axis=1)
    if not problem.penalised and (rivals_beaten[costs > 0] == len(problem.classes) - 1).all():
        doubt = f"The classes are separable, so the logistic loss has no minimum. Raise {setting('l2')}."
    loss = logistic_loss(problem, costs, radius_scale, coefficients)
    status = Status.FEASIBLE if doubt else Status.OPTIMAL
    return Result(
        output_names(problem), coefficients, loss, status, "l-bfgs-b", notes=(doubt,) if doubt else ()
    )
