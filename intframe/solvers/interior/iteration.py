"""Mehrotra's predictor-corrector method. A program takes part by giving Newton's equations at a point."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from intframe.contract import Array, Indices
from intframe.contract.compiled import Vector, inner, kernel
from intframe.solvers.interior.chunks import record_progress

ACCEPTABLE_ERROR = 2e-7
"""The relative error that still counts as converged, if rounding allows no better."""
REFINED_BELOW = 1e-4
"""Below this error Newton's equations are ill-conditioned, so each step gets one round of refinement."""
_PROXIMAL_WEIGHT = 1e-3


class Iterate(NamedTuple):
    """An iterate, or a step. `slacks` and `duals` are those of the inequalities."""

    unknowns: Vector
    slacks: Vector
    duals: Vector
    equation_duals: Vector

    def multipliers(self, inequalities: int | None = None) -> Array:
        """The duals of the first inequalities, with 0 where one does not bind, and those of the equations."""
        duals, slacks = self.duals[:inequalities], self.slacks[:inequalities]
        return np.append(np.where(duals < 1e-3 * slacks, 0.0, duals), self.equation_duals)


class Sides(NamedTuple):
    """Values between limits, restated as `signs * (values[sources] - limits) <= 0`.

    A value with two finite limits appears twice, unless they are equal. Those `equations` come last.
    """

    sources: Indices
    signs: Array
    limits: Array
    equations: int


def one_sided(lower: Array, upper: Array) -> Sides:
    """The inequalities and the equations that these limits make."""
    equal = lower == upper
    kinds, sources = np.nonzero([np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal, equal])
    limits = np.where(kinds, upper[sources], lower[sources])
    return Sides(sources, np.where(kinds, 1.0, -1.0), limits, int(equal.sum()))


class Path(NamedTuple):
    """How to follow the central path.

    The target for `slacks * duals` is in proportion to `weights`. The iteration ends after so many `steps`,
    at an error of `tolerance`, or once an unknown passes `max_size`. `arrive` says what `cautious` steps are.
    """

    weights: Vector
    steps: int
    tolerance: float
    max_size: float
    cautious: bool


class Newton(Protocol):
    """The optimality conditions at one iterate.

    Attributes
    ----------
    error
        As `relative_error` gives it.
    objective, gap
        The objective's value, and how far that can be from the optimum if the Lagrangian's gradient is 0.
    size
        1 more than the largest unknown.
    """

    error: float
    gap: float
    objective: float
    size: float

    def answer(self) -> Array:
        """What to return if the time runs out now."""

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


@kernel
def proximal_weight(gap: float, size: float) -> float:
    """Curvature that bounds the step in the directions that have none. It vanishes with the gap."""
    return _PROXIMAL_WEIGHT * min(gap / size / size, 1.0)


def follow_path(linearise: Callable[[Iterate], Newton], point: Iterate, path: Path) -> tuple[Iterate, float]:
    """The last point and its error."""
    activity, best, error = f"solving {len(point.slacks):,} inequalities", point, math.inf
    for _ in range(path.steps):
        newton = linearise(point)
        if math.isinf(newton.error) or error <= min(newton.error, ACCEPTABLE_ERROR):
            break
        best, error = point, newton.error
        if error <= path.tolerance or newton.size > path.max_size:
            break
        if error <= ACCEPTABLE_ERROR:  # From here on, an error that does not fall must be due to rounding.
            path = path._replace(cautious=True)
        record_progress(activity, newton.answer)
        wanted = -(point.slacks * point.duals)
        correct(point, newton.step(wanted), path, wanted)
        point = newton.step(wanted)
        arrive(best, point, path, newton.gap, newton.objective)
    return best, error


@inner
def _length(values: Vector, step: Vector, share: float) -> float:
    """The length of step, at most 1, that takes positive values this share of the way to the first 0."""
    # Positive floats are in the order of their bits, and only a maximum of integers is vectorised.
    fastest = np.float64(share).view(np.int64)
    for i in range(len(values)):
        fastest = max(fastest, np.float64(-step[i] / values[i]).view(np.int64))
    return share / np.int64(fastest).view(np.float64)


@kernel
def correct(point: Iterate, step: Iterate, path: Path, wanted: Vector) -> None:
    """Add Mehrotra's centring and second-order terms to the changes that are `wanted` of the products.

    `step` is the affine-scaling predictor. Where it overshoots by far, its second-order term is capped.
    """
    primal, dual = _length(point.slacks, step.slacks, 1.0), _length(point.duals, step.duals, 1.0)
    gap = predicted = 0.0
    for i in range(len(wanted)):
        gap -= wanted[i]
        predicted += (point.slacks[i] + primal * step.slacks[i]) * (point.duals[i] + dual * step.duals[i])
    centring = min(predicted / gap, 0.67) ** 3
    for i in range(len(wanted)):
        usual = gap * path.weights[i]
        wanted[i] += centring * usual - min(max(step.slacks[i] * step.duals[i], -3 * usual), 3 * usual)


@kernel
def arrive(point: Iterate, step: Iterate, path: Path, gap: float, objective: float) -> None:
    """Replace a step by the point that it leads to. The less the gap, the nearer the boundary that is.

    Among many duals some always reach 0 early, so the textbook's steps get shorter as the rows grow. Here the
    duals take the whole step, and the few that cross 0 are put back. That leaves a residual of a few rows'
    worth, so it ends once the gap is that of a hundred rows. `cautious` steps are the textbook's throughout.
    """
    share = 1 - min(max(gap / abs(objective), 1e-4), 0.005)
    primal, dual = _length(point.slacks, step.slacks, share), _length(point.duals, step.duals, share)
    if path.cautious:
        primal = dual = min(primal, dual)
    elif len(point.duals) * gap > 100 * abs(objective):
        dual = 1.0
    for part, length in enumerate((primal, primal, dual, dual)):
        values, changes = point[part], step[part]
        for i in range(len(values)):
            changes[i] = values[i] + length * changes[i]
    for i in range(len(step.duals)):
        old, new = point.duals[i], step.duals[i]
        step.duals[i] = max(new, min(-new, 0.2 * old), (1 - share) * old)
