"""What each learner of the boosted basis is trained on, and whether it is worth its time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Dataset, Gradient, Mask, target_scale, weighted_median
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.learners.boosting import Boosters, boost
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.forest import grow_forest
from intframe_plugins.bases.learners.kernel import Kernel, fit_kernels
from intframe_plugins.bases.learners.network import Network, fit_network
from intframe_plugins.bases.learners.ridge import MOST_FEATURES, Line, fit_lines
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.learners.trees import Trees

_PILOT: dict[str, Any] = {"most": 40, "learning_rate": 0.3}
_ERROR_BOOSTER: dict[str, Any] = {"num_leaves": 8, "min_child_samples": 20, "extra_trees": True}
"""The size of an error is mostly noise, so its trees are small and their thresholds random."""

_INTERVAL_BOOSTER: dict[str, Any] = {
    "extra_trees": True,
    "max_bin": 63,
    "num_leaves": 20,
    "learning_rate": 0.16,
    "most": 300,
}
"""Few rows lie outside their intervals, and the best thresholds would learn those by heart.
Random thresholds gain less from each tree, which a higher rate makes up for."""

_FIRST_MARGIN, _LINE_GAIN = 0.3, 0.01
_NETWORK_ROWS, _NETWORK_GAIN = 300, 0.02
"""A network is tried from so many rows on, and kept if it takes this share off the squared error."""


@dataclass(frozen=True, eq=False)
class Stack:
    """The scaled targets, and a short run of boosting that guides the learners.

    Each learner's method returns the folds' models and their out-of-fold predictions.

    Attributes
    ----------
    ends
        The targets' own ends, which a band must cover.
    targets
        What the learners predict. For prediction intervals, that is the middle.
    pilot
        The short run.
    limit
        A target further than this from the pilot's prediction is an outlier.
    """

    ends: Targets
    targets: Targets
    pilot: Boosters
    limit: float

    @classmethod
    def from_pilot(cls, rows: Dataset, fitting: CrossFitting) -> Self:
        """Scale the targets and run the pilot."""
        centre, unit = target_scale(rows)
        lower, upper = _scaled(rows.lower - centre, unit), _scaled(rows.upper - centre, unit)
        ends = targets = Targets(lower, upper, _FIRST_MARGIN)
        if not fitting.context.gradient:
            targets = Targets((lower + upper) / 2, (lower + upper) / 2, _FIRST_MARGIN)
        pilot = _boost(fitting, targets, _huber(targets, fitting.weights), **_PILOT)
        unseen = pilot.unseen
        limit = 4 * robust_scale(targets.excess(unseen), fitting.weights)
        margin = targets.winsorised(unseen, limit).with_margin_for(unseen, fitting.weights).margin
        return cls(ends, replace(targets, margin=margin), pilot, limit)

    def residuals(self) -> Array:
        """What the pilot leaves unexplained out of fold."""
        return self._points(self.pilot.unseen) - self.pilot.unseen

    def kernels(self, fitting: CrossFitting) -> tuple[tuple[Kernel, ...], Array]:
        """Gaussian processes."""
        targets = [self.targets.winsorised(fitted, self.limit) for fitted in self.pilot.fitted]
        kernels = fit_kernels(fitting, targets, self.pilot.fitted)
        return kernels, fitting.out_of_fold([kernel.predict for kernel in kernels])

    def lines(self, fitting: CrossFitting, others: Array) -> tuple[tuple[Line, ...], list[Array]]:
        """Ridge regressions. For points they are kept only if they add to the other predictions."""
        if fitting.points.shape[1] > MOST_FEATURES or not fitting.context.remaining():
            return (), []
        # A line cannot learn rows by heart, so it needs less of a margin.
        firmer = replace(self.targets, margin=self.targets.margin / 2)
        targets = [firmer.winsorised(fitted, self.limit) for fitted in self.pilot.fitted]
        lines = fit_lines(fitting, targets, self.pilot.fitted)
        unseen = fitting.out_of_fold([line.predict for line in lines])
        useful = not self.targets.are_points or self._adds(unseen, others, fitting.weights, _LINE_GAIN)
        return (lines, [unseen]) if useful else ((), [])

    def forests(self, fitting: CrossFitting) -> tuple[tuple[Trees, ...], Array]:
        """Forests, with the (m, 4) `summary` of their trees."""
        forests = fitting.each_fold(
            lambda part, fold: grow_forest(part, fold, self._points(self.pilot.fitted[fold])), "forest"
        )
        return forests, fitting.out_of_fold([forest.summary for forest in forests])

    def boosters(self, fitting: CrossFitting, others: Array) -> tuple[tuple[Trees, ...], Array]:
        """Boosted trees. If the pilot gets no weight beside the other predictions, it stands in for them."""
        own = fitting.context.gradient
        weight = self._blend(np.c_[self.pilot.unseen, others], fitting.weights)[0][0]
        if not fitting.context.remaining() or (weight < 0.02 and not own and not fitting.categorical):
            return self.pilot.trees(), self.pilot.unseen
        loss = _with_margin(own, self.targets) if own else _huber(self.targets, fitting.weights)
        boosters = _boost(fitting, self.targets, loss)
        return boosters.trees(), boosters.unseen

    def networks(self, fitting: CrossFitting, others: Array) -> tuple[tuple[Network, ...], list[Array]]:
        """Networks, if that of the first fold adds to the other predictions there. Otherwise nothing."""

        def fit(part: CrossFitting, fold: int) -> Network:
            return fit_network(part, fold, self.targets.winsorised(self.pilot.fitted[fold], self.limit))

        if len(others) < _NETWORK_ROWS or not fitting.context.remaining():
            return (), []
        fitting.context.report("trying a neural network")
        first, held = fit(fitting.with_time(1 / len(fitting.held_out)), 0), fitting.held_out[0]
        useful = self._adds(first.predict(fitting.points), others, fitting.weights * held, _NETWORK_GAIN)
        if not useful or not fitting.context.remaining():
            return (), []
        networks = (first, *fitting.each_fold(fit, "neural network", first=1))
        return networks, [fitting.out_of_fold([network.predict for network in networks])]

    def errors(
        self, fitting: CrossFitting, predictions: Array, spread: Array
    ) -> tuple[tuple[Trees, ...], Array]:
        """Boosters of the half-width that each row needed, less its median."""
        blend = predictions @ self._blend(predictions, fitting.weights)[0]
        needed = np.maximum(blend - self.ends.lower, self.ends.upper - blend)
        excess = single(needed - weighted_median(needed, fitting.weights))
        targets = Targets(excess, excess, _FIRST_MARGIN)
        fitting = replace(fitting, points=error_features(fitting.points, predictions, spread))
        errors = _boost(fitting, targets, _huber(targets, fitting.weights), **_ERROR_BOOSTER)
        return errors.trees(), errors.unseen

    def _points(self, predictions: Array) -> Array:
        """A point for each target, with outliers pulled in."""
        return self.targets.winsorised(predictions, self.limit).imputed(predictions)

    def _adds(self, prediction: Array, others: Array, weights: Array, gain: float) -> bool:
        """Whether it takes this share off the squared error of the best blend of the others and the pilot."""
        others = np.c_[self.pilot.unseen, others]
        before, after = (self._blend(terms, weights)[1] for terms in (others, np.c_[others, prediction]))
        return after < (1 - gain) * before

    def _blend(self, predictions: Array, weights: Array) -> tuple[Array, float]:
        """The best combination of the predictions with no negative part, and its squared error."""
        from scipy.optimize import nnls

        roots = np.sqrt(weights)
        target = self._points(predictions.mean(axis=1))
        shares, distance = nnls(predictions * roots[:, None], target * roots, maxiter=100)
        return shares, distance**2


def error_features(points: Array, predictions: Array, spread: Array) -> Array:
    """What an error is predicted from: the row, its terms, and how much the learners disagree."""
    return single(np.column_stack([points, predictions, spread, predictions.std(axis=1)]))


def _boost(
    fitting: CrossFitting, targets: Targets, loss: Callable[[Mask], Gradient], **changes: Any
) -> Boosters:
    settings: dict[str, Any] = ({} if targets.are_points else _INTERVAL_BOOSTER) | changes
    return boost(fitting, loss, **settings)


def _scaled(distances: Array, unit: float) -> Array:
    """In units and in single precision. An open end stays open, and no other becomes so."""
    return single(np.where(np.isinf(distances), distances, np.clip(distances / unit, -1e30, 1e30)))


def _huber(targets: Targets, weights: Array) -> Callable[[Mask], Gradient]:
    """The loss of targets with a median of 0, with a limit to the pull of an outlier."""
    limit = 2 * robust_scale(targets.excess(np.zeros(len(weights))), weights)

    def gradient_on(rows: Mask) -> Gradient:
        own = targets.take(rows)
        return lambda predictions: np.clip(predictions - own.imputed(predictions), -limit, limit)

    return gradient_on


def _with_margin(loss: Callable[[Mask], Gradient], targets: Targets) -> Callable[[Mask], Gradient]:
    """The method's own loss, with the soft margin added."""

    def gradient_on(rows: Mask) -> Gradient:
        gradient, own = loss(rows), targets.take(rows)
        return lambda predictions: gradient(predictions) + own.repulsion(predictions)

    return gradient_on
