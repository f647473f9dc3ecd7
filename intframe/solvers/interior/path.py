"""Mehrotra's predictor-corrector method, which follows the central path to the optimum."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.newton import Newton, Point
from intframe.solvers.interior.program import Program

TOLERANCE = 1e-8
"""The relative error at which the iteration stops."""
ACCEPTABLE = 2e-7
"""The relative error that still counts as converged, if rounding allows no better."""

_ITERATIONS = 200
_LIMIT_WEIGHT = 0.05


class Ending(Enum):
    """Why an iteration stopped."""

    CONVERGED = auto()
    STALLED = auto()
    OUT_OF_TIME = auto()


def follow(program: Program, coefficients: Array, softness: float) -> Iterator[tuple[Array, float]]:
    """Each iterate's coefficients and relative error, until no more progress can be made."""
    weights = np.concatenate(
        [np.full(len(program.constants) - 1, _LIMIT_WEIGHT)]
        + [np.tile(block.costs, len(block.offsets)) for block in program.blocks]
    )
    point = _start(program, coefficients, softness)
    for _ in range(_ITERATIONS):
        newton = Newton(program, point)
        error = _error(newton, point)
        if not np.isfinite(error):
            return
        yield program.coefficients(point.unknowns), error
        try:
            point = _advance(newton, point, weights)
        except np.linalg.LinAlgError:
            return


def _start(program: Program, coefficients: Array, softness: float) -> Point:
    unknowns = program.unknowns(coefficients, softness)
    values = [block.change(unknowns) + block.offsets for block in program.blocks]
    accounts = program.linear @ unknowns + program.constants
    for block, own in zip(program.blocks, values, strict=True):
        accounts[block.account] += block.costs @ own.max(axis=0)
    slacks = [np.maximum(np.abs(accounts[1:]), softness * _LIMIT_WEIGHT)]
    duals = [softness * _LIMIT_WEIGHT / slacks[0]]
    for block, own in zip(program.blocks, values, strict=True):
        own_slacks, own_duals = block.start(
            own, softness, duals[0][block.account - 1] if block.account else 1
        )
        slacks.append(own_slacks.ravel())
        duals.append(own_duals.ravel())
    return Point(unknowns, np.concatenate(slacks), np.concatenate(duals))


def _error(newton: Newton, point: Point) -> float:
    size = 1 + float(np.abs(point.unknowns).max())
    scale = min(abs(newton.objective), size**2) + 1e-6 * size
    gradient = float(np.abs(newton.gradient).max())
    return float(
        np.max(
            [
                newton.gap() / scale,
                gradient / max(scale / size, 1e-4),
                10 * newton.violation() / max(1, 1e-5 * size),
            ]
        )
    )


def _advance(newton: Newton, point: Point, weights: Array) -> Point:
    products = point.slacks * point.duals
    step = newton.step(-products, 1.0)
    length = min(_room(point.slacks, step.slacks), _room(point.duals, step.duals), 1.0)
    gap = products.sum() or 1.0
    centring = min(
        ((point.slacks + length * step.slacks) @ (point.duals + length * step.duals) / gap) ** 3, 1
    )
    target = centring * gap / (weights.sum() or 1.0) * weights
    step = newton.step(target - products - step.slacks * step.duals, 1 - centring)
    length = min(0.995 * min(_room(point.slacks, step.slacks), _room(point.duals, step.duals)), 1.0)
    return Point(
        point.unknowns + length * step.unknowns,
        point.slacks + length * step.slacks,
        point.duals + length * step.duals,
    )


def _room(values: Array, step: Array) -> float:
    """The length of step at which the first value reaches 0."""
    return -1 / float((step / values).min(initial=-1e-9))
