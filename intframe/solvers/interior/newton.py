"""Solving a piecewise program: its first iterate, and Newton's equations at each iterate."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior import chunks, iteration, kernels, matrices
from intframe.solvers.interior.iteration import ACCEPTABLE_ERROR, Iterate, Path, follow_path, relative_error
from intframe.solvers.interior.program import Program
from intframe.solvers.interior.standard_form import StandardForm, TermKind

_TOLERANCE = 1e-8
"""The relative error at which the iteration stops."""
_PENALISED_TOLERANCE = 1e-11
"""The same with a penalty. Loss can be traded for penalty, so the loss alone is known to fewer digits."""
_SMALL_PRODUCTS = 10**8
"""With fewer multiplications in an iteration, the steps are taken in one compiled call.

Python's part would be most of their time, and they end too soon to need the clock.
"""
_LIMIT_GAP_SHARE = 0.01
"""Each limit's part of the first duality gap."""


@dataclass(frozen=True, eq=False)
class Start:
    """Coefficients, and what is known of the optimum.

    Attributes
    ----------
    slack
        The least slack of a row. It should be about the error in the pieces.
    multipliers : ndarray of shape (functions,)
        1, then each constraint's Lagrange multiplier; None if they are unknown.
    cautious
        As in `Path`.
    """

    coefficients: Array
    slack: float
    multipliers: Array | None = None
    cautious: bool = False

    @classmethod
    def cold(cls, form: StandardForm) -> Self:
        """Zero, with an error as large as the pieces are there, or as the side constraints' excess."""
        zero = np.zeros((form.layout.outputs, form.problem.design.shape[1]))
        error = max(0.5, side.violation(zero)) if (side := form.piecewise.constraints) else 0.5
        for term in form.terms:
            error = max(error, np.abs(reduce(np.maximum, term.offsets)) @ term.costs / term.costs.sum())
        # If only a limit has kinks, it may drive the outputs far beyond the data.
        return cls(zero, error * (2 if any(term.kinked and not term.function for term in form.terms) else 20))


@dataclass(frozen=True, eq=False)
class Solution:
    """Where an iteration ended. If it `converged`, the coefficients are proved optimal for the program.

    If it `costs_nothing` on all the rows, they are optimal for the whole problem too.
    """

    program: Program
    point: Iterate
    coefficients: Array
    converged: bool
    costs_nothing: bool

    @property
    def multipliers(self) -> Array:
        """As in `Start`."""
        return self.point.unknowns[: self.program.form.layout.functions]

    def covers_excess_costs(self) -> bool:
        """Whether the duals stay positive without the costs that stand for other rows, as a proof needs."""
        for block, duals in zip(self.program.blocks, self.program.split(self.point.duals), strict=True):
            multiplier = self.multipliers[block.function] - 1e-9  # That of a slack limit is rounding error.
            if block.excess is not None and (duals < multiplier * block.excess).any():
                return False
        return True

    def side_duals(self) -> dict[str, float]:
        """The optimum's derivative by the limit of each side constraint."""
        form = self.program.form
        if not (side := form.piecewise.constraints):
            return {}
        multipliers = self.point.multipliers(form.inequalities)[len(form.piecewise.limits) :]
        derivatives = np.bincount(form.sides.sources, -form.sides.signs * multipliers, len(side.names))
        return dict(zip(side.names, derivatives.tolist(), strict=True))


def solve_program(
    program: Program, start: Start, iterations: int, tolerance: float = 0.0, max_growth: float = 1e30
) -> Solution:
    """The last point. It gives up once the unknowns grow `max_growth` times, as they do with too few rows."""
    form, at, point = program.form, program.room_for_equations(), _first_point(program, start)
    tolerance = tolerance or (_PENALISED_TOLERANCE if form.problem.penalised else _TOLERANCE)
    products, max_size = point.slacks * point.duals, max_growth * (1 + np.abs(point.unknowns).max())
    path = Path(products / products.sum(), iterations, tolerance, max_size, start.cautious)
    small = program.products * (form.size + 50) + form.size**3 < _SMALL_PRODUCTS
    if small and form.layout.head == form.size and len(at.gram) == form.layout.shared:
        points = point, Iterate(*map(np.empty_like, point))
        taken = kernels.approach(program.rows, program.base, at, *points, products, path)
        point, path = points[taken % 2], path._replace(steps=iterations - taken)
    point, error = follow_path(partial(_Newton, program, at, tolerance), point, path)
    coefficients = form.coefficients(point.unknowns)
    if free := not error and form.has_zero_cost(coefficients):  # Then no constraint binds.
        point.duals[:] = point.equation_duals[:] = 0
    return Solution(program, point, coefficients, error <= max(tolerance, ACCEPTABLE_ERROR), free)


class _Newton:
    """As `Newton` in `iteration.py`. The answer is the coefficients.

    The equations are bordered by one for each function's multiplier.

        [ -corner  border ] [ multipliers ]     [ functions ]
        [ border'  matrix ] [ unknowns    ] = - [ gradient  ]
    """

    def __init__(self, program: Program, at: kernels.Linearised, tolerance: float, point: Iterate) -> None:
        form, self._factorised = program.form, False
        self._program, self._at, self._point = program, at, point
        found = kernels.linearise(program.rows, program.base, point, at)
        self.objective, self.gap, self.size, cancelling = found
        self.error = 1.0 if math.isfinite(self.gap) else math.inf
        # A larger gap alone shows that the iteration is not done.
        if self.gap <= max(2 * tolerance, 1e-5) * abs(self.objective) + 1e-9 * self.size:
            self.error = self._error(cancelling)
        if self.objective <= 2 * self.gap <= 2e-3 * self.size and form.has_zero_cost(self.answer()):
            self.error = 0.0  # The optimal set is unbounded, so further steps would only drift.

    def _error(self, cancelling: float) -> float:
        """It is relative to the loss, since that is what is reported."""
        form, point, sizes = self._program.form, self._point, np.abs(self._at.right)
        penalty = form.piecewise.penalty(form.problem, self.answer()) if form.problem.penalised else 0.0
        sizes[form.fixed] = 0
        unequal, dual = sizes[1 + form.inequalities : form.layout.functions], sizes[form.layout.functions :]
        violation = np.concatenate([self._at.residuals - point.slacks, unequal]).max(initial=0.0)
        loss, most = abs(self.objective - penalty) + penalty / 100, 1 + cancelling + point.duals.sum()
        return relative_error(loss, self.gap, dual.max(), violation, self.size, most)

    def answer(self) -> Array:
        return self._program.form.coefficients(self._point.unknowns)

    def step(self, wanted: Array) -> Iterate:
        at, rows, width = self._at, self._program.rows, len(self._program.rows.line)
        if not self._factorised:
            for part in chunks.slices(width, len(at.gram)):
                kernels.add_curvature(rows, at, part.start, min(part.stop, width))
            matrices.factorise(at.matrix, rows.layout.head, at.shifts, rows.layout.functions)
            self._factorised = True
        step = Iterate(*map(np.empty_like, self._point))
        kernels.newton_step(rows, at, self._point.duals, wanted, step)
        if self.error < iteration.REFINED_BELOW:
            right, change, zeros = at.right.copy(), Iterate(*map(np.empty_like, step)), np.zeros_like(wanted)
            matrices.add_product(self._program.base.matrix, rows.layout.head, step.unknowns, right)
            kernels.add_gradient(rows, step.duals, right)
            right[: rows.layout.functions] = 0
            unmet = at._replace(right=right, residuals=zeros)
            kernels.newton_step(rows, unmet, self._point.duals, zeros, change)
            step = Iterate(*map(np.add, step, change))
        return step


def _first_point(program: Program, start: Start) -> Iterate:
    """A point whose duals nearly balance, if the start is close.

    All rows have one least slack, since a row with a far larger one than the rest bends the central path.
    """
    form, floor, count = program.form, start.slack, program.form.inequalities
    room = floor / 2 / (1 if start.multipliers is None else math.sqrt(form.layout.rank))  # A slope's error.
    unknowns, values = form.vector(start.coefficients, room), program.rows.offsets.copy()
    kernels.add_values(program.rows, unknowns, values)
    functions = unknowns @ program.base.matrix[:, : form.layout.functions] + program.base.constants
    tops, gaps = [own.max(axis=0) for own in program.split(values)], np.zeros(len(functions))
    for block, top in zip(program.blocks, tops, strict=True):
        if block.rows is not None:
            functions[block.function] += block.costs @ top
            gaps[block.function] += floor * block.costs.sum()

    multipliers = unknowns[: len(gaps)]
    multipliers[:] = np.append(1.0, (gaps[1:] > 0) / 2) if start.multipliers is None else start.multipliers
    product, distances = _LIMIT_GAP_SHARE * (multipliers @ gaps or floor), np.abs(functions[1 : 1 + count])
    slacks, duals = np.zeros((2, len(values)))
    least = product / np.maximum(distances, product)
    duals[:count] = multipliers[1 : 1 + count] = np.maximum(multipliers[1 : 1 + count], least)
    slacks[:count] = np.maximum(distances, product / duals[:count])

    parts = zip(program.blocks, tops, *map(program.split, (values, slacks, duals)), strict=True)
    for block, top, own, slack, dual in parts:
        if block.kind is TermKind.LINEAR:
            # The rows of a slight l1 penalty would shorten every step.
            lowest = floor if block.rows is not None else max(room, product / block.costs.sum())
            slack[:] = top - own + lowest
            dual[:] = _split(slack, multipliers[block.function] * block.costs)
        elif block.kind is TermKind.SQUARED:  # `t` is above both 0 and the largest piece.
            t = np.maximum(top, 0) + floor
            slack[:] = t - own
            dual[:] = _split(slack, 2 * block.costs * t)
        elif block.rows is not None:
            slack[:] = np.maximum(np.abs(own), floor)
            dual[:] = block.costs * (0.1 * floor + product / block.costs.sum()) / slack
        else:  # The slope bounds come last. Their duals cancel the rest of the bounds' gradient.
            gradient = np.zeros(form.size)
            matrices.add_product(program.base.matrix, form.layout.head, unknowns, gradient)
            kernels.add_gradient(program.rows, duals, gradient)
            totals = np.abs(form.bounds(gradient, block.tail)[: len(own) // 2])
            slack[:] = np.maximum(-own, 0.3 * room)
            dual.flat = _split(slack.reshape(2, -1), totals.ravel() + product / room / own.size)
    return Iterate(unknowns, slacks, duals, multipliers[1 + count :].copy())


def _split(slacks: Array, totals: Array) -> Array:
    """Duals that add up to each row's total and give its pieces equal products."""
    inverses = 1 / slacks
    duals: Array = inverses * (totals / inverses.sum(axis=0))
    return duals
