"""What each learner of the boosted basis is trained on, and whether it is worth its time."""

from dataclasses import replace
from typing import Any

import numpy as np

from intframe.contract import Array, Gradient
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.network import fit_networks
from intframe_plugins.bases.ridge import MOST_FEATURES, Effort, Kernel, fit_kernel, fit_line
from intframe_plugins.bases.trees import MIN_LEAF_ROWS, Booster, Growth, boost, grow_forest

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
_PILOT_DEPTH, _SHALLOW, _DEEP = 4, 7, 9

_QUICK_KERNEL, _FULL_KERNEL = Effort(300, 250, 12), Effort(1_000, 500, 20)
_KERNEL_FEATURES, _ROWS_A_KERNEL_FEATURE = 20, 20
"""The kernel gets the features that the trees gain most from."""
_OWN_SCALES_ROWS = 500
"""On so few rows, length scales that saw a fold would flatter it, so each fold learns its own."""
_CURVED = 0.7
"""Deep trees and the full kernel pay only where a pilot's error is below this share of a line's."""
_NETWORK_ROWS, _SMOOTH = 2_000, 0.85
"""Networks pay only on so many rows, and where the full kernel's error is below this share of the trees'."""


def fit_stack(
    fitting: CrossFitting, smooth_points: Array, targets: Targets
) -> tuple[dict[str, Any], Outputs]:
    """Fit the learners, the slow ones only where the quick ones show a curved or a smooth target.

    It returns their models and `shares` as fields of `Boosted`, and their out-of-fold outputs.
    """
    from scipy.optimize import nnls

    weights, huber = fitting.weights, _huber(targets, fitting.weights)
    pilot = boost(fitting.with_time(0.15), huber, _growth(fitting, _PILOT_DEPTH), _PILOT_RATE)
    targets, tame = _around(targets, pilot.unseen, weights)
    models: dict[str, Any] = {}
    unseen: Outputs = {}

    def error(predictions: Array) -> float:
        return float(weights @ np.square(tame.excess(predictions)))

    curved = False
    if fitting.points.shape[1] <= MOST_FEATURES:
        # A line cannot learn rows by heart, so it needs less of a margin.
        line, linear = fit_line(fitting.with_time(0.1), replace(tame, margin=tame.margin / 2), pilot.fitted)
        models["lines"], unseen["ridge regression"] = (line,), linear
        curved = error(pilot.unseen) < _CURVED * error(linear)

    growth, loss = _growth(fitting, _DEEP if curved else _SHALLOW), _loss(fitting, targets)
    booster = boost(fitting.with_time(0.4), loss, growth, _RATE) if fitting.context.remaining() else pilot
    # A method's own loss may aim at a quantile, and the other learners aim at the middle.
    guide = pilot if error(pilot.unseen) < error(booster.unseen) else booster
    tame = _around(targets, guide.unseen, weights)[1]

    kernel, smooth = _kernel(replace(fitting.with_time(0.4), points=smooth_points), tame, guide, curved)
    forest, summary = grow_forest(fitting.with_time(0.3), tame.imputed(guide.fitted))
    if curved and len(weights) >= _NETWORK_ROWS and error(smooth) < _SMOOTH * error(booster.unseen):
        models["networks"], unseen["neural network"] = fit_networks(fitting.with_time(0.6), tame)
    unseen |= {"boosted trees": booster.unseen, "kernel regression": smooth}
    unseen["forest mean"], unseen["forest spread"] = summary.T

    roots, points = np.sqrt(weights), tame.imputed(guide.unseen)
    shares = nnls(_predictions(unseen) * roots[:, None], points * roots, maxiter=100)[0]
    models |= {"boosters": (booster.trees,), "kernels": (kernel,), "forests": (forest,), "shares": shares}
    return models, blended(unseen, shares)


def blended(outputs: Outputs, shares: Array) -> Outputs:
    """The learners' outputs, with the blend of their predictions and how much these disagree."""
    predictions = _predictions(outputs)
    return outputs | {"blended prediction": predictions @ shares, "disagreement": predictions.std(axis=1)}


def error_features(points: Array, outputs: Outputs) -> Array:
    """What an error is predicted from: the row, and all that the learners made of it."""
    summaries = (outputs[name] for name in ("forest spread", "disagreement", "blended prediction"))
    return np.column_stack([points, _predictions(outputs), *summaries])


def fit_errors(fitting: CrossFitting, outputs: Outputs, ends: Targets) -> Booster:
    """Boosted trees of the logarithm of the half-width that a row needs, over the mean of all rows."""
    blend, weights = outputs["blended prediction"], fitting.weights
    needed = np.maximum(blend - ends.lower, ends.upper - blend)
    needed = single(np.minimum(needed, 4 * robust_scale(needed, weights)) + 1e-6)
    needed /= np.average(needed, weights=weights)
    fitting = replace(fitting, points=error_features(fitting.points, outputs))
    # The size of an error is mostly noise, so its trees are small. The loss is a Laplace likelihood.
    growth = Growth(3, 3 * MIN_LEAF_ROWS, int(np.clip(fitting.points.shape[1], 4, 16)), 10.0)
    return boost(fitting, lambda logs: np.maximum(1 - needed * np.exp(-logs), -3), growth, _ERROR_RATE)


def _predictions(outputs: Outputs) -> Array:
    return np.column_stack([outputs[name] for name in LEARNERS.values() if name in outputs])


def _growth(fitting: CrossFitting, depth: int) -> Growth:
    tries = int(np.clip(1.5 * fitting.points.shape[1], 8, 30))
    return Growth(depth, MIN_LEAF_ROWS, tries, 3.0 if depth == _DEEP else 8.0)


def _around(targets: Targets, unseen: Array, weights: Array) -> tuple[Targets, Targets]:
    """The targets with the margin that these predictions call for; and the same with outliers pulled in."""
    tame = targets.winsorised(unseen, 4 * robust_scale(targets.excess(unseen), weights))
    tame = tame.with_margin_for(unseen, weights)
    return replace(targets, margin=tame.margin), tame


def _kernel(fitting: CrossFitting, targets: Targets, guide: Booster, curved: bool) -> tuple[Kernel, Array]:
    count = int(np.clip(len(fitting.weights) // _ROWS_A_KERNEL_FEATURE, 2, _KERNEL_FEATURES))
    few = len(fitting.weights) <= _OWN_SCALES_ROWS
    effort = _FULL_KERNEL if curved and not few else _QUICK_KERNEL

    def with_scales_of(fit: int) -> tuple[Kernel, Array]:
        columns = np.sort(np.argsort(-guide.gains[fit].astype(np.float32), kind="stable")[:count])
        return fit_kernel(fitting, targets, guide.fitted, columns, effort, fit)

    kernel, unseen = with_scales_of(-1)
    for fold in range(len(fitting.training) - 1 if few else 0):
        unseen = np.where(fitting.folds == fold, with_scales_of(fold)[1], unseen)
    return kernel, unseen


def _huber(targets: Targets, weights: Array) -> Gradient:
    """The loss of targets with a median of 0, with a limit to the pull of an outlier."""
    limit = 2 * robust_scale(targets.excess(np.zeros(len(weights))), weights)
    return lambda predictions: np.clip(predictions - targets.imputed(predictions), -limit, limit)


def _loss(fitting: CrossFitting, targets: Targets) -> Gradient:
    """Huber's loss; or for interval targets the method's own, with the soft margin added."""
    if fitting.context.gradient is None:
        return _huber(targets, fitting.weights)
    own = fitting.context.gradient(fitting.training[-1])
    return lambda predictions: own(predictions) + targets.repulsion(predictions)
