"""Stacking: out-of-fold predictions of boosted trees and other learners, and a prediction of their error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset, InputError, group_codes, setting
from intframe_plugins.bases.categories import Category, fit_categories, rare_levels
from intframe_plugins.bases.coordinates import Coordinates
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.network import Network
from intframe_plugins.bases.ridge import Kernel, Line
from intframe_plugins.bases.stacking import LEARNERS, blended, error_features, fit_errors, fit_stack
from intframe_plugins.bases.trees import Trees

_BAND_TERMS = ("blended prediction", "disagreement", "forest spread", "boosted error")

_OF_A_FOREST: dict[str, Callable[[Array], Array]] = {
    "forest mean": lambda trees: trees.mean(axis=0),
    "forest spread": lambda trees: trees.std(axis=0),
    "forest low": lambda trees: np.sort(trees, axis=0)[: max(len(trees) // 7, 1)].mean(axis=0),
    "forest high": lambda trees: np.sort(trees, axis=0)[-max(len(trees) // 7, 1) :].mean(axis=0),
}
"""The outputs that come from the (trees, m) predictions of a forest."""


@dataclass(frozen=True, eq=False)
class Boosted(Basis):
    """Learners that each predict the scaled target. Where one has several models, their mean counts.

    A training row gets its terms from fits that did not see it.

    Attributes
    ----------
    terms
        The outputs that are terms, by name: each learner's prediction for interval targets, and for a band
        their blend and three measures of its error.
    coordinates, smooth
        The coordinates of the kernel are `smooth`, and those of the other learners `coordinates`.
    shares
        The best combination of the learners' predictions that has no negative part.
    lines, networks
        Empty where they were not worth their time.
    categories
        Those with many levels that tell something about the target.
    errors
        Boosted trees of the half-width that a row needs. A model of interval targets has none.
    """

    name = "boosted"
    remark = "The terms are predictions of other learners, on a standardised scale."
    uses_gradient = True
    cross_fitted = True

    terms: tuple[str, ...]
    coordinates: Coordinates
    smooth: Coordinates
    shares: Array
    boosters: tuple[Trees, ...]
    kernels: tuple[Kernel, ...]
    forests: tuple[Trees, ...]
    lines: tuple[Line, ...] = ()
    networks: tuple[Network, ...] = ()
    categories: tuple[Category, ...] = ()
    errors: tuple[Trees, ...] = ()

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return super().from_state(state if "terms" in state else _migrated(dict(state)))

    @classmethod
    def offer(cls, rows: Dataset) -> int | None:
        return 5 if _can_learn(rows) else None

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple[Self, Array]:
        if not _can_learn(rows):
            raise InputError(
                "The boosted basis needs a feature, and at least two rows or groups to fit on. "
                f"Use {setting('basis', 'linear')}."
            )
        ends = targets = Targets.scaled(rows)
        if not context.gradient:  # A band's learners predict the middle of an interval.
            targets = replace(ends, lower=(ends.lower + ends.upper) / 2, upper=(ends.lower + ends.upper) / 2)
        coordinates = Coordinates.learn(rows, without=rare_levels(rows))
        fitting = CrossFitting.of(rows, _points(coordinates, rows.features), context)
        categories, effects = fit_categories(rows, targets, fitting)
        fitting = replace(fitting, points=np.column_stack([fitting.points, *effects]))

        smooth = coordinates.symmetric(rows.features)
        fields, outputs = fit_stack(fitting.with_time(0.85), _points(smooth, rows.features, effects), targets)
        terms = tuple(name for name in LEARNERS.values() if name in outputs)
        if not context.gradient:
            errors, terms = fit_errors(fitting, outputs, ends), _BAND_TERMS
            fields["errors"], outputs["boosted error"] = (errors.trees,), np.exp(errors.unseen)
        basis = cls(terms, coordinates, smooth, categories=categories, **fields)
        return basis, np.column_stack([outputs[name] for name in terms])

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return self.terms

    def transform(self, features: Array) -> Array:
        codes = [category.codes(features) for category in self.categories]
        effects = [category.effects[own] for category, own in zip(self.categories, codes, strict=True)]
        points = _points(self.coordinates, features, effects)
        inputs = {
            "boosters": np.column_stack([points, *codes]),
            "kernels": _points(self.smooth, features, effects),
        }
        outputs = {
            name: _mean(models, inputs.get(field, points))
            for field, name in LEARNERS.items()
            if (models := getattr(self, field)) and name not in _OF_A_FOREST
        }
        names = [name for name in _OF_A_FOREST if name in ("forest mean", "forest spread", *self.terms)]
        summary = _mean(self.forests, points, lambda trees: [_OF_A_FOREST[name](trees) for name in names])
        outputs = blended(outputs | dict(zip(names, summary, strict=True)), self.shares)
        if self.errors:
            outputs["error trees"] = _mean(self.errors, error_features(points, outputs))
            outputs["boosted error"] = np.exp(outputs["error trees"])
        return np.column_stack([outputs[name] for name in self.terms])


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """From formats 1 and 2, which had no blend, and whose error trees did not predict a logarithm."""
    learners = [name for field, name in LEARNERS.items() if state.get(field)]
    tails = ["forest low", "forest high"] if state.pop("tails", False) else []
    terms = [*learners, "forest spread", *tails, "error trees"] if state["errors"] else learners
    return state | {"terms": terms, "smooth": state["coordinates"], "shares": [0.0] * len(learners)}


def _can_learn(rows: Dataset) -> bool:
    return bool(rows.names) and bool(group_codes(len(rows), rows.groups).any())


def _points(coordinates: Coordinates, features: Array, effects: Sequence[Array] = ()) -> Array:
    """The learners need a column, even if every feature is a rare level."""
    points = coordinates.of(features) if len(coordinates.medians) else np.zeros((len(features), 1))
    return np.column_stack([points, *effects])


def _mean(models: Sequence[Any], *arguments: Any) -> Array:
    return np.asarray(sum(model.predict(*arguments) for model in models) / len(models))
