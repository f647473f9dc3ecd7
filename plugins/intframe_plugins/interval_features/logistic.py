"""The logistic loss at the worst point of each box, minimised by L-BFGS-B.

Each slope is split into a positive and a negative part, whose sum stands for its absolute value and makes
the objective smooth. With more than two classes, each difference between two classes' slopes is split too,
and an augmented Lagrangian ties those parts to the slopes.
"""

from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array, Problem, Result, Session, Status
from intframe_plugins.interval_features.leads import class_scores, output_names, worst_leads

_SOLVER = "l-bfgs-b"
_TOLERANCE = 1e-6
"""How nearly the optimality conditions must hold, on standardised features."""
_ROUNDS = 30
_ITERATIONS = 5000
"""The limit in each round."""


def logistic_loss(problem: Problem, costs: Array, radius_scale: float, coefficients: Array) -> float:
    """The objective without the penalty, for (m,) row costs."""
    return float(costs @ np.logaddexp.reduce(worst_leads(problem, coefficients, radius_scale), axis=1))


class _Lagrangian:
    """A smooth function of a point: the intercepts, the positive parts, then the negative parts."""

    def __init__(self, problem: Problem, costs: Array, radius_scale: float) -> None:
        self.problem, self.scores = problem, class_scores(problem)
        classes, self.outputs = self.scores.shape
        pairs = list(combinations(range(classes), 2)) if classes > 2 and radius_scale else []
        self.differences = np.array([self.scores[k] - self.scores[j] for j, k in pairs])
        self.differences = self.differences.reshape(len(pairs), self.outputs)
        self.shape = (2, self.outputs + len(pairs), len(problem.names))
        self.gap_of = np.zeros((classes, classes), int)  # which of the parts is the gap between two classes
        for part, (j, k) in enumerate(pairs, self.outputs):
            self.gap_of[j, k] = self.gap_of[k, j] = part
        members = (problem.labels == own for own in range(classes))
        self.by_class = [(problem.design[i], radius_scale * problem.radii[i], costs[i]) for i in members]
        self.multipliers = np.zeros((len(pairs), len(problem.names)))
        self.stiffness = 0.1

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
        coefficients, sizes, mismatch = self.read(point)
        l1, l2, slopes = self.problem.l1, self.problem.l2, coefficients[:, 1:]
        pull = self.multipliers + self.stiffness * mismatch
        value = l1 * sizes[: self.outputs].sum() + l2 / 2 * np.square(slopes).sum()
        value += np.sum((self.multipliers + pull) / 2 * mismatch)
        by_coefficient, by_size = np.zeros_like(coefficients), np.zeros_like(sizes)
        by_coefficient[:, 1:] = l2 * slopes + self.differences.T @ pull
        by_size[: self.outputs] = l1
        for own, (design, radii, costs) in enumerate(self.by_class):
            contrasts = np.delete(self.scores - self.scores[own], own, axis=0)
            gaps = np.delete(self.gap_of[own], own)
            leads = contrasts @ coefficients @ design.T + sizes[gaps] @ radii.T
            top = leads.max(axis=0, initial=0.0)
            odds = np.exp(leads - top)
            total = np.exp(-top) + odds.sum(axis=0)
            value += costs @ (top + np.log(total))
            by_lead = odds * (costs / total)
            by_coefficient += contrasts.T @ (by_lead @ design)
            by_size[gaps] += by_lead @ radii
        signed = np.vstack([by_coefficient[:, 1:], -pull])
        return float(value), np.concatenate([by_coefficient[:, 0], *(by_size + signed), *(by_size - signed)])


def fit_logistic(problem: Problem, costs: Array, radius_scale: float, session: Session) -> Result:
    """Minimise the logistic loss plus the penalty. `optimal` means that the KKT conditions were met."""
    from scipy.optimize import Bounds, minimize

    def watch_clock(_: Any) -> None:
        if session.remaining() <= 0:
            raise StopIteration

    lagrangian = _Lagrangian(problem, costs, radius_scale)
    start = np.zeros((lagrangian.outputs, problem.design.shape[1]))
    if problem.start is not None and problem.start.shape == start.shape and problem.penalised:
        start = problem.start
    point = lagrangian.point(start)
    floor = np.where(np.arange(len(point)) < lagrangian.outputs, -np.inf, 0.0)
    options = {"ftol": 0, "gtol": _TOLERANCE / 30, "maxiter": _ITERATIONS, "maxcor": 20}
    settings = {"jac": True, "method": "L-BFGS-B", "callback": watch_clock, "options": options}
    last_mismatch = np.inf
    for _ in range(_ROUNDS):
        point = minimize(lagrangian, point, bounds=Bounds(floor, np.inf), **settings).x
        coefficients, _, mismatch = lagrangian.read(point)
        descent = np.abs(np.minimum(lagrangian(point)[1], point - floor)).max()
        largest_mismatch = np.abs(mismatch).max(initial=0.0)
        converged = max(descent, largest_mismatch) <= _TOLERANCE
        if converged or session.remaining() <= 0:
            break
        lagrangian.multipliers += lagrangian.stiffness * mismatch
        if largest_mismatch > max(last_mismatch / 4, _TOLERANCE):
            lagrangian.stiffness *= 4
        last_mismatch = largest_mismatch

    doubt = None if converged else "The logistic fit stopped before it met the optimality conditions."
    rivals_behind = (worst_leads(problem, coefficients, radius_scale) < 0).sum(axis=1)
    if not problem.penalised and (rivals_behind[costs > 0] == len(problem.classes) - 1).all():
        doubt = "The classes are separable, so the logistic loss has no minimum. Give l2 a value above 0."
    notes = [doubt] if doubt else []
    loss = logistic_loss(problem, costs, radius_scale, coefficients)
    status = Status.FEASIBLE if doubt else Status.OPTIMAL
    return Result(output_names(problem), coefficients, loss, status, _SOLVER, notes=tuple(notes))
