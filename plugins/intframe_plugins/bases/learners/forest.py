"""Extremely randomised trees. They disagree where a row is unfamiliar, or its target is noisy."""

import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.trees import MIN_LEAF_ROWS, Growth, Trees, as_columns

_TREES, _HURRIED_TREES, _DEPTH, _MOST_ROWS, _MOST_TRIES = 20, 3, 14, 20_000, 30


def grow_forest(fitting: CrossFitting, targets: Array) -> tuple[Trees, Array]:
    """The forest, and the (m, 2) mean and standard deviation of each row's out-of-fold trees.

    `targets` is (fits, m). An interval must be imputed within each fit, or a fold's own rows leak into it.
    """
    columns, sampled, context = as_columns(fitting.points), fitting.sample(_MOST_ROWS), fitting.context
    growth = Growth(_DEPTH, MIN_LEAF_ROWS, int(np.clip(len(columns) // 2, 3, _MOST_TRIES)), 1e-9)
    context.report("growing a forest")

    def forest(fit: int) -> tuple[Trees, Array]:
        rows, gains = sampled[fitting.training[fit, sampled]], np.zeros(len(columns))
        target = np.array(targets[fit])
        grown = [
            growth.tree(columns, rows, target, fitting.weights, context.seed + _TREES * fit + tree, gains)
            for tree in range(_TREES)
            if tree < _HURRIED_TREES or context.remaining()
        ]
        predictions = np.array([own for _, own in grown], float)
        return Trees.of([nodes for nodes, _ in grown]), np.c_[predictions.mean(0), predictions.std(0)]

    with fitting.threads() as each:
        forests, summaries = zip(*each(forest, range(len(fitting.training))), strict=True)
    return forests[-1], fitting.out_of_fold(np.array(summaries))
