"""What each learner of the boosted basis is trained on, and whether it is worth its time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, Dataset, Gradient, target_scale
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.learners.boosting import Booster, boost
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.forest import grow_forest
from intframe_plugins.bases.learners.kernel import Effort, Kernel, fit_kernel
from intframe_plugins.bases.learners.network import Network, fit_networks
from intframe_plugins.bases.learners.ridge import MOST_FEATURES, Line, fit_line
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.learners.trees import MIN_LEAF_ROWS, Growth, Trees

_FIRST_MARGIN = 0.3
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


@dataclass(frozen=True, eq=False)
class Stack:
    """The learners of the target, and what they predict out of fold.

    Attributes
    ----------
    predictions : ndarray of shape (m, learners)
        In the order of the fields, for those that were fitted.
    spread : ndarray of shape (m,)
        The standard deviation of the forest's trees.
    shares : ndarray of shape (learners,)
        The best combination of the predictions that has no negative part.
    """

    booster: Trees
    kernel: Kernel
    lines: tuple[Line, ...]
    networks: tuple[Network, ...]
    forest: Trees
    predictions: Array
    spread: Array
    shares: Array

    @classmethod
    def learn(cls, fitting: CrossFitting, smooth_points: Array, targets: Targets) -> Self:
        """Fit the learners, the slow ones only where the quick ones show a curved or a smooth target."""
        from scipy.optimize import nnls

        weights, huber = fitting.weights, _huber(targets, fitting.weights)
        pilot = boost(fitting.with_time(0.15), huber, _growth(fitting, _PILOT_DEPTH), _PILOT_RATE)
        targets, tame = _around(targets, fitting.out_of_fold(pilot.fitted), weights)

        def error(predictions: Array) -> float:
            return float(weights @ np.square(tame.excess(predictions)))

        lines, linear = [], []
        if fitting.points.shape[1] <= MOST_FEATURES:
            # A line cannot learn rows by heart, so it needs less of a margin.
            line, unseen = fit_line(
                fitting.with_time(0.1), replace(tame, margin=tame.margin / 2), pilot.fitted
            )
            lines, linear = [line], [unseen]
        curved = bool(lines) and error(fitting.out_of_fold(pilot.fitted)) < _CURVED * error(linear[0])

        growth, loss = _growth(fitting, _DEEP if curved else _SHALLOW), _loss(fitting, targets)
        booster = boost(fitting.with_time(0.4), loss, growth, _RATE) if fitting.context.remaining() else pilot
        boosted = fitting.out_of_fold(booster.fitted)
        # A method's own loss may aim at a quantile, and the other learners aim at the middle.
        guide = pilot if error(fitting.out_of_fold(pilot.fitted)) < error(boosted) else booster
        targets, tame = _around(targets, fitting.out_of_fold(guide.fitted), weights)
        points = tame.imputed(fitting.out_of_fold(guide.fitted))

        kernel, smooth = _kernel(replace(fitting.with_time(0.4), points=smooth_points), tame, guide, curved)
        forest, summary = grow_forest(fitting.with_time(0.3), tame.imputed(guide.fitted))
        networks: tuple[Network, ...] = ()
        neural = []
        if curved and len(weights) >= _NETWORK_ROWS and error(smooth) < _SMOOTH * error(boosted):
            networks, unseen = fit_networks(fitting.with_time(0.6), tame)
            neural = [unseen]

        predictions, roots = np.column_stack([boosted, smooth, *linear, *neural, summary[:, 0]]), weights**0.5
        shares = nnls(predictions * roots[:, None], points * roots, maxiter=100)[0]
        return cls(booster.trees, kernel, tuple(lines), networks, forest, predictions, summary[:, 1], shares)

    def errors(self, fitting: CrossFitting, ends: Targets) -> tuple[Trees, Array]:
        """Boosted trees of the logarithm of the half-width that a row needs, over the mean of all rows."""
        blend, weights = self.predictions @ self.shares, fitting.weights
        needed = np.maximum(blend - ends.lower, ends.upper - blend)
        needed = single(np.minimum(needed, 4 * robust_scale(needed, weights)) + 1e-6)
        needed /= np.average(needed, weights=weights)
        points = np.column_stack([error_features(fitting.points, self.predictions, self.spread), blend])
        # The size of an error is mostly noise, so its trees are small. The loss is a Laplace likelihood.
        growth = Growth(3, 3 * MIN_LEAF_ROWS, int(np.clip(points.shape[1], 4, 16)), 10.0)
        fitting = replace(fitting, points=points)
        errors = boost(fitting, lambda logs: np.maximum(1 - needed * np.exp(-logs), -3), growth, _ERROR_RATE)
        return errors.trees, fitting.out_of_fold(errors.fitted)


def scaled_targets(rows: Dataset) -> Targets:
    """The targets in units and in single precision. An open end stays open, and no other becomes so."""
    centre, unit = target_scale(rows)
    lower, upper = (
        single(np.where(np.isinf(end), end, np.clip((end - centre) / unit, -1e30, 1e30)))
        for end in (rows.lower, rows.upper)
    )
    return Targets(lower, upper, _FIRST_MARGIN)


def error_features(points: Array, predictions: Array, spread: Array) -> Array:
    """What an error is predicted from: the row, its terms, and how much the learners disagree."""
    return np.column_stack([points, predictions, spread, predictions.std(axis=1)])


def _growth(fitting: CrossFitting, depth: int) -> Growth:
    return Growth(
        depth,
        MIN_LEAF_ROWS,
        int(np.clip(1.5 * fitting.points.shape[1], 8, 30)),
        3.0 if depth == _DEEP else 8.0,
    )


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
