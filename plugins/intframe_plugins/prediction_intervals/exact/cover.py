"""The linear program that covers chosen rows as cheaply as possible."""

from typing import Any

import numpy as np

from intframe.contract import Array, LinearConstraints, Mask
from intframe_plugins.prediction_intervals.exact.best import BestInterval
from intframe_plugins.row_search.program import Frame, RowProgram, Solution

_BREACH_PENALTY = 1e6


class Cover:
    """The least mean width, plus any penalty, that covers the kept rows with edges in order on all rows.

    The variables are the upper edge and the negated lower edge, so the two sides look alike and the width
    is their sum. Constraint i keeps row i under the upper edge, and constraint m + i over the lower.

    With both a budget and a penalty, it is the least penalty within the budget. Overspending, like
    breaking a side constraint, is penalised and not forbidden,
    so that there is always an optimum to branch on.
    """

    def __init__(self, best: BestInterval) -> None:
        self.best, problem = best, best.problem
        self._frame = Frame.of(problem)
        self._design = design = self._frame.design(problem)
        cost = np.tile(problem.shares @ design, 2)
        matrix = np.block([[design, 0 * design], [0 * design, design], [design, design]])
        limits = np.concatenate([problem.upper, -problem.lower, np.zeros(len(problem))])
        if problem.l1:
            cost, matrix, limits = self._penalised(cost, matrix, limits)
        if problem.constraints:
            cost, matrix, limits = self._constrained(cost, matrix, limits, problem.constraints)
        owners = np.tile(np.arange(len(problem)), 2)
        self.program = RowProgram(cost, matrix, limits, owners, self._frame.precision, best.check_in)

    def side(self, limits: Array) -> RowProgram:
        """One edge alone: the least mean of a linear function that is at least `limits` on the kept rows."""
        cost, owners = self.best.costs @ self._design, np.arange(len(limits))
        return RowProgram(cost, self._design, limits, owners, self._frame.precision, self.best.check_in)

    def model(self, point: Array) -> Array:
        """(2, 1 + d) the centre and the width at a point of the program."""
        upper, negated_lower = point[: 2 * self._design.shape[1]].reshape(2, -1)
        return self._frame.restore(np.array([(upper - negated_lower) / 2, upper + negated_lower]))

    def fit(self, kept: Mask) -> tuple[Solution, Array | None]:
        """Cover these rows, and offer the result. Returns it also as a model, unless the solver failed."""
        solution = self.program.solve(kept[self.program.owners])
        if solution.point is None:
            return solution, None
        model = self.model(solution.point)
        self.best.offer(model)
        return solution, model

    def _constrained(
        self, cost: Array, matrix: Array, limits: Array, sides: LinearConstraints
    ) -> tuple[Array, Array, Array]:
        """The program with the side constraints, and a variable for the most by which one is broken."""
        rates = np.array([sides.values(self.model(unit)) for unit in np.eye(len(cost))]).T
        ends = np.concatenate([sides.lower, -sides.upper, [0.0]])
        lines = np.vstack([rates, -rates, np.zeros(len(cost))])[np.isfinite(ends)]
        matrix = np.block([[matrix, np.zeros((len(matrix), 1))], [lines, np.ones((len(lines), 1))]])
        return np.append(cost, _BREACH_PENALTY), matrix, np.append(limits, ends[np.isfinite(ends)])

    def _penalised(self, mean_width: Array, matrix: Array, limits: Array) -> tuple[Array, Array, Array]:
        """The program with a variable for the size of each slope, and one for overspending."""
        problem, edges = self.best.problem, len(mean_width)
        slopes = np.kron([[0.5, -0.5], [1, 1]], np.eye(edges // 2)[1:])
        extra = np.eye(len(slopes) + 1)
        sizes, overspent = extra[:-1], extra[-1]
        blocks: list[list[Any]] = [
            [matrix, np.zeros((len(matrix), len(extra)))],
            [slopes, sizes],
            [-slopes, sizes],
        ]
        blocks.append([np.zeros(edges), overspent])
        limits = np.append(limits, np.zeros(2 * len(slopes) + 1))
        penalties = np.append(np.tile(problem.l1 / self._frame.spreads, 2), _BREACH_PENALTY)
        if problem.budget is None:
            return np.append(mean_width, penalties), np.block(blocks), limits
        blocks.append([-mean_width, overspent])
        return np.append(np.zeros(edges), penalties), np.block(blocks), np.append(limits, -problem.budget)
