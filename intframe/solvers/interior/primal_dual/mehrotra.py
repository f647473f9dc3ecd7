"""Mehrotra's predictor-corrector method, which follows the central path to the optimum."""

import math
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.clock import record
from intframe.solvers.interior.primal_dual.newton import Newton, Point
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.primal_dual.start import first_point
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.warm_start import WarmStart

_TOLERANCE = 1e-8
"""The relative error at which the iteration stops."""
_PENALISED_TOLERANCE = 1e-11
"""The same with a penalty. Loss can be traded for penalty, so the loss alone is known to fewer digits."""
_ACCEPTABLE = 2e-7
"""The relative error that still counts as converged, if rounding allows no better."""


@dataclass(frozen=True, eq=False)
class Solution:
    """Where an iteration ended. If it `converged`, the coefficients are proved optimal for the program."""

    program: Program
    point: Point
    coefficients: Array
    converged: bool

    def side_duals(self) -> dict[str, float]:
        """The optimum's derivative by the limit of each side constraint."""
        side, count = self.program.statement.side, self.program.inequalities
        multipliers = self.point.multipliers(self.program)[1:]
        # One of each slack and its dual goes to 0. Where that is the dual, the constraint does not bind.
        multipliers[:count][self.point.duals[:count] < 1e-3 * self.point.slacks[:count]] = 0
        return side.duals(multipliers[len(multipliers) - len(side) :])

    def looks_infeasible(self) -> bool:
        """Whether the duals have run away, as they do when the constraints conflict."""
        return not self.converged and bool(np.abs(self.point.multipliers(self.program)).max() > 1e6)


def follow_path(program: Program, start: WarmStart, iterations: int, max_growth: float = 1e30) -> Solution:
    """The last point of the iteration.

    It gives up once the unknowns grow `max_growth` times, as a program with too few rows is unbounded.
    """
    statement, point = program.statement, first_point(program, start)
    weights, max_size = point.slacks * point.duals, max_growth * point.size()
    activity = f"solving {len(point.slacks):,} inequalities"
    tolerance = _PENALISED_TOLERANCE if statement.problem.penalised else _TOLERANCE
    coefficients, best, error = start.coefficients, point, np.inf
    for _ in range(iterations):
        newton, latest = Newton(program, point), statement.coefficients(point.unknowns)
        new_error = _error(newton, point, statement.penalty(latest))
        if not np.isfinite(new_error) or (error <= _ACCEPTABLE and new_error >= error):
            break
        coefficients, best, error = latest, point, new_error
        if newton.objective <= 2 * newton.gap and statement.is_perfect(coefficients):
            # Going on would only drift towards the middle of an unbounded set. Nothing binds.
            idle = Point(point.unknowns, point.slacks, 0 * point.duals, 0 * point.equation_duals)
            return Solution(program, idle, coefficients, True)
        if error <= tolerance or point.size() > max_size:
            break
        record(activity, coefficients)
        try:
            point = _advance(newton, point, weights, statement)
        except np.linalg.LinAlgError:
            break
    return Solution(program, best, coefficients, error <= _ACCEPTABLE)


def _error(newton: Newton, point: Point, penalty: float) -> float:
    """The largest of the duality gap, the dual residual and the primal residual, each in proportion.

    The gap is set against the loss, which is what gets reported. But a loss that one outlier has made huge
    must not excuse poor coefficients, and a loss of 0 cannot be matched to more digits than a float has.
    """
    size = point.size()
    scale = min(abs(newton.objective - penalty) + penalty / 100, size * size) + 1e-6 * size
    dual = float(np.abs(newton.gradient).max()) / min(max(scale / size, 1e-4), newton.gradient_scale)
    return float(np.max([newton.gap / scale, dual, 30 * newton.violation() / max(1, 1e-5 * size)]))


def _advance(newton: Newton, point: Point, weights: Array, statement: Statement) -> Point:
    """Predict how far the gap can fall, then aim there, with the products in proportion to `weights`."""
    products = point.slacks * point.duals
    step = newton.step(-products)  # The affine-scaling predictor.
    primal, dual = _step_lengths(point, step, 1.0, statement, newton.gap)
    gap = float(products.sum()) or 1.0
    predicted = float((point.slacks + primal * step.slacks) @ (point.duals + dual * step.duals))
    # Mehrotra's centring: sigma = (predicted gap / gap)^3, and the corrector aims at sigma * mu.
    target = min(predicted / gap, 0.67) ** 3 * gap / (weights.sum() or 1.0)
    trust = min(2 * math.sqrt(primal * dual), 1.0)  # A short prediction says little about the second order.
    step = newton.step(target * weights - products - trust * step.slacks * step.duals)
    primal, dual = _step_lengths(point, step, 0.995, statement, newton.gap)
    return Point(
        point.unknowns + primal * step.unknowns,
        point.slacks + primal * step.slacks,
        point.duals + dual * step.duals,
        point.equation_duals + dual * step.equation_duals,
    )


def _step_lengths(
    point: Point, step: Point, share: float, statement: Statement, gap: float
) -> tuple[float, float]:
    """Primal and dual lengths, a share of the way to the boundary."""
    primal = share / -float((step.slacks / point.slacks).min(initial=-share))
    dual = share / -float((step.duals / point.duals).min(initial=-share))
    # Unequal lengths add (primal - dual) * Hessian @ step to the dual residual, which must follow the gap.
    drift = abs(primal - dual) * np.abs(statement.ridge_gradient(step.unknowns[: statement.head])).max()
    tied = statement.squared or drift > 0.1 * gap
    return (min(primal, dual),) * 2 if tied else (primal, dual)
