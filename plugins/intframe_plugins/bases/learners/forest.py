"""Extremely randomised trees. They disagree where a row is unfamiliar, or its target is noisy."""

from typing import Any

import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.coordinates import single
from intframe_plugins.bases.learners.lesson import Lesson
from intframe_plugins.bases.learners.trees import LEAF, Grown, Trees

_TREES, _LEAVES, _MOST_ROWS = 30, 1024, 20_000


def grow_forests(lesson: Lesson, targets: Array) -> tuple[Trees, ...]:
    """Each fold's forest, for its own row of the (folds, m) targets."""
    from sklearn.tree import ExtraTreeRegressor

    forests, count = [], len(targets)
    for fold, target in enumerate(targets):
        lesson.report(f"growing forest {fold + 1} of {count}")
        remaining, rows = (
            lesson.with_time(1 / (count - fold)).remaining,
            lesson.training_rows(fold, _MOST_ROWS),
        )
        points = np.asfortranarray(lesson.points[rows], np.float32)
        learner = ExtraTreeRegressor(
            max_features=0.5,
            max_leaf_nodes=_LEAVES,
            # A row of little weight gets no leaf to itself.
            min_weight_fraction_leaf=0.25 / len(rows),
            random_state=np.random.RandomState([lesson.seed, fold]),
        )
        trees: list[Grown] = []
        while len(trees) < (_TREES if remaining() else 2):
            trees.append(_read(learner.fit(points, single(target[rows]), single(lesson.weights[rows])).tree_))
        forests.append(Trees.of(trees))
    return tuple(forests)


def _read(tree: Any) -> Grown:
    leaves = tree.children_left < 0
    return Grown(
        np.where(leaves, LEAF, tree.feature),
        np.where(leaves, tree.value.ravel(), tree.threshold),
        np.column_stack([tree.children_left, tree.children_right]),
    )
