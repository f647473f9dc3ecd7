"""The optimality conditions at one point, and Newton's step towards meeting them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.primal_dual.block import Elimination
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.terms import Kind


@dataclass(frozen=True, eq=False)
class Point:
    """An iterate, or a step. Slacks and duals are flat: the limits' first, then each block's."""

    unknowns: Array
    slacks: Array
    duals: Array


class Newton:
    """The residuals at a point, and the equations for a step from it.

    Attributes:
        objective: the objective, with the penalty.
        gradient: the Lagrangian's gradient in the unknowns.
        gradient_scale: the size of the parts that cancel in it.
        excess: (limits,) `function + slack`, which is 0 at a feasible point.
    """

    def __init__(self, program: Program, point: Point) -> None:
        self._program, self._point = program, point
        first = len(program.constants) - 1
        self._limits = slice(first)
        multipliers = np.concatenate([[1.0], point.duals[self._limits]])
        curved = program.quadratic.times(point.unknowns)
        functions = program.linear @ point.unknowns + program.constants
        self.gradient = curved + multipliers @ program.linear
        self._parts: list[tuple[Elimination, slice]] = []
        for block in program.blocks:
            part, shape = slice(first, first + block.offsets.size), block.offsets.shape
            first = part.stop
            slacks, duals = point.slacks[part].reshape(shape), point.duals[part].reshape(shape)
            rows = Elimination(block, point.unknowns, slacks, duals, multipliers[block.function])
            block.add_gradient(duals, self.gradient)
            functions[block.function] += rows.value
            self._parts.append((rows, part))
        self.objective = float(functions[0] + curved @ point.unknowns / 2)
        self.gradient_scale = 1 + float(np.abs(curved).max() + point.duals.sum())
        self.excess = functions[1:] + point.slacks[self._limits]
        self._residual = np.concatenate([self.excess, *(rows.residual.ravel() for rows, _ in self._parts)])

    def gap(self) -> float:
        """How far the objective can be from the optimum, if the gradient is 0."""
        return float(self._point.duals @ (self._point.slacks + np.abs(self._residual)))

    def violation(self) -> float:
        """The most by which an inequality is broken."""
        return float((self._residual - self._point.slacks).max(initial=0.0))

    @cached_property
    def _factors(self) -> tuple[Cholesky, Array, Array, Array]:
        """The unknowns' equations, bordered by one equation for each limit's multiplier.

        [ matrix  border' ] [ unknowns    ]     [ gradient ]
        [ border  -corner ] [ multipliers ] = - [ excess   ]
        """
        matrix, border = self._program.quadratic.copy(), self._program.linear[1:].copy()
        corner = self._point.slacks[self._limits] / self._point.duals[self._limits]
        for rows, _ in self._parts:
            rows.add_curvature(matrix)
            block = rows.block
            if block.function:
                block.add_gradient(rows.shares * block.costs, border[block.function - 1])
                corner[block.function - 1] += block.costs**2 @ rows.inverse_weight
        cholesky = Cholesky(matrix)
        solved = np.array([cholesky.solve(row) for row in border]).reshape(border.shape)
        return cholesky, border, solved, np.linalg.inv(np.diag(corner) + border @ solved.T)

    def step(self, wanted: Array) -> Point:
        """The step that changes each `slack * dual` by `wanted`, and removes every residual."""
        cholesky, border, solved, corner = self._factors
        point, duals = self._point, np.empty_like(wanted)
        moves = wanted / point.duals + self._residual
        gradient, excess = self.gradient.copy(), moves[self._limits]
        for rows, part in self._parts:
            block = rows.block
            own = moves[part].reshape(block.offsets.shape)
            change = rows.dual_change(own)
            if block.kind is Kind.LINEAR:
                change += rows.shares * rows.dual_residual
                if block.function:
                    t = (rows.shares * own).sum(axis=0) - rows.inverse_weight * rows.dual_residual
                    excess[block.function - 1] += block.costs @ t
            block.add_gradient(change, gradient)
            duals[part] = change.ravel()
        unknowns = -cholesky.solve(gradient)
        duals[self._limits] = corner @ (border @ unknowns + excess)
        unknowns -= duals[self._limits] @ solved
        for rows, part in self._parts:
            block = rows.block
            change = rows.dual_change(block.change(unknowns))
            if block.function:
                change += rows.shares * (block.costs * duals[block.function - 1])
            duals[part] += change.ravel()
        return Point(unknowns, (wanted - point.slacks * duals) / point.duals, duals)
