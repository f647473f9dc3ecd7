"""The stages of the search for an interval, and the choice between branching on slopes and on rows."""

import math
from functools import cached_property
from typing import Literal

from intframe.contract import EDGE_TOLERANCE, Array
from intframe_plugins.prediction_intervals.exact.best import WIDTH_TOLERANCE, BestInterval, outside
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.heuristics import smoothed, swap_rows
from intframe_plugins.prediction_intervals.exact.sides import promising_pairs, side_leaves
from intframe_plugins.row_search.stages import Stages
from intframe_plugins.row_search.tree import Node, forced_cost, joint_nodes, prove, tree_size

MAX_CELLS = 300_000
"""The most rows times columns for which linear programs are solved. Past it there is only descent."""

MAX_SLOPES = 8
"""The most independent features for which the search branches on slopes."""

Branch = Literal["auto", "slopes", "rows"]

_BISECTIONS = 6


class Search(Stages[BestInterval]):
    """The search for the interval with the fewest misses or the least width."""

    def __init__(self, best: BestInterval, branch: Branch = "auto") -> None:
        super().__init__(best)
        self._branch = branch

    @cached_property
    def cover(self) -> Cover:
        self.best.check_in()
        return Cover(self.best)

    @property
    def too_large(self) -> bool:
        return self.best.problem.design.size > MAX_CELLS

    @property
    def suits_slopes(self) -> bool:
        """Whether to branch on slopes. The tree of rows is the smaller where very few are missed."""
        if self.too_large or self.best.problem.l1 or self.rank == 1:
            return False
        slopes = self.rank - 1
        if self._branch == "auto":
            return slopes <= MAX_SLOPES and self.nodes() > max(300, 3**slopes)
        return self._branch == "slopes"

    def descend(self, *starts: Array | None) -> None:
        """Go to a local optimum from each start; None stands for a robust regression."""
        models = [smoothed(self.best, start) for start in starts if not self.best.settled]
        for model in () if self.too_large else models:
            swap_rows(self.cover, model, self.rng, patience=3)

    def improve(self, patience: int) -> None:
        """Descend from the best model and from a robust regression, and restart while that gains."""
        self.descend(self.best.coefficients, None)
        self.restart_until_stale(patience)

    def refit(self, model: Array) -> None:
        """Cover exactly the rows that a solver's model covers within its tolerances."""
        self.cover.fit(outside(self.best.problem, model) < 10 * EDGE_TOLERANCE)

    def nodes(self) -> float:
        return min(self._tree_sizes())

    def raise_bound(self) -> None:
        best, problem, program = self.best, self.best.problem, self.cover.program
        if problem.l1 or best.settled:
            return
        if problem.coverage is None:
            for total in forced_cost(program, best.costs, best.cutoff(0), problem.seed):
                best.raise_bound(total)
        elif best.most_misses(best.allowance) * 2 * self.rank < len(problem):  # or conflicts are too few
            too_high = best.value
            for _ in range(_BISECTIONS):
                width = (best.bound + too_high) / 2
                totals = forced_cost(program, best.costs, width + WIDTH_TOLERANCE, problem.seed)
                if all(map(best.affords, totals)):
                    too_high = width
                else:
                    best.raise_bound(width)

    def restart(self, attempt: int) -> None:
        best, value = self.best, self.best.value
        model = smoothed(best, best.coefficients if attempt % 3 else None, self.rng)
        swap_rows(self.cover, model, self.rng, patience=0)
        if best.value < value:
            swap_rows(self.cover, best.coefficients, self.rng)

    def prove(self) -> bool:
        (joint, by_side), cover, problem = self._tree_sizes(), self.cover, self.best.problem
        sides = (side_leaves(cover.side(limits), self.best) for limits in (problem.upper, -problem.lower))
        roots = promising_pairs(self.best, *sides) if by_side < joint else [Node()]
        return prove(cover.program, self.best, roots, cover.model)

    def _tree_sizes(self) -> tuple[float, float]:
        """About how many solves the joint tree takes, and the trees of the two sides."""
        best, problem = self.best, self.best.problem
        misses = best.most_misses(best.allowance)
        # A penalty ties the edges together, and an edge that may give up very many rows is unbounded.
        splits = not (problem.l1 or problem.constraints) and 4 * misses <= len(problem)
        by_side = 2 * tree_size(misses, self.rank, len(problem)) if splits else math.inf
        return joint_nodes(misses, 2 * self.rank, len(problem)), by_side
