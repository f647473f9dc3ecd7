"""Extremely randomised trees. They disagree where a row is unfamiliar, or its target is noisy."""

from typing import Any

import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.coordinates import single
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.trees import LEAF, Trees

_TREES, _LEAVES, _MOST_ROWS, _MOST_FEATURES = 30, 1024, 20_000, 200


def grow_forest(fitting: CrossFitting, fold: int, target: Array) -> Trees:
    """A fold's forest."""
    from sklearn.tree import ExtraTreeRegressor

    rows = fitting.training_rows(fold, _MOST_ROWS)
    points = np.asfortranarray(fitting.points[rows], np.float32)
    learner = ExtraTreeRegressor(
        max_features=min(0.5, _MOST_FEATURES / points.shape[1]),
        max_leaf_nodes=_LEAVES,
        # A row of little weight gets no leaf to itself.
        min_weight_fraction_leaf=0.25 / len(rows),
        random_state=np.random.RandomState([fitting.context.seed, fold]),
    )
    trees: list[Any] = []
    while len(trees) < (_TREES if fitting.context.remaining() else 4):
        trees.append(learner.fit(points, single(target[rows]), single(fitting.weights[rows])).tree_)
    return _stored(trees)


def _stored(trees: list[Any]) -> Trees:
    """scikit-learn's trees, with their nodes put level by level."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    features = np.concatenate([np.maximum(tree.feature, LEAF) for tree in trees])
    values = np.concatenate([np.where(t.feature < 0, t.value.ravel(), t.threshold) for t in trees])
    children = np.vstack(
        [np.c_[t.children_left, t.children_right] + root for t, root in zip(trees, roots, strict=True)]
    )
    levels = [roots]
    while len(levels[-1]):
        levels.append(children[levels[-1][features[levels[-1]] != LEAF]].ravel())
    order = np.concatenate(levels)
    return Trees.of(len(trees), features[order], values[order])
