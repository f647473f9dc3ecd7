"""The boxes that are still open, and the threads that work through them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe_plugins.slope_search.arrays import Leaves, Path, Rows, Staircase, Tree
from intframe_plugins.slope_search.kernel import explore

_SLICE = 4_000_000
"""The rows that a thread visits between two looks at the clock: some 30 ms."""

_LEAF_CELLS = 2_000_000
_RADII = (2.0, 8.0, 32.0, 256.0, 4096.0)


def cube(dimension: int, radius: float) -> Array:
    """Return the (1, 2 d) box around 0. A radius that is a power of 2 keeps every split exact."""
    return np.repeat([[0.0, radius]], dimension, axis=1)


@dataclass
class Workers:
    """The number of threads, what to call between slices of work, and the rows visited so far."""

    jobs: int
    check_in: Callable[[], None]
    work: int = 0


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
        workers, work = self.workers, _SLICE // 16
        while len(self.boxes):
            workers.check_in()
            # Dealt in turn, each thread gets large and small boxes. Counted work makes runs repeat.
            jobs = min(workers.jobs, len(self.boxes))
            hands = [(self.boxes[job::jobs], wanted, work) for job in range(jobs)]
            with ThreadPoolExecutor(jobs) as pool:
                others = pool.map(self._explore, hands[1:])
                outcomes = [self._explore(hands[0]), *others]
            boxes, found, spent = zip(*outcomes, strict=True)
            self.boxes, work = np.concatenate(boxes), min(2 * work, _SLICE)
            self.boxes = self.boxes[
                np.argsort(-self.boxes[:, len(self.rows.columns) :].sum(axis=1), kind="stable")
            ]
            workers.work += sum(spent)
            batch = Leaves(*map(np.concatenate, zip(*found, strict=True)))
            if len(batch.bounds):
                yield batch

    def reopen(self, boxes: Array) -> None:
        """Search these boxes again."""
        self.boxes = np.vstack([self.boxes, np.unique(boxes, axis=0)])

    def _explore(self, hand: tuple[Array, int, int]) -> tuple[Array, Leaves, int]:
        (boxes, wanted, work), (d, m) = hand, self.rows.columns.shape
        stack, wanted = np.vstack([boxes, np.empty((60 * d, 2 * d))]), min(wanted, _LEAF_CELLS // m + 1)
        # One box may add as many leaves as it solves linear programs.
        leaves = Leaves.empty(wanted + (4 if wanted == 1 else 200 + 1200 * d), d, m)
        memory = Path.empty(m, len(stack), len(self.steps.caps)), Tree.empty(d, m)
        size, found, left = explore(
            self.rows, self.steps, stack, len(boxes), wanted, work, self.resolution, leaves, *memory
        )
        return stack[:size], Leaves._make(each[:found] for each in leaves), work - left


def enclosing_radius(rows: Rows, cap: float, level: float, workers: Workers) -> float:
    """Return a radius that holds the slopes of every edge that beats this step; ``inf`` on failure."""
    for radius in _RADII:
        if not any(
            _beaten_on_face(rows, cap, level, radius, face, workers) for face in range(2 * len(rows.columns))
        ):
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
    list(Frontier(rows, Staircase.step(0, 0), cube(1, 1.0), Workers(1, lambda: None)).leaves())
