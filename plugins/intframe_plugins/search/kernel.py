"""The compiled branch and bound. It rules out the boxes where no edge beats a step, and lists the rest.

An *edge* has slopes z and a level a, and misses the rows whose residual ``y - x @ z`` is above a. A *step* is
a cap on the missed weight and a level. An edge *beats* the step if it keeps within the cap at a lower level.
A *box* of slopes is a line of 2 d numbers: its centre, and then its radius.

Over a box, each row's residual has a range. A row whose range lies above the levels is surely missed, one
whose range lies below them is surely covered, and the others are *undecided*. A box is pruned if it surely
misses more than every step's cap. Otherwise it is halved, or finished by linear programs if it is small.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy import uintp  # An unsigned index saves numba the test for a negative one.
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Mask
from intframe.contract.compiled import in_place, inner

_MAX_DEPTH = 12
"""The most rows that are given up one by one within a box."""

_BINS = 4096

_FINE, _SMALL, _TINY = 2.0**-7, 2.0**-10, 2.0**-38
"""Radii below which steps are looked up exactly, rows are branched on, and a box counts as a point."""

_FEW, _SAMPLE = 7, 12
"""Linear programs take over from this few undecided rows. A sample of this many chooses where to split."""

_FREE, _GIVEN_UP, _KEPT = 0, 1, 2

_VIOLATION, _PIVOT = 1e-12, 1e-9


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
            todo=np.empty((2 * _MAX_DEPTH * (d + 2), 2), np.intp),
            costs=np.empty(_MAX_DEPTH + 1),
            point=np.empty(d + 1),
            support=np.empty(d + 1, np.intp),
            inverse=np.empty((d + 2, d + 1)),
        )


@in_place
def explore(
    rows: Rows,
    steps: Staircase,
    boxes: Array,
    nodes: Any,
    size: int,
    wanted: int,
    work: int,
    resolution: float,
    leaves: Leaves,
    path: Path,
    tree: Tree,
) -> tuple[int, int, int]:
    """Search the stack `boxes[:size]` depth first, until `wanted` leaves or `work` visits to rows.

    `nodes` is room for a `NODE` beside each box. A box within the `resolution` becomes a leaf as it is.
    Returns the new size of the stack, the number of leaves, and the work left.
    """
    d, m = rows.columns.shape
    roots, found = size, size - size  # A literal 0 would have numba compile each callee twice.
    while 0 < size < len(boxes) and found < wanted and work > 0:
        size -= 1
        box, node = boxes[size], nodes[size]
        if size < roots:  # It has no parent here, so every row is undecided and every step is open.
            roots, work = size, work - m * d
            node.count, node.last = m, len(steps.caps) - 1
            for i in range(m):
                path.ids[i], path.along[i] = i, 0.0
                path.least[i], path.most[i] = _residual_range(rows, box, i)
        if node.start + 2 * node.count > len(path.ids):
            return size + 1, found, work
        work -= node.count + 30
        if len(rows.groups) > 0 and _misses_a_group(rows, box, steps.levels[node.first], tree.states):
            continue
        _keep_undecided(rows, steps, node, path)
        ids = path.ids[node.start : node.start + node.count]
        axis, largest = _best_axis(rows, ids, box[d:])

        if len(ids) <= _FEW or (largest < _SMALL and node.depth % d == 0) or largest < _TINY:
            found, solves, finished = _branch_on_rows(rows, steps, box, node, ids, tree, leaves, found)
            work -= solves * (len(ids) + 4 * d) * d // 4
            if finished:
                continue
            if found == len(leaves.bounds):
                return size + 1, found, work
        if largest < _TINY or largest <= resolution:
            found = _add_leaf(rows, steps, box, node, -np.inf, tree, leaves, found)
            continue

        box[d + axis] /= 2
        _count_halves(rows, steps, node, path, axis, box[d + axis], largest < _FINE)
        size = _push_halves(steps, path.counts, boxes, nodes, size, axis)
    return size, found, work


@inner
def _residual_range(rows: Rows, box: Array, row: int) -> tuple[float, float]:
    """The least and the greatest residual of a row over a box, widened by their rounding error."""
    d, middle, spread, norm, extent = len(rows.columns), rows.y[row], 0.0, 1.0, 0.0
    for j in range(d):
        x, centre, radius = rows.columns[j, uintp(row)], box[j], box[uintp(d + j)]
        middle -= x * centre
        spread += abs(x) * radius
        norm += abs(x)
        extent += abs(centre) + radius
    spread += rows.precision * (abs(rows.y[row]) + norm * extent)
    return middle - spread, middle + spread


@inner
def _keep_undecided(rows: Rows, steps: Staircase, node: Any, path: Path) -> None:
    """List the node's undecided rows after its parent's, and add those now surely missed to its weight."""
    ids, least, most, shift = path.ids, path.least, path.most, node.shift
    bottom, ceiling = steps.bottoms[node.last], steps.levels[node.first]
    start = end = node.start + node.count
    missed = 0.0
    for k in range(node.start, start):
        # Halving a box moves one end of each residual's range.
        a, to = uintp(k), uintp(end)
        row, move = ids[a], path.along[a] * shift
        low, high = least[a] + (move + abs(move)), most[a] + (move - abs(move))
        ids[to], least[to], most[to] = row, low, high
        above, near = low >= ceiling, high >= bottom
        if rows.paired:
            a = uintp(k ^ 1)
            move = path.along[a] * shift
            above |= least[a] + (move + abs(move)) >= ceiling
            near |= most[a] + (move - abs(move)) >= bottom
        if above:
            missed += rows.weights[uintp(row)]
        else:
            end += near
    node.start, node.count, node.missed = start, end - start, node.missed + missed


@inner
def _best_axis(rows: Rows, ids: Indices, radius: Array) -> tuple[int, float]:
    """The axis along which a sample of these rows varies the most over the box, and the largest radius."""
    axis, widest, largest, stride = 0, 0.0, 0.0, 1 + len(ids) // _SAMPLE
    for j in range(len(radius)):
        spread, k = 2.0, 0
        while k < len(ids):
            spread += abs(rows.columns[j, uintp(ids[uintp(k)])])
            k += stride
        if spread * radius[j] > widest:
            axis, widest = j, spread * radius[j]
        largest = radius[j] if radius[j] > largest else largest
    return axis, largest


@inner
def _count_halves(
    rows: Rows, steps: Staircase, node: Any, path: Path, axis: int, radius: float, exact: bool
) -> None:
    """Add up at `counts[2 s + half]` the weight that each half of a box surely misses from step s on.

    This is a counting sort of the rows' least residuals. `radius` is that of a half along the axis. Unless
    `exact`, a row may be counted from a later step than it could be, which only weakens the bound.
    """
    own, first = slice(node.start, node.start + node.count), node.first
    ids, least, along = path.ids[own], path.least[own], path.along[own]
    counts, counted, column, top = path.counts, path.counted, rows.columns[axis], len(steps.table) - 1.0
    for k in range(2 * first, 2 * node.last + 2):
        counts[uintp(k)] = 0.0
    # Only the rows that reach the last open step in one of the halves count.
    lowest, count = steps.levels[node.last], 0
    for k in range(len(ids)):
        along[k] = column[uintp(ids[k])]
        counted[uintp(count)] = k
        count += (least[k] + 2 * abs(along[k] * radius) >= lowest) | (rows.paired != 0)
    for k in range(count):
        a = uintp(counted[k])
        weight = rows.weights[uintp(ids[a])]
        for half in range(2):
            shift = radius * (1 - 2 * half)
            low = least[a] + (along[a] * shift + abs(along[a] * shift))
            if rows.paired:
                b = uintp(counted[k] ^ 1)
                other = least[b] + (along[b] * shift + abs(along[b] * shift))
                low = other if other > low else low
            place = (low - steps.origin) * steps.density
            place = place if place > 0.0 else 0.0
            s = np.intp(steps.table[uintp(np.intp(place if place < top else top))])
            while exact and s > first and steps.levels[s - 1] <= low:
                s -= 1
            counts[uintp(2 * (s if s > first else first) + half)] += weight


@inner
def _open_steps(steps: Staircase, counts: Array, node: Any, half: int) -> tuple[int, int, float]:
    """The first and last step whose cap this half may keep, and its most slack, negative if there is none."""
    total, slack, first, last = node.missed, -1.0, node.first, -1
    for s in range(node.first, node.last + 1):
        total += counts[uintp(2 * s + half)]
        room = steps.caps[uintp(s)] - total
        slack = room if room > slack else slack
        last = s if room >= 0 else last
        first = s + 1 if last < 0 else first
    return first, last, slack


@inner
def _push_halves(steps: Staircase, counts: Array, boxes: Array, nodes: Any, top: int, axis: int) -> int:
    """Replace the box at `top` by its halves that are not pruned, the one with more slack last.

    Its radius along the axis is already halved. Returns the new size of the stack.
    """
    d, node = boxes.shape[1] // 2, nodes[top]
    halves = _open_steps(steps, counts, node, 0), _open_steps(steps, counts, node, 1)
    better, middle, radius = int(halves[1][2] >= halves[0][2]), boxes[top, axis], boxes[top, d + axis]
    node.depth += 1
    nodes[top + 1] = node
    for j in range(2 * d):
        boxes[top + 1, j] = boxes[top, j]
    for half in 1 - better, better:
        first, last, slack = halves[half]
        if slack >= 0:
            child = nodes[top]
            child.first, child.last, child.shift = first, last, radius * (1 - 2 * half)
            boxes[top, axis] = middle - child.shift
            top += 1
    return top


@inner
def _misses_a_group(rows: Rows, box: Array, ceiling: float, states: Indices) -> bool:
    for group in rows.groups:
        for row in group:
            if states[row] != _GIVEN_UP and _residual_range(rows, box, row)[0] < ceiling:
                break
        else:
            return True
    return False


@inner
def _branch_on_rows(
    rows: Rows, steps: Staircase, box: Array, node: Any, ids: Indices, tree: Tree, leaves: Leaves, found: int
) -> tuple[int, int, bool]:
    """Finish a box with few undecided rows, which halving alone never does where the optimum is flat.

    This is the tree of the row search: an edge keeps all the rows that support the lowest edge, and is no
    lower, or it misses a first one of them.
    Returns the number of leaves, the number of linear programs, and whether the whole tree was searched.
    """
    d, n, ceiling = len(rows.columns), len(ids), steps.levels[node.first]
    states, todo, costs, support, radius = tree.states, tree.todo, tree.costs, tree.support, box[d:]
    for a in range(n):
        tree.y[a] = _residual_range(rows, box, ids[a])[0]
        for j in range(d):
            tree.x[a, j] = rows.columns[j, uintp(ids[a])]
            tree.y[a] += abs(tree.x[a, j]) * radius[j]
        tree.active[a] = tree.y[a]

    # Each supporting row is given up, then kept while its later siblings are searched, and at last freed.
    size, solves, depth, costs[0] = 0, 0, 0, node.missed
    solve = finished = True
    while solve or size > 0:
        if solve:
            solve, step = False, node.first
            while step <= node.last and steps.caps[step] < costs[depth]:
                step += 1
            if step > node.last or not finished or _misses_a_group(rows, box, ceiling, states):
                continue
            finished = solves < 100 + 20 * node.depth and depth < _MAX_DEPTH and found < len(leaves.bounds)
            if not finished:  # Go on only to free the rows.
                continue
            solves, level, y = solves + 1, steps.levels[step], tree.active[:n]
            bound = lowest_edge(tree.x, y, radius, level + 1e-10, tree.point, support, tree.inverse)
            if bound < level:
                found = _add_leaf(rows, steps, box, node, bound, tree, leaves, found)
            for state in _FREE, _GIVEN_UP:
                for a in support:
                    if a >= 0 and states[ids[a]] == _FREE:
                        todo[size, 0], todo[size, 1] = a, state
                        size += 1
            continue
        size -= 1
        a, state = todo[size, 0], todo[size, 1]
        if state == _GIVEN_UP:
            if states[ids[a]] != _FREE:  # The other row of its pair came first.
                continue
            costs[depth + 1] = costs[depth] + rows.weights[ids[a]] * (1 + rows.paired)
            todo[size, 1], size, depth, solve = _KEPT, size + 1, depth + 1, True
        elif state == _KEPT:
            depth -= 1
        for b in a, a ^ rows.paired:
            states[ids[b]], tree.active[b] = state, -np.inf if state == _GIVEN_UP else tree.y[b]
    return found, solves, finished


@inner
def _add_leaf(
    rows: Rows, steps: Staircase, box: Array, node: Any, bound: float, tree: Tree, leaves: Leaves, leaf: int
) -> int:
    """Write a leaf, with the last linear program's slopes if it gave the bound. Returns the new count."""
    d, ceiling = len(rows.columns), steps.levels[node.first]
    leaves.bounds[leaf], leaves.bottoms[leaf] = bound, steps.bottoms[node.last]
    for j in range(d):
        leaves.boxes[leaf, j], leaves.boxes[leaf, d + j] = box[j], box[d + j]
        leaves.slopes[leaf, j] = box[j] + (tree.point[j] if bound > -np.inf else 0.0)
    for i in range(len(rows.y)):
        leaves.missed[leaf, i] = tree.states[i] == _GIVEN_UP or _residual_range(rows, box, i)[0] >= ceiling
    return leaf + 1


@in_place
def lowest_edge(
    x: Array, y: Array, radius: Array, enough: float, point: Array, support: Indices, work: Array
) -> float:
    """Minimise `level` with `level + x[i] @ slopes >= y[i]` and `|slopes| <= radius`, by dual simplex.

    Parameters
    ----------
    x : ndarray of shape (n, d)
    y : ndarray of shape (n,)
        ``-inf`` leaves a row out.
    enough : float
        Stop once the level is known to be above this.
    point, support : ndarray of shape (d + 1,)
        Filled with the slopes and then the level; and with the rows that have a positive dual, or -1.
    work : ndarray of shape (d + 2, d + 1)

    Returns
    -------
    float
        A lower bound on the level over the support alone. It holds however the pivots went.
    """
    n, d = len(y), len(radius)
    top, highest = -1, -np.inf
    for i in range(n):
        if y[i] > highest:
            top, highest = i, y[i]
    for q in range(d + 1):
        point[q], support[q] = 0.0, -1
        for j in range(d + 1):
            work[q, j] = 0.0
    if top < 0:
        return -np.inf

    # Row q of `work` is how the point moves as constraint q of the basis is raised, so its last entry is
    # that constraint's dual. The start is the highest row, and the corner of the box that suits it.
    point[d], support[d], work[d, d] = highest, top, 1.0
    for j in range(d):
        work[j, j] = -1.0 if x[top, j] > 0 else 1.0
        work[j, d], point[j] = abs(x[top, j]), -work[j, j] * radius[j]
        point[d] -= work[j, d] * radius[j]

    for _ in range(20 * (d + 1)):
        if point[d] > enough:
            break
        row, wall, violation = -1, -1, _VIOLATION
        for i in range(n):
            above = y[i] - point[d]
            for j in range(d):
                above -= x[i, j] * point[j]
            if above > violation:
                row, violation = i, above
        for j in range(d):
            if abs(point[j]) - radius[j] > violation:
                row, wall, violation = -1, j, abs(point[j]) - radius[j]
        if row < 0 and wall < 0:
            break

        leaving, least_ratio = -1, np.inf
        for q in range(d + 1):
            if row < 0:
                rate = -work[q, wall] if point[wall] > 0 else work[q, wall]
            else:
                rate = work[q, d]
                for j in range(d):
                    rate += x[row, j] * work[q, j]
            work[d + 1, q] = rate
            if rate > _PIVOT and work[q, d] < least_ratio * rate:
                leaving, least_ratio = q, work[q, d] / rate
        if leaving < 0:
            break
        support[leaving], inverse = row, 1 / work[d + 1, leaving]
        for j in range(d + 1):
            work[leaving, j] *= inverse
            point[j] += violation * work[leaving, j]
        for q in range(d + 1):
            if q != leaving:
                for j in range(d + 1):
                    work[q, j] -= work[d + 1, q] * work[leaving, j]

    # Weak duality: the level is at least any weighted mean of the residuals, at its least over the box.
    total = bound = 0.0
    for q in range(d + 1):
        if support[q] >= 0 and work[q, d] > 1e-14:
            total += work[q, d]
            bound += work[q, d] * y[support[q]]
        else:
            support[q] = -1
    for j in range(d):
        tilt = 0.0
        for q in range(d + 1):
            if support[q] >= 0:
                tilt += work[q, d] * x[support[q], j]
        bound -= abs(tilt) * radius[j]
    return bound / total if total > 0 else -np.inf
