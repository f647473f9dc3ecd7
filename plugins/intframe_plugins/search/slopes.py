"""Branch and bound on boxes of slopes, for the lowest edge at every weight of rows that it may miss.

Its cost grows with the number of slopes, and only mildly with the rows. Importing this module loads numba.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from intframe.contract import Array
from intframe_plugins.search.kernel import NODE, Leaves, Path, Rows, Staircase, Tree, explore, lowest_edge

_SLICE = 4_000_000
"""The rows that a thread visits between two looks at the clock: some 30 ms."""

_LEAF_CELLS = 2_000_000
_RADII = (2.0, 8.0, 32.0, 256.0, 4096.0)

_VISITS_PER_WORK = 3e4
"""About how many rows are visited in the time of one small linear program."""


def cube(dimension: int, radius: float) -> Array:
    """Return the (1, 2 d) box around 0. A radius that is a power of 2 keeps every split exact."""
    return np.repeat([[0.0, radius]], dimension, axis=1)


class Workers(NamedTuple):
    """The number of threads, and what to call with the work done after each slice."""

    jobs: int
    checkpoint: Callable[[float], None]


@dataclass
class Frontier:
    """The open boxes of one search. Between batches of leaves, `steps` may be lowered and `boxes` added."""

    rows: Rows
    steps: Staircase
    boxes: Array
    workers: Workers
    resolution: float = 0.0

    def leaves(self, wanted: int = 1) -> Iterator[Leaves]:
        """Search all the boxes, and yield each time a thread has found about `wanted` leaves."""
        while len(self.boxes):
            # Each thread takes every n-th box, so that it gets large and small ones.
            # A slice is limited by the count of rows and not by time, so that runs are deterministic.
            jobs = min(self.workers.jobs, len(self.boxes))
            with ThreadPoolExecutor(jobs) as pool:
                others = [pool.submit(self._explore, self.boxes[j::jobs], wanted) for j in range(1, jobs)]
                own = self._explore(self.boxes[::jobs], wanted)
            left, found, spent = zip(own, *(other.result() for other in others), strict=True)
            boxes = np.concatenate(left)
            self.boxes = boxes[np.argsort(-boxes[:, len(self.rows.columns) :].sum(axis=1), kind="stable")]
            self.workers.checkpoint(1 + sum(spent) / _VISITS_PER_WORK)
            batch = Leaves(*map(np.concatenate, zip(*found, strict=True)))
            if len(batch.bounds):
                yield batch

    def _explore(self, boxes: Array, wanted: int) -> tuple[Array, Leaves, int]:
        """One thread's slice: the boxes that are left, the leaves, and the rows visited."""
        rows, (d, m) = self.rows, self.rows.columns.shape
        stack, wanted = np.vstack([boxes, np.empty((60 * d, 2 * d))]), min(wanted, _LEAF_CELLS // m + 1)
        # One box may add as many leaves as it solves linear programs.
        leaves = Leaves.empty(wanted + (4 if wanted == 1 else 200 + 1200 * d), d, m)
        nodes, path, tree = np.zeros(len(stack), NODE), Path.empty(m, len(self.steps.caps)), Tree.empty(d, m)
        size, found, left = explore(
            rows, self.steps, stack, nodes, len(boxes), wanted, _SLICE, self.resolution, leaves, path, tree
        )
        return stack[:size], Leaves._make(each[:found] for each in leaves), _SLICE - left


def enclosing_radius(rows: Rows, cap: float, level: float, workers: Workers) -> float:
    """Return a radius that holds the slopes of every edge that beats this step; ``inf`` on failure."""
    faces = range(2 * len(rows.columns))
    for radius in _RADII:
        if not any(_beaten_on_face(rows, cap, level, radius, face, workers) for face in faces):
            return radius
    return np.inf


def _beaten_on_face(rows: Rows, cap: float, level: float, radius: float, face: int, workers: Workers) -> bool:
    """Whether an edge may beat the step with its largest slope on this axis and side, beyond the radius.

    Write the slopes as ``radius * b / t``, with b on a face of the unit cube and t in (0, 1]. A row is missed
    if ``t (y - level) / radius - x @ b >= 0``, which is a residual again, of the slopes b and t at level 0.
    """
    axis, sign, columns = face // 2, 1 - 2 * (face % 2), rows.columns.copy()
    # Lowering a target, or leaving out a far lower row, only adds to the edges that beat the step.
    heights = np.minimum(rows.y - level, radius) / radius
    y, columns[axis] = np.where(heights < -1e3, -1e30, -sign * columns[axis]), -np.maximum(heights, -1e3)
    box = cube(len(columns), 1.0)
    box[0, axis :: len(columns)] = 0.5
    frontier = Frontier(rows._replace(columns=columns, y=y), Staircase.step(cap, 1e-7), box, workers)
    return next(frontier.leaves(), None) is not None


def compile_search() -> None:
    """Compile the inner loops, or load them from the cache."""
    rows = Rows(np.ones((1, 1)), np.ones(1), np.ones(1), 0, np.empty((0, 1), np.intp), 0.0)
    list(Frontier(rows, Staircase.step(0, 0), cube(1, 1.0), Workers(1, lambda work: None)).leaves())


class Edge:
    """Upper and lower bounds on U(k), the least level of an edge that misses a weight of at most k.

    k runs from 0 to `max_weight`, and the rows' weights are whole numbers. All slopes of interest lie within
    `radius`.

    Attributes
    ----------
    best : ndarray of shape (max_weight + 1,)
        The lowest level found, which is at least U(k).
    proved : ndarray of shape (max_weight + 1,)
        A lower bound on U(k).
    """

    def __init__(self, rows: Rows, max_weight: int, radius: float, workers: Workers) -> None:
        self.rows, self.workers = rows, workers
        self._x, self._caps = np.ascontiguousarray(rows.columns.T), np.arange(max_weight + 1.0)
        self._root = cube(len(rows.columns), radius)
        self.best, self.proved = np.full(len(self._caps), np.inf), np.full(len(self._caps), -np.inf)
        self._slopes = np.zeros((max_weight + 1, len(rows.columns)))
        self.polish(self._slopes[0], max_weight // 2)

    def at(self, k: int) -> Array:
        """Return the level and the slopes of the best edge for this weight."""
        return np.append(self.best[k], self._slopes[k])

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
            levels = np.minimum(levels, wanted())
            if np.array_equal(levels, before):  # Too close to call in floating point, so claim less.
                for bound, cost in zip(leaves.bounds, costs, strict=True):
                    levels = np.where(self._caps < cost, levels, np.minimum(levels, bound))
            else:
                frontier.boxes = np.vstack([frontier.boxes, np.unique(leaves.boxes, axis=0)])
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
        rows = self.rows._replace(columns=columns, y=np.append(self.rows.y, y), weights=weights)
        return self.with_rows(rows)
