"""The best interval so far, and the linear program that improves it by covering chosen rows."""

import math
from typing import Any

import numpy as np

from intframe.contract import (
    EDGE_TOLERANCE,
    Array,
    LinearConstraints,
    Mask,
    Problem,
    as_fraction,
    weighted_quantile,
)
from intframe_plugins.search.incumbent import SHARE_TOLERANCE, Incumbent
from intframe_plugins.search.rows import Frame, RowProgram, RowSolution

OUTPUTS = ("centre", "width")

WIDTH_TOLERANCE = 2 * EDGE_TOLERANCE
"""The width that the tolerance at both edges can stand in for."""

_PROOF_GAP = 1e-7
"""A width or a penalised value that is better by less than this share does not count as better."""

_CONSTRAINT_TOLERANCE = 1e-8

_BREACH_PENALTY = 1e6


def loss(problem: Problem, coefficients: Array) -> float:
    """The share of rows missed or the mean width, counted from the data."""
    centre, width = coefficients @ problem.design.T
    return problem.mean(~problem.covered(centre, width) if problem.coverage is None else width)


def outside(problem: Problem, coefficients: Array) -> Array:
    """(m,) how far each target reaches out of its interval; negative inside."""
    centre, width = coefficients @ problem.design.T
    distance: Array = problem.reach(centre) - width / 2
    return distance


class BestInterval(Incumbent):
    """An incumbent whose widths are at least 0 on every row, and meet the budget or the coverage."""

    def __init__(self, problem: Problem) -> None:
        self._may_miss = float(1 - as_fraction(problem.coverage or 0)) + SHARE_TOLERANCE
        super().__init__(problem, np.zeros((2, problem.design.shape[1])))

    @property
    def allowance(self) -> float:
        return super().allowance if self.problem.coverage is None else self._may_miss

    @property
    def trades_rows(self) -> bool:
        """Whether the value adds the missed rows to a penalty, so that one can pay for the other."""
        return self.problem.coverage is None and self.problem.l1 > 0

    @property
    def missed(self) -> Mask:
        """(m,) the rows that the best model misses."""
        return ~self.problem.covered(*self.coefficients @ self.problem.design.T)

    def cutoff(self, given_up: float) -> float:
        if given_up > self.allowance:
            return -math.inf
        budget = self.problem.budget
        if budget is not None and not self.problem.l1:
            return (budget + WIDTH_TOLERANCE) * (1 + 1e-12)
        room = self.value * (1 - _PROOF_GAP) - 1e-9 - (given_up if self.trades_rows else 0)
        return room if room > 0 else -math.inf

    def recount(self, coefficients: Array) -> tuple[Array, float]:
        problem, (repaired, value) = self.problem, self._meeting_goal(coefficients)
        if not problem.constraints or problem.constraints.violation(repaired) <= _CONSTRAINT_TOLERANCE:
            return repaired, value
        # The goal may be met with room to spare, where a constraint keeps the widths from using it.
        width = problem.design @ coefficients[1]
        meets_goal = (
            self._covers_enough(coefficients)
            if problem.budget is None
            else problem.mean(width) <= problem.budget + 1e-9
        )
        if (
            meets_goal
            and width.min() >= -1e-9
            and problem.constraints.violation(coefficients) <= _CONSTRAINT_TOLERANCE
        ):
            return coefficients, loss(problem, coefficients) + problem.penalty(coefficients)
        return coefficients, math.inf

    def _meeting_goal(self, coefficients: Array) -> tuple[Array, float]:
        """The model with all its widths moved to just meet the budget or the coverage, and its value."""
        problem, repaired = self.problem, coefficients.copy()
        width = repaired[1]
        rounding = 1e-15 * (np.abs(repaired) @ np.abs(problem.design).T).max(axis=1)
        lift = rounding[1] - (problem.design @ width).min()
        if problem.budget is None:
            beyond = weighted_quantile(outside(problem, repaired), problem.weights, problem.coverage or 0)
            width[0] += max(2 * beyond, lift)
            if not self._covers_enough(repaired):
                width[0] += 2 * rounding.sum()
                if not self._covers_enough(repaired):
                    return repaired, math.inf
        else:
            width[0] += max(problem.budget - problem.mean(problem.design @ width), lift)
            spent = problem.mean(problem.design @ width)
            if spent > problem.budget:
                width *= problem.budget / spent
        return repaired, loss(problem, repaired) + problem.penalty(repaired)

    def _covers_enough(self, coefficients: Array) -> bool:
        problem = self.problem
        return problem.mean(~problem.covered(*coefficients @ problem.design.T)) <= self.allowance

    def describe(self) -> str:
        problem = self.problem
        if problem.l1:
            return f"best penalised objective {self.value:.6g}"
        if problem.coverage is None:
            return super().describe()
        return f"best mean width {self.value * problem.unit:.6g}, bound {self.bound * problem.unit:.6g}"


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

    def fit(self, kept: Mask) -> tuple[RowSolution, Array | None]:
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
