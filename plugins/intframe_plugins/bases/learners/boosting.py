"""Gradient boosting of any loss, stopped where the out-of-fold loss is least."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from intframe.contract import Array, Gradient
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.trees import Growth, Nodes, Trees, as_columns

MOST_TREES = 600
_PATIENCE, _LEAST_GAIN = 15, 0.002
"""Boosting ends after so many trees that gain less than this share of the squared error out of fold."""
_MOST_NODES, _NODES_A_ROW = 60_000, 3
"""The larger of these limits the size of the model, and so the time of a prediction."""
_TREE_ROWS, _TREE_SHARE = 5_000, 0.2
"""A tree is grown on a random sample of the larger of these sizes."""


@dataclass(frozen=True, eq=False)
class Booster:
    """Boosted trees, and what their fits made of the training rows.

    Attributes
    ----------
    trees
        Those of the fit to all rows. They add up from 0.
    fitted : ndarray of shape (fits, m)
        Each fit's predictions.
    gains : ndarray of shape (fits, d)
        How much of the loss each fit's splits on each feature removed.
    """

    trees: Trees
    fitted: Array
    gains: Array


def boost(fitting: CrossFitting, gradient: Gradient, growth: Growth, rate: float) -> Booster:
    """Grow all the fits side by side. `gradient` takes (m,) predictions, and has a curvature of 1 or less."""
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
    return Booster(Trees.of(trees[:best], rate), kept, gains)
