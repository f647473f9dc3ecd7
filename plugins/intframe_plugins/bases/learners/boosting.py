"""Gradient boosting of any loss by LightGBM, stopped where the out-of-fold loss is least."""

import re
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from intframe.contract import Array, Gradient, Mask
from intframe_plugins.bases.learners.lesson import Lesson
from intframe_plugins.bases.learners.trees import LEAF, Grown, Trees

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

_TREES_A_STEP = 5
_NOTHING = Grown(np.array([LEAF]), np.zeros(1), np.zeros((1, 2), np.intp))


def boost(
    lesson: Lesson, gradient_on: Callable[[Mask], Gradient], name: str, **changes: Any
) -> tuple[tuple[Trees, ...], Array]:
    """Each fold's trees, which add up from 0, and (folds, m) their predictions for all the rows.

    `gradient_on` gives the loss's derivative on some rows. Its curvature should be about 1 at most.
    """
    settings = {**LIGHTGBM, **changes, "objective": "none", "seed": lesson.seed}
    folds = [_Fold(lesson, held, gradient_on(~held), settings) for held in lesson.held_out]
    gradient = gradient_on(np.ones(len(lesson.weights), bool))
    unseen = np.zeros(len(lesson.weights))
    slopes, loss, least, best = gradient(unseen), 0.0, 0.0, 0
    for trees in range(_TREES_A_STEP, MOST_TREES + 1, _TREES_A_STEP):
        lesson.report(f"{name}: {trees} trees")
        before, slopes_before = unseen, slopes
        unseen = np.empty_like(before)
        for fold in folds:
            fold.grow()
            unseen[fold.held] = fold.predictions[fold.held]
        # Only the derivative is known, so the loss is followed by the trapezoid rule.
        slopes = gradient(unseen)
        loss += float(lesson.weights @ ((slopes_before + slopes) / 2 * (unseen - before)))
        if loss < least - 1e-9:
            least, best = loss, trees
            for fold in folds:
                fold.keep()
        if trees >= best + PATIENCE or not lesson.remaining():
            break
    return tuple(fold.trees() for fold in folds), np.array([fold.kept_predictions for fold in folds])


class _Fold:
    """One booster as it grows, and its state at the best step so far."""

    def __init__(self, lesson: Lesson, held: Mask, gradient: Gradient, settings: dict[str, Any]) -> None:
        import lightgbm

        self.held, self.gradient, self.weights = held, gradient, lesson.weights[~held]
        self.unseen_points, self.predictions = lesson.points[held], np.zeros(len(held))
        self.kept, self.kept_predictions = 0, self.predictions.copy()
        data = lightgbm.Dataset(
            lesson.points[~held], np.zeros(len(self.weights)), params=settings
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
            return Trees.of([_NOTHING])
        text = self.booster.model_to_string(num_iteration=self.kept)
        fields = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
        lines = (re.findall(f"\n{field}=(.*)", text) for field in fields)
        return Trees.of([_read(*tree) for tree in zip(*lines, strict=True)])

    def _derivatives(self, predictions: Array, _: object) -> tuple[Array, Array]:
        return self.weights * np.clip(self.gradient(predictions), -1e12, 1e12), self.weights

    def _note_fitted(self, predictions: Array, _: object) -> tuple[str, float, bool]:
        """Posing as a metric is the way to the training rows' predictions, which LightGBM has at hand."""
        self.predictions[~self.held] = predictions
        return "none", 0.0, False


def _read(*lines: str) -> Grown:
    """A tree from its lines in LightGBM's text, where the leaf k is the child `~k`."""
    features, thresholds, left, right, leaves = (np.array(line.split(), float) for line in lines)
    children = np.column_stack([left, right]).astype(np.intp)
    children = np.where(children < 0, len(features) + ~children, children)
    return Grown(
        np.concatenate([features, np.full(len(leaves), LEAF)]).astype(np.intp),
        np.concatenate([thresholds, leaves]),
        np.concatenate([children, np.zeros((len(leaves), 2), np.intp)]),
    )
