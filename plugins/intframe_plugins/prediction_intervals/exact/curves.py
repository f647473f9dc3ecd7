"""The two edges searched apart, over their slopes.

Let U(k) be the least mean of an upper edge that misses a weight of k, and L(j) that of a negated lower edge.
Edges that do not cross miss different points, so a model that misses a weight of K has a mean width of

    at least   min over k of U(k) + L(K - k),

and just that if the best pair does not cross. The two curves serve every budget and every coverage.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from intframe.contract import Array, Indices, Problem
from intframe_plugins.prediction_intervals.exact.best import BestInterval, outside
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates, padded, rare_groups
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.sides import Leaf
from intframe_plugins.row_search.tree import Node
from intframe_plugins.slope_search.arrays import Rows
from intframe_plugins.slope_search.edge import Edge
from intframe_plugins.slope_search.frontier import Workers, enclosing_radius

_HIGHEST = 1.5
"""No edge is searched for above this level, where the widest model's two edges add up to about 1."""

_CLOSEST = 1e-8
"""How near a proved level comes to one that was found."""

_REPAIRS = 5
_MOST_UNITS, _MOST_LEAF_ROWS = 2**16, 3_000_000


class Claim(NamedTuple):
    """That no model which misses at most `cap` units of weight is narrower than `width`."""

    cap: int
    width: float


class Curves:
    """U and L for one table, on behalf of the models in `bests`, each with its own budget or coverage."""

    def __init__(self, bests: Sequence[BestInterval], coordinates: Coordinates, workers: Workers) -> None:
        self.bests, self.coordinates, self.workers = bests, coordinates, workers
        problem, allowance = bests[0].problem, min(max(best.allowance for best in bests), 0.5)
        self.units = _units(problem, allowance)
        groups = rare_groups(problem, allowance)
        sides = [
            self._rows(problem, coordinates.upper, coordinates.lower, groups),
            self._rows(problem, -coordinates.lower, -coordinates.upper, groups),
        ]
        self._places = [places for _, places in sides]

        # U(k) is minus infinity once k reaches the halfspace depth of the features' mean.
        self.top, radii = max(math.floor(allowance * self.units), 0), [math.inf]
        while self.top >= 0:
            radii = [enclosing_radius(rows, self.top, _HIGHEST, workers) for rows, _ in sides]
            if max(radii) < math.inf:
                break
            self.top = -1 if problem.budget is None else math.ceil(0.8 * self.top) - 1
        self.edges = [Edge(rows, self.top, max(radii), workers) for rows, _ in sides if self.top >= 0]
        for edge, slopes in zip(self.edges, coordinates.edges(problem, bests[-1].coefficients), strict=False):
            edge.sweep(slopes)

    def _rows(
        self, problem: Problem, outer: Array, inner: Array, groups: list[Indices]
    ) -> tuple[Rows, Indices]:
        """One edge's rows without repeats, and the place among them of each row's outer end.

        Both edges can miss one interval target. So each of its ends counts as a point of half the weight.
        """
        m, points = len(problem), problem.lower == problem.upper
        ends = np.column_stack(
            [np.tile(self.coordinates.x, (2, 1)), np.append(outer, np.where(points, outer, inner))]
        )
        distinct, places = np.unique(ends, axis=0, return_inverse=True)
        shares = np.bincount(places.ravel(), np.tile(problem.shares / 2, 2))
        weights = np.floor(shares * self.units * (1 + 1e-13))
        members = padded([places.ravel()[group] for group in groups])
        columns, y = distinct[:, :-1].T.copy(), distinct[:, -1].copy()
        return Rows(columns, y, weights, 0, members, self.coordinates.precision), places.ravel()[:m]

    def claim(self, best: BestInterval) -> Claim:
        """The claim that makes this model optimal."""
        return Claim(math.floor(best.allowance * self.units), best.cutoff(0) / self.coordinates.scale)

    def reachable(self, best: BestInterval, gap: float) -> Claim | None:
        """The claim within a gap of the strongest that no pair of known edges refutes."""
        (cap, width), (upper, lower) = self.claim(best), self.edges
        if best.problem.budget is not None:
            cap = min(cap, _least_weight(upper.best, lower.best, width) - 1, self.top)
            return Claim(math.ceil((cap + 1) * (1 - gap)) - 1, width) if cap >= 0 else None
        narrowest = float(_widths(upper.best, lower.best, cap).min())
        return Claim(cap, min(width, narrowest) * (1 - gap)) if narrowest > 0 else None

    def advance(self, gap: float) -> None:
        """Bring every model within a gap of the bound, as far as crossing edges allow."""

        def claims() -> list[Claim]:
            self.offer()
            found = [self.reachable(best, gap) for best in self.bests if not best.settled]
            return [claim for claim in found if claim]

        self.prove(claims)

    def prove(self, claims: Callable[[], list[Claim]]) -> None:
        """Search the edges in turn, until each claim is proved or refuted at every split of it."""
        while True:
            before = np.array([edge.proved for edge in self.edges])
            for side, edge in enumerate(self.edges):
                edge.search(lambda side=side: self._levels(side, claims()))
                self._raise_bounds()
            if np.array_equal(before, [edge.proved for edge in self.edges]):
                return

    def _levels(self, side: int, claims: list[Claim]) -> Array:
        """What one edge has to prove for these claims. The edges share the slack at each split."""
        edge, other = self.edges[side], self.edges[1 - side]
        levels = np.full(self.top + 1, -np.inf)
        for cap, width in claims:
            width += 1e-13
            own, others = (
                np.minimum(edge.best[: cap + 1], _HIGHEST),
                np.minimum(other.best[cap::-1], _HIGHEST),
            )
            slack, enough = own + others - width, width - other.proved[cap::-1]
            fair = own - np.maximum(slack / 2, _CLOSEST)
            fair[fair <= edge.proved[: cap + 1] + _CLOSEST / 4] = -np.inf
            wanted = np.where(enough <= own - np.maximum(slack / 4, _CLOSEST / 2), enough, fair)
            levels[: cap + 1] = np.maximum(levels[: cap + 1], wanted)
        return levels

    def offer(self) -> None:
        """Offer each model the best pair of known edges, if that would beat it."""
        for best in self.bests:
            cap = self.claim(best).cap
            if best.problem.budget is not None:
                cap = min(cap, _least_weight(self.edges[0].best, self.edges[1].best, self.claim(best).width))
            for model in self._pairs(Claim(cap, self.claim(best).width), 1):
                best.offer(model)

    def repair(self, cover: Cover) -> None:
        """Refit the best pairs that would beat the best model, with their edges in order."""
        for model in self._pairs(self.claim(cover.best), _REPAIRS):
            cover.fit(outside(cover.best.problem, model) < 1e-9)

    def _pairs(self, claim: Claim, count: int) -> list[Array]:
        """The narrowest pairs of known edges that would refute the claim if they did not cross."""
        (cap, width), (upper, lower) = claim, self.edges
        if not 0 <= cap <= self.top:
            return []
        widths, splits = np.unique(_widths(upper.best, lower.best, cap), return_index=True)
        return [
            self.coordinates.model(upper.at(k), lower.at(cap - k)) for k in splits[widths < width][:count]
        ]

    def _raise_bounds(self) -> None:
        upper, lower = (edge.proved for edge in self.edges)
        for best in self.bests:
            if best.settled:
                continue
            cap, width = self.claim(best)
            if best.problem.budget is None:
                least = float(_widths(upper, lower, cap).min())
                best.raise_bound(least * self.coordinates.scale)
                best.proved = bool(least >= width)
            else:
                weight = _least_weight(upper, lower, width)
                best.raise_bound(weight / self.units)
                best.proved = weight > cap

    def leaves(self, claim: Claim) -> list[list[Leaf]] | None:
        """For each side, nodes that hold its edge of every model that refutes the claim, and their bounds.

        None if they are too many.
        """
        self.prove(lambda: [claim])
        sides, (cap, width), costs = [], claim, self.bests[0].costs
        for edge, other, places in zip(self.edges, self.edges[::-1], self._places, strict=True):
            levels = np.full(self.top + 1, -np.inf)
            levels[: cap + 1] = width - other.proved[cap::-1]
            levels[levels <= edge.proved] = -np.inf
            if levels.max() > _HIGHEST:
                return None
            bounds: dict[bytes, float] = {}
            size = 0
            for leaves in edge.below(levels) if levels.max() > -np.inf else ():
                for missed, bound in zip(leaves.missed[:, places], leaves.bounds.tolist(), strict=True):
                    rows = missed.nonzero()[0].tobytes()
                    size += 0 if rows in bounds else len(rows) // 8 + 30
                    bounds[rows] = min(max(bound, edge.proved[cap]), bounds.get(rows, math.inf))
                if size > _MOST_LEAF_ROWS:
                    return None
            found = [
                (np.frombuffer(rows, np.intp), bound * self.coordinates.scale)
                for rows, bound in bounds.items()
            ]
            sides.append(
                [(Node(tuple(rows.tolist()), float(costs[rows].sum())), bound) for rows, bound in found]
            )
        return sides


def _units(problem: Problem, allowance: float) -> float:
    """How many units the whole weight is cut into: as few as make each row's whole, or else many.

    Rounding a weight down only weakens a bound.
    """
    shares = problem.shares / np.where(problem.lower < problem.upper, 2, 1)
    coarsest, most = 1 / shares.min(), _MOST_UNITS / max(allowance, 1e-9)
    for units in coarsest * np.arange(1, 13):
        if units <= most and np.allclose(shares * units, np.round(shares * units), rtol=5e-14, atol=0):
            return float(units)
    return min(8 * len(problem) * max(allowance * len(problem), 8), most)


def _widths(upper: Array, lower: Array, cap: int) -> Array:
    """U(k) + L(cap - k) for each k."""
    return upper[: cap + 1] + lower[cap::-1]


def _least_weight(upper: Array, lower: Array, width: float) -> int:
    """The least k + j with U(k) + L(j) under the width, or one more than the curves reach."""
    weights = np.arange(len(upper)) + np.searchsorted(-lower, upper - width, side="right")
    return int(weights.min())
