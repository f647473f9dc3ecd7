"""Regression trees as two arrays, whichever library grew them."""

from collections.abc import Iterator
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from intframe.contract import Array
from intframe_plugins.bases.packed import Packed

LEAF = -1
_WALKERS = 2**15
"""So many pairs of a tree and a row go down together: enough to keep numpy busy, and few enough to cache."""


class Trees(msgspec.Struct, frozen=True):
    """The nodes of `count` trees, level by level: all the roots, then all their children, and so on.

    So the children of the k-th split are the nodes `count + 2k` and `count + 2k + 1`. No links are stored,
    and no file can describe a loop.

    Attributes:
        features: the feature that each node splits on, or -1 for a leaf.
        values: a split's threshold, at or below which a row goes left; or a leaf's prediction.
    """

    count: int
    features: Packed
    values: Packed

    def __post_init__(self) -> None:
        features = self.features.array
        nodes = self.count + 2 * int((features != LEAF).sum())
        whole = self.features.kind == "<i2" and features.shape == self.values.array.shape == (nodes,)
        if not whole or self.count < 1 or features.min() < LEAF:
            raise ValueError("the trees are incomplete")

    @classmethod
    def of(cls, count: int, features: ArrayLike, values: ArrayLike) -> Self:
        """The trees with these nodes, which are already level by level."""
        return cls(count, Packed.of(features, "<i2"), Packed.of(values, "<f4"))

    def total(self, points: Array) -> Array:
        """(m,) the sum of the trees' predictions."""
        totals = np.empty(len(points))
        for block, predictions in self._predictions(points):
            totals[block] = predictions.sum(axis=1)
        return totals

    def mean_and_spread(self, points: Array) -> Array:
        """(m, 2) the mean and the standard deviation of the trees' predictions."""
        moments = np.empty((len(points), 2))
        for block, predictions in self._predictions(points):
            moments[block, 0], moments[block, 1] = predictions.mean(axis=1), predictions.std(axis=1)
        return moments

    def _predictions(self, points: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, each with its (rows, count) predictions."""
        features, values = self.features.array.astype(np.intp), self.values.array.astype(float)
        if features.max() >= points.shape[1]:
            raise ValueError("a tree splits on a feature that the model does not have")
        splits = features != LEAF
        left, step = self.count + 2 * (np.cumsum(splits) - 1), max(_WALKERS // self.count, 1)
        for first in range(0, len(points), step):
            block = points[first : first + step]
            # A walker is a pair of a row and a tree. All go down one level a step, until they reach a leaf.
            reached = np.tile(np.arange(self.count), len(block))
            walkers = np.flatnonzero(splits[reached])
            cells, nodes, starts = block.ravel(), reached[walkers], walkers // self.count * block.shape[1]
            while len(walkers):
                nodes = left[nodes] + (cells[starts + features[nodes]] > values[nodes])
                reached[walkers] = nodes
                going = np.flatnonzero(splits[nodes])
                walkers, nodes, starts = walkers[going], nodes[going], starts[going]
            yield slice(first, first + step), values[reached].reshape(len(block), self.count)
