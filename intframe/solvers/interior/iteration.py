"""Mehrotra's predictor-corrector method. A program takes part by giving Newton's equations at a point."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunks import record_progress

ACCEPTABLE_ERROR = 2e-7
"""The relative error that still counts as converged, if rounding allows no better."""
_PROXIMAL_WEIGHT = 1e-3


@dataclass(eq=False)
class Iterate:
    """An iterate, or a step. `slacks` and `duals` are those of the inequalities."""

    unknowns: Array
    slacks: Array
    duals: Array
    equation_duals: Array

    def multipliers(self, inequalities: int | None = None) -> Array:
        """The duals of the first inequalities, with 0 where one does not bind, and those of the equations."""
        duals, slacks = self.duals[:inequalities], self.slacks[:inequalities]
        return np.append(np.where(duals < 1e-3 * slacks, 0.0, duals), self.equation_duals)


class Newton(Protocol):
    """The optimality conditions at one iterate.

    Attributes
    ----------
    error
        As `relative_error` gives it.
    gap
        How far the objective can be from the optimum, if the Lagrangian's gradient is 0.
    size
        1 more than the largest unknown.
    answer
        What to return if the time runs out now.
    curved
        Whether the Lagrangian has a Hessian.
    """

    error: float
    gap: float
    size: float
    answer: Array
    curved: bool

    def step(self, wanted: Array) -> Iterate:
        """The step that changes each `slack * dual` by `wanted`, and removes every residual."""


def relative_error(
    objective: float, gap: float, dual: float, primal: float, size: float, most: float
) -> float:
    """The largest of the duality gap, the dual residual and the primal residual, each relative to its scale.

    The objective's scale is capped, so that one outlier cannot excuse poor coefficients, and has a floor, so
    that a loss of 0 can be reached. `most` is the size of the parts that cancel in the dual residual.
    """
    scale = min(abs(objective), size * size) + 1e-6 * size
    errors = gap / scale, dual / min(max(scale / size, 1e-4), most), 30 * primal / max(1, 1e-5 * size)
    return max(errors) if math.isfinite(sum(errors)) else math.inf


def proximal_weight(newton: Newton) -> float:
    """Curvature that bounds the step in the directions that have none. It vanishes with the gap."""
    return _PROXIMAL_WEIGHT * min(newton.gap / newton.size / newton.size, 1.0)


def follow_path(
    linearise: Callable[[Iterate], Newton],
    point: Iterate,
    iterations: int,
    tolerance: float,
    max_growth: float,
) -> tuple[Iterate, float]:
    """The last point and its error. It gives up once the unknowns have grown `max_growth` times."""
    weights, max_size = point.slacks * point.duals, max_growth * (1 + np.abs(point.unknowns).max())
    weights /= weights.sum() or 1.0
    activity, best, error = f"solving {len(point.slacks):,} inequalities", point, math.inf
    for _ in range(iterations):
        newton = linearise(point)
        if math.isinf(newton.error) or error <= min(newton.error, ACCEPTABLE_ERROR):
            break
        best, error = point, newton.error
        if error <= tolerance or newton.size > max_size:
            break
        record_progress(activity, newton.answer)
        try:
            point = _advance(newton, point, weights)
        except np.linalg.LinAlgError:
            break
    return best, error


def _advance(newton: Newton, point: Iterate, weights: Array) -> Iterate:
    """One predictor-corrector step. Its target for `slacks * duals` is in proportion to `weights`."""
    products = point.slacks * point.duals
    step = newton.step(-products)  # The affine-scaling predictor.
    primal, dual = _step_lengths(newton, point, step, 1.0)
    gap = float(point.slacks.dot(point.duals)) or 1.0
    predicted = float((point.slacks + primal * step.slacks).dot(point.duals + dual * step.duals))
    # Mehrotra's centring: sigma = (predicted gap / gap)^3, and the corrector aims at sigma * mu.
    target = min(predicted / gap, 0.67) ** 3 * gap
    trust = min(2 * math.sqrt(primal * dual), 1.0)  # Damp the correction after a short predictor step.
    step = newton.step(target * weights - products - trust * step.slacks * step.duals)
    primal, dual = _step_lengths(newton, point, step, 0.995)
    return Iterate(
        point.unknowns + primal * step.unknowns,
        point.slacks + primal * step.slacks,
        point.duals + dual * step.duals,
        point.equation_duals + dual * step.equation_duals,
    )


def _step_lengths(newton: Newton, point: Iterate, step: Iterate, share: float) -> tuple[float, float]:
    """Primal and dual lengths, a share of the way to the boundary."""
    primal = share / -float((step.slacks / point.slacks).min(initial=-share))
    dual = share / -float((step.duals / point.duals).min(initial=-share))
    # Unequal lengths would add (primal - dual) * Hessian @ step to the dual residual.
    return (min(primal, dual),) * 2 if newton.curved else (primal, dual)
