"""Regression trees as two arrays, whichever library grew them."""

from collections.abc import Iterator, Sequence
from typing import Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from intframe.contract import Array
from intframe_plugins.bases.packed import Packed

LEAF = -1
LEVELS = 2**13
"""More than any category has."""
_WALKERS = 2**15
"""So many pairs of a tree and a row go down together: enough to keep numpy busy, and few enough to cache."""


class Trees(msgspec.Struct, frozen=True):
    """The nodes of `count` trees, level by level: all the roots, then all their children, and so on.

    So the children of the k-th split are the nodes `count + 2k` and `count + 2k + 1`. No links are stored,
    and no file can describe a loop.

    Attributes
    ----------
    features
        The feature that each node splits on, or -1 for a leaf.
    values
        A split's threshold, at or below which a row goes left; or a leaf's prediction.
    levels
        `node * LEVELS + code`, in order, for each level that a split of a category sends left.
    """

    count: int
    features: Packed
    values: Packed
    levels: Packed | None = None

    def __post_init__(self) -> None:
        features = self.features.array
        nodes = self.count + 2 * int((features != LEAF).sum())
        whole = self.features.kind == "<i2" and features.shape == self.values.array.shape == (nodes,)
        if not whole or self.count < 1 or features.min() < LEAF:
            raise ValueError("the trees are incomplete")

    @classmethod
    def of(cls, count: int, features: ArrayLike, values: ArrayLike, levels: Sequence[int] = ()) -> Self:
        """The trees with these nodes, which are already level by level."""
        packed = Packed.of(np.sort(levels), "<i4") if levels else None
        return cls(count, Packed.of(features, "<i2"), Packed.of(values, "<f4"), packed)

    def total(self, points: Array) -> Array:
        """(m,) the sum of the trees' predictions."""
        totals = np.empty(len(points))
        for block, predictions in self._predictions(points):
            totals[block] = predictions.sum(axis=1)
        return totals

    def summary(self, points: Array) -> Array:
        """(m, 4) of the trees' predictions: the mean, the standard deviation, and the means of both tails."""
        summary, tail = np.empty((len(points), 4)), max(self.count // 7, 1)
        for block, predictions in self._predictions(points):
            predictions.sort(axis=1)
            low, high = predictions[:, :tail].mean(axis=1), predictions[:, -tail:].mean(axis=1)
            summary[block] = np.c_[predictions.mean(axis=1), predictions.std(axis=1), low, high]
        return summary

    def _predictions(self, points: Array) -> Iterator[tuple[slice, Array]]:
        """Blocks of rows, each with its (rows, count) predictions."""
        features, values = self.features.array.astype(np.intp), self.values.array.astype(float)
        if features.max() >= points.shape[1]:
            raise ValueError("a tree splits on a feature that the model does not have")
        splits = features != LEAF
        left, step = self.count + 2 * (np.cumsum(splits) - 1), max(_WALKERS // self.count, 1)
        levels = self.levels.array.astype(np.intp) if self.levels else np.arange(0)
        categorical = np.isin(np.arange(len(features)), levels // LEVELS)
        for first in range(0, len(points), step):
            block = points[first : first + step]
            # A walker is a pair of a row and a tree. All go down one level a step, until they reach a leaf.
            reached = np.tile(np.arange(self.count), len(block))
            walkers = np.flatnonzero(splits[reached])
            cells, nodes, starts = block.ravel(), reached[walkers], walkers // self.count * block.shape[1]
            while len(walkers):
                seen = cells[starts + features[nodes]]
                right = seen > values[nodes]
                if self.levels:
                    asking = np.flatnonzero(categorical[nodes])
                    keys = nodes[asking] * LEVELS + seen[asking].astype(np.intp)
                    right[asking] = levels.take(levels.searchsorted(keys), mode="clip") != keys
                nodes = left[nodes] + right
                reached[walkers] = nodes
                going = np.flatnonzero(splits[nodes])
                walkers, nodes, starts = walkers[going], nodes[going], starts[going]
            yield slice(first, first + step), values[reached].reshape(len(block), self.count)
