"""Stacking: out-of-fold predictions of boosted trees and other learners, and a prediction of their error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import scipy

from intframe.contract import Array, Basis, BasisContext, Dataset, Indices, InputError, group_codes, setting
from intframe_plugins.bases.arrays import Coordinates, robust_scale, single
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.smooth import Effort, Kernel, Line, Network, fit_kernel, fit_line, fit_networks
from intframe_plugins.bases.trees import MIN_LEAF_ROWS, Booster, Growth, Trees, boost, grow_forest

LEARNERS = {
    "boosters": "boosted trees",
    "kernels": "kernel regression",
    "lines": "ridge regression",
    "networks": "neural network",
    "forests": "forest mean",
}
"""The field of `Boosted` that holds each learner's models, and the name of its prediction."""

Outputs = dict[str, Array]
"""What the stack makes of m rows, by name."""

_RATE, _PILOT_RATE, _ERROR_RATE = 0.1, 0.4, 0.08
_PILOT_DEPTH, _DEPTH, _LEAF_RIDGE = 4, 7, 8.0

_QUICK_KERNEL, _FULL_KERNEL = Effort(300, 250, 12), Effort(1_000, 500, 20)
_KERNEL_FEATURES, _ROWS_A_KERNEL_FEATURE = 20, 20
_OWN_SCALES_ROWS = 500
"""On so few rows, length scales that saw a fold would flatter it, so each fold learns its own."""
_CURVED = 0.7
"""The full kernel pays only where a pilot's error is below this share of a line's."""
_NETWORK_ROWS, _SMOOTH = 2_000, 0.85
"""Networks pay only on so many rows, and where the full kernel's error is below this share of the trees'."""
_LINE_FEATURES = 1_000

_MOST_DUMMIES = 4
"""A category with more levels than this is encoded."""
_RARE_SHARE = 0.01
"""A level with a smaller share of the rows gets no 0/1 feature, and acts through its category's effect."""
_VARIANCE_RATIOS = np.array([0.5, 2.0, 8.0, 32.0])

_BAND_TERMS = ("blended prediction", "disagreement", "forest spread", "boosted error")
_ROUNDING = 1e-6
"""That of a term, whose unit is the target's scale and whose learners work in single precision."""

_FOREST_OUTPUTS = ("forest mean", "forest spread", "forest low", "forest high")


class Category(msgspec.Struct, frozen=True):
    """The effect of each of a category's levels on the target.

    Attributes
    ----------
    first
        The position of its first 0/1 feature.
    effects
        Each level's mean target, shrunk towards 0; and last 0, for a row with none of the levels. A level
        of fewer than five rows has none.
    """

    first: int
    effects: Array

    def codes(self, features: Array) -> Indices:
        """(m,) each row's position in `effects`."""
        return _codes(features[:, self.first : self.first + len(self.effects) - 1])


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
        coordinates = Coordinates.learn(rows, without=_rare_levels(rows))
        fitting = CrossFitting.of(rows, _points(coordinates, rows.features), context)
        categories, effects = _fit_categories(rows, targets, fitting)
        fitting = replace(fitting, points=np.column_stack([fitting.points, *effects]))

        smooth = coordinates.symmetric(rows.features)
        points = _points(smooth, rows.features, effects)
        fields, outputs = _fit_stack(fitting.with_time(0.85), points, targets)
        terms = tuple(name for name in LEARNERS.values() if name in outputs)
        if not context.gradient:
            errors, terms = _fit_errors(fitting, outputs, ends), _BAND_TERMS
            fields["errors"], outputs["boosted error"] = (errors.trees,), np.exp(errors.unseen)
        values = np.column_stack([outputs[name] for name in terms])
        # A term that varies only by rounding would be standardised into noise, and get a huge slope.
        values = np.where(np.ptp(values, axis=0) < _ROUNDING, values[0], values)
        return cls(terms, coordinates, smooth, categories=categories, **fields), values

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
            if (models := getattr(self, field)) and name not in _FOREST_OUTPUTS
        }
        summary = _mean(self.forests, points, lambda trees: _forest_outputs(trees, self.terms))
        outputs = _blended(outputs | dict(zip(_FOREST_OUTPUTS, summary.T, strict=False)), self.shares)
        if self.errors:
            outputs["error trees"] = _mean(self.errors, _error_features(points, outputs))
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


def _forest_outputs(trees: Array, terms: Sequence[str]) -> Array:
    """(m, 2) from the (trees, m) predictions. Older formats may add the means of the two outer sevenths."""
    outputs = [trees.mean(0), trees.std(0)]
    if "forest low" in terms or "forest high" in terms:
        ordered, tail = np.sort(trees, axis=0), max(len(trees) // 7, 1)
        outputs += [ordered[:tail].mean(0), ordered[-tail:].mean(0)]
    return np.transpose(outputs)


def _fit_stack(
    fitting: CrossFitting, smooth_points: Array, targets: Targets
) -> tuple[dict[str, Any], Outputs]:
    """Fit the learners, the slow ones only where the quick ones show a curved or a smooth target.

    A pilot of shallow trees shows the outliers and the margin, and its predictions impute the intervals.
    It returns their models and `shares` as fields of `Boosted`, and their out-of-fold outputs.
    """
    weights, own = fitting.weights, fitting.context.gradient
    tries = int(np.clip(1.5 * fitting.points.shape[1], 8, 30))
    growth = Growth(_PILOT_DEPTH, MIN_LEAF_ROWS, tries, _LEAF_RIDGE)
    pilot = boost(fitting.with_time(0.15), targets.gradient(weights), growth, _PILOT_RATE)
    tame = targets.winsorised(pilot.unseen, 4 * robust_scale(targets.excess(pilot.unseen), weights))
    tame = tame.with_margin_for(pilot.unseen, weights)
    models: dict[str, Any] = {}
    unseen: Outputs = {}

    def error(predictions: Array) -> float:
        return float(weights @ np.square(tame.excess(predictions)))

    curved = False
    if fitting.points.shape[1] <= _LINE_FEATURES:
        # A line cannot learn rows by heart, so it needs less of a margin.
        line, linear = fit_line(fitting.with_time(0.1), replace(tame, margin=tame.margin / 2), pilot.fitted)
        models["lines"], unseen["ridge regression"] = (line,), linear
        curved = error(pilot.unseen) < _CURVED * error(linear)

    loss = replace(targets, margin=tame.margin).gradient(weights, own(fitting.training[-1]) if own else None)
    growth = growth._replace(depth=_DEPTH)
    booster = boost(fitting.with_time(0.4), loss, growth, _RATE) if fitting.context.remaining() else pilot

    kernel, smooth = _kernel(replace(fitting.with_time(0.4), points=smooth_points), tame, pilot, curved)
    forest, summary = grow_forest(fitting.with_time(0.3), tame.imputed(pilot.fitted))
    if curved and len(weights) >= _NETWORK_ROWS and error(smooth) < _SMOOTH * error(booster.unseen):
        models["networks"], unseen["neural network"] = fit_networks(fitting.with_time(0.6), tame)
    unseen |= {"boosted trees": booster.unseen, "kernel regression": smooth}
    unseen["forest mean"], unseen["forest spread"] = summary.T

    roots, points = np.sqrt(weights), tame.imputed(pilot.unseen)
    shares = scipy.optimize.nnls(_predictions(unseen) * roots[:, None], points * roots, maxiter=100)[0]
    models |= {"boosters": (booster.trees,), "kernels": (kernel,), "forests": (forest,), "shares": shares}
    return models, _blended(unseen, shares)


def _blended(outputs: Outputs, shares: Array) -> Outputs:
    """The learners' outputs, with the blend of their predictions and how much these disagree."""
    predictions = _predictions(outputs)
    return outputs | {"blended prediction": predictions @ shares, "disagreement": predictions.std(axis=1)}


def _error_features(points: Array, outputs: Outputs) -> Array:
    """What an error is predicted from: the row, and all that the learners made of it."""
    summaries = (outputs[name] for name in ("forest spread", "disagreement", "blended prediction"))
    return np.column_stack([points, _predictions(outputs), *summaries])


def _fit_errors(fitting: CrossFitting, outputs: Outputs, ends: Targets) -> Booster:
    """Boosted trees of the logarithm of the half-width that a row needs, over the mean of all rows."""
    blend, weights = outputs["blended prediction"], fitting.weights
    needed = np.maximum(blend - ends.lower, ends.upper - blend)
    needed = single(np.minimum(needed, 4 * robust_scale(needed, weights)) + 1e-6)
    needed /= np.average(needed, weights=weights)
    fitting = replace(fitting, points=_error_features(fitting.points, outputs))
    # The size of an error is mostly noise, so its trees are small. The loss is a Laplace likelihood.
    growth = Growth(3, 3 * MIN_LEAF_ROWS, int(np.clip(fitting.points.shape[1], 4, 16)), 10.0)
    return boost(fitting, lambda logs: np.maximum(1 - needed * np.exp(-logs), -3), growth, _ERROR_RATE)


def _predictions(outputs: Outputs) -> Array:
    return np.column_stack([outputs[name] for name in LEARNERS.values() if name in outputs])


def _kernel(fitting: CrossFitting, targets: Targets, pilot: Booster, curved: bool) -> tuple[Kernel, Array]:
    """A kernel regression on the features that the pilot gains most from, and its out-of-fold predictions."""
    count = int(np.clip(len(fitting.weights) // _ROWS_A_KERNEL_FEATURE, 2, _KERNEL_FEATURES))
    few = len(fitting.weights) <= _OWN_SCALES_ROWS
    effort = _FULL_KERNEL if curved and not few else _QUICK_KERNEL

    def with_scales_of(fit: int) -> tuple[Kernel, Array]:
        columns = np.sort(np.argsort(-pilot.gains[fit].astype(np.float32), kind="stable")[:count])
        return fit_kernel(fitting, targets, pilot.fitted, columns, effort, fit)

    kernel, unseen = with_scales_of(-1)
    for fold in range(len(fitting.training) - 1 if few else 0):
        unseen = np.where(fitting.folds == fold, with_scales_of(fold)[1], unseen)
    return kernel, unseen


def _rare_levels(rows: Dataset) -> list[int]:
    """The 0/1 features that are 1 on too few rows to learn from."""
    counts, least = (rows.features == 1).sum(axis=0), max(MIN_LEAF_ROWS, _RARE_SHARE * len(rows))
    return [
        j
        for first, last in rows.dummies
        for j in range(first, last)
        if counts[j] < (least if last - first > _MOST_DUMMIES else MIN_LEAF_ROWS)
    ]


def _fit_categories(
    rows: Dataset, targets: Targets, fitting: CrossFitting
) -> tuple[tuple[Category, ...], list[Array]]:
    """The large categories whose levels differ by more than chance, and their (m,) out-of-fold effects."""
    weights, target = fitting.weights, targets.imputed(np.zeros(len(rows)))
    limit = 2 * robust_scale(target, weights)
    residuals = target.clip(-limit, limit) - np.average(target.clip(-limit, limit), weights=weights)
    large = [(first, last) for first, last in rows.dummies if last - first > _MOST_DUMMIES]
    categories, effects = [], []
    for first, last in sorted(large, key=lambda block: rows.names[block[0]]):
        codes = _codes(rows.features[:, first:last])
        sums, sizes, counts = (
            np.array([np.bincount(codes, own * values, last - first + 1) for own in fitting.training])
            for values in (weights * residuals, weights, 1.0)
        )
        sums[:, -1], sums[:, counts[-1] < MIN_LEAF_ROWS] = 0.0, 0.0
        # A random effect's best linear predictor, for each ratio of the noise's variance to the effects'.
        shrunk = sums / (sizes + _VARIANCE_RATIOS[:, None, None])
        unseen = shrunk[:, fitting.folds, codes]
        gains = weights * (np.square(residuals) - np.square(residuals - unseen))
        best = gains.sum(axis=1).argmax()
        if gains[best].sum() > np.linalg.norm(gains[best]):  # beyond one standard error
            scale = robust_scale(unseen[best], weights)
            categories.append(Category(first, single(shrunk[best, -1] / scale)))
            effects.append(single(unseen[best] / scale))
    return tuple(categories), effects


def _codes(dummies: Array) -> Indices:
    # A missing or unknown level comes as the training shares, none of which is 1.
    return np.asarray(np.where(dummies.max(axis=1) == 1, dummies.argmax(axis=1), dummies.shape[1]))
