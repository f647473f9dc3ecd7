"""The stages of the search for a classifier."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from intframe_plugins.interval_features.indicator.best import BestClassifier, wrong_rows
from intframe_plugins.interval_features.indicator.heuristics import class_means, smoothed, swap_rows
from intframe_plugins.interval_features.indicator.separation import Separation
from intframe_plugins.row_search.stages import Stages
from intframe_plugins.row_search.tree import Node, forced_cost, joint_nodes, prove

MAX_CELLS = 2_000_000
"""The most coefficients of a linear program that is solved. Past it there is only descent."""

_GAP_PENALTY = 1e-7


class Search(Stages[BestClassifier]):
    """The search for the classifier with the fewest errors."""

    @cached_property
    def _separation(self) -> Separation:
        self.best.check_in()
        return Separation(self.best)

    @property
    def too_large(self) -> bool:
        problem = self.best.problem
        classes, columns = len(problem.classes), 1 + len(problem.names)
        gaps = math.comb(classes, 2) * columns
        return ((classes - 1) * len(problem) + 2 * gaps) * (self.best.coefficients.size + gaps) > MAX_CELLS

    def descend(self) -> None:
        """Go to a local optimum from the best classifier, and from the class means."""
        for start in self.best.coefficients, class_means(self.best.problem):
            if not self.best.settled:
                smoothed(self.best, start)
        if not self.too_large:
            swap_rows(self.best, self._separation, self.best.coefficients, self.rng)

    def finish(self) -> None:
        super().finish()
        with suppress(TimeoutError):
            self.widen_margin()

    def widen_margin(self) -> None:
        """Among the classifiers that get the best one's rows right, move to the one with the most room."""
        if self.too_large:
            return
        best, widest = self.best, Separation(self.best, _GAP_PENALTY)
        right = ~wrong_rows(best.problem, best.coefficients)
        point = widest.program.solve(right[widest.program.owners]).point
        if point is not None:
            best.offer(widest.model(point), wins_ties=True)

    def nodes(self) -> float:
        best, problem = self.best, self.best.problem
        conflict = (len(problem.classes) - 1) * self.rank + 1
        return joint_nodes(best.most_misses(best.allowance), conflict, len(problem))

    def raise_bound(self) -> None:
        best = self.best
        for total in forced_cost(self._separation.program, best.costs, best.cutoff(0), best.problem.seed):
            best.raise_bound(total)

    def restart(self, attempt: int) -> None:
        best = self.best
        start = best.coefficients
        if attempt % 2 or not start[:, 1:].any():
            start = class_means(best.problem)
            start = start * self.rng.normal(1, 1, start.shape)
        model = smoothed(best, start, self.rng)
        if best.recount(model)[1] <= best.value + 2 * np.median(best.costs):
            swap_rows(best, self._separation, model, self.rng)

    def prove(self) -> bool:
        return prove(self._separation.program, self.best, [Node()], self._separation.model)
