"""Regression trees: how a model stores them, and how they are grown by boosting or as a forest."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Gradient, Indices
from intframe_plugins.bases.arrays import Packed, in_blocks
from intframe_plugins.bases.cross_fitting import CrossFitting

MIN_LEAF_ROWS = 5
"""Every stored value is an average over at least this many rows, so that none can be read from a model."""

Nodes = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
"""One tree, level by level: each node's feature, value and depth."""

Links = tuple[NDArray[Any], NDArray[Any], NDArray[Any], int]
"""Each node's left child, feature and threshold, and the greatest depth."""

MOST_TREES = 600
_PATIENCE, _LEAST_GAIN = 15, 0.002
"""Boosting ends after so many trees that gain less than this share of the squared error out of fold."""
_MOST_NODES, _NODES_A_ROW = 60_000, 3
"""The larger of these limits the size of the model, and so the time of a prediction."""
_TREE_ROWS, _TREE_SHARE = 5_000, 0.2
"""A tree is grown on a random sample of the larger of these sizes."""
_FOREST_TREES, _HURRIED_TREES, _FOREST_DEPTH, _FOREST_ROWS, _MOST_TRIES = 20, 3, 14, 20_000, 30
_BLOCK_LEAVES = 2**17
_ZERO: Nodes = np.array([-1]), np.zeros(1), np.zeros(1)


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

    def predict(self, points: Array, statistic: Callable[[Array], Array] = np.add.reduce) -> Array:
        """The sum of the trees' predictions, or another statistic of their (count, m) array."""
        links, values, last_feature = self._linked
        if last_feature >= points.shape[1]:
            raise ValueError("a tree splits on a feature that the model does not have")

        def predict(block: Array) -> Array:
            return statistic(values.take(_leaves(as_columns(block), links, self.count, self.levels)))

        return in_blocks(predict, points, max(_BLOCK_LEAVES // self.count, 1))

    @cached_property
    def _linked(self) -> tuple[Links, Array, int]:
        """The links, the values, and the last feature that a tree splits on."""
        features, values = self.features.array, self.values.array.astype(np.float32)
        return _link(features, values, self.count), values.astype(float), int(features.max())


def _link(features: NDArray[Any], values: NDArray[Any], roots: int) -> Links:
    """A leaf is its own left child and has an infinite threshold, so a row that reaches it stays there."""
    splits = features >= 0
    ends = roots + 2 * splits.cumsum()  # Where the children of the nodes so far end.
    lefts, depth, end = np.where(splits, ends - 2, np.arange(len(splits))).astype(np.uint32), 0, roots
    while end < len(splits):
        depth, end = depth + 1, ends[end - 1]
    return lefts, (features * splits).astype(np.uint32), np.where(splits, values, np.inf), depth


def _leaves(columns: Array, links: Links, trees: int, levels: Packed | None = None) -> NDArray[np.uint32]:
    """(trees, m) the leaf that each row of the (d, m) columns reaches."""
    from intframe_plugins.bases.tree_loops import descend

    leaves = np.empty((trees, columns.shape[1]), np.uint32)
    descend(columns, links, levels.array if levels else None, leaves)
    return leaves


class Growth(NamedTuple):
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
        from intframe_plugins.bases.tree_loops import grow

        own, y, singles = rows.astype(np.uint32), target.astype(np.float32), np.asarray(weights, np.float32)
        features, values, depths = grow(columns, own, y, singles, tuple(self), seed % 2**32, gains)
        return (features, values, depths), values.take(_leaves(columns, _link(features, values, 1), 1)[0])


class Booster(NamedTuple):
    """Boosted trees, and what their fits made of the training rows.

    Attributes
    ----------
    trees
        Those of the fit to all rows. They add up from 0.
    fitted : ndarray of shape (fits, m)
        Each fit's predictions.
    unseen : ndarray of shape (m,)
        Each row's prediction out of fold.
    gains : ndarray of shape (fits, d)
        How much of the loss each fit's splits on each feature removed.
    """

    trees: Trees
    fitted: Array
    unseen: Array
    gains: Array


def boost(fitting: CrossFitting, gradient: Gradient, growth: Growth, rate: float) -> Booster:
    """Boost any loss in all the fits side by side, and stop where the out-of-fold loss is least.

    `gradient` takes (m,) predictions, and has a curvature of 1 or less.
    """
    context, columns, weights = fitting.context, as_columns(fitting.points), fitting.weights
    rows, singles = [np.flatnonzero(own) for own in fitting.training], weights.astype(np.float32)
    fitted, gains = np.zeros(fitting.training.shape), np.zeros((len(rows), len(columns)))
    shares = max(int(min(len(weights) / _TREE_ROWS, 1 / _TREE_SHARE)), 1)
    generators = [np.random.default_rng([context.seed, fit]) for fit in range(len(rows))]

    def grow(fit: int, step: int) -> Nodes:
        own = rows[fit] if shares == 1 else rows[fit][generators[fit].random(len(rows[fit])) < 1 / shares]
        pull, seed = np.clip(-gradient(fitted[fit]), -1e12, 1e12), context.seed + len(rows) * step + fit
        nodes, predictions = growth.tree(columns, own, pull, singles, seed, gains[fit])
        fitted[fit] += rate * predictions
        return nodes

    trees: list[Nodes] = []
    unseen, best, kept = np.zeros(len(weights)), 0, fitted.copy()
    slopes, loss, least, room = gradient(unseen), 0.0, 0.0, max(_MOST_NODES, _NODES_A_ROW * len(weights))
    with fitting.threads() as each:
        for step in range(1, MOST_TREES + 1):
            context.report(f"boosting: tree {step}")
            trees.append([*each(partial(grow, step=step), range(len(rows)))][-1])
            before, slopes_before, unseen = unseen, slopes, fitting.out_of_fold(fitted)
            slopes, room = gradient(unseen), room - len(trees[-1][0])
            # Only the derivative is known, so the loss is followed by the trapezoid rule.
            loss += float(weights @ ((slopes_before + slopes) / 2 * (unseen - before)))
            if loss < least - _LEAST_GAIN * weights @ np.square(slopes) / 2 - 1e-9:
                least, best, kept = loss, step, fitted.copy()
            if step >= best + _PATIENCE or room < 0 or not context.remaining():
                break
    return Booster(Trees.of(trees[:best], rate), kept, fitting.out_of_fold(kept), gains)


def grow_forest(fitting: CrossFitting, targets: Array) -> tuple[Trees, Array]:
    """Extremely randomised trees, and the (m, 2) mean and standard deviation of each row's out-of-fold ones.

    The trees disagree where a row is unfamiliar, or its target is noisy. `targets` is (fits, m). An interval
    must be imputed within each fit, or a fold's own rows leak into it.
    """
    columns, sampled, context = as_columns(fitting.points), fitting.sample(_FOREST_ROWS), fitting.context
    growth = Growth(_FOREST_DEPTH, MIN_LEAF_ROWS, int(np.clip(len(columns) // 2, 3, _MOST_TRIES)), 1e-9)
    context.report("growing a forest")

    def forest(fit: int) -> tuple[Trees, Array]:
        rows, gains = sampled[fitting.training[fit, sampled]], np.zeros(len(columns))
        target, seed = np.array(targets[fit]), context.seed + _FOREST_TREES * fit
        grown = [
            growth.tree(columns, rows, target, fitting.weights, seed + tree, gains)
            for tree in range(_FOREST_TREES)
            if tree < _HURRIED_TREES or context.remaining()
        ]
        predictions = np.array([own for _, own in grown], float)
        return Trees.of([nodes for nodes, _ in grown]), np.c_[predictions.mean(0), predictions.std(0)]

    with fitting.threads() as each:
        forests, summaries = zip(*each(forest, range(len(fitting.training))), strict=True)
    return forests[-1], fitting.out_of_fold(np.array(summaries))


def as_columns(points: Array) -> Array:
    """(d, m) in single precision, as trees read the (m, d) points."""
    return np.array(points.T, np.float32, order="C")
