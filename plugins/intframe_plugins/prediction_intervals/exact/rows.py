"""The row search for an interval: its objective, its linear program and its heuristics."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from intframe.contract import EDGE_TOLERANCE, Array, Mask, Problem, SolveError, as_fraction, weighted_quantile
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.search.incumbent import SHARE_TOLERANCE
from intframe_plugins.search.rows import RowProgram, RowSearch

_MAX_CELLS = 300_000
"""The most rows times columns for which linear programs are solved. Past it there is only descent."""

WIDTH_TOLERANCE = 2 * EDGE_TOLERANCE
"""The width that the tolerance at both edges can stand in for."""

_PROOF_GAP = 1e-7
"""A width or a penalised value that is better by less than this share does not count as better."""

_VIOLATION_PRICE = 1e6
_BISECTIONS = 6


def loss(problem: Problem, coefficients: Array) -> float:
    """The share of rows missed or the mean width, counted from the data. A negative width counts as 0."""
    centre, width = coefficients @ problem.design.T
    return problem.mean(~problem.covered(centre, width) if problem.coverage is None else np.maximum(width, 0))


def outside(problem: Problem, coefficients: Array) -> Array:
    """(m,) how far each target reaches out of its interval; negative inside."""
    centre, width = coefficients @ problem.design.T
    distance: Array = problem.reach(centre) - width / 2
    return distance


class IntervalSearch(RowSearch):
    """The interval with the fewest misses or the least width, among those with no negative width."""

    bandwidths = (0.24, 0.12, 0.06, 0.03, 0.015)

    def __init__(self, problem: Problem) -> None:
        self.too_large = problem.design.size > _MAX_CELLS
        self._may_miss = float(1 - as_fraction(problem.coverage or 0)) + SHARE_TOLERANCE
        super().__init__(problem, np.zeros((2, problem.design.shape[1])))

    @property
    def allowance(self) -> float:
        return super().allowance if self.problem.coverage is None else self._may_miss

    def cutoff(self, given_up: float = 0.0) -> float:
        budget = self.problem.budget
        if given_up > self.allowance:
            return -math.inf
        if budget is not None and not self.problem.l1:
            return (budget + WIDTH_TOLERANCE) * (1 + 1e-12)
        # With a budget and a penalty, the value is the missed share plus the program's penalty.
        room = self.value * (1 - _PROOF_GAP) - 1e-9 - (0 if budget is None else given_up)
        return room if room > 0 else -math.inf

    def describe(self) -> str:
        problem = self.problem
        if problem.l1:
            return f"best penalised objective {self.value:.6g}"
        if problem.coverage is None:
            return super().describe()
        return f"best mean width {self.value * problem.unit:.6g}, bound {self.bound * problem.unit:.6g}"

    def recount(self, coefficients: Array) -> tuple[Array, float]:
        # A side constraint may forbid resizing, and the goal is then met with room to spare.
        for model in self._resized(coefficients), coefficients:
            if self._feasible(model):
                return model, loss(self.problem, model) + self.problem.penalty(model)
        return coefficients, math.inf

    def _feasible(self, model: Array) -> bool:
        problem, (centre, width) = self.problem, model @ self.problem.design.T
        if width.min() < -1e-9 or (problem.constraints and problem.constraints.violation(model) > 1e-8):
            return False
        if problem.budget is None:
            return problem.mean(~problem.covered(centre, width)) <= self.allowance
        return problem.mean(width) <= problem.budget * (1 + 1e-10) + 1e-9

    def _resized(self, coefficients: Array) -> Array:
        """The model with all its widths moved to just meet the budget or the coverage."""
        problem, model = self.problem, coefficients.copy()
        rounding = 1e-15 * (np.abs(model) @ np.abs(problem.design).T).max(axis=1)
        least_shift = rounding[1] - (problem.design @ model[1]).min()
        if problem.budget is None:
            beyond = weighted_quantile(outside(problem, model), problem.weights, problem.coverage or 0)
            model[1, 0] += max(2 * beyond, least_shift)
            if not self._feasible(model):
                model[1, 0] += 2 * rounding.sum()
        else:
            model[1, 0] += max(problem.budget - problem.mean(problem.design @ model[1]), least_shift)
            spent = problem.mean(problem.design @ model[1])
            if spent > problem.budget:
                model[1] *= problem.budget / spent
        return model

    def build_program(self) -> RowProgram:
        """The least mean width, plus any penalty, that covers the kept rows with edges in order on all rows.

        The variables are the upper edge and the negated lower edge, whose sum is the width, and then one for
        each of `_penalties`. With both a budget and l1, the cost is the penalties alone.
        """
        problem, design = self.problem, self.scaling.design
        mean_width = np.tile(problem.shares @ design, 2)
        edges = np.block([[design, 0 * design], [0 * design, design], [design, design]])
        ends = np.concatenate([problem.upper, -problem.lower, np.zeros(len(problem))])
        prices, lines, limits = zip((0.0, edges, ends), *self._penalties(mean_width), strict=True)
        slacks = scipy.linalg.block_diag(*(np.ones((len(own), 1)) for own in limits))[:, 1:]
        on_edges = 0 * mean_width if problem.l1 and problem.budget is not None else mean_width
        matrix, owners = np.hstack([np.vstack(lines), slacks]), np.tile(np.arange(len(problem)), 2)
        return RowProgram(self, np.append(on_edges, prices[1:]), matrix, np.concatenate(limits), owners)

    def _penalties(self, mean_width: Array) -> list[tuple[float, Any, Any]]:
        """Each is a price, lines and limits, and adds `price * max(limits - lines @ edges)` to the cost.

        Overspending and breaking a side constraint are priced and not forbidden, so that every node has an
        optimum to branch on.
        """
        problem, zero = self.problem, 0 * mean_width
        terms: list[tuple[float, Any, Any]] = []
        if problem.l1:
            slopes = np.kron([[0.5, -0.5], [1, 1]], np.eye(problem.design.shape[1])[1:])
            prices = np.tile(problem.l1 / self.scaling.spreads, 2)
            terms += [(price, [slope, -slope], [0, 0]) for price, slope in zip(prices, slopes, strict=True)]
            if problem.budget is not None:
                terms.append((_VIOLATION_PRICE, [zero, -mean_width], [0, -problem.budget]))
        if constraints := problem.constraints:
            rates = np.array([constraints.values(self.model(unit)) for unit in np.eye(len(zero))]).T
            limits = np.concatenate([constraints.lower, -constraints.upper, [0.0]])
            finite = np.isfinite(limits)
            terms.append((_VIOLATION_PRICE, np.vstack([rates, -rates, zero])[finite], limits[finite]))
        return terms

    def model(self, point: Array) -> Array:
        upper, negated_lower = point[: self.coefficients.size].reshape(2, -1)
        return self.scaling.restore(np.array([(upper - negated_lower) / 2, upper + negated_lower]))

    def support_size(self) -> int:
        return 2 * self.rank

    def bound_by_conflicts(self) -> None:
        """For a coverage, bisect for a width that forces more misses than the coverage allows."""
        if self.problem.l1 or self.done:
            return
        if self.problem.coverage is None:
            super().bound_by_conflicts()
        elif self.max_misses * self.support_size() < len(self.problem):  # or there are too few conflicts
            too_high = self.value
            for _ in range(_BISECTIONS):
                width = (self.bound + too_high) / 2
                if any(total > self.allowance for total in self.forced_misses(width + WIDTH_TOLERANCE)):
                    self.raise_bound(width)
                else:
                    too_high = width

    def descend(self, start: Array | None, bandwidths: Sequence[float], rows: Problem) -> Array:
        self.checkpoint()
        try:
            model, interrupted = descend(rows, bandwidths, start, self.remaining)
        except SolveError:  # It could not project onto the side constraints.
            return self.coefficients
        self.offer(model)
        if interrupted:
            raise KeyboardInterrupt
        return model

    def swap_rows(self, model: Array, patience: int = 3) -> None:
        """Refit to the rows nearest the model, until more than `patience` refits in a row gain nothing.

        After a failure, some supporting rows are given up at random, which lets other rows come nearest.
        """
        failures, least, support = 0, math.inf, np.empty(0, int)
        while failures <= patience and not self.too_large and not self.done:
            value, kept = self.value, self._nearest_rows(model)
            if failures:
                kept[support[self.rng.random(len(support)) < self.rng.uniform(0.1, 0.6)]] = False
                point = self.cover(kept).point
                kept = self._nearest_rows(model if point is None else self.model(point))
            solution, failures = self.cover(kept), failures + 1
            # A better model lowers the allowance, so the program's earlier values no longer compare.
            if solution.point is not None and (self.value < value or solution.bound < least - 1e-9):
                model, support, failures = self.model(solution.point), np.array(solution.support, int), 0
                least = math.inf if self.value < value else solution.bound

    def _nearest_rows(self, model: Array) -> Mask:
        """The rows left when the furthest out are given up, as many as a better model may miss."""
        order = np.argsort(-outside(self.problem, model), kind="stable")
        kept = np.ones(len(order), bool)
        kept[order[np.cumsum(self.problem.shares[order]) <= self.allowance]] = False
        return kept
