"""What the compiled search reads and writes.

An *edge* has slopes z and a level a, and misses the rows whose residual ``y - x @ z`` is above a. A *step* is
a cap on the missed weight and a level. An edge *beats* the step if it keeps within the cap at a lower level.
A *box* of slopes is a line of 2 d numbers: its centre, and then its radius.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Mask

MAX_DEPTH = 12
"""The most rows that are given up one by one within a box."""

_BINS = 4096


class Rows(NamedTuple):
    """The residuals, in units where the levels of interest are about 1.

    Attributes
    ----------
    columns : ndarray of shape (d, m)
    y, weights : ndarray of shape (m,)
    paired : int
        1 if rows 2i and 2i + 1 are both missed when either is; otherwise 0.
    groups : ndarray of shape (groups, size)
        Sets of rows, padded with repeats. An edge that misses the whole of one does not count.
    precision : float
        The relative error of a residual, from its data and from the search's arithmetic.
    """

    columns: Array
    y: Array
    weights: Array
    paired: int
    groups: Indices
    precision: float


class Staircase(NamedTuple):
    """Steps of rising `caps` on the missed weight, and falling `levels`.

    A row whose residual stays under a step's `bottoms` is of no more interest. `table` holds the first step
    at or below each bin of residuals, of which there are `density` to the unit from `origin` on.
    """

    caps: Array
    levels: Array
    bottoms: Array
    table: NDArray[np.int32]
    origin: float
    density: float

    @classmethod
    def of(cls, caps: Array, levels: Array, bottoms: Array | None = None) -> Self:
        """Return the steps among these that no later one makes redundant. A level of ``-inf`` is no step."""
        later = np.append(np.maximum.accumulate(levels[::-1])[-2::-1], -np.inf)
        corners = np.flatnonzero(levels > later)
        caps, levels = caps[corners], levels[corners]
        density = (_BINS - 4) / max(levels[0] - levels[-1], 1e-6)
        origin = levels[-1] - 1.5 / density
        table = np.searchsorted(-levels, -origin - (np.arange(_BINS) - 0.01) / density).astype(np.int32)
        bottoms = levels if bottoms is None else np.minimum.accumulate(np.minimum(bottoms[corners], levels))
        return cls(caps, levels, bottoms, table, float(origin), float(density))

    @classmethod
    def step(cls, cap: float, level: float) -> Self:
        """Return a single step."""
        return cls.of(np.array([float(cap)]), np.array([float(level)]))


class Leaves(NamedTuple):
    """Sets of edges that may beat a step: those in a box that miss the rows `missed`, and perhaps others.

    None is lower than its `bounds`, and `slopes` is a good one. `bottoms` is that of the box's last open
    step. Each array has a line for each leaf.
    """

    boxes: Array
    slopes: Array
    bounds: Array
    bottoms: Array
    missed: Mask

    @classmethod
    def empty(cls, count: int, d: int, m: int) -> Self:
        """Return room for this many leaves."""
        boxes, slopes, missed = np.empty((count, 2 * d)), np.empty((count, d)), np.empty((count, m), bool)
        return cls(boxes, slopes, np.empty(count), np.empty(count), missed)


NODE = np.dtype(
    [(name, np.intp) for name in ("start", "count", "first", "last", "depth")]
    + [("shift", float), ("missed", float)]
)
"""What a box on the stack inherits from its parent.

The parent's undecided rows are `count` entries of the `Path` from `start` on, and it surely misses a weight
of `missed`. Only the steps `first` to `last` can still be beaten. The centre is `shift` below the parent's.
"""


class Path(NamedTuple):
    """Working memory: the undecided rows of each box on the way down from a root, list after list.

    `least` and `most` are the ends of a row's residual over that box, and `along` is the row's value on the
    axis that the box was split along. `counts` and `counted` serve the counting sort of one split.
    """

    ids: Indices
    least: Array
    most: Array
    along: Array
    counts: Array
    counted: NDArray[np.int32]

    @classmethod
    def empty(cls, m: int, steps: int) -> Self:
        """Return the memory, linear in the rows: a path that outgrows it starts again further down."""
        room = 24 * m + 4096
        (least, most, along), counts = np.empty((3, room)), np.zeros(2 * steps + 2)
        return cls(np.empty(room, np.intp), least, most, along, counts, np.empty(m, np.int32))


class Tree(NamedTuple):
    """Working memory for branching on rows within one box.

    `states` tells for each row whether it is free, given up or kept. `x` and `y` are the undecided rows, with
    residuals at the box's centre, and `active` is `y` with ``-inf`` for those given up. `todo` is the stack
    of rows and their next states, and `costs` the missed weight at each depth. The rest is `lowest_edge`'s.
    """

    states: Indices
    x: Array
    y: Array
    active: Array
    todo: Indices
    costs: Array
    point: Array
    support: Indices
    inverse: Array

    @classmethod
    def empty(cls, d: int, m: int) -> Self:
        """Return the memory, with every row free."""
        return cls(
            states=np.zeros(m, np.intp),
            x=np.empty((m, d)),
            y=np.empty(m),
            active=np.empty(m),
            todo=np.empty((2 * MAX_DEPTH * (d + 2), 2), np.intp),
            costs=np.empty(MAX_DEPTH + 1),
            point=np.empty(d + 1),
            support=np.empty(d + 1, np.intp),
            inverse=np.empty((d + 2, d + 1)),
        )
