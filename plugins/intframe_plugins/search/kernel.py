"""The compiled branch and bound. It rules out the boxes where no edge beats a step, and lists the rest."""

import numpy as np
from numpy import uintp  # An unsigned index saves numba the test for a negative one.

from intframe.contract import Array, Indices
from intframe_plugins.compiled import in_place, inner
from intframe_plugins.search.arrays import DEEPEST_TREE, Leaves, Path, Rows, Staircase, Tree

_FINE, _SMALL, _TINY = 2.0**-7, 2.0**-10, 2.0**-38
"""Radii below which steps are looked up exactly, rows are branched on, and a box counts as a point."""

_FEW, _SAMPLE = 7, 12
"""The rows in doubt that a linear program takes over from, and those that choose where to split."""

_FREE, _GIVEN_UP, _HELD = 0, 1, 2

_VIOLATION, _PIVOT = 1e-12, 1e-9


@in_place
def explore(
    rows: Rows,
    steps: Staircase,
    stack: Array,
    size: int,
    wanted: int,
    work: int,
    resolution: float,
    leaves: Leaves,
    path: Path,
    tree: Tree,
) -> tuple[int, int, int]:
    """Search the boxes `stack[:size]` depth first, until `wanted` leaves or `work` visits to rows.

    A box within the `resolution` becomes a leaf as it is.
    Returns the new size of the stack, the number of leaves, and the work left.
    """
    (d, m), lists = rows.columns.shape, path.lists
    fresh, found = size, size - size  # A literal 0 would have numba compile each callee twice.
    while size > 0 and found < wanted and work > 0 and size < len(stack):
        size -= 1
        box, centre, radius = size, stack[size, :d], stack[size, d:]
        if box < fresh:  # It came from outside, so every row is in doubt and every step is open.
            fresh, work, path.shifts[box], path.losses[box] = box, work - m * d, 0.0, 0.0
            lists[box, 0] = 0
            lists[box, 1] = m
            lists[box, 2] = 0
            lists[box, 3] = len(steps.caps) - 1
            lists[box, 4] = 0
            for i in range(m):
                path.ids[i], path.along[i] = i, 0.0
                path.least[i], path.most[i] = _residual_range(rows, centre, radius, i)
        start = lists[box, 0]
        n = lists[box, 1]
        first = lists[box, 2]
        last = lists[box, 3]
        depth = lists[box, 4]
        if start + 2 * n > len(path.ids):
            return size + 1, found, work
        ceiling, work = steps.levels[first], work - n - 30
        if len(rows.groups) > 0 and _misses_a_group(rows, centre, radius, ceiling, tree.states):
            continue
        end, missed = _keep_doubtful(rows, path, start, n, path.shifts[box], steps.bottoms[last], ceiling)
        start, n, missed = start + n, end - start - n, missed + path.losses[box]

        axis, largest = _best_axis(rows, path.ids[start:end], radius)
        spare = steps.caps[last] - missed
        few = n <= _FEW or (n <= 2 * _FEW and spare < rows.weights[path.ids[start]])
        if few or (largest < _SMALL and depth % d == 0) or largest < _TINY:
            limit = 100 + 20 * depth
            found, solves = _branch_on_rows(
                rows,
                steps,
                centre,
                radius,
                path.ids[start:end],
                first,
                last,
                missed,
                limit,
                tree,
                leaves,
                found,
            )
            work -= solves * (n + 4 * d) * d // 4
            if solves <= limit:
                continue
            if found == len(leaves.bounds):
                return size + 1, found, work
        if largest < _TINY or largest <= resolution:
            found = _record(rows, centre, radius, -np.inf, steps.bottoms[last], ceiling, tree, leaves, found)
            continue

        middle, quarter, most_slack = centre[axis], radius[axis] / 2, -1.0
        radius[axis] = quarter
        _count_halves(rows, steps, path, start, n, axis, quarter, first, last, largest < _FINE)
        for half in range(2):
            total, slack, lowest, highest = missed, -1.0, first, -1
            for s in range(first, last + 1):
                total += path.counts[uintp(2 * s + half)]
                room = steps.caps[uintp(s)] - total
                slack = room if room > slack else slack
                highest = s if room >= 0 else highest
                lowest = s + 1 if highest < 0 else lowest
            if highest < 0:
                continue
            place = size
            if size > box:
                for j in range(2 * d):
                    stack[size, j] = stack[box, j]
                if slack < most_slack:  # The more promising half goes on top.
                    place, path.shifts[size], path.losses[size] = box, path.shifts[box], missed
                    for j in range(5):
                        lists[size, j] = lists[box, j]
            path.shifts[place], path.losses[place], most_slack = quarter * (1 - 2 * half), missed, slack
            stack[place, axis] = middle - path.shifts[place]
            lists[place, 0], lists[place, 1], lists[place, 4] = start, n, depth + 1
            lists[place, 2], lists[place, 3] = lowest, highest
            size += 1
    return size, found, work


@inner
def _residual_range(rows: Rows, centre: Array, radius: Array, row: int) -> tuple[float, float]:
    """The least and the greatest residual of a row over a box, widened by the error in working them out."""
    middle, spread, norm, extent = rows.y[row], 0.0, 1.0, 0.0
    for j in range(len(centre)):
        x = rows.columns[j, uintp(row)]
        middle -= x * centre[j]
        spread += abs(x) * radius[j]
        norm += abs(x)
        extent += abs(centre[j]) + radius[j]
    spread += rows.precision * (abs(rows.y[row]) + norm * extent)
    return middle - spread, middle + spread


@inner
def _keep_doubtful(
    rows: Rows, path: Path, start: int, n: int, shift: float, bottom: float, ceiling: float
) -> tuple[int, float]:
    """List after the parent's rows those that a half of its box neither surely misses nor surely covers.

    Returns the end of the new list, and the weight of the rows that are now surely missed.
    """
    ids, least, most, end, missed = path.ids, path.least, path.most, start + n, 0.0
    for k in range(start, start + n):
        # Halving a box moves one end of each residual's range.
        a, to = uintp(k), uintp(end)
        row, move = ids[a], path.along[a] * shift
        low, high = least[a] + (move + abs(move)), most[a] + (move - abs(move))
        ids[to], least[to], most[to] = row, low, high
        above, near = low >= ceiling, high >= bottom
        if rows.twins:
            a = uintp(k ^ 1)
            move = path.along[a] * shift
            above |= least[a] + (move + abs(move)) >= ceiling
            near |= most[a] + (move - abs(move)) >= bottom
        if above:
            missed += rows.weights[uintp(row)]
        else:
            end += near
    return end, missed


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
    rows: Rows,
    steps: Staircase,
    path: Path,
    start: int,
    n: int,
    axis: int,
    quarter: float,
    first: int,
    last: int,
    fine: bool,
) -> None:
    """Add up at `counts[2 s + half]` the weight that each half of a box surely misses from step s on.

    This counting sort stands in for a sort of the rows' least residuals.
    """
    ids = path.ids[start : start + n]
    least = path.least[start : start + n]
    along = path.along[start : start + n]
    counts, counted, column, top = path.counts, path.counted, rows.columns[axis], len(steps.table) - 1.0
    for k in range(2 * first, 2 * last + 2):
        counts[uintp(k)] = 0.0
    # Only the rows that reach the last open step in one of the halves count.
    lowest, count = steps.levels[last], 0
    for k in range(n):
        along[k] = column[uintp(ids[k])]
        counted[uintp(count)] = k
        count += (least[k] + 2 * abs(along[k] * quarter) >= lowest) | (rows.twins != 0)
    for k in range(count):
        a = uintp(counted[k])
        weight = rows.weights[uintp(ids[a])]
        for half in range(2):
            shift = quarter * (1 - 2 * half)
            low = least[a] + (along[a] * shift + abs(along[a] * shift))
            if rows.twins:
                b = uintp(counted[k] ^ 1)
                other = least[b] + (along[b] * shift + abs(along[b] * shift))
                low = other if other > low else low
            place = (low - steps.origin) * steps.density
            place = place if place > 0.0 else 0.0
            s = np.intp(steps.table[uintp(np.intp(place if place < top else top))])
            while fine and s > first and steps.levels[s - 1] <= low:
                s -= 1
            counts[uintp(2 * (s if s > first else first) + half)] += weight


@inner
def _misses_a_group(rows: Rows, centre: Array, radius: Array, ceiling: float, states: Indices) -> bool:
    for group in range(len(rows.groups)):
        for k in range(rows.groups.shape[1]):
            row = rows.groups[group, k]
            if states[row] != _GIVEN_UP and _residual_range(rows, centre, radius, row)[0] < ceiling:
                break
        else:
            return True
    return False


@inner
def _branch_on_rows(
    rows: Rows,
    steps: Staircase,
    centre: Array,
    radius: Array,
    ids: Indices,
    first: int,
    last: int,
    missed: float,
    limit: int,
    tree: Tree,
    leaves: Leaves,
    found: int,
) -> tuple[int, int]:
    """Finish a box with few rows in doubt, which splitting alone never does where the optimum is flat.

    An edge keeps all the rows that hold up the lowest edge, and is no lower, or misses a first one of them.
    Returns the number of leaves, and that of the linear programs, which is above `limit` if it gave up.
    """
    d, n, ceiling = len(centre), len(ids), steps.levels[first]
    states, todo, costs, support = tree.states, tree.todo, tree.costs, tree.support
    for a in range(n):
        tree.y[a] = _residual_range(rows, centre, radius, ids[a])[0]
        for j in range(d):
            tree.x[a, j] = rows.columns[j, uintp(ids[a])]
            tree.y[a] += abs(tree.x[a, j]) * radius[j]
        tree.active[a] = tree.y[a]

    # `todo` holds the open branches: a row to give up, to hold once that is done, to free after its siblings.
    size, solves, depth, solve, costs[0] = 0, 0, 0, True, missed
    while solve or size > 0:
        if solve:
            solve, step = False, first
            while step <= last and steps.caps[step] < costs[depth]:
                step += 1
            if step > last or solves > limit or _misses_a_group(rows, centre, radius, ceiling, states):
                continue
            if depth == DEEPEST_TREE or found == len(leaves.bounds):
                solves = limit + 1
                continue
            solves, level = solves + 1, steps.levels[step]
            bound = lowest_edge(
                tree.x, tree.active[:n], radius, level + 1e-10, tree.point, support, tree.inverse
            )
            if bound < level:
                found = _record(
                    rows, centre, radius, bound, steps.bottoms[last], ceiling, tree, leaves, found
                )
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
            costs[depth + 1] = costs[depth] + rows.weights[ids[a]] * (1 + rows.twins)
            todo[size, 1], size, depth, solve = _HELD, size + 1, depth + 1, True
        elif state == _HELD:
            depth -= 1
        for twin in range(2):
            b = a ^ (twin & rows.twins)
            states[ids[b]], tree.active[b] = state, -np.inf if state == _GIVEN_UP else tree.y[b]
    return found, solves


@inner
def _record(
    rows: Rows,
    centre: Array,
    radius: Array,
    bound: float,
    bottom: float,
    ceiling: float,
    tree: Tree,
    leaves: Leaves,
    leaf: int,
) -> int:
    """Write a leaf, with the last linear program's slopes if it gave the bound. Returns their number."""
    d, leaves.bounds[leaf], leaves.bottoms[leaf] = len(centre), bound, bottom
    for j in range(d):
        leaves.boxes[leaf, j], leaves.boxes[leaf, d + j] = centre[j], radius[j]
        leaves.slopes[leaf, j] = centre[j] + (tree.point[j] if bound > -np.inf else 0.0)
    for i in range(len(rows.y)):
        leaves.missed[leaf, i] = (
            tree.states[i] == _GIVEN_UP or _residual_range(rows, centre, radius, i)[0] >= ceiling
        )
    return leaf + 1


@in_place
def lowest_edge(
    x: Array, y: Array, radius: Array, enough: float, point: Array, support: Indices, work: Array
) -> float:
    """Minimise `level` subject to `level + x[i] @ slopes >= y[i]` and `|slopes| <= radius`.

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
