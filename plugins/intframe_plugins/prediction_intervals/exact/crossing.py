"""Closing the gap that the edges leave when they are searched apart.

Three things open one. The best pair may cross; both edges may miss one interval target; and weights that are
not whole were rounded down. Each has its step here, and a linear program over both edges has the last word.
"""

import heapq
import math
from itertools import count

import numpy as np

from intframe.contract import Array
from intframe_plugins.prediction_intervals.exact.best import outside
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.curves import Curves
from intframe_plugins.prediction_intervals.exact.sides import Leaf, promising_pairs
from intframe_plugins.row_search.tree import Node, prove

_COARSEST, _FINEST = 2.0**-3, 2.0**-6
_NEAR = 1.5
"""Pairs are listed once the gap is worth no more rows than this."""

_MOST_LEAF_ROWS = 3_000_000


def counted_once(curves: Curves) -> Curves:
    """The curves with full weight on each interval target that no better model misses on both sides."""
    (best,), coordinates = curves.bests, curves.coordinates
    twice = best.problem.lower < best.problem.upper
    resolution = _COARSEST
    if twice.any() and curves.levels_to_beat(best) is None:
        curves.tighten()
    while resolution >= _FINEST and twice.any() and not best.settled:
        levels, before = curves.levels_to_beat(best), np.count_nonzero(twice)
        if levels is None:
            break
        sides = zip(curves.edges, levels, strict=True)
        upper, lower = (edge.lowest_values(under, coordinates.x, resolution) for edge, under in sides)
        twice &= (upper < coordinates.upper + 1e-6) & (lower < 1e-6 - coordinates.lower)
        edges = [
            edge.with_rows(ends.rows(twice)) for edge, ends in zip(curves.edges, curves.ends, strict=True)
        ]
        # The higher bound leaves fewer edges in the running, and so fewer such rows the next time.
        curves = curves.narrowed(best, edges)
        curves.advance(resolution / 8 if np.count_nonzero(twice) > 0.2 * len(twice) else 0)
        resolution /= 2 if np.count_nonzero(twice) > 0.8 * before else 1
    return curves


def branch_on_crossings(cover: Cover, root: Curves, most_nodes: float, most_solves: float) -> None:
    """Branch and bound, the least bound first.

    Where the best pair crosses on a row, take a value between the two edges there. Edges in order have the
    upper one above that value or the lower one below it. Either case is one more row for an edge to keep.
    """
    best, order = cover.best, count()
    heap = [(best.bound, next(order), 0, root)]
    while heap and not best.settled and most_nodes > 0:
        bound, _, depth, curves = heapq.heappop(heap)
        best.raise_bound(bound)
        curves.tighten()
        for pair in curves.pairs(best, 1 if depth else 5):
            cover.fit(outside(best.problem, curves.coordinates.model(*pair)) < 1e-9)
        most_nodes, (bound, closed) = most_nodes - 1, curves.bound(best)
        if closed:
            continue
        children = _children(curves)
        # A share of the width is worth some 0.4 times that share of the rows.
        gap = (best.value - bound) * (1 if best.problem.coverage is None else 0.4 / best.value)
        near = gap * len(best.problem) <= _NEAR * (1 + depth / 8)
        if (near or not children) and _pairs_fail_to_beat(
            cover, curves, 100 * (1 + depth) if children else most_solves
        ):
            continue
        if not children:
            return
        for child in children:
            heapq.heappush(heap, (bound, next(order), depth + 1, child))
    best.proved = best.proved or not heap


def _children(curves: Curves) -> list[Curves]:
    """The two cases at the row where the best pair crosses the most; none if it does not cross."""
    (best,), x = curves.bests, curves.coordinates.x
    for pair in () if best.problem.constraints else curves.pairs(best, 1):
        upper, negated_lower = (edge[0] + x @ edge[1:] for edge in pair)
        row = int(np.argmin(upper + negated_lower))
        if upper[row] + negated_lower[row] < -1e-6:
            between, (above, below) = (upper[row] - negated_lower[row]) / 2, curves.edges
            cases = [above.keeping(x[row], between), below], [above, below.keeping(x[row], -between)]
            return [curves.narrowed(best, edges) for edges in cases]
    return []


def _pairs_fail_to_beat(cover: Cover, curves: Curves, solves: float) -> bool:
    """List each side's edges that a better model could have, and refit the pairs not to cross."""
    best, levels = cover.best, curves.levels_to_beat(cover.best)
    if levels is None:
        return False
    sides: list[list[Leaf]] = []
    for side in range(2):
        leaves = _leaves(curves, side, levels[side], 3 * solves)
        if leaves is None:
            return False
        sides.append(leaves)
    with best.limited_to(solves):
        return prove(cover.program, best, promising_pairs(best, *sides), cover.model)
    return False


def _leaves(curves: Curves, side: int, levels: Array, most: float) -> list[Leaf] | None:
    """Nodes that hold all of one side's edges under these levels; None if there are more than `most`."""
    (best,), edge, size = curves.bests, curves.edges[side], 0
    bounds: dict[bytes, float] = {}
    for leaves in edge.below(levels):
        for missed, bound in zip(
            leaves.missed[:, curves.ends[side].outer], leaves.bounds.tolist(), strict=True
        ):
            rows = np.flatnonzero(missed).tobytes()
            size += 0 if rows in bounds else len(rows) // 8 + 30
            bounds[rows] = min(bound, bounds.get(rows, math.inf))
        most -= len(leaves.bounds) / 20  # Repeats cost time too.
        if len(bounds) > most or size > _MOST_LEAF_ROWS:
            return None
    found = [
        (np.frombuffer(rows, np.intp), bound * curves.coordinates.scale) for rows, bound in bounds.items()
    ]
    return [(Node(tuple(rows.tolist()), float(best.costs[rows].sum())), bound) for rows, bound in found]
