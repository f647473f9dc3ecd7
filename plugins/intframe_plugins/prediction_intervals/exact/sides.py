"""Splitting the search by edge.

The mean width is the mean of the upper edge less the mean of the lower. If the edges may cross, each is a
problem in half the variables, with a far smaller tree: for 5 features and 10 misses, 8,008 nodes where both
together have 646,646. Only a pair of leaves that could then beat the best model needs the joint search.
"""

import math
from collections.abc import Iterator

import numpy as np

from intframe_plugins.row_search.incumbent import Incumbent
from intframe_plugins.row_search.program import RowProgram, Solution
from intframe_plugins.row_search.tree import Node, leaves, stays_above

_TIE = 1e-10


Leaf = tuple[Node, float]
"""A set of edges of one side, and a lower bound on their mean."""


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

    def most_hopeful(upper: Node, bound: float) -> float:
        """The least mean width of this upper leaf with a lower one that it can afford."""
        room = best.allowance - upper.cost + refunds[list(upper.rows)].sum()
        count = np.searchsorted(costs, room, side="right")
        return bound + float(least_bounds[count - 1]) if count else np.inf

    hopes = [most_hopeful(leaf, bound) for leaf, bound in uppers]
    for index in np.argsort(hopes):
        if hopes[index] >= best.cutoff(0):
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

    def is_flat(node: Node, solution: Solution) -> bool:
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
