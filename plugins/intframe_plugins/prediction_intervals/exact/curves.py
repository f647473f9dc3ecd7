"""The two edges searched apart, over their slopes.

Let U(k) be the least mean of an upper edge that misses a weight of k, and L(j) that of a negated lower edge.
Edges that do not cross miss different points, so a model that misses a weight of K has a mean width of

    at least   min over k of U(k) + L(K - k),

and just that if the best pair does not cross. The two curves serve every budget and every coverage.

Three things leave a gap. The best pair may cross; both edges may miss one interval target; and weights that
are not whole were rounded down. `branch_on_crossings` and `count_misses_once` close it.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from intframe.contract import Array
from intframe_plugins.prediction_intervals.exact.best import BestInterval, Cover, outside
from intframe_plugins.prediction_intervals.exact.coordinates import (
    Coordinates,
    Ends,
    rare_groups,
    whole_units,
)
from intframe_plugins.prediction_intervals.exact.rows import Leaf, promising_pairs
from intframe_plugins.search.rows import Node, prove
from intframe_plugins.search.slopes import Edge, Workers, enclosing_radius

_HIGHEST = 1.5
"""No edge is searched for above this level, where the widest model's two edges add up to about 1."""

_CLOSEST = 1e-8
"""How near a proved level comes to one that was found."""

_COARSEST, _FINEST = 2.0**-3, 2.0**-6
_NEAR = 1.5
"""Pairs are listed once the gap is worth no more rows than this."""

_MOST_LEAF_ROWS = 3_000_000


class Claim(NamedTuple):
    """That no model which misses at most `cap` units of weight is narrower than `width`."""

    cap: int
    width: float


@dataclass(frozen=True, eq=False)
class Curves:
    """U and L for one table, on behalf of the models in `bests`, each with its own budget or coverage.

    The total weight is `units`. The curves run from 0 to a weight of `top`, which is -1 if there are none.
    """

    bests: Sequence[BestInterval]
    coordinates: Coordinates
    units: float
    top: int
    ends: Sequence[Ends]
    edges: Sequence[Edge]

    @classmethod
    def start(cls, bests: Sequence[BestInterval], coordinates: Coordinates, workers: Workers) -> Self:
        """The curves as far as they are bounded, with some good edges and nothing proved."""
        problem, allowance = bests[0].problem, max(best.allowance for best in bests)
        units, groups = whole_units(problem, min(allowance, 1)), rare_groups(problem, allowance)
        ends = [Ends.of(problem, coordinates, side, units, groups) for side in range(2)]
        # U(k) is minus infinity once k reaches the halfspace depth of the features' mean.
        top = math.floor((allowance if problem.budget is None else min(allowance, 0.5)) * units)
        while top >= 0:
            radius = max(enclosing_radius(side.rows(), top, _HIGHEST, workers) for side in ends)
            if radius < math.inf:
                edges = [Edge(side.rows(), top, radius, workers) for side in ends]
                for edge, slopes in zip(
                    edges, coordinates.edges(problem, bests[-1].coefficients), strict=True
                ):
                    edge.sweep(slopes)
                return cls(bests, coordinates, units, top, ends, edges)
            top = -1 if problem.budget is None else math.ceil(0.8 * top) - 1
        return cls(bests, coordinates, units, -1, ends, [])

    def narrowed(self, best: BestInterval, edges: Sequence[Edge]) -> Self:
        """The curves of these edges, for one model."""
        return replace(self, bests=[best], edges=edges)

    def claim(self, best: BestInterval) -> Claim:
        """The claim that makes this model optimal."""
        return Claim(math.floor(best.allowance * self.units), best.cutoff(0) / self.coordinates.scale)

    def advance(self, gap: float) -> None:
        """Raise each model's bound to within a gap of the best pair of edges, whether or not that crosses."""

        def claims() -> list[Claim]:
            self._offer()
            for best in self.bests:
                if not best.settled:
                    bound, best.proved = self.bound(best)
                    best.raise_bound(bound)
            found = [self._within(best, gap) for best in self.bests if not best.settled]
            return [claim for claim in found if claim]

        self._prove(claims)

    def tighten(self) -> None:
        """Find U and L exactly wherever a pair could beat one of the models."""

        def claims() -> list[Claim]:
            self._offer()
            return [self.claim(best) for best in self.bests if not best.settled]

        self._prove(claims)

    def _within(self, best: BestInterval, gap: float) -> Claim | None:
        """The claim within a gap of the strongest that no pair of known edges refutes."""
        (cap, width), (upper, lower) = self.claim(best), self.edges
        if best.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width) - 1, self.top)
            return Claim(math.ceil((cap + 1) * (1 - gap)) - 1, width) if cap >= 0 else None
        narrowest = float(_widths(upper.best, lower.best, cap).min())
        return Claim(cap, min(width, narrowest) * (1 - gap)) if narrowest > 0 else None

    def _prove(self, claims: Callable[[], list[Claim]]) -> None:
        """Search the edges in turn, until each claim is proved or refuted at every split of its weight."""
        while True:
            before = np.array([edge.proved for edge in self.edges])
            for side, edge in enumerate(self.edges):
                edge.search(partial(self._levels, side, claims))
            if np.array_equal(before, [edge.proved for edge in self.edges]):
                return

    def _levels(self, side: int, claims: Callable[[], list[Claim]]) -> Array:
        """What one edge has to prove for these claims. The edges share the slack at each split."""
        edge, other = self.edges[side], self.edges[1 - side]
        levels = np.full(self.top + 1, -np.inf)
        for cap, width in claims():
            width += 1e-13
            own = np.minimum(edge.best[: cap + 1], _HIGHEST)
            others = np.minimum(other.best[cap::-1], _HIGHEST)
            slack, enough = own + others - width, width - other.proved[cap::-1]
            fair = own - np.maximum(slack / 2, _CLOSEST)
            fair[fair <= edge.proved[: cap + 1] + _CLOSEST / 4] = -np.inf
            wanted = np.where(enough <= own - np.maximum(slack / 4, _CLOSEST / 2), enough, fair)
            levels[: cap + 1] = np.maximum(levels[: cap + 1], wanted)
        return levels

    def _offer(self) -> None:
        """Offer each model the best pair of known edges, if that would beat it."""
        for best in self.bests:
            for pair in self.pairs(best, 1):
                best.offer(self.coordinates.model(*pair))

    def pairs(self, best: BestInterval, count: int) -> list[tuple[Array, Array]]:
        """The narrowest pairs of known edges that would beat this model if they did not cross."""
        (cap, width), (upper, lower) = self.claim(best), self.edges
        if best.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width))
        if not 0 <= cap <= self.top:
            return []
        widths, splits = np.unique(_widths(upper.best, lower.best, cap), return_index=True)
        return [(upper.at(k), lower.at(cap - k)) for k in splits[widths < width][:count]]

    def bound(self, best: BestInterval) -> tuple[float, bool]:
        """A lower bound on the objective of any better model, and whether it shows that there is none."""
        (cap, width), (upper, lower) = self.claim(best), (edge.proved for edge in self.edges)
        if best.problem.budget is None:
            least = float(_widths(upper, lower, cap).min())
            return least * self.coordinates.scale, least >= width
        weight = _least_weight(upper, lower, width)
        return weight / self.units, weight > cap

    def levels_to_beat(self, best: BestInterval) -> list[Array] | None:
        """For each side, levels that its edge of any better model is under; None if they are out of range."""
        (cap, width), sides = self.claim(best), []
        for edge, other in zip(self.edges, self.edges[::-1], strict=True):
            levels = np.full(self.top + 1, -np.inf)
            levels[: cap + 1] = width - other.proved[cap::-1]
            sides.append(np.where(levels > edge.proved, levels, -np.inf))
        return sides if np.max(sides) <= _HIGHEST else None


def _widths(upper: Array, lower: Array, cap: int) -> Array:
    """U(k) + L(cap - k) for each k."""
    return upper[: cap + 1] + lower[cap::-1]


def _least_weight(upper: Array, lower: Array, width: float) -> int:
    """The least k + j with U(k) + L(j) under the width, or one more than the curves reach."""
    weights = np.arange(len(upper)) + np.searchsorted(-lower, upper - width, side="right")
    return int(weights.min())


def count_misses_once(curves: Curves) -> Curves:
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
    """Branch and bound, the least bound first, for the gap that edges leave when they are searched apart.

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
