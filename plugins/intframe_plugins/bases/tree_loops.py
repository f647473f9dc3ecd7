"""The compiled loops that grow a regression tree and send rows down trees.

No library's trees would do: LightGBM needs a system package, and scikit-learn's take a millisecond each
where these take a tenth of that, and cannot follow a method's own loss.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract.compiled import compiled, in_place

Numbers = NDArray[Any]

LEAF = -1
LEVELS = 2**13
"""More than any category has."""
_BLOCK_ROWS = 256


def _split_sums(values: Numbers, rows: Numbers, threshold: Any, pulls: Numbers, weights: Numbers) -> Any:
    """The total pull, the total weight and the number of the rows at or below the threshold."""
    pull = weight = count = np.float32(0)
    for i in range(len(rows)):
        left = np.float32(values[rows[i]] <= threshold)
        pull += left * pulls[i]
        weight += left * weights[i]
        count += left
    return pull, weight, count


split_sums = compiled(_split_sums, fastmath=True, _nrt=False)


@compiled
def grow(
    columns: Numbers, rows: Numbers, target: Numbers, weights: Numbers, growth: Any, seed: int, gains: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
    """One least-squares tree on these rows of the (d, m) columns: each node's feature, value and depth.

    `growth` holds the fields of a `Growth`.
    A node takes the best of `tries` random splits (Geurts, Ernst and Wehenkel 2006). A threshold is drawn
    between the values of two of its rows, so it is no row's own. The nodes come level by level. Each
    split's gain is added to its feature's in `gains`, and `rows` is reordered.
    """
    np.random.seed(seed)
    depth, leaf_rows, tries, ridge = growth
    most = 2 * len(rows) // leaf_rows + 2
    features, values = np.empty(most, np.int16), np.empty(most, np.float32)
    starts, stops, depths = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(most, np.int64)
    pulls, own_weights = np.empty(len(rows), np.float32), np.empty(len(rows), np.float32)
    right_rows, order = np.empty(len(rows), np.uint32), np.arange(len(columns))
    stops[0], count, node = len(rows), 1, 0
    while node < count:
        own = rows[starts[node] : stops[node]]
        size, pull, weight = len(own), 0.0, 0.0
        for i in range(size):
            own_weights[i], pulls[i] = weights[own[i]], weights[own[i]] * target[own[i]]
            pull, weight = pull + pulls[i], weight + own_weights[i]
        features[node], values[node] = LEAF, pull / (weight + ridge)
        unsplit = pull**2 / (weight + ridge)
        best = unsplit * (1 + 1e-5) + 1e-9
        for attempt in range(tries if depths[node] < depth and size >= 2 * leaf_rows else 0):
            # A partial shuffle, so that no feature comes twice before all have come once.
            turn = attempt % len(order)
            other = turn + int(np.random.random() * (len(order) - turn))
            order[turn], order[other] = order[other], order[turn]
            column, start = columns[order[turn]], int(np.random.random() * size)
            first = second = column[own[int(np.random.random() * size)]]
            for i in range(start - size, start):
                second = column[own[i]]
                if second != first:
                    break
            if second == first:
                continue
            threshold = np.float32(first + (second - first) * (0.1 + 0.8 * np.random.random()))
            left_pull, left_weight, left_rows = split_sums(column, own, threshold, pulls, own_weights)
            right_weight = weight - left_weight
            # Rows of almost no weight get no leaf to themselves.
            if leaf_rows <= left_rows <= size - leaf_rows and left_weight > 0.25 and right_weight > 0.25:
                gain = left_pull**2 / (left_weight + ridge) + (pull - left_pull) ** 2 / (right_weight + ridge)
                if gain > best:
                    best, features[node], values[node] = gain * (1 + 1e-5), order[turn], threshold
        if features[node] != LEAF:
            gains[features[node]] += best - unsplit
            column, left = columns[features[node]], 0
            for i in range(size):
                row = own[i]
                own[left], right_rows[i - left] = row, row
                left += column[row] <= values[node]
            for i in range(left, size):
                own[i] = right_rows[i - left]
            starts[count], stops[count] = starts[node], starts[node] + left
            starts[count + 1], stops[count + 1] = starts[node] + left, stops[node]
            depths[count] = depths[count + 1] = depths[node] + 1
            count += 2
        node += 1
    return features[:count], values[:count], depths[:count]


@in_place
def descend(columns: Numbers, links: Any, levels: Numbers | None, leaves: Numbers) -> None:
    """Write the leaf that each row reaches in each tree to the (trees, m) `leaves`.

    All the rows of a block go down one level together, with no branch for the processor to guess.
    `links` is as in `trees.Links`, and `levels` as in `Trees`. Where it is None, its branch is not compiled.
    """
    lefts, splits, thresholds, depth = links
    for first in range(0, columns.shape[1], _BLOCK_ROWS):
        for tree in range(len(leaves)):
            nodes = leaves[tree, first : first + _BLOCK_ROWS]
            for i in range(len(nodes)):
                nodes[i] = tree
            for _ in range(depth):
                for i in range(len(nodes)):
                    node = nodes[i]
                    value = columns[splits[node], np.uint64(first + i)]
                    right = value > thresholds[node]
                    if levels is not None and _count(levels, node * LEVELS, LEVELS):
                        right = not _count(levels, node * LEVELS + value, 1)
                    nodes[i] = lefts[node] + right


@in_place
def _count(ordered: Numbers, start: Any, length: int) -> Any:
    """How many of the ordered numbers are at least `start` and below `start + length`."""
    return np.searchsorted(ordered, start + length) - np.searchsorted(ordered, start)
