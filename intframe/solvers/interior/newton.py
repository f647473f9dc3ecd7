"""The optimality conditions at one iterate, and Newton's step towards meeting them.

A row's cost is an epigraph variable `t`, with `piece_p + slack_p = t` for each piece. In Newton's equations
each inequality has the weight `w_p = dual_p / slack_p`. Eliminating `t` (a Schur complement) leaves

    sum over pairs p < q of  w_p w_q / sum(w) * (a_p - a_q)(a_p - a_q)'

where `a_p` is the gradient of a piece. This form has no subtraction, so it stays accurate when the weights
are thirty orders of magnitude apart. A row that costs `cost * t^2` has one more piece, the constant 0,
with the weight `2 * cost`. A constraint row has `t` fixed at 0, so each piece pairs only with that constant.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from intframe.contract import Array
from intframe.solvers.interior.iteration import Iterate, proximal_weight, relative_error
from intframe.solvers.interior.levels import LevelCholesky
from intframe.solvers.interior.matrices import Cholesky, factorise
from intframe.solvers.interior.program import Program, RowBlock
from intframe.solvers.interior.terms import TermKind


class EliminatedBlock:
    """A block's part in Newton's equations at one point, with each row's `t` eliminated.

    Attributes
    ----------
    part
        Where its slacks and duals are.
    value
        The rows' total cost.
    shares : ndarray of shape (pieces, n)
        For linear rows, `w_p / sum(w)`.
    inverse_weight, dual_residual : ndarray of shape (n,)
        For linear rows, `1 / sum(w)`, and the Lagrangian's derivative by `t`.
    """

    def __init__(self, block: RowBlock, part: slice, point: Iterate, price: float, residuals: Array) -> None:
        """`price` is its function's multiplier. This also writes `piece + slack - t` into `residuals`."""
        self.block, self.part, self.value = block, part, 0.0
        slacks, self.duals, residual = map(self.own, (point.slacks, point.duals, residuals))
        self.pair_weights = weights = self.duals / slacks
        np.add(block.change(point.unknowns), block.offsets + slacks, out=residual)
        if block.kind is TermKind.CONSTRAINT:
            return
        if block.kind is TermKind.SQUARED:
            weights = np.vstack([weights, 2 * block.costs])
        self.inverse_weight = 1 / _total(weights)
        self.shares = weights * self.inverse_weight
        self.pair_weights = self.shares.take(block.first, 0) * weights.take(block.second, 0)
        if block.kind is TermKind.SQUARED:
            t = _total(self.duals) / weights[-1]  # From 2 * cost * t = sum(duals).
            self.value = block.costs.dot(t * t)
        else:
            t = _total(self.shares * residual)  # Any t gives the same step. This one fits best.
            self.value, self.dual_residual = block.costs.dot(t), price * block.costs - _total(self.duals)
        residual -= t

    def own(self, flat: Array) -> Array:
        """(pieces, n) a view of the block's part of a vector over all inequalities."""
        return flat[self.part].reshape(self.block.offsets.shape)

    def dual_change(self, moves: Array) -> Array:
        """(pieces, n) how the duals change when the pieces move."""
        if self.block.kind is TermKind.CONSTRAINT:
            return self.pair_weights * moves
        change: Array = self.block.incidence.T.dot(self.pair_weights * self.block.incidence.dot(moves))
        return change


_total = np.add.reduce


class NewtonSystem:
    """As `Newton` in `iteration.py`. The answer is the coefficients."""

    def __init__(self, program: Program, point: Iterate) -> None:
        self._program, self._point, form, count = program, point, program.form, program.inequalities
        self.curved = form.squared or form.problem.l2 > 0
        multipliers = np.concatenate([[1.0], point.duals[:count], point.equation_duals])
        of_quadratic = program.quadratic.times(point.unknowns)
        functions = program.linear.dot(point.unknowns) + program.constants
        self._gradient = of_quadratic + multipliers.dot(program.linear)
        self._blocks, self._residual = [], np.empty(len(point.slacks))
        for block, part in zip(program.blocks, program.parts, strict=True):
            rows = EliminatedBlock(block, part, point, multipliers[block.function], self._residual)
            self._blocks.append(rows)
            block.add_gradient(rows.duals, self._gradient)
            functions[block.function] += rows.value
        self._gradient[: form.head][form.fixed] = 0
        self._residual[:count] = functions[1 : 1 + count] + point.slacks[:count]
        self._equations = functions[1 + count :]

        objective = float(functions[0] + of_quadratic.dot(point.unknowns) / 2)
        unequal = np.abs(self._equations)
        self.gap = float(point.duals.dot(point.slacks + np.abs(self._residual)))
        self.gap += float(np.abs(point.equation_duals).dot(unequal))
        self.size, self.answer = 1 + float(np.abs(point.unknowns).max()), form.coefficients(point.unknowns)
        self.error = 1.0 if math.isfinite(self.gap) else math.inf
        if self.gap <= 1e-3 * (abs(objective) + self.size):  # A larger gap alone shows that it is not done.
            # The gap is relative to the loss, since that is what is reported.
            penalty = form.penalty(self.answer)
            loss = abs(objective - penalty) + penalty / 100
            violation = float((self._residual - point.slacks).max(initial=unequal.max(initial=0.0)))
            dual = float(np.abs(self._gradient).max())
            cancelling = 1 + np.abs(of_quadratic).max() + point.duals.sum()
            self.error = relative_error(loss, self.gap, dual, violation, self.size, cancelling)
        if objective <= 2 * self.gap and form.has_zero_cost(self.answer):
            self.error = 0.0  # The optimal set is unbounded, so further steps would only drift.

    @cached_property
    def _factors(self) -> tuple[Cholesky | LevelCholesky, Array, Array, Array]:
        """The unknowns' equations, bordered by one equation for each constraint's multiplier.

        [ matrix  border' ] [ unknowns    ]     [ gradient ]
        [ border  -corner ] [ multipliers ] = - [ excess   ]
        """
        program, point, count = self._program, self._point, self._program.inequalities
        matrix, border = program.quadratic.copy(), program.linear[1:].copy()
        corner = np.zeros(len(border))
        corner[:count] = point.slacks[:count] / point.duals[:count]
        for rows in self._blocks:
            block = rows.block
            matrix.add_rows(block.differences, block.columns, rows.pair_weights)
            if block.function:
                block.add_gradient(rows.shares * block.costs, border[block.function - 1])
                corner[block.function - 1] += block.costs**2 @ rows.inverse_weight
        cholesky = matrix.factorise(program.form.shift(proximal_weight(self)))
        solved = np.array([cholesky.solve(row) for row in border]).reshape(border.shape)
        return cholesky, border, solved, np.diag(corner) + border.dot(solved.T)

    def step(self, wanted: Array) -> Iterate:
        cholesky, border, solved, schur = self._factors
        point, count, duals = self._point, self._program.inequalities, np.empty(len(wanted))
        freed = wanted / point.duals
        moves = freed + self._residual
        gradient, excess = self._gradient.copy(), np.concatenate([moves[:count], self._equations])
        for rows in self._blocks:
            block, own = rows.block, rows.own(moves)
            change = rows.dual_change(own)
            if block.kind is TermKind.LINEAR:
                change += rows.shares * rows.dual_residual
                if block.function:
                    t = _total(rows.shares * own) - rows.inverse_weight * rows.dual_residual
                    excess[block.function - 1] += block.costs.dot(t)
            block.add_gradient(change, gradient)
            duals[rows.part] = change.ravel()
        unknowns = -cholesky.solve(gradient)
        multipliers = _solve_small(schur, border.dot(unknowns) + excess)
        unknowns -= multipliers.dot(solved)
        duals[:count] = multipliers[:count]
        for rows in self._blocks:
            block = rows.block
            change = rows.dual_change(block.change(unknowns))
            if block.function:
                change += rows.shares * (block.costs * duals[block.function - 1])
            duals[rows.part] += change.ravel()
        return Iterate(unknowns, freed - point.slacks / point.duals * duals, duals, multipliers[count:])


def _solve_small(matrix: Array, right: Array) -> Array:
    """Solve in a positive semidefinite matrix, which dependent constraints make singular."""
    if len(right) <= 1:
        return right / (matrix.diagonal() + 1e-200)
    sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    factor = factorise(matrix / np.outer(sizes, sizes), np.ones(len(sizes)), 1e-14)
    solution: Array = lapack.dpotrs(factor, right / sizes, lower=True)[0] / sizes
    return solution
