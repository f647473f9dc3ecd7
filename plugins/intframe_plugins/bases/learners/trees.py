"""Regression trees: how a model stores them, and how one is grown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices
from intframe_plugins.bases.packed import Packed

MIN_LEAF_ROWS = 5
"""Every stored value is an average over at least this many rows, so that none can be read from a model."""

Nodes = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""One tree, level by level: each node's feature, value and depth."""

_BLOCK_LEAVES = 2**17
_ZERO: Nodes = np.array([-1]), np.zeros(1), np.zeros(1)
_NO_LEVELS = np.empty(0, np.int64)


class Trees(msgspec.Struct, frozen=True, dict=True):
    """The nodes of `count` trees, level by level: all the roots, then all their children, and so on.

    So the children of the k-th split are the nodes `count + 2k` and `count + 2k + 1`. No links are stored.

    Attributes
    ----------
    features
        The feature that each node splits on, or -1 for a leaf.
    values
        A split's threshold, at or below which a row goes left; or a leaf's prediction.
    levels
        `node * 8192 + code`, in order, for each level that a split of a category sends left. Only models of
        format 2 have such splits.
    """

    count: int
    features: Packed
    values: Packed
    levels: Packed | None = None

    def __post_init__(self) -> None:
        features = self.features.array
        nodes = self.count + 2 * int((features >= 0).sum())
        whole = self.features.kind == "<i2" and features.shape == self.values.array.shape == (nodes,)
        splits = np.flatnonzero(features >= 0)
        if not whole or self.count < 1 or features.min() < -1:
            raise ValueError("the trees are incomplete")
        if (splits >= self.count + 2 * np.arange(len(splits))).any():
            raise ValueError("a node comes after its children")

    @classmethod
    def of(cls, trees: Sequence[Nodes], factor: float = 1.0) -> Self:
        """These trees, with their predictions multiplied by the factor. Without any, they predict 0."""
        features, values, depths = map(np.concatenate, zip(*trees or [_ZERO], strict=True))
        order = np.argsort(depths, kind="stable")
        values = np.where(features < 0, factor * values, values)
        return cls(max(len(trees), 1), Packed.of(features[order], "<i2"), Packed.of(values[order], "<f4"))

    def total(self, points: Array) -> Array:
        """(m,) the sum of the trees' predictions."""
        return np.concatenate([block.sum(axis=0) for block in self._predictions(points)])

    def summary(self, points: Array, tails: bool = False) -> Array:
        """(m, 2) the mean and the deviation of the trees' predictions. `tails` adds both tails' means."""
        blocks, tail = [], max(self.count // 7, 1)
        for block in self._predictions(points):
            ends = (np.sort(block, axis=0)[end] for end in (slice(tail), slice(-tail, None)) if tails)
            blocks.append(np.array([block.mean(axis=0), block.std(axis=0), *(e.mean(axis=0) for e in ends)]))
        return np.hstack(blocks).T

    @cached_property
    def _linked(self) -> tuple[tuple[Any, Any, Any, Any, Any], Array, int]:
        """What `descend` takes, the values, and the last feature that a tree splits on."""
        from intframe_plugins.bases.learners.tree_loops import link

        features, values = self.features.array.copy(), self.values.array.astype(np.float32)
        levels = self.levels.array.astype(np.int64) if self.levels else _NO_LEVELS
        return (*link(features, values, self.count), levels), values.astype(float), int(features.max())

    def _predictions(self, points: Array) -> Iterator[Array]:
        """The (count, rows) predictions of each block of rows."""
        from intframe_plugins.bases.learners.tree_loops import descend

        links, values, last_feature = self._linked
        if last_feature >= points.shape[1]:
            raise ValueError("a tree splits on a feature that the model does not have")
        step = max(_BLOCK_LEAVES // self.count, 1)
        for first in range(0, len(points) or 1, step):
            columns = as_columns(points[first : first + step])
            leaves = np.empty((self.count, columns.shape[1]), np.uint32)
            descend(columns, *links, leaves)
            yield values.take(leaves)


@dataclass(frozen=True)
class Growth:
    """How to grow a tree.

    Attributes
    ----------
    depth, leaf_rows
        The most levels of splits, and the fewest rows in a leaf.
    tries
        How many random splits each node chooses from.
    ridge
        The weight that shrinks each leaf towards 0.
    """

    depth: int
    leaf_rows: int
    tries: int
    ridge: float

    def tree(
        self, columns: Array, rows: Indices, target: Array, weights: NDArray[Any], seed: int, gains: Array
    ) -> tuple[Nodes, Array]:
        """A tree on these rows of the (d, m) columns, and its (m,) predictions for all rows."""
        from intframe_plugins.bases.learners.tree_loops import descend, grow, link

        data = (
            columns,
            rows.astype(np.uint32),
            np.asarray(target, np.float32),
            np.asarray(weights, np.float32),
        )
        features, values, depths = grow(
            *data, self.depth, self.leaf_rows, self.tries, self.ridge, seed % 2**32, gains
        )
        leaves = np.empty((1, columns.shape[1]), np.uint32)
        descend(columns, *link(features, values, 1), _NO_LEVELS, leaves)
        return (features, values, depths), values.take(leaves[0])


def as_columns(points: Array) -> Array:
    """(d, m) in single precision, as trees read the (m, d) points."""
    return np.array(points.T, np.float32, order="C")
