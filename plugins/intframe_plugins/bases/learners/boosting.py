"""Gradient boosting of any loss by LightGBM, stopped where the out-of-fold loss is least."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from intframe.contract import Array, Gradient, Mask
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.trees import LEAF, LEVELS, Trees

LIGHTGBM: Mapping[str, Any] = MappingProxyType(
    {
        "learning_rate": 0.08,
        "num_leaves": 31,
        "min_child_samples": 5,
        "reg_lambda": 3.0,
        "subsample": 0.8,
        "subsample_freq": 1,
        "feature_fraction_bynode": 0.5,
        "force_col_wise": True,
        "deterministic": True,
        "n_jobs": 1,
        "verbose": -1,
    }
)
"""The booster's settings, under names that `lightgbm.LGBMRegressor` takes too."""

MOST_TREES = 1000
PATIENCE = 30
"""Boosting ends after so many trees without a gain out of fold."""

_TREES_A_STEP, _ROWS_A_LEAF, _HURRIED_COLUMNS = 5, 30, 100
_LEAST_GAIN = 0.003
"""A gain counts once it is this share of the squared error."""


@dataclass(frozen=True, eq=False)
class Boosters:
    """Each fold's booster at the best step.

    Attributes
    ----------
    fitted : ndarray of shape (folds, m)
        Their predictions for all the rows.
    unseen : ndarray of shape (m,)
        The out-of-fold ones.
    """

    folds: Sequence["_Fold"]
    fitted: Array
    unseen: Array

    def trees(self) -> tuple[Trees, ...]:
        """Each fold's trees, which add up from 0. Reading them takes as long as growing them."""
        return tuple(fold.trees() for fold in self.folds)


def boost(
    fitting: CrossFitting, gradient_on: Callable[[Mask], Gradient], most: int = MOST_TREES, **changes: Any
) -> Boosters:
    """Grow the folds' boosters side by side, up to `most` trees each.

    `gradient_on` gives the loss's derivative on some rows. Its curvature should be about 1 at most.
    """
    context = fitting.context
    leaves = int(np.clip(len(fitting.weights) // _ROWS_A_LEAF, 4, LIGHTGBM["num_leaves"]))
    settings = {
        **LIGHTGBM,
        "num_leaves": leaves,
        **changes,
        "objective": "none",
        "seed": context.seed,
        "n_jobs": context.jobs,
    }
    folds = [_Fold(fitting, fold, gradient_on, settings) for fold in range(len(fitting.held_out))]
    gradient = gradient_on(np.ones(len(fitting.weights), bool))
    unseen = np.zeros(len(fitting.weights))
    slopes, loss, least, best = gradient(unseen), 0.0, 0.0, 0
    for trees in range(_TREES_A_STEP, min(most, MOST_TREES, 300 + len(unseen) // 4) + 1, _TREES_A_STEP):
        context.report(f"boosting: {trees} trees")
        before, slopes_before = unseen, slopes
        unseen = np.empty_like(before)
        for fold, held in zip(folds, fitting.held_out, strict=True):
            fold.grow()
            unseen[held] = fold.predictions[held]
        # Only the derivative is known, so the loss is followed by the trapezoid rule.
        slopes = gradient(unseen)
        loss += float(fitting.weights @ ((slopes_before + slopes) / 2 * (unseen - before)))
        if loss < least - _LEAST_GAIN * fitting.weights @ np.square(slopes) / 2 - 1e-9:
            least, best = loss, trees
            for fold in folds:
                fold.keep()
        if trees >= best + PATIENCE or not context.remaining():
            break
    fitted = np.array([fold.kept_predictions for fold in folds])
    return Boosters(folds, fitted, (fitted * np.array(fitting.held_out)).sum(axis=0))


class _Fold:
    """One booster as it grows, and its state at the best step so far."""

    def __init__(
        self,
        fitting: CrossFitting,
        fold: int,
        gradient_on: Callable[[Mask], Gradient],
        settings: dict[str, Any],
    ) -> None:
        import lightgbm

        held = np.ones(len(fitting.weights), bool)
        held[fitting.training_rows(fold)] = False
        self.held, self.gradient, self.weights = held, gradient_on(~held), fitting.weights[~held]
        # Binning a wide table takes long, so a fold that has no time left makes do with its first columns.
        points = fitting.points if fitting.context.remaining() else fitting.points[:, :_HURRIED_COLUMNS]
        self.unseen_points, self.predictions = points[held], np.zeros(len(held))
        self.kept, self.kept_predictions = 0, self.predictions.copy()
        columns = fitting.points.shape[1]
        data = lightgbm.Dataset(
            points[~held],
            np.zeros(len(self.weights)),
            categorical_feature=list(range(columns - fitting.categorical, points.shape[1])),
            params=settings,
        ).construct()
        # LightGBM refuses rows that no feature can split.
        splittable = any(data.feature_num_bin(feature) for feature in range(data.num_feature()))
        self.booster = lightgbm.Booster(settings, data) if splittable else None

    def grow(self) -> None:
        if self.booster is None:
            return
        first = self.booster.current_iteration()
        for _ in range(_TREES_A_STEP):
            self.booster.update(fobj=self._derivatives)
        if self.booster.current_iteration() > first:
            self.predictions[self.held] += self.booster.predict(
                self.unseen_points, start_iteration=first, num_threads=1
            )
            self.booster.eval_train(self._note_fitted)

    def keep(self) -> None:
        if self.booster is not None:
            self.kept, self.kept_predictions = self.booster.current_iteration(), self.predictions.copy()

    def trees(self) -> Trees:
        if self.booster is None or not self.kept:
            return Trees.of(1, [LEAF], [0.0])
        nodes = [tree["tree_structure"] for tree in self.booster.dump_model(self.kept)["tree_info"]]
        for node in nodes:  # breadth first: the list grows as it is read
            if "threshold" in node:
                nodes += node["left_child"], node["right_child"]
        features = [node.get("split_feature", LEAF) for node in nodes]
        values, levels = [node.get("threshold", node.get("leaf_value")) for node in nodes], []
        for position, node in enumerate(nodes):
            if node.get("decision_type") == "==":  # a category, whose threshold lists the left levels
                levels += [position * LEVELS + int(code) for code in node["threshold"].split("||")]
                values[position] = 0.0
        return Trees.of(self.kept, features, values, levels)

    def _derivatives(self, predictions: Array, _: object) -> tuple[Array, Array]:
        return self.weights * np.clip(self.gradient(predictions), -1e12, 1e12), self.weights

    def _note_fitted(self, predictions: Array, _: object) -> tuple[str, float, bool]:
        """Posing as a metric is the way to the training rows' predictions, which LightGBM has at hand."""
        self.predictions[~self.held] = predictions
        return "none", 0.0, False
