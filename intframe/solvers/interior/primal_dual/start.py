"""The first point of an iteration: near a warm start, with slacks about as large as its errors."""

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.primal_dual.newton import Point
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.terms import Kind
from intframe.solvers.interior.warm_start import WarmStart

_LIMIT_SHARE = 0.05
"""Each limit's part of the first duality gap."""


def first_point(program: Program, start: WarmStart) -> Point:
    """A point whose duals nearly balance, if the warm start is close."""
    unknowns = program.statement.unknowns(start.coefficients, start.epsilon)
    values = [block.change(unknowns) + block.offsets for block in program.blocks]
    floors = _least_slacks(program, start)
    functions, gaps = program.linear @ unknowns + program.constants, np.zeros(len(program.constants))
    for block, own, floor in zip(program.blocks, values, floors, strict=True):
        functions[block.function] += block.costs @ own.max(axis=0)
        gaps[block.function] += (block.costs * floor).sum()

    known = np.ones(len(functions)) if start.duals is None else start.duals
    limits = slice(1, 1 + program.inequalities)
    product, room = _LIMIT_SHARE * (known @ gaps or start.epsilon), np.abs(functions[limits])
    if start.duals is None:
        multipliers = np.eye(1, len(functions))[0]
        multipliers[limits] = product / np.maximum(room, product)
    else:
        multipliers = start.duals.copy()
        multipliers[limits] = np.maximum(known[limits], product / np.maximum(room, 1.0))
    pairs = [(np.maximum(room, product / multipliers[limits]), multipliers[limits])]

    gradient = multipliers @ program.linear + program.quadratic.times(unknowns)
    for number, (block, own, floor) in enumerate(zip(program.blocks, values, floors, strict=True)):
        tail = block.piece_map.tail
        if block.kind is Kind.LINEAR:
            if number >= len(program.origins):  # The rows of a slight l1 penalty would block every step.
                floor = np.maximum(floor, product / block.costs.sum())
            slacks, duals = _split(own.max(axis=0) - own + floor, multipliers[block.function] * block.costs)
        elif block.kind is Kind.SQUARED:
            slacks, duals = _squared(own, floor, block.costs)
        elif tail:  # The links come last. Their duals cancel the rest of the bounds' gradient.
            totals = np.abs(gradient[tail.start : tail.stop]) + product / floor.sum() / len(own)
            slacks, duals = _split(np.maximum(-own, 0.3 * start.epsilon).reshape(2, -1), totals)
        else:
            term, rows = program.origins[number]
            slacks = np.maximum(np.abs(own), floor)
            duals = 0.3 * block.costs * floor / slacks
            for (number_of_term, row), dual in start.row_duals.items():
                duals += dual * (number_of_term == term) * (rows == row)
        if tail:
            block.add_gradient(duals.reshape(own.shape), gradient)
        pairs.append((slacks.ravel(), duals.ravel()))
    slacks, duals = map(np.concatenate, zip(*pairs, strict=True))
    return Point(unknowns, slacks, duals, multipliers[limits.stop :])


def _least_slacks(program: Program, start: WarmStart) -> list[Array]:
    """The least slack of each block's rows.

    They vary less than the errors do: a row with a far larger slack than the rest bends the central path.
    """
    logs = [np.log(start.errors[term][rows], dtype=float) for term, rows in program.origins]
    typical = np.concatenate(logs).mean() if logs else 0.0
    on_rows = [2 * np.exp(0.6 * typical + 0.4 * each) for each in logs]
    return on_rows + [np.full(len(block.costs), start.epsilon) for block in program.blocks[len(logs) :]]


def _split(slacks: Array, totals: Array) -> tuple[Array, Array]:
    """The slacks, and duals that add up to each row's total and give its pieces equal products."""
    return slacks, totals / (slacks * (1 / slacks).sum(axis=0))


def _squared(values: Array, floors: Array, costs: Array) -> tuple[Array, Array]:
    """The epigraph variable is above both 0 and the largest piece, by the least slack or more."""
    largest = values.max(axis=0)
    above = np.maximum(largest, 0) + floors
    t = np.where(largest > 0, above, floors**2 / (floors + np.abs(largest)))
    return _split(np.maximum(-largest, 0) + np.minimum(t, floors) + (largest - values), 2 * costs * t)
