"""Where the descent starts: the features' principal axes, and a robust ridge regression along them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Mask, Problem, constant_interval, weighted_quantile

_BLOCK_ROWS = 1_000
"""Moments are summed in blocks, which saves memory and lets Ctrl-C interrupt."""

_RIDGES = np.logspace(2, -10, 25)
_ROUNDS, _STEPS = 8, 3
_BLOCK_CELLS = 2**20
_OUTLYING = 8
"""A cell is outlying beyond this many standard deviations of the bulk of its column."""


@dataclass(frozen=True, eq=False)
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
    """

    penalties: Array
    directions: Array
    variances: Array

    @classmethod
    def learn(cls, rows: Problem) -> Self:
        """The axes of these rows. There are no more of them than rows and constraints."""
        means = rows.shares @ rows.features
        scaled = rows.features - means
        blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(rows), _BLOCK_ROWS)]
        variances, fourth = np.zeros((2, len(means)))
        for block in blocks:
            squares = np.square(scaled[block])
            variances += rows.shares[block] @ squares
            fourth += rows.shares[block] @ np.square(squares)
        varies = variances > np.square(1e-13 * means)
        variances[~varies] = 1.0
        kurtosis = fourth / variances**2
        penalties = variances * np.maximum(kurtosis / 3, 1) ** 0.8
        factors = varies / np.sqrt(penalties)
        scaled *= factors
        scaled *= np.sqrt(rows.shares)[:, None]

        if len(scaled) < len(means):
            variances, vectors = _eigen_by_rows(scaled, _normals(rows, means) * factors)
        else:
            gram = np.asarray(sum(scaled[block].T @ scaled[block] for block in blocks))
            # Copies of a column share one slope and one ridge, so that a copy changes nothing.
            copies = (gram**2 >= (1 - 1e-10) * np.outer(gram.diagonal(), gram.diagonal()))[varies].sum(axis=0)
            copies = np.maximum(copies, 1)
            penalties, factors = penalties * copies, factors / np.sqrt(copies)
            variances, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(copies, copies)))

        directions = np.zeros((1 + len(means), 1 + len(variances)))
        directions[1:, 1:] = vectors * factors[:, None]
        directions[0] = np.r_[1.0, -means @ directions[1:, 1:]]
        return cls(np.r_[0.0, penalties], directions, np.r_[1.0, np.maximum(variances, 0)])

    @property
    def lengths(self) -> Array:
        """(1 + r,) the sum of each direction's squared slopes, which is what l2 charges for."""
        return np.asarray(np.square(self.directions[1:]).sum(axis=0))

    def with_ridge(self, ridge: Array | float) -> Array:
        """(..., 1 + r) the variances, with each ridge added to all but the intercept's."""
        return np.asarray(self.variances + np.multiply.outer(ridge, np.arange(len(self.variances)) > 0))


def _eigen_by_rows(scaled: Array, normals: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors of Z'Z from those of the smaller ZZ', for more features than rows."""
    # The constraints enter as rows of little weight, so that the axes span the moves that they may ask for.
    scaled = np.vstack([scaled, 1e-3 * normals])
    variances, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = variances > 1e-12 * variances[-1]
    return variances[kept], scaled.T @ (vectors[:, kept] / np.sqrt(variances[kept]))


def _normals(rows: Problem, means: Array) -> Array:
    """(2 k, d) the constraints' weights on each output's slopes, for features centred at `means`."""
    if rows.constraints is None:
        return np.empty((0, len(means)))
    matrix = np.concatenate(rows.constraints.matrix)
    return np.asarray(matrix[:, 1:] - matrix[:, :1] * means)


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
    """Huber's regression, without the rows that have an outlying feature if that fits clearly better.

    Huber's loss bounds the pull of an outlying target, but one outlying feature still flattens its slope.
    """
    start, outlying = huber_regression(rows, axes), outlying_rows(rows)
    if not 0 < rows.mean(outlying) < 0.3:
        return start
    inliers = rows.take(~outlying)
    trimmed = huber_regression(inliers, Axes.learn(inliers))
    with_all, without = (
        weighted_quantile(rows.reach(rows.design @ one.coefficients[0]), rows.weights, rows.coverage or 0.7)
        for one in (start, trimmed)
    )
    return trimmed if without < 0.95 * with_all else start


def outlying_rows(rows: Problem) -> Mask:
    """(m,) the rows with a cell far from the bulk of its column. The 1 of a rare dummy is not one."""
    step, outlying = 1 + _BLOCK_CELLS // len(rows), np.zeros(len(rows), bool)
    features = rows.features
    numeric = np.flatnonzero(
        ((features.min(axis=0) < features) & (features < features.max(axis=0))).any(axis=0)
    )
    for first in range(0, len(numeric), step):
        outlying |= _outlying_in(features[:, numeric[first : first + step]], rows.shares)
    return outlying


def _outlying_in(features: Array, shares: Array) -> Mask:
    bulk, outlying = np.ones(features.shape, bool), np.zeros(len(features), bool)
    # Each round clips at three standard deviations, since one outlying cell can hide a smaller one.
    for turn in range(4):
        total = shares @ bulk
        means = shares @ (features * bulk) / total
        squares = np.square(features - means)
        variances = shares @ (squares * bulk) / total
        varies = variances > np.square(1e-13 * means)
        if turn:
            outlying |= ((squares > _OUTLYING**2 * variances) & ~bulk)[:, varies].any(axis=1)
        clipped = (squares > 9 * variances) & bulk
        # Only columns whose far cells hold much of the variance can flatten a slope.
        suspect = varies & (shares @ (squares * clipped) > 0.3 * variances)
        if not suspect.any():
            break
        features, bulk = features[:, suspect], (bulk & ~clipped)[:, suspect]
    return outlying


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
    """Descent misses the best constant on a discrete target, where a width of 2 covers three values."""
    coefficients = np.zeros((2, rows.design.shape[1]))
    coefficients[:, 0] = constant_interval(rows)[0], 1.0
    return coefficients
