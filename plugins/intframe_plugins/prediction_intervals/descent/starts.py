"""Two models of constant width: a robust regression to start from, and the best constant interval."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Mask, Problem, constant_interval, weighted_quantile
from intframe_plugins.prediction_intervals.descent.axes import Axes

_RIDGES = np.logspace(2, -10, 25)
_ROUNDS, _STEPS = 8, 3
_BLOCK_CELLS = 2**20
_WILD = 8
"""A cell is wild beyond this many standard deviations of the bulk of its column."""


@dataclass(frozen=True, eq=False)
class Start:
    """Where the descent begins.

    Attributes
    ----------
    coefficients : ndarray of shape (2, 1 + d)
    axes : Axes
        Those of the rows that the centre was fitted to.
    ridge, leverage : float
        The ridge that it was fitted with, and the mean leverage of a row, which is 1 if it interpolates.
    """

    coefficients: Array
    axes: Axes
    ridge: float = np.inf
    leverage: float = 0.0


def robust_start(rows: Problem, axes: Axes) -> Start:
    """Huber's regression, without the rows that have a wild feature if that fits clearly better.

    Huber's loss bounds the pull of a wild target, but one wild feature still flattens its slope.
    """
    start, wild = huber_regression(rows, axes), wild_rows(rows)
    if not 0 < rows.mean(wild) < 0.3:
        return start
    tame = rows.take(~wild)
    trimmed = huber_regression(tame, Axes.learn(tame))
    with_all, without = (
        weighted_quantile(rows.reach(rows.design @ one.coefficients[0]), rows.weights, rows.coverage or 0.7)
        for one in (start, trimmed)
    )
    return trimmed if without < 0.95 * with_all else start


def wild_rows(rows: Problem) -> Mask:
    """(m,) the rows with a cell far from the bulk of its column. The 1 of a rare dummy is not one."""
    step, wild = 1 + _BLOCK_CELLS // len(rows), np.zeros(len(rows), bool)
    features = rows.features
    numeric = np.flatnonzero(
        ((features.min(axis=0) < features) & (features < features.max(axis=0))).any(axis=0)
    )
    for first in range(0, len(numeric), step):
        wild |= _wild_in(features[:, numeric[first : first + step]], rows.shares)
    return wild


def _wild_in(features: Array, shares: Array) -> Mask:
    bulk, wild = np.ones(features.shape, bool), np.zeros(len(features), bool)
    # Each round clips at three standard deviations, since one wild cell can hide a smaller one.
    for turn in range(4):
        total = shares @ bulk
        means = shares @ (features * bulk) / total
        squares = np.square(features - means)
        variances = shares @ (squares * bulk) / total
        varies = variances > np.square(1e-13 * means)
        if turn:
            wild |= ((squares > _WILD**2 * variances) & ~bulk)[:, varies].any(axis=1)
        clipped = (squares > 9 * variances) & bulk
        # Only columns whose far cells hold much of the variance can flatten a slope.
        suspect = varies & (shares @ (squares * clipped) > 0.3 * variances)
        if not suspect.any():
            break
        features, bulk = features[:, suspect], (bulk & ~clipped)[:, suspect]
    return wild


def huber_regression(rows: Problem, axes: Axes) -> Start:
    """A width of 1 around Huber's regression, with a ridge chosen by leave-one-out error.

    Each step is a ridge regression on targets winsorised to within the threshold of the last fit.
    """
    middle, spreads = (rows.lower + rows.upper) / 2, axes.with_ridge(_RIDGES)

    def values(levels: Array) -> Array:
        return rows.outputs(np.atleast_2d(levels) @ axes.directions.T)

    # A row's leave-one-out residual is its residual over 1 - leverage.
    leverages = (1 / spreads) @ np.square(rows.outputs(axes.directions.T)) * rows.shares
    inflation = 1 / np.maximum(1 - leverages, 1e-12)
    # With as many features as rows the error is flat in the ridge, and a near tie must not interpolate.
    mean_leverages = leverages @ rows.shares
    costs = inflation * rows.shares / np.maximum(1 - mean_leverages[:, None] ** 2, 1e-12) ** 0.25
    level = np.zeros(len(axes.variances))
    level[0] = weighted_quantile(middle, rows.weights, 0.5)
    fitted, threshold, choice, moving = values(level)[0], np.inf, 0, True
    for _ in range(_ROUNDS):
        # From training residuals, the threshold would shrink with the ridge, and the ridge with it.
        residuals = (middle - fitted) * inflation[choice]
        last_threshold, threshold = threshold, min(threshold, _huber_threshold(residuals, rows.weights))
        if not threshold or (threshold > 0.95 * last_threshold and not moving):
            break
        # Near a width of twice the threshold, this is what l2 weighs against the share of misses.
        l2 = rows.l2 * threshold**2 * axes.lengths
        for step in range(_STEPS):
            winsorised = fitted + np.clip(middle - fitted, -threshold, threshold)
            moments = rows.sums((rows.shares * winsorised)[None])[0] @ axes.directions
            if not step:
                errors = np.einsum("ij,ij->i", np.abs(values(moments / spreads) - winsorised), costs)
                choice = int(np.argmax(errors <= errors.min() * (1 + 1e-6)))
            level = moments / (spreads[choice] + l2)
            before, fitted = fitted, values(level)[0]
        # A rare category far from the rest comes nearer by one threshold in each step.
        moving = bool(np.abs(fitted - before).max() > threshold / 2)
    coefficients = np.array([axes.directions @ level, np.eye(1, rows.design.shape[1])[0]])
    return Start(coefficients, axes, float(_RIDGES[choice]), float(mean_leverages[choice]))


def _huber_threshold(residuals: Array, weights: Array) -> float:
    """The size of residual that 95% of the rows stay within, unless that itself is an outlier."""
    sizes = np.abs(residuals)
    apart = sizes > 1e-12
    if not apart.any():
        return 0.0
    sizes, weights = sizes[apart], weights[apart]
    return min(weighted_quantile(sizes, weights, 0.95), 5 * weighted_quantile(sizes, weights, 0.5))


def best_constant(rows: Problem) -> Array:
    """Descent does not find it where the target takes few values: a width of 2 covers three whole numbers."""
    coefficients = np.zeros((2, rows.design.shape[1]))
    coefficients[:, 0] = constant_interval(rows)[0], 1.0
    return coefficients
