"""The stages of the search: from quick heuristics to a proof, as far as the size and the time allow."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import count

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array
from intframe_plugins.prediction_intervals.exact.best import WIDTH_TOLERANCE, BestInterval, outside
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.heuristics import smoothed, swap_rows
from intframe_plugins.prediction_intervals.exact.sides import promising_pairs
from intframe_plugins.row_search.tree import OUT_OF_REACH, Node, forced_cost, prove, tree_size, within_reach

MAX_CELLS = 300_000
"""The most rows times columns for which linear programs are solved. Past it there is only descent."""

_QUICK_NODES = 5_000
"""A tree this small finds the optimum sooner than restarts would."""

_JOINT_PRUNING = 50
"""About how many times smaller conflicts make the joint tree."""

_RESTARTS = 150
"""The search gives up after this many restarts in a row without a gain."""


class Search:
    """Improves `best` in place. Every stage counts steps and not seconds, so a finished one repeats exactly."""

    def __init__(self, best: BestInterval, remaining: Callable[[], float]) -> None:
        self.best, self._remaining = best, remaining
        self._rng = np.random.default_rng(best.problem.seed)

    @cached_property
    def _cover(self) -> Cover:
        self.best.check_in()
        return Cover(self.best)

    @cached_property
    def _rank(self) -> int:
        return int(np.linalg.matrix_rank(self.best.problem.design))

    @property
    def too_large(self) -> bool:
        """Whether the problem is past `MAX_CELLS`."""
        return self.best.problem.design.size > MAX_CELLS

    @property
    def quick(self) -> bool:
        """Whether a proof would take about a second or less."""
        return not self.too_large and min(self._nodes()) <= _QUICK_NODES

    def descend(self, *starts: Array | None) -> None:
        """Go to a local optimum from each start; None stands for a robust regression."""
        models = [smoothed(self.best, start, self._remaining) for start in starts if not self.best.settled]
        for model in () if self.too_large else models:
            swap_rows(self._cover, model, self._rng, patience=3)

    def refit(self, model: Array) -> None:
        """Cover exactly the rows that a solver's model covers within its tolerances."""
        self._cover.fit(outside(self.best.problem, model) < 10 * EDGE_TOLERANCE)

    def finish(self) -> None:
        """Do what is left, down to a proof if the time allows one."""
        if not self.quick:
            self._raise_bound()
            self._restart()
        if self.best.settled:
            return
        if self.quick or self._provable:
            self.prove()
        else:
            self.best.notes.append(OUT_OF_REACH)

    def _raise_bound(self) -> None:
        """Raise the bound by packing sets of rows that no better model covers in full."""
        best, problem = self.best, self.best.problem
        if problem.l1 or best.settled:
            return
        if problem.coverage is None:
            for total in forced_cost(self._cover.program, best.costs, best.cutoff(0), problem.seed):
                best.raise_bound(total)
        elif best.most_misses(best.allowance) * 2 * self._rank < len(problem):
            too_high = best.value
            for _ in range(6):
                width = (best.bound + too_high) / 2
                totals = forced_cost(self._cover.program, best.costs, width + WIDTH_TOLERANCE, problem.seed)
                if all(map(best.affords, totals)):
                    too_high = width
                else:
                    best.bound = width

    def _restart(self) -> None:
        """Descend again with shaken weights, until that has long stopped paying."""
        best, last_gain = self.best, 0
        for attempt in count():
            patience = _RESTARTS // 10 if self._provable else _RESTARTS
            if attempt > last_gain + patience or best.settled:
                return
            value = best.value
            model = smoothed(best, best.coefficients if attempt % 3 else None, self._remaining, self._rng)
            swap_rows(self._cover, model, self._rng, patience=0)
            if best.value < value:
                swap_rows(self._cover, best.coefficients, self._rng)
            if best.value < value * (1 - 1e-4):
                last_gain = attempt

    @property
    def _provable(self) -> bool:
        """Whether the tree might be searched in the time left."""
        return within_reach(min(self._nodes()), self._remaining())

    def prove(self) -> None:
        """Search the whole tree."""
        joint, by_side = self._nodes()
        split = joint > _QUICK_NODES / 5 and by_side < math.inf
        prove(
            self._cover.program,
            self.best,
            promising_pairs(self._cover) if split else [Node()],
            self._cover.model,
        )

    def _nodes(self) -> tuple[float, float]:
        """About how many nodes the joint tree has, and the trees of the two sides."""
        best, problem = self.best, self.best.problem
        misses, rank = best.most_misses(best.allowance), self._rank
        joint = tree_size(misses, 2 * rank, len(problem)) / _JOINT_PRUNING
        # A penalty ties the edges together, and an edge that may give up very many rows is unbounded.
        splits = not problem.l1 and 4 * misses <= len(problem)
        return joint, 2 * tree_size(misses, rank, len(problem)) if splits else math.inf
