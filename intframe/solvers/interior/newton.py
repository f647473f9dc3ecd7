"""The optimality conditions at one iterate, and Newton's step towards meeting them.

A row's cost is an epigraph variable `t`, with `piece_p + slack_p = t` for each piece. In Newton's equations
each inequality has the weight `w_p = dual_p / slack_p`. Eliminating `t` (a Schur complement) leaves

    sum over pairs p < q of  w_p w_q / sum(w) * (a_p - a_q)(a_p - a_q)'

where `a_p` is the gradient of a piece. This form has no subtraction, so it stays accurate when the weights
are thirty orders of magnitude apart. A row that costs `cost * t^2` has one more piece, the constant 0,
with the weight `2 * cost`. A constraint row has `t` fixed at 0, so each piece pairs only with that constant.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from intframe.contract import Array
from intframe.solvers.interior.iteration import Iterate, proximal_weight, relative_error
from intframe.solvers.interior.levels import LevelCholesky, LevelMatrix
from intframe.solvers.interior.matrices import ArrowheadMatrix, Cholesky, factorise
from intframe.solvers.interior.program import Program, RowBlock
from intframe.solvers.interior.terms import TermKind


class EliminatedBlock:
    """A block's part in Newton's equations at one point, with each row's `t` eliminated.

    Attributes
    ----------
    value
        The rows' total cost.
    residual : ndarray of shape (pieces, n)
        `piece + slack - t`, which is 0 at a feasible point.
    dual_residual : ndarray of shape (n,)
        For linear rows, the Lagrangian's derivative by `t`.
    shares : ndarray of shape (pieces, n)
        For linear rows, `w_p / sum(w)`.
    inverse_weight : ndarray of shape (n,)
        For linear rows, `1 / sum(w)`.
    """

    def __init__(
        self, block: RowBlock, unknowns: Array, slacks: Array, duals: Array, multiplier: float
    ) -> None:
        self.block = block
        weights = duals / slacks
        self.residual = block.change(unknowns) + block.offsets + slacks
        if block.kind is TermKind.CONSTRAINT:
            self.value, self._pair_weights = 0.0, weights
            return
        if block.kind is TermKind.SQUARED:
            weights = np.vstack([weights, 2 * block.costs])
        self.inverse_weight = 1 / weights.sum(axis=0)
        self.shares = weights * self.inverse_weight
        self._pair_weights = self.shares[block.first] * weights[block.second]
        if block.kind is TermKind.SQUARED:
            t = duals.sum(axis=0) / weights[-1]  # From 2 * cost * t = sum(duals).
            self.value = float(block.costs @ t**2)
        else:
            t = (self.shares * self.residual).sum(axis=0)  # Any t gives the same step. This one fits best.
            self.value = float(block.costs @ t)
            self.dual_residual = multiplier * block.costs - duals.sum(axis=0)
        self.residual -= t

    def add_curvature(self, matrix: ArrowheadMatrix | LevelMatrix) -> None:
        """Add one weighted Gram matrix for each pair of pieces."""
        matrix.add_rows(self.block.differences, self.block.columns, self._pair_weights)

    def dual_change(self, moves: Array) -> Array:
        """(pieces, n) how the duals change when the pieces move."""
        incidence = self.block.incidence
        change: Array = np.dot(incidence.T, self._pair_weights * np.dot(incidence, moves))
        return change


class NewtonSystem:
    """The residuals at a point, and the equations for a step from it.

    Attributes
    ----------
    objective
        The objective, with the penalty.
    gap
        How far it can be from the optimum, if the gradient is 0.
    gradient
        The Lagrangian's gradient in the unknowns.
    gradient_scale
        The size of the parts that cancel in it.
    """

    def __init__(self, program: Program, point: Iterate) -> None:
        self._program, self._point = program, point
        self._limits, multipliers = (
            slice(program.inequalities),
            np.concatenate([[1.0], point.duals[: program.inequalities], point.equation_duals]),
        )
        curved = program.quadratic.times(point.unknowns)
        functions = program.linear @ point.unknowns + program.constants
        self.gradient = curved + multipliers @ program.linear
        self._parts: list[tuple[EliminatedBlock, slice]] = []
        for block, part in zip(program.blocks, program.parts, strict=True):
            shape = block.offsets.shape
            slacks, duals = point.slacks[part].reshape(shape), point.duals[part].reshape(shape)
            rows = EliminatedBlock(block, point.unknowns, slacks, duals, multipliers[block.function])
            block.add_gradient(duals, self.gradient)
            functions[block.function] += rows.value
            self._parts.append((rows, part))
        self.objective = float(functions[0] + curved @ point.unknowns / 2)
        self.gradient_scale = 1 + float(np.abs(curved).max() + point.duals.sum())
        self.gradient[: program.form.head][program.form.fixed] = 0
        self._equations = functions[1 + program.inequalities :]
        excess = functions[1:][self._limits] + point.slacks[self._limits]
        self._residual = np.concatenate([excess, *(rows.residual.ravel() for rows, _ in self._parts)])
        self.gap = float(point.duals @ (point.slacks + np.abs(self._residual)))
        self.gap += float(np.abs(point.equation_duals) @ np.abs(self._equations))
        self.size, self.answer = (
            1 + float(np.abs(point.unknowns).max()),
            program.form.coefficients(point.unknowns),
        )
        loss = abs(self.objective - (penalty := program.form.penalty(self.answer))) + penalty / 100
        dual = float(np.abs(self.gradient).max())
        self.error = relative_error(loss, self.gap, dual, self.violation(), self.size, self.gradient_scale)
        if self.objective <= 2 * self.gap and program.form.has_zero_cost(self.answer):
            self.error = 0.0  # The optimal set is unbounded, so further steps would only drift.

    def drift(self, step: Iterate) -> float:
        form = self._program.form
        return (
            np.inf if form.squared else float(np.abs(form.ridge_gradient(step.unknowns[: form.head])).max())
        )

    def violation(self) -> float:
        """The most by which an inequality or an equation is broken."""
        unequal = np.abs(self._equations).max(initial=0.0)
        return float((self._residual - self._point.slacks).max(initial=unequal))

    @cached_property
    def _factors(self) -> tuple[Cholesky | LevelCholesky, Array, Array, Array]:
        """The unknowns' equations, bordered by one equation for each constraint's multiplier.

        [ matrix  border' ] [ unknowns    ]     [ gradient ]
        [ border  -corner ] [ multipliers ] = - [ excess   ]
        """
        matrix, border = self._program.quadratic.copy(), self._program.linear[1:].copy()
        corner, form = np.zeros(len(border)), self._program.form
        corner[self._limits] = self._point.slacks[self._limits] / self._point.duals[self._limits]
        for rows, _ in self._parts:
            rows.add_curvature(matrix)
            block = rows.block
            if block.function:
                block.add_gradient(rows.shares * block.costs, border[block.function - 1])
                corner[block.function - 1] += block.costs**2 @ rows.inverse_weight
        cholesky = matrix.factorise(form.shift(proximal_weight(self) if form.regularised else 0.0))
        solved = np.array([cholesky.solve(row) for row in border]).reshape(border.shape)
        schur = np.diag(corner) + border @ solved.T
        return cholesky, border, solved, schur

    def step(self, wanted: Array) -> Iterate:
        """The step that changes each `slack * dual` by `wanted`, and removes every residual."""
        cholesky, border, solved, schur = self._factors
        point, duals = self._point, np.empty_like(wanted)
        moves = wanted / point.duals + self._residual
        gradient, excess = self.gradient.copy(), np.append(moves[self._limits], self._equations)
        for rows, part in self._parts:
            block = rows.block
            own = moves[part].reshape(block.offsets.shape)
            change = rows.dual_change(own)
            if block.kind is TermKind.LINEAR:
                change += rows.shares * rows.dual_residual
                if block.function:
                    t = (rows.shares * own).sum(axis=0) - rows.inverse_weight * rows.dual_residual
                    excess[block.function - 1] += block.costs @ t
            block.add_gradient(change, gradient)
            duals[part] = change.ravel()
        unknowns = -cholesky.solve(gradient)
        multipliers = _solve_small(schur, border @ unknowns + excess)
        unknowns -= multipliers @ solved
        duals[self._limits] = multipliers[self._limits]
        for rows, part in self._parts:
            block = rows.block
            change = rows.dual_change(block.change(unknowns))
            if block.function:
                change += rows.shares * (block.costs * duals[block.function - 1])
            duals[part] += change.ravel()
        return Iterate(
            unknowns, (wanted - point.slacks * duals) / point.duals, duals, multipliers[self._limits.stop :]
        )


def _solve_small(matrix: Array, right: Array) -> Array:
    """Solve in a positive semidefinite matrix, which dependent constraints make singular."""
    if len(right) <= 1:
        return right / (matrix.diagonal() + 1e-200)
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    factor = factorise(matrix / np.outer(sizes, sizes), np.ones(len(sizes)), 1e-14)
    solution: Array = lapack.dpotrs(factor, right / sizes, lower=True)[0] / sizes
    return solution
