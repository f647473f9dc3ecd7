"""The row search for an interval: descent and swaps of rows for a good model, and then a proof.

The mean width is the mean of the upper edge less the mean of the lower. If the edges may cross, each is a
problem in half the variables, with a far smaller tree: for 5 features and 10 misses, 8,008 nodes where both
together have 646,646. Only a pair of leaves that could then beat the best model needs the joint search.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Mask, Problem, SolveError
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.prediction_intervals.exact.best import WIDTH_TOLERANCE, BestInterval, Cover, outside
from intframe_plugins.search.incumbent import Incumbent, RowSearch
from intframe_plugins.search.rows import (
    Node,
    RowProgram,
    RowSolution,
    forced_cost,
    joint_nodes,
    leaves,
    prove,
    stays_above,
    tree_size,
)

MAX_CELLS = 300_000
"""The most rows times columns for which linear programs are solved. Past it there is only descent."""

MAX_SLOPES = 8
"""The most independent features for which the search branches on slopes."""

Branch = Literal["auto", "slopes", "rows"]

_BISECTIONS = 6

_BANDWIDTHS = (0.24, 0.12, 0.06, 0.03, 0.015)
_SWAPS = 15

_TIE = 1e-10


Leaf = tuple[Node, float]
"""A set of edges of one side, and a lower bound on their mean."""


class IntervalSearch(RowSearch[BestInterval]):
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


def smoothed(
    best: BestInterval,
    start: Array | None,
    rng: np.random.Generator | None = None,
) -> Array:
    """Descend on the smoothed count of misses. With `rng`, random weights lead to another local optimum."""
    problem, first = best.problem, 1
    best.check_in()
    if rng is not None:
        shaken = replace(problem, weights=problem.weights * rng.exponential(size=len(problem)))
        widest = int(rng.integers(3))
        start = _descended(best, shaken, _BANDWIDTHS[widest : widest + 1], start)
        first = max(widest, 1) + 1
    return _descended(best, problem, _BANDWIDTHS[first:], start)


def _descended(
    best: BestInterval,
    problem: Problem,
    bandwidths: Sequence[float],
    start: Array | None,
) -> Array:
    try:
        model, interrupted = descend(problem, bandwidths, start, best.remaining)
    except SolveError:  # It found no way to keep the side constraints.
        return best.coefficients
    best.offer(model)
    if interrupted:
        raise KeyboardInterrupt
    return model


def swap_rows(cover: Cover, model: Array, rng: np.random.Generator, patience: int = _SWAPS) -> None:
    """Trim and refit, then let go of rows that hold the edges out and take in the nearest missed ones.

    Stops when `patience` swaps in a row have gained nothing.
    """
    best, failures = cover.best, 0
    kept, least_excess, holding = _trimmed(best, model), math.inf, np.empty(0, np.intp)
    while failures <= patience and not best.settled:
        value = best.value
        solution, fitted = cover.fit(kept)
        if fitted is None:
            return
        gained, failures = best.value < value, failures + 1
        # How far these rows are from beating the best model. A gain moves that mark.
        excess = solution.dual_bound - best.cutoff(0) + (float(best.costs @ ~kept) if best.trades_rows else 0)
        if gained or excess < least_excess - 1e-9:
            model, holding, failures = fitted, cover.program.owners[solution.support], 0
            least_excess = math.inf if gained else excess
        trimmed = _trimmed(best, model)
        if failures or np.array_equal(trimmed, kept):
            trimmed[holding[rng.random(len(holding)) < rng.uniform(0.1, 0.6)]] = False
            loosened = cover.fit(trimmed)[1]
            trimmed = _trimmed(best, model if loosened is None else loosened)
        kept = trimmed


def _trimmed(best: BestInterval, model: Array) -> Mask:
    """The rows left when the furthest out are given up, as many as a better model may miss."""
    order = np.argsort(-outside(best.problem, model), kind="stable")
    kept = np.ones(len(order), bool)
    kept[order[np.cumsum(best.costs[order]) <= best.allowance]] = False
    return kept


def promising_pairs(best: Incumbent, uppers: list[Leaf], lowers: list[Leaf]) -> Iterator[Node]:
    """Nodes of the joint search that hold every better model with its edges in these leaves."""
    from scipy import sparse

    problem = best.problem
    if not lowers:
        return
    lowers.sort(key=lambda pair: pair[0].cost)
    costs, bounds = np.array([(leaf.cost, bound) for leaf, bound in lowers]).T
    least_bounds = np.minimum.accumulate(bounds)
    places = np.array([(row, k) for k, (leaf, _) in enumerate(lowers) for row in leaf.rows], int).reshape(
        -1, 2
    )
    gives_up = sparse.csr_array((np.ones(len(places)), places.T), shape=(len(problem), len(lowers)))
    # Only an interval target can stick out on both sides, and then it costs once.
    refunds = np.where(problem.lower < problem.upper, best.costs, 0.0)

    def least_width(upper: Node, bound: float) -> float:
        """The least mean width of this upper leaf with a lower one that it can afford."""
        room = best.allowance - upper.cost + refunds[list(upper.rows)].sum()
        count = np.searchsorted(costs, room, side="right")
        return bound + float(least_bounds[count - 1]) if count else np.inf

    widths = [least_width(leaf, bound) for leaf, bound in uppers]
    for index in np.argsort(widths):
        if widths[index] >= best.cutoff(0):
            return
        best.check_in()
        (upper, bound), rows = uppers[index], list(uppers[index][0].rows)
        totals = upper.cost + costs - refunds[rows] @ gives_up[rows]
        for k in np.flatnonzero((totals <= best.allowance) & (bound + bounds < best.cutoff(0))):
            lower, lower_dual_bound = lowers[k]
            both = tuple(sorted({*upper.rows, *lower.rows}))
            if bound + lower_dual_bound < best.cutoff(totals[k]):
                held = (*upper.held, *(len(problem) + row for row in lower.held))
                yield Node(both, float(best.costs[list(both)].sum()), held)


def side_leaves(program: RowProgram, best: Incumbent) -> list[Leaf]:
    """Nodes that hold every edge that `best` affords, each with a bound on the mean of its edges."""
    found: list[Leaf] = []
    seen: set[float] = set()
    least_cost = float(best.costs.min())

    def is_flat(node: Node, solution: RowSolution) -> bool:
        """Tied targets, such as grades, hold an edge in place however many of them it gives up."""
        level, key = solution.dual_bound - _TIE, round(solution.dual_bound, 9)
        tied = key in seen and math.isfinite(level) and best.affords(node.cost + least_cost)
        seen.add(key)
        flat = tied and stays_above(program, best, node, solution, level)
        if flat:
            found.append((node, level))
        return flat

    for leaf, solution in leaves(program, best, Node(), is_flat):
        found.append((leaf, solution.dual_bound))
    return found
