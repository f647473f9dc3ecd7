"""Two models of constant width: a robust regression to start from, and the best constant interval."""

import numpy as np

from intframe.contract import Array, Problem, constant_interval, weighted_quantile
from intframe_plugins.prediction_intervals.descent.axes import Axes
from intframe_plugins.prediction_intervals.descent.goal import Fit, meet_goal

_RIDGES = np.logspace(2, -10, 25)
_ROUNDS, _STEPS = 8, 3


def robust_regression(rows: Problem, axes: Axes) -> tuple[Array, float]:
    """(2, 1 + d) a width of 1 around Huber's regression, and its ridge, chosen by leave-one-out error.

    Each step is a ridge regression on targets winsorised to within the threshold of the last fit.
    """
    values, middle = rows.design @ axes.directions, (rows.lower + rows.upper) / 2
    spreads = axes.variances + np.outer(_RIDGES, axes.sloped)
    leverages = (1 / spreads) @ np.square(values).T * rows.shares
    inflation = rows.shares / np.maximum(1 - leverages, 1e-12)
    level = np.zeros(len(axes.means))
    level[0] = weighted_quantile(middle, rows.weights, 0.5)
    fitted, threshold, choice, moving = values @ level, np.inf, 0, True
    for _ in range(_ROUNDS):
        last_threshold, threshold = threshold, min(threshold, _huber_threshold(middle - fitted, rows.weights))
        if not threshold or (threshold > 0.95 * last_threshold and not moving):
            break
        for step in range(_STEPS):
            winsorised = fitted + np.clip(middle - fitted, -threshold, threshold)
            moments = (rows.shares * winsorised) @ values
            if not step:
                errors = np.einsum("ij,ij->i", np.abs(moments / spreads @ values.T - winsorised), inflation)
                choice = int(np.argmax(errors <= errors.min() * (1 + 1e-6)))
            # Near a width of twice the threshold, this is what l2 weighs against the share of misses.
            level = moments / (spreads[choice] + rows.l2 * threshold**2 * axes.lengths)
            before, fitted = fitted, values @ level
        # A rare category far from the rest comes nearer by one threshold in each step.
        moving = bool(np.abs(fitted - before).max() > threshold / 2)
    return np.array([axes.directions @ level, np.eye(1, len(level))[0]]), float(_RIDGES[choice])


def _huber_threshold(residuals: Array, weights: Array) -> float:
    """The size of residual that 95% of the rows stay within, unless that itself is an outlier."""
    sizes = np.abs(residuals)
    apart = sizes > 1e-12
    if not apart.any():
        return 0.0
    sizes, weights = sizes[apart], weights[apart]
    return min(weighted_quantile(sizes, weights, 0.95), 5 * weighted_quantile(sizes, weights, 0.5))


def best_constant(rows: Problem) -> Fit:
    """Descent does not find it where the target takes few values: a width of 2 covers three whole numbers."""
    coefficients = np.zeros((2, rows.design.shape[1]))
    coefficients[:, 0] = constant_interval(rows)[0], 1.0
    return meet_goal(rows, coefficients)
