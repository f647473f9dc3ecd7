"""The best interval so far."""

import math

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Mask, Problem, as_fraction, weighted_quantile
from intframe_plugins.row_search.incumbent import SHARE_TOLERANCE, Incumbent

OUTPUTS = ("centre", "width")

WIDTH_TOLERANCE = 2 * EDGE_TOLERANCE
"""The width that the tolerance at both edges can stand in for."""

_PROOF_GAP = 1e-7
"""A width or a penalised value that is better by less than this share does not count as better."""

_CONSTRAINT_TOLERANCE = 1e-8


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
