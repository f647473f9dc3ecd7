"""The compiled branch and bound.

An *edge* has slopes z and a level a, and misses the rows whose residual ``y - x @ z`` is above a. It *beats*
a step of a staircase if it misses no more than the step's weight at a level below the step's. The search
rules out boxes of slopes that hold no such edge, and reports what it cannot rule out as leaves.
"""

from typing import NamedTuple

import numpy as np
from numpy import uintp  # An unsigned index saves numba the test for a negative one.
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Mask
from intframe_plugins.slope_search.compiled import compiled
from intframe_plugins.slope_search.simplex import lowest_edge

_FINE, _SMALL, _TINY = 2.0**-7, 2.0**-10, 2.0**-38
"""Radii below which steps are looked up exactly, rows are branched on, and a box counts as a point."""

_DEEPEST_TREE = 12
_FREE, _GIVEN_UP, _HELD = 0, 1, 2


class Rows(NamedTuple):
    """The residuals, in units where the levels of interest are about 1.

    Attributes
    ----------
    columns : ndarray of shape (d, m)
    y, weights : ndarray of shape (m,)
    twins : int
        1 if rows 2i and 2i + 1 are both missed when either is; otherwise 0.
    groups : ndarray of shape (groups, size)
        Sets of rows, padded with repeats. An edge that misses the whole of one does not count.
    precision : float
        The relative error of a residual, from its data and from the arithmetic here.
    """

    columns: Array
    y: Array
    weights: Array
    twins: int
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


class Leaves(NamedTuple):
    """Sets of edges that may beat a step: those in a box that miss the rows `missed`, and perhaps others.

    None is lower than its `bounds`, and `slopes` is a good one. Each array has a line for each leaf.
    """

    boxes: Array
    slopes: Array
    bounds: Array
    missed: Mask


@compiled
def explore(
    rows: Rows, steps: Staircase, stack: Array, size: int, leaves: Leaves, wanted: int, work: int, tune: Array
) -> tuple[int, int, int]:
    """Search depth first, until the stack is empty, `wanted` leaves are found, or `work` rows are visited.

    `stack[:size]` holds boxes, each a centre and then a radius.
    Returns the new size of the stack, the number of leaves, and the work left.
    """
    columns, weights, twins = rows.columns, rows.weights, rows.twins
    caps, levels, table, origin, density = steps.caps, steps.levels, steps.table, steps.origin, steps.density
    (d, m), top_step, top_bin = columns.shape, len(caps) - 1, len(table) - 1.0

    # The rows in doubt in each box on the current path, list after list, with the range of each residual
    # over the box, and the row's value on the axis that the box is split along.
    room = 24 * m + 4096
    ids, least, most, along = np.empty(room, np.intp), np.empty(room), np.empty(room), np.empty(room)
    # For each box on the stack: its parent's list, its open steps and its depth; then how far its centre is
    # below the parent's, and the weight that the parent surely misses.
    lists, shifts, losses = np.empty((len(stack), 5), np.intp), np.empty(len(stack)), np.empty(len(stack))
    counts, spreads = np.empty(2 * (top_step + 2)), np.empty(d)
    states = np.zeros(m, np.intp)
    fresh, found = size, 0

    while size and found < wanted and work > 0 and size < len(stack):
        size -= 1
        box = size
        if box < fresh:
            fresh, start, n, first, last, depth, shift, missed = box, 0, m, 0, top_step, 0, 0.0, 0.0
            for i in range(m):
                ids[i], along[i] = i, 0.0
                least[i], most[i] = _residual_range(rows, stack, box, i)
            work -= m * d
        else:
            start, n, first, last, depth = (
                lists[box, 0],
                lists[box, 1],
                lists[box, 2],
                lists[box, 3],
                lists[box, 4],
            )
            shift, missed = shifts[box], losses[box]
        if start + 2 * n > room:
            size += 1
            break
        ceiling, bottom = levels[first], steps.bottoms[last]
        if len(rows.groups) and _misses_a_group(rows, stack, box, ceiling, states):
            continue

        # Keep the rows in doubt: those that are neither surely missed nor surely covered.
        end = start + n
        kept = end
        for k in range(start, end):
            a, to = uintp(k), uintp(kept)
            move = along[a] * shift
            low, high = least[a] + (move + abs(move)), most[a] + (move - abs(move))
            ids[to], least[to], most[to] = ids[a], low, high
            if twins:
                a = uintp(k ^ 1)
                move = along[a] * shift
                low = max(low, least[a] + (move + abs(move)))
                high = max(high, most[a] + (move - abs(move)))
            missed += weights[uintp(ids[to])] * (low >= ceiling)
            kept += (low < ceiling) & (high >= bottom)
        work -= n + 16
        tune[8] += 1
        tune[9] += n
        start, n = end, kept - end

        # Split where the rows in doubt vary the most.
        if depth % tune[3] == 0 or True:
            stride = 1 + n // int(tune[3])
            for j in range(d):
                spreads[j] = tune[4]
                for k in range(start, kept, stride):
                    spreads[j] += abs(columns[j, uintp(ids[k])])
        axis, radius = 0, 0.0
        for j in range(d):
            radius = max(radius, stack[box, d + j])
            if stack[box, d + j] * spreads[j] > stack[box, d + axis] * spreads[axis]:
                axis = j

        spare = caps[last] - missed
        if (
            n <= tune[0]
            or (spare < tune[1] and n <= tune[2])
            or (radius < _SMALL and depth % d == 0)
            or radius < _TINY
        ):
            limit = 100 + 20 * depth
            found, solves = _branch_on_rows(
                rows, steps, stack, box, ids[start:kept], first, last, missed, limit, states, leaves, found
            )
            work -= (min(solves, limit) + 1) * (n + 4 * d) * d
            tune[10] += 1
            tune[11] += solves
            if solves <= limit:
                continue
            if found == len(leaves.bounds):
                size += 1
                break
            if radius < _TINY:
                _record(rows, stack, box, np.zeros(d), -np.inf, ceiling, states, leaves, found)
                found += 1
                continue

        # For both halves at once, add up the weight that is surely missed from each step on. This counting
        # sort stands in for the sort of the least residuals.
        quarter, fine = stack[box, d + axis] / 2, radius < _FINE
        for s in range(2 * first, 2 * last + 2):
            counts[uintp(s)] = 0.0
        for k in range(start, kept):
            along[uintp(k)] = columns[axis, uintp(ids[uintp(k)])]
        for k in range(start, kept):
            a = uintp(k)
            weight = weights[uintp(ids[a])]
            for half in range(2):
                shift = quarter * (1 - 2 * half)
                low = least[a] + (along[a] * shift + abs(along[a] * shift))
                if twins:
                    b = uintp(k ^ 1)
                    low = max(low, least[b] + (along[b] * shift + abs(along[b] * shift)))
                s = np.intp(table[uintp(np.intp(min(max((low - origin) * density, 0.0), top_bin)))])
                while fine and s > first and levels[s - 1] <= low:
                    s -= 1
                counts[uintp(2 * max(s, first) + half)] += weight

        centre, most_slack = stack[box, axis], -1.0
        stack[box, d + axis] = quarter
        for half in range(2):
            total, slack, lowest, highest = missed, -1.0, top_step + 1, -1
            for s in range(first, last + 1):
                total += counts[uintp(2 * s + half)]
                slack = max(slack, caps[uintp(s)] - total)
                if total <= caps[uintp(s)]:
                    lowest, highest = min(lowest, s), s
            if highest < 0:
                continue
            place = size
            if size > box:
                for j in range(2 * d):
                    stack[size, j] = stack[box, j]
                if slack < most_slack:  # The more promising half goes on top.
                    place, shifts[size], losses[size] = box, shifts[box], losses[box]
                    for j in range(5):
                        lists[size, j] = lists[box, j]
            shifts[place], losses[place], most_slack = quarter * (1 - 2 * half), missed, slack
            stack[place, axis] = centre - shifts[place]
            lists[place, 0], lists[place, 1], lists[place, 4] = start, n, depth + 1
            lists[place, 2], lists[place, 3] = lowest, highest
            size += 1
    return size, found, work


@compiled
def _residual_range(rows: Rows, stack: Array, box: int, row: int) -> tuple[float, float]:
    """The least and the greatest residual of a row over a box, widened by the error in working them out."""
    d = len(rows.columns)
    middle, spread, norm, extent = rows.y[row], 0.0, 1.0, 0.0
    for j in range(d):
        x = rows.columns[j, row]
        middle -= x * stack[box, j]
        spread += abs(x) * stack[box, d + j]
        norm += abs(x)
        extent = max(extent, abs(stack[box, j]) + stack[box, d + j])
    spread += rows.precision * (abs(rows.y[row]) + norm * extent)
    return middle - spread, middle + spread


@compiled
def _misses_a_group(rows: Rows, stack: Array, box: int, ceiling: float, states: Indices) -> bool:
    for group in range(len(rows.groups)):
        for k in range(rows.groups.shape[1]):
            row = rows.groups[group, k]
            if states[row] != _GIVEN_UP and _residual_range(rows, stack, box, row)[0] < ceiling:
                break
        else:
            return True
    return False


@compiled
def _branch_on_rows(
    rows: Rows,
    steps: Staircase,
    stack: Array,
    box: int,
    ids: Indices,
    first: int,
    last: int,
    missed: float,
    limit: int,
    states: Indices,
    leaves: Leaves,
    found: int,
) -> tuple[int, int]:
    """Finish a box with few rows in doubt, which splitting alone never does where the optimum is flat.

    An edge keeps all the rows that hold up the lowest edge, and is no lower, or misses a first one of them.
    Returns the number of leaves, and that of the linear programs, which is above `limit` if it gave up.
    """
    d, n, twins, ceiling = len(rows.columns), len(ids), rows.twins, steps.levels[first]
    x, y, active, radius = np.empty((n, d)), np.empty(n), np.empty(n), np.empty(d)
    for j in range(d):
        radius[j] = stack[box, d + j]
    for a in range(n):
        y[a] = _residual_range(rows, stack, box, ids[a])[0]
        for j in range(d):
            x[a, j] = rows.columns[j, ids[a]]
            y[a] += abs(x[a, j]) * radius[j]
        active[a] = y[a]
    point, support, work = np.empty(d + 1), np.empty(d + 1, np.intp), np.empty((d + 2, d + 1))
    # Open branches: a row to give up, to hold once that case is done, and to free after its siblings.
    todo, size = np.empty((2 * _DEEPEST_TREE * (d + 2), 2), np.intp), 0
    solves, costs, depth = 0, np.empty(_DEEPEST_TREE + 1), 0
    costs[0], solve = missed, True

    while solve or size:
        if solve:
            solve, step = False, first
            while step <= last and steps.caps[step] < costs[depth]:
                step += 1
            if step > last or solves > limit or _misses_a_group(rows, stack, box, ceiling, states):
                continue
            solves += 1
            bound = lowest_edge(x, active, radius, steps.levels[step] + 1e-10, point, support, work)
            if depth == _DEEPEST_TREE or found == len(leaves.bounds):
                solves = limit + 1
                continue
            if bound < steps.levels[step]:
                _record(rows, stack, box, point, bound, ceiling, states, leaves, found)
                found += 1
            for action in range(2):
                for q in range(d + 1):
                    if support[q] >= 0 and states[ids[support[q]]] == _FREE:
                        todo[size, 0], todo[size, 1] = support[q], _GIVEN_UP if action else _FREE
                        size += 1
            continue
        size -= 1
        a, state = todo[size, 0], todo[size, 1]
        if state == _GIVEN_UP:
            if states[ids[a]] != _FREE:  # Its twin came first.
                continue
            costs[depth + 1] = costs[depth] + rows.weights[ids[a]] * (1 + twins)
            todo[size, 1], size, depth, solve = _HELD, size + 1, depth + 1, True
        elif state == _HELD:
            depth -= 1
        for twin in range(2):
            b = a ^ (twin & twins)
            states[ids[b]], active[b] = state, -np.inf if state == _GIVEN_UP else y[b]
    return found, solves


@compiled
def _record(
    rows: Rows,
    stack: Array,
    box: int,
    offset: Array,
    bound: float,
    ceiling: float,
    states: Indices,
    leaves: Leaves,
    leaf: int,
) -> None:
    d, m = rows.columns.shape
    leaves.bounds[leaf] = bound
    for j in range(d):
        leaves.boxes[leaf, j], leaves.boxes[leaf, d + j] = stack[box, j], stack[box, d + j]
        leaves.slopes[leaf, j] = stack[box, j] + offset[j]
    for i in range(m):
        leaves.missed[leaf, i] = states[i] == _GIVEN_UP or _residual_range(rows, stack, box, i)[0] >= ceiling
