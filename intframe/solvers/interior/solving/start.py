"""The first point of an iteration: near a guess, with slacks about as large as the guess's errors."""

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.guess import Guess
from intframe.solvers.interior.solving.newton import Point
from intframe.solvers.interior.solving.program import Program
from intframe.solvers.interior.terms import Kind

_LIMIT_SHARE = 0.05
"""Each limit's part of the first duality gap."""


def first_point(program: Program, guess: Guess) -> Point:
    """A point whose duals nearly balance, if the guess is close."""
    unknowns = program.statement.unknowns(guess.coefficients, guess.rounding)
    values = [block.change(unknowns) + block.offsets for block in program.blocks]
    margins = _margins(program, guess)
    accounts, gaps = program.linear @ unknowns + program.constants, np.zeros(len(program.constants))
    for block, own, margin in zip(program.blocks, values, margins, strict=True):
        accounts[block.account] += block.costs @ own.max(axis=0)
        gaps[block.account] += (block.costs * margin).sum()

    known = np.ones(len(accounts)) if guess.prices is None else guess.prices
    product, room = _LIMIT_SHARE * (known @ gaps or guess.rounding), np.abs(accounts[1:])
    least = product / np.maximum(room, product if guess.prices is None else 1.0)
    prices = np.concatenate([[1.0], least if guess.prices is None else np.maximum(known[1:], least)])
    pairs = [(np.maximum(room, product / prices[1:]), prices[1:])]

    gradient = prices @ program.linear + program.quadratic.times(unknowns)
    for number, (block, own, margin) in enumerate(zip(program.blocks, values, margins, strict=True)):
        tail = block.reader.tail
        if block.kind is Kind.LINEAR:
            if number >= len(program.origins):  # The rows of a slight l1 penalty would block every step.
                margin = np.maximum(margin, product / block.costs.sum())
            slacks, duals = _split(own.max(axis=0) - own + margin, prices[block.account] * block.costs)
        elif block.kind is Kind.SQUARED:
            slacks, duals = _squared(own, margin, block.costs)
        elif tail:  # The links come last. They hold the bounds up against all that presses them down.
            pressure = np.abs(gradient[tail.start : tail.stop]) + product / margin.sum() / len(own)
            slacks, duals = _split(np.maximum(-own, 0.3 * guess.rounding).reshape(2, -1), pressure)
        else:
            term, rows = program.origins[number]
            slacks = np.maximum(np.abs(own), margin)
            duals = 0.3 * block.costs * margin / slacks
            for (pushing, row), push in guess.pushes.items():
                duals += push * (pushing == term) * (rows == row)
        if tail:
            block.add_gradient(duals.reshape(own.shape), gradient)
        pairs.append((slacks.ravel(), duals.ravel()))
    return Point(unknowns, *map(np.concatenate, zip(*pairs, strict=True)))


def _margins(program: Program, guess: Guess) -> list[Array]:
    """The least slack of each block's rows.

    They vary less than the errors do: a row with a far larger slack than the rest bends the central path.
    """
    logs = [np.log(guess.errors[term][rows], dtype=float) for term, rows in program.origins]
    usual = np.concatenate(logs).mean() if logs else 0.0
    on_rows = [2 * np.exp(0.6 * usual + 0.4 * each) for each in logs]
    return on_rows + [np.full(len(block.costs), guess.rounding) for block in program.blocks[len(logs) :]]


def _split(slacks: Array, totals: Array) -> tuple[Array, Array]:
    """The slacks, and duals that add up to each row's total and give its pieces equal products."""
    return slacks, totals / (slacks * (1 / slacks).sum(axis=0))


def _squared(values: Array, margins: Array, costs: Array) -> tuple[Array, Array]:
    """The level is above both 0 and the largest piece, by a margin or more."""
    largest = values.max(axis=0)
    above = np.maximum(largest, 0) + margins
    levels = np.where(largest > 0, above, margins**2 / (margins + np.abs(largest)))
    return _split(
        np.maximum(-largest, 0) + np.minimum(levels, margins) + (largest - values), 2 * costs * levels
    )
