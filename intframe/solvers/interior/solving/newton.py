"""The optimality conditions at one point, and Newton's step towards meeting them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.solving.block import Springs
from intframe.solvers.interior.solving.program import Program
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
        force: the size of the parts that cancel in it.
        excess: (limits,) `account + slack`, which is 0 at a feasible point.
    """

    def __init__(self, program: Program, point: Point) -> None:
        self._program, self._point = program, point
        self._limits = slice(first := len(program.constants) - 1)
        prices = np.concatenate([[1.0], point.duals[self._limits]])
        curved = program.quadratic.times(point.unknowns)
        accounts = program.linear @ point.unknowns + program.constants
        self.gradient = curved + prices @ program.linear
        self._parts: list[tuple[Springs, slice]] = []
        for block in program.blocks:
            part, shape = slice(first, first := first + block.offsets.size), block.offsets.shape
            slacks, duals = point.slacks[part].reshape(shape), point.duals[part].reshape(shape)
            springs = Springs(block, point.unknowns, slacks, duals, prices[block.account])
            block.add_gradient(duals, self.gradient)
            accounts[block.account] += springs.paid
            self._parts.append((springs, part))
        self.objective = float(accounts[0] + curved @ point.unknowns / 2)
        self.force = 1 + float(np.abs(curved).max() + point.duals.sum())
        self.excess = accounts[1:] + point.slacks[self._limits]
        self._misfit = np.concatenate([self.excess, *(springs.misfit.ravel() for springs, _ in self._parts)])

    def gap(self) -> float:
        """How far the objective can be from the optimum, if the gradient is 0."""
        return float(self._point.duals @ (self._point.slacks + np.abs(self._misfit)))

    def violation(self) -> float:
        """The most by which an inequality is broken."""
        return float((self._misfit - self._point.slacks).max(initial=0.0))

    @cached_property
    def _factors(self) -> tuple[Cholesky, Array, Array, Array]:
        """The unknowns' equations, bordered by one equation for each limit's price."""
        matrix, border = self._program.quadratic.copy(), self._program.linear[1:].copy()
        corner = self._point.slacks[self._limits] / self._point.duals[self._limits]
        for springs, _ in self._parts:
            springs.add_curvature(matrix)
            if (block := springs.block).account:
                block.add_gradient(springs.shares * block.costs, border[block.account - 1])
                corner[block.account - 1] += block.costs**2 @ springs.give
        cholesky = Cholesky(matrix)
        solved = np.array([cholesky.solve(row) for row in border]).reshape(border.shape)
        return cholesky, border, solved, np.linalg.inv(np.diag(corner) + border @ solved.T)

    def step(self, wanted: Array) -> Point:
        """The step that changes each `slack * dual` by `wanted`, and removes every residual."""
        cholesky, border, solved, corner = self._factors
        point, duals = self._point, np.empty_like(wanted)
        moves = wanted / point.duals + self._misfit
        gradient, excess = self.gradient.copy(), moves[self._limits]
        for springs, part in self._parts:
            block = springs.block
            own = moves[part].reshape(block.offsets.shape)
            forces = springs.forces(own)
            if block.kind is Kind.LINEAR:
                forces += springs.shares * springs.unpaid
                if block.account:
                    levels = (springs.shares * own).sum(axis=0) - springs.give * springs.unpaid
                    excess[block.account - 1] += block.costs @ levels
            block.add_gradient(forces, gradient)
            duals[part] = forces.ravel()
        unknowns = -cholesky.solve(gradient)
        duals[self._limits] = corner @ (border @ unknowns + excess)
        unknowns -= duals[self._limits] @ solved
        for springs, part in self._parts:
            block = springs.block
            forces = springs.forces(block.change(unknowns))
            if block.account:
                forces += springs.shares * (block.costs * duals[block.account - 1])
            duals[part] += forces.ravel()
        return Point(unknowns, (wanted - point.slacks * duals) / point.duals, duals)
