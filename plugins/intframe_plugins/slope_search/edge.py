"""What is known about the lowest edge, for every weight of rows that it may miss."""

from collections.abc import Callable, Iterator

import numpy as np

from intframe.contract import Array
from intframe_plugins.slope_search.arrays import Leaves, Rows, Staircase
from intframe_plugins.slope_search.frontier import Frontier, Workers, cube
from intframe_plugins.slope_search.simplex import lowest_edge

_SWEEP = 12
"""The number of weights at which the first edges are fitted."""


class Edge:
    """Both sides of U(k), the least level of an edge that misses a weight of at most k, for k = 0 to `top`.

    The rows' weights are whole numbers. Every edge of interest has its slopes within `radius`.

    Attributes
    ----------
    best : ndarray of shape (top + 1,)
        The lowest level found, which is at least U(k).
    proved : ndarray of shape (top + 1,)
        A lower bound on U(k).
    """

    def __init__(self, rows: Rows, top: int, radius: float, workers: Workers) -> None:
        self.rows, self.workers = rows, workers
        self._x, self._caps = np.ascontiguousarray(rows.columns.T), np.arange(top + 1.0)
        self._root = cube(len(rows.columns), radius)
        self.best, self.proved = np.full(top + 1, np.inf), np.full(top + 1, -np.inf)
        self._slopes = np.zeros((top + 1, len(rows.columns)))

    def at(self, k: int) -> Array:
        """Return the level and the slopes of the best edge for this weight."""
        return np.append(self.best[k], self._slopes[k])

    def sweep(self, slopes: Array) -> None:
        """Fit edges for a spread of weights, each from the best slopes so far."""
        self.offer(slopes)
        weights = np.unique(np.linspace(0, len(self.best) - 1, _SWEEP).astype(int))
        for k in (*weights[::-1], *weights):
            self.workers.check_in()
            self.polish(self._slopes[k], k)

    def offer(self, slopes: Array) -> Array:
        """Keep these slopes wherever they are the best. Returns the weight of the rows above each row."""
        rows = self.rows
        residuals = rows.y - self._x @ slopes
        order = np.argsort(-residuals)
        through = np.cumsum(rows.weights[order])
        levels = np.append(residuals[order], -np.inf)[np.searchsorted(through, self._caps, side="right")]
        levels = np.maximum(levels, residuals[rows.groups].min(axis=1).max(initial=-np.inf))
        better = levels < self.best
        self.best[better], self._slopes[better] = levels[better], slopes
        residuals[order] = through
        return residuals

    def polish(self, slopes: Array, k: float) -> None:
        """Give up the highest rows, and lower the edge onto the others by a linear program."""
        d, slopes = len(slopes), slopes.copy()
        residuals = np.where(self.offer(slopes) > k, self.rows.y - self._x @ slopes, -np.inf)
        point, support = np.empty(d + 1), np.empty(d + 1, np.intp)
        lowest_edge(self._x, residuals, np.ones(d), np.inf, point, support, np.empty((d + 2, d + 1)))
        self.offer(slopes + point[:d])

    def search(self, wanted: Callable[[], Array]) -> None:
        """Prove U(k) to be at least `wanted()`, which must stay under `best` as better edges turn up."""
        levels = wanted()
        levels[levels <= self.proved] = -np.inf
        if levels.max() == -np.inf:
            return
        frontier = Frontier(self.rows, Staircase.of(self._caps, levels), self._root, self.workers)
        for leaves in frontier.leaves():
            before, costs = levels, leaves.missed @ self.rows.weights
            for slopes, cost in zip(leaves.slopes, costs, strict=True):
                self.polish(slopes, cost)
                self.polish(slopes, int(np.argmin(self.best - before)))
            levels = np.minimum(levels, wanted())
            if np.array_equal(levels, before):  # Too close to call in floating point, so claim less.
                for bound, cost in zip(leaves.bounds, costs, strict=True):
                    levels = np.where(self._caps < cost, levels, np.minimum(levels, bound))
            else:
                frontier.reopen(leaves.boxes)
            if (levels <= self.proved).all():
                return
            frontier.steps = Staircase.of(self._caps, levels)
        # A bound for one weight holds for every smaller one.
        self.proved = np.maximum(self.proved, np.maximum.accumulate(levels[::-1])[::-1])

    def below(self, levels: Array, resolution: float = 0.0) -> Iterator[Leaves]:
        """Yield leaves that hold every edge under these levels. A box within the resolution is a leaf."""
        if levels.max() > -np.inf:
            steps = Staircase.of(self._caps, levels, self.proved)
            for leaves in Frontier(self.rows, steps, self._root, self.workers, resolution).leaves(wanted=500):
                yield leaves._replace(bounds=np.maximum(leaves.bounds, leaves.bottoms))

    def lowest_values(self, levels: Array, x: Array, resolution: float) -> Array:
        """Return for each line of `x` a lower bound on the value there of every edge under these levels."""
        lowest, terms = np.full(len(x), np.inf), np.hstack([x, -np.abs(x)])
        for leaves in self.below(levels, resolution):
            lowest = np.minimum(lowest, (terms @ leaves.boxes.T + leaves.bounds).min(axis=1))
        return lowest

    def with_rows(self, rows: Rows) -> "Edge":
        """Return this edge among rows where no edge misses less weight, so that its bounds still hold."""
        edge = Edge(rows, len(self.best) - 1, self._root[0, -1], self.workers)
        edge.proved = self.proved
        for slopes in np.unique(self._slopes, axis=0):
            edge.offer(slopes)
        return edge

    def keeping(self, x: Array, y: float) -> "Edge":
        """Return this edge with one more row, too heavy to miss."""
        columns = np.column_stack([self.rows.columns, x])
        weights = np.append(self.rows.weights, len(self.best))
        return self.with_rows(
            self.rows._replace(columns=columns, y=np.append(self.rows.y, y), weights=weights)
        )
