"""The first iterate of a piecewise program, and its solve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunks import Float32Array
from intframe.solvers.interior.iteration import ACCEPTABLE_ERROR, Iterate, follow_path
from intframe.solvers.interior.newton import NewtonSystem
from intframe.solvers.interior.program import Program
from intframe.solvers.interior.standard_form import StandardForm
from intframe.solvers.interior.terms import TermKind

_TOLERANCE = 1e-8
"""The relative error at which the iteration stops."""
_PENALISED_TOLERANCE = 1e-11
"""The same with a penalty. Loss can be traded for penalty, so the loss alone is known to fewer digits."""

_LIMIT_GAP_SHARE = 0.05
"""Each limit's part of the first duality gap."""


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Coefficients, and how far they may be from the optimum.

    Attributes
    ----------
    errors
        For each term, (n,) the likely error in each row's pieces.
    epsilon
        The likely error in a slope. An absolute value `|w|` is smoothed to `hypot(w, epsilon)`.
    duals : ndarray of shape (functions,)
        1, then each constraint's Lagrange multiplier; None if they are unknown.
    row_duals
        The multipliers of the constraint rows that bind, by the number of the term and the row.
    """

    coefficients: Array
    errors: Sequence[Float32Array]
    epsilon: float
    duals: Array | None = None
    row_duals: Mapping[tuple[int, int], float] = field(default_factory=dict)

    @classmethod
    def cold(cls, form: StandardForm) -> Self:
        """Zero, with an error as large as the pieces are there, or as the side constraints' excess."""
        zero = np.zeros((form.outputs, form.problem.design.shape[1]))
        error = max(0.5, form.side.violation(zero))
        for term in form.terms:
            power = 2 if term.kind is TermKind.SQUARED else 1
            sizes = np.abs(reduce(np.maximum, term.offsets)) ** power
            error = max(error, float(np.average(sizes, weights=term.costs)) ** (1 / power))
        return cls(zero, [np.full(len(term), error, np.float32) for term in form.terms], error)

    def widened(self, factor: float) -> Self:
        """The same start with larger errors."""
        return replace(self, errors=[factor * errors for errors in self.errors])


@dataclass(frozen=True, eq=False)
class IterationResult:
    """Where an iteration ended. If it `converged`, the coefficients are proved optimal for the program."""

    program: Program
    point: Iterate
    coefficients: Array
    converged: bool

    def side_duals(self) -> dict[str, float]:
        """The optimum's derivative by the limit of each side constraint."""
        side, multipliers = self.program.form.side, self.point.multipliers(self.program.inequalities)
        return side.duals(multipliers[len(multipliers) - len(side) :])

    def looks_infeasible(self) -> bool:
        """Whether the duals have diverged, as they do when the constraints conflict."""
        multipliers = self.point.multipliers(self.program.inequalities)
        return not self.converged and bool(np.abs(multipliers).max(initial=0) > 1e6)


def solve_program(
    program: Program, start: WarmStart, iterations: int, max_growth: float = 1e30
) -> IterationResult:
    """The last point. It gives up once the unknowns grow `max_growth` times, as they do with too few rows."""
    form = program.form
    tolerance = _PENALISED_TOLERANCE if form.problem.penalised else _TOLERANCE
    first = first_point(program, start)
    point, error = follow_path(partial(NewtonSystem, program), first, iterations, tolerance, max_growth)
    if not error:  # At no cost, no constraint binds.
        point = replace(point, duals=0 * point.duals, equation_duals=0 * point.equation_duals)
    return IterationResult(program, point, form.coefficients(point.unknowns), error <= ACCEPTABLE_ERROR)


def first_point(program: Program, start: WarmStart) -> Iterate:
    """A point whose duals nearly balance, if the warm start is close."""
    unknowns = program.form.unknowns(start.coefficients, start.epsilon)
    values = [block.change(unknowns) + block.offsets for block in program.blocks]
    # All rows have one least slack, since a row with a far larger one than the rest bends the central path.
    errors = [start.errors[term][rows] for term, rows in program.origins]
    on_rows = 2 * float(np.exp(np.log(np.concatenate(errors)).mean())) if errors else 0.0
    floors = [on_rows] * len(errors) + [start.epsilon] * (len(values) - len(errors))
    functions, gaps = program.linear @ unknowns + program.constants, np.zeros(len(program.constants))
    for block, own, floor in zip(program.blocks, values, floors, strict=True):
        functions[block.function] += block.costs @ own.max(axis=0)
        gaps[block.function] += floor * block.costs.sum()

    known = np.ones(len(functions)) if start.duals is None else start.duals
    limits = slice(1, 1 + program.inequalities)
    product, room = _LIMIT_GAP_SHARE * (known @ gaps or start.epsilon), np.abs(functions[limits])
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
        if block.kind is TermKind.LINEAR:
            if number >= len(program.origins):  # The rows of a slight l1 penalty would shorten every step.
                floor = max(floor, product / block.costs.sum())
            slacks, duals = _split(own.max(axis=0) - own + floor, multipliers[block.function] * block.costs)
        elif block.kind is TermKind.SQUARED:
            slacks, duals = _squared(own, floor, block.costs)
        elif tail:  # The slope bounds come last. Their duals cancel the rest of the bounds' gradient.
            totals = np.abs(gradient[tail.start : tail.stop]) + product / floor / own.size
            slacks, duals = _split(np.maximum(-own, 0.3 * start.epsilon).reshape(2, -1), totals)
        else:
            term, rows = program.origins[number]
            slacks = np.maximum(np.abs(own), floor)
            duals = 0.1 * block.costs * floor / slacks
            for (number_of_term, row), dual in start.row_duals.items():
                duals += dual * (number_of_term == term) * (rows == row)
        if tail:
            block.add_gradient(duals.reshape(own.shape), gradient)
        pairs.append((slacks.ravel(), duals.ravel()))
    slacks, duals = map(np.concatenate, zip(*pairs, strict=True))
    return Iterate(unknowns, slacks, duals, multipliers[limits.stop :])


def _split(slacks: Array, totals: Array) -> tuple[Array, Array]:
    """The slacks, and duals that add up to each row's total and give its pieces equal products."""
    return slacks, totals / (slacks * (1 / slacks).sum(axis=0))


def _squared(values: Array, floor: float, costs: Array) -> tuple[Array, Array]:
    """The epigraph variable is above both 0 and the largest piece, by the least slack or more."""
    largest = values.max(axis=0)
    t = np.where(largest > 0, largest + floor, floor**2 / (floor + np.abs(largest)))
    return _split(np.maximum(-largest, 0) + np.minimum(t, floor) + (largest - values), 2 * costs * t)
