"""The two edges searched separately, over their slopes.

Let U(k) be the least mean of an upper edge that misses a weight of k, and L(j) that of a negated lower edge.
Edges that do not cross miss different points, so a model that misses a weight of K has a mean width of

    at least   min over k of U(k) + L(K - k),

and just that if the best pair does not cross. The two curves serve every budget and every coverage.

This relaxation leaves a gap in three cases. Both edges may miss one interval target (`count_misses_once`).
The best pair may cross (`branch_on_crossings`). Real weights were rounded down (`_refit_pairs`).
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from intframe.contract import Array, Mask
from intframe_plugins.prediction_intervals.exact.coordinates import (
    Coordinates,
    Endpoints,
    rare_groups,
    whole_units,
)
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch, outside
from intframe_plugins.search.rows import Node
from intframe_plugins.search.slopes import Edge, Workers, enclosing_radius

_MAX_LEVEL = 1.5
"""No edge is searched for above this level, where the widest model's two edges add up to about 1."""

_TOLERANCE = 1e-8
"""How near a proved level comes to one that was found."""

_COARSEST, _FINEST = 2.0**-3, 2.0**-6
"""The resolutions at which `count_misses_once` lists boxes."""

_FINE_GRID, _SHORT_WORK = 12, 300
_MAX_LEAF_CELLS = 30_000_000


class Claim(NamedTuple):
    """That no model which misses at most `cap` units of weight is narrower than `width`."""

    cap: int
    width: float


@dataclass(frozen=True, eq=False)
class Curves:
    """U and L for one table, with the total weight cut into `units`.

    They run from 0 to `max_weight`. That is -1, and there are no `edges`, if the slopes are unbounded.
    """

    coordinates: Coordinates
    units: float
    max_weight: int
    ends: Sequence[Endpoints]
    edges: Sequence[Edge]

    @classmethod
    def start(
        cls, search: IntervalSearch, allowance: float, coordinates: Coordinates, workers: Workers
    ) -> Self:
        """The curves up to this share of the rows, or as far as they are bounded, with nothing proved."""
        problem = search.problem
        units, groups = whole_units(problem, allowance), rare_groups(problem, allowance)
        ends = [Endpoints(problem, coordinates, side, units, groups) for side in range(2)]
        # U(k) is minus infinity once k reaches the halfspace depth of the features' mean.
        weight = math.floor((allowance if problem.budget is None else min(allowance, 0.5)) * units)
        while weight >= 0:
            radius = max(enclosing_radius(side.rows(), weight, _MAX_LEVEL, workers) for side in ends)
            if radius < math.inf:
                edges = [Edge(side.rows(), weight, radius, workers) for side in ends]
                for edge, slopes in zip(edges, coordinates.edges(problem, search.coefficients), strict=True):
                    edge.polish(slopes, weight // 2)
                return cls(coordinates, units, weight, ends, edges)
            weight = -1 if problem.budget is None else math.ceil(0.8 * weight) - 1
        return cls(coordinates, units, -1, ends, [])

    def claim(self, search: IntervalSearch) -> Claim:
        """The claim that makes the search's best model optimal."""
        return Claim(math.floor(search.allowance * self.units), search.cutoff() / self.coordinates.scale)

    def bound(self, search: IntervalSearch) -> tuple[float, bool]:
        """A lower bound on the objective of any better model, and whether it shows that there is none."""
        (cap, width), (upper, lower) = self.claim(search), (edge.proved for edge in self.edges)
        if search.problem.budget is None:
            least = float(_widths(upper, lower, cap).min())
            return least * self.coordinates.scale, least >= width
        weight = _least_weight(upper, lower, width)
        return weight / self.units, weight > cap

    def best_pair(self, search: IntervalSearch) -> tuple[Array, Array] | None:
        """The best pair of known edges, if it would beat the search's model were crossing allowed."""
        (cap, width), (upper, lower) = self.claim(search), self.edges
        if search.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width))
        if not 0 <= cap <= self.max_weight:
            return None
        widths = _widths(upper.best, lower.best, cap)
        k = int(widths.argmin())
        return (upper.at(k), lower.at(cap - k)) if widths[k] < width else None

    def advance(self, searches: Sequence[IntervalSearch], gap: float) -> None:
        """Raise each search's bound to within a gap of the best pair of edges, even if that crosses."""

        def claims() -> Iterator[Claim]:
            for search in searches:
                self._offer(search)
                if not search.done:
                    bound, search.proved = self.bound(search)
                    search.raise_bound(bound)
                if not search.done and (claim := self._claim_within(search, gap)):
                    yield claim

        self._prove(claims)

    def tighten(self, search: IntervalSearch) -> None:
        """Find U and L exactly wherever a pair could beat the search's model."""

        def claims() -> Iterator[Claim]:
            self._offer(search)
            if not search.done:
                yield self.claim(search)

        self._prove(claims)

    def _offer(self, search: IntervalSearch) -> None:
        if pair := self.best_pair(search):
            search.offer(self.coordinates.model(*pair))

    def _claim_within(self, search: IntervalSearch, gap: float) -> Claim | None:
        """The claim within a gap of the strongest that no pair of known edges refutes."""
        (cap, width), (upper, lower) = self.claim(search), self.edges
        if search.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width) - 1, self.max_weight)
            return Claim(math.ceil((cap + 1) * (1 - gap)) - 1, width) if cap >= 0 else None
        narrowest = float(_widths(upper.best, lower.best, cap).min())
        return Claim(cap, min(width, narrowest) * (1 - gap)) if narrowest > 0 else None

    def _prove(self, claims: Callable[[], Iterator[Claim]]) -> None:
        """Search the edges in turn, until each claim is proved or refuted at every split of its weight."""
        while True:
            before = np.array([edge.proved for edge in self.edges])
            for side, edge in enumerate(self.edges):
                edge.search(partial(self._levels, side, claims))
            if np.array_equal(before, [edge.proved for edge in self.edges]):
                return

    def _levels(self, side: int, claims: Callable[[], Iterator[Claim]]) -> Array:
        """The levels that one edge has to prove for these claims.

        At each split of the weight, the best pair is wider than the claim by some slack. The edge proves
        what the other's bound leaves to be proved if that is easy, and otherwise takes half of the slack.
        """
        edge, other = self.edges[side], self.edges[1 - side]
        levels = np.full(self.max_weight + 1, -np.inf)
        for cap, width in claims():
            width += 1e-13
            own = np.minimum(edge.best[: cap + 1], _MAX_LEVEL)
            slack = own + np.minimum(other.best[cap::-1], _MAX_LEVEL) - width
            rest, half = width - other.proved[cap::-1], own - np.maximum(slack / 2, _TOLERANCE)
            half[half <= edge.proved[: cap + 1] + _TOLERANCE / 4] = -np.inf
            wanted = np.where(rest <= own - np.maximum(slack / 4, _TOLERANCE / 2), rest, half)
            levels[: cap + 1] = np.maximum(levels[: cap + 1], wanted)
        return levels

    def levels_to_beat(self, search: IntervalSearch) -> list[Array] | None:
        """For each side, levels that its edge of any better model is under; None if they are out of range."""
        (cap, width), sides = self.claim(search), []
        for edge, other in zip(self.edges, self.edges[::-1], strict=True):
            levels = np.full(self.max_weight + 1, -np.inf)
            levels[: cap + 1] = width - other.proved[cap::-1]
            sides.append(np.where(levels > edge.proved, levels, -np.inf))
        return sides if np.max(sides) <= _MAX_LEVEL else None


def _widths(upper: Array, lower: Array, cap: int) -> Array:
    """U(k) + L(cap - k) for each k."""
    return upper[: cap + 1] + lower[cap::-1]


def _least_weight(upper: Array, lower: Array, width: float) -> int:
    """The least k + j with U(k) + L(j) under the width, or one more than the curves reach."""
    weights = np.arange(len(upper)) + np.searchsorted(-lower, upper - width, side="right")
    return int(weights.min())


def count_misses_once(search: IntervalSearch, curves: Curves) -> Curves:
    """The curves with full weight on each interval target that no better model misses on both sides."""
    twice, coordinates, resolution = (
        search.problem.lower < search.problem.upper,
        curves.coordinates,
        _COARSEST,
    )
    if twice.any() and curves.levels_to_beat(search) is None:
        curves.tighten(search)
    while resolution >= _FINEST and twice.any() and not search.done:
        levels, before = curves.levels_to_beat(search), np.count_nonzero(twice)
        if levels is None:
            break
        upper, lower = (curves.edges[s].lowest_values(levels[s], coordinates.x, resolution) for s in range(2))
        twice &= (upper < coordinates.upper + 1e-6) & (lower < 1e-6 - coordinates.lower)
        curves = replace(
            curves, edges=[curves.edges[s].with_rows(curves.ends[s].rows(twice)) for s in range(2)]
        )
        # The higher bound leaves fewer edges that could win, and so fewer such rows the next time.
        curves.advance([search], resolution / 8 if twice.mean() > 0.2 else 0)
        resolution /= 2 if np.count_nonzero(twice) > 0.8 * before else 1
    return curves


def branch_on_crossings(search: IntervalSearch, root: Curves) -> None:
    """Branch and bound, the least bound first, until the best pair of edges no longer crosses."""
    order = count()
    heap = [(search.bound, next(order), root)]
    while heap and not search.done:
        bound, _, curves = heapq.heappop(heap)
        search.raise_bound(bound)
        curves.tighten(search)
        if pair := curves.best_pair(search):
            search.cover(outside(search.problem, curves.coordinates.model(*pair)) < 1e-9)
        bound, pruned = curves.bound(search)
        children = [] if pruned else _children(search, curves)
        # On a fine grid of weights a node is slow, so a short attempt to do without children pays.
        if not pruned and (not children or curves.units > _FINE_GRID * len(search.problem)):
            with search.work_limit(_SHORT_WORK if children else math.inf):
                pruned = _refit_pairs(search, curves)
        if not pruned and not children:
            return
        for child in () if pruned else children:
            heapq.heappush(heap, (bound, next(order), child))
    search.proved = search.proved or not heap


def _children(search: IntervalSearch, curves: Curves) -> list[Curves]:
    """The two cases at the row where the best pair crosses the most; none if it does not cross.

    Take a value between the two edges there. Edges in order have the upper one above that value or the lower
    one below it. Either case is one more row for an edge to keep.
    """
    pair, x = curves.best_pair(search), curves.coordinates.x
    if pair is None or search.problem.constraints:
        return []
    upper, negated_lower = (edge[0] + x @ edge[1:] for edge in pair)
    row = int(np.argmin(upper + negated_lower))
    if upper[row] + negated_lower[row] >= -1e-6:
        return []
    between, (above, below) = (upper[row] - negated_lower[row]) / 2, curves.edges
    cases = [above.keeping(x[row], between), below], [above, below.keeping(x[row], -between)]
    return [replace(curves, edges=edges) for edges in cases]


def _refit_pairs(search: IntervalSearch, curves: Curves) -> bool:
    """List each side's edges that a better model could have, and give their pairs to the row search.

    Returns whether that proves that the curves hold no better model.
    """
    levels = curves.levels_to_beat(search)
    uppers = levels and _missed_sets(search, curves, 0, levels[0])
    lowers = levels and uppers and _missed_sets(search, curves, 1, levels[1])
    if not uppers or not lowers:
        return False
    shares, (lower_missed, lower_bounds) = search.problem.shares, lowers
    lower_costs, points = lower_missed @ shares, search.problem.lower == search.problem.upper

    def roots() -> Iterator[Node]:
        for missed, bound in zip(*uppers, strict=True):
            search.checkpoint(0)
            # An interval target may be among the lower edge's misses too, so it is not yet counted.
            affordable = shares @ (missed & points) + lower_costs <= search.allowance
            unions = missed | lower_missed[affordable & (bound + lower_bounds < search.cutoff())]
            for union in unions[unions @ shares <= search.allowance]:
                yield Node(tuple(np.flatnonzero(union).tolist()))

    return search.branch_and_bound(roots())


def _missed_sets(
    search: IntervalSearch, curves: Curves, side: int, levels: Array
) -> tuple[Mask, Array] | None:
    """Sets of rows, of which each edge under the levels misses one, and a bound on those edges' mean.

    None if there are too many to hold.
    """
    bounds, m = dict[bytes, float](), len(search.problem)
    for leaves in curves.edges[side].below(levels):
        for missed, bound in zip(leaves.missed[:, curves.ends[side].outer], leaves.bounds, strict=True):
            bounds[missed.tobytes()] = min(bound, bounds.get(missed.tobytes(), math.inf))
        search.checkpoint(len(leaves.bounds) / 20)
        if len(bounds) * m > _MAX_LEAF_CELLS:
            return None
    sets = np.frombuffer(b"".join(bounds), bool).reshape(-1, m)
    return sets, curves.coordinates.scale * np.fromiter(bounds.values(), float)
