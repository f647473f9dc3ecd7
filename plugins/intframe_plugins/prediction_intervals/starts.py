"""Where the descent starts: the features' principal axes, and a robust ridge regression along them."""

import numpy as np

from intframe.contract import Array, Mask, Problem, constant_interval, weighted_quantile

_RIDGES = np.logspace(2, -10, 25)
_ROUNDS, _STEPS = 8, 3
_OUTLYING = 10
"""A cell is outlying beyond this many times the distance from the median that 90% of its column keeps."""


class Axes:
    """The principal axes of the features, in the metric of a ridge that treats all columns alike.

    A slope on a feature with a few huge values rests on those few rows, and one such value in a new row
    can spend the whole budget. So the ridge on a slope grows with its feature's kurtosis.

    Attributes
    ----------
    penalties : ndarray of shape (1 + d,)
        The ridge's weight on each squared coefficient. It is 1 for a standard normal feature.
    directions : ndarray of shape (1 + d, 1 + r)
        Coefficients in columns: the intercept, then functions with mean 0 and a penalty of 1.
    variances : ndarray of shape (1 + r,)
        The mean square of each direction's values.
    lengths : ndarray of shape (1 + r,)
        The sum of each direction's squared slopes, which is what l2 charges for.
    """

    def __init__(self, rows: Problem) -> None:
        means = rows.shares @ rows.features
        scaled = rows.features - means
        squares = np.square(scaled)
        variances = rows.shares @ squares
        varies = variances > np.square(1e-13 * means)
        variances[~varies] = 1.0
        kurtosis = rows.shares @ np.square(squares, out=squares) / variances**2
        penalties = variances * np.maximum(kurtosis / 3, 1) ** 0.8
        factors = varies / np.sqrt(penalties)
        scaled *= np.outer(np.sqrt(rows.shares), factors, out=squares)

        if len(scaled) >= len(means):
            gram = scaled.T @ scaled
            # Copies of a column share one slope and one ridge, so that a copy changes nothing.
            alike = gram**2 >= (1 - 1e-10) * np.outer(gram.diagonal(), gram.diagonal())
            copies = np.maximum(alike[varies].sum(axis=0), 1)
            penalties, factors = penalties * copies, factors / np.sqrt(copies)
            variances, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(copies, copies)))
        else:
            if rows.constraints:  # As rows of little weight, so that the axes span the moves that they need.
                matrix = np.concatenate(rows.constraints.matrix)
                scaled = np.vstack([scaled, 1e-3 * (matrix[:, 1:] - matrix[:, :1] * means) * factors])
            # With more features than rows, ZZ' is smaller than Z'Z and has the same eigenvalues.
            variances, vectors = np.linalg.eigh(scaled @ scaled.T)
            kept = variances > 1e-12 * variances[-1]
            variances, vectors = variances[kept], scaled.T @ (vectors[:, kept] / np.sqrt(variances[kept]))

        slopes = vectors * factors[:, None]
        self.directions = np.block([[1.0, -means @ slopes], [np.zeros((len(means), 1)), slopes]])
        self.penalties, self.variances = np.r_[0.0, penalties], np.r_[1.0, np.maximum(variances, 0)]
        self.lengths = np.square(self.directions[1:]).sum(axis=0)

    def with_ridge(self, ridge: Array | float) -> Array:
        """(..., 1 + r) the variances, with each ridge added to all but the intercept's."""
        return np.asarray(self.variances + np.multiply.outer(ridge, np.arange(len(self.variances)) > 0))

    def leverages(self, rows: Problem, ridge: Array | float) -> Array:
        """(..., m) each row's leverage in the regression with each ridge."""
        values = rows.outputs(self.directions.T)
        return np.asarray(1 / self.with_ridge(ridge) @ np.square(values, out=values) * rows.shares)


def robust_start(rows: Problem, axes: Axes) -> Array:
    """Huber's regression, without the rows that have an outlying feature if that fits clearly better.

    Huber's loss bounds the pull of an outlying target, but one outlying feature still flattens its slope.
    """
    start, outlying = huber_regression(rows, axes), outlying_rows(rows)
    if not 0 < rows.mean(outlying) < 0.3:
        return start
    inliers = rows.take(~outlying)
    trimmed = huber_regression(inliers, Axes(inliers))
    with_all, without = (
        weighted_quantile(rows.reach(rows.design @ centre), rows.weights, rows.coverage or 0.7)
        for centre in (start[0], trimmed[0])
    )
    return trimmed if without < 0.95 * with_all else start


def outlying_rows(rows: Problem) -> Mask:
    """(m,) the rows with a cell far from the bulk of its column. The 1 of a rare dummy is not one."""
    some = rows.features[:: 1 + len(rows) // 1_000]
    medians = np.median(some, axis=0)
    usual = np.quantile(np.abs(some - medians), 0.9, axis=0, method="lower")
    return np.asarray((np.abs(rows.features - medians) > _OUTLYING * usual)[:, usual > 0].any(axis=1))


def huber_regression(rows: Problem, axes: Axes) -> Array:
    """A width of 1 around Huber's regression, with a ridge chosen by leave-one-out error.

    Each step is a ridge regression on targets winsorised to within the threshold of the last fit.
    """
    middle, spreads = (rows.lower + rows.upper) / 2, axes.with_ridge(_RIDGES)

    def values(levels: Array) -> Array:
        return rows.outputs(np.atleast_2d(levels) @ axes.directions.T)

    # A row's leave-one-out residual is its residual over 1 - leverage.
    leverages = axes.leverages(rows, _RIDGES)
    inflation = 1 / np.maximum(1 - leverages, 1e-12)
    # With as many features as rows the error is flat in the ridge, and a near tie must not interpolate.
    costs = inflation * rows.shares / np.maximum(1 - (leverages @ rows.shares)[:, None] ** 2, 1e-12) ** 0.25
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
    return np.array([axes.directions @ level, np.eye(1, rows.design.shape[1])[0]])


def _huber_threshold(residuals: Array, weights: Array) -> float:
    """The size of residual that 95% of the rows stay within, unless that itself is an outlier."""
    sizes = np.abs(residuals)
    apart = sizes > 1e-12
    if not apart.any():
        return 0.0
    sizes, weights = sizes[apart], weights[apart]
    return min(weighted_quantile(sizes, weights, 0.95), 5 * weighted_quantile(sizes, weights, 0.5))


def best_constant(rows: Problem) -> Array:
    """Descent misses the best constant on a discrete target, where a width of 2 covers three values."""
    coefficients = np.zeros((2, rows.design.shape[1]))
    coefficients[:, 0] = constant_interval(rows)[0], 1.0
    return coefficients
