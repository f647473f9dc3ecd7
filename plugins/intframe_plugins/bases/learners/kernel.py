"""Gaussian process regression that learns a length scale for each feature. Unlike trees, it is smooth."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.coordinates import bounded
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.ridge import best_of_paths, ridge_path
from intframe_plugins.bases.learners.targets import Targets
from intframe_plugins.bases.packed import Packed

LIKELIHOOD_ROWS, EVALUATIONS = 300, 20
_LANDMARKS, _LANDMARK_CELLS, _MOST_ROWS, _BLOCK_ROWS = 800, 100_000, 8_000, 512
_RIDGES = np.array([25, 5, 1, 0.2])
"""Times the noise variance, which a sample gives only roughly: not at all for censored or related rows."""
_SCALE_PRIOR = 1.5
"""The prior standard deviation of each log length scale around their mean."""
_IMPUTATIONS = 25


class Kernel(msgspec.Struct, frozen=True):
    """`intercept + slopes . point + sum weight (1 + r) exp(-r)`, with `r = |scales (point - landmark)|`."""

    scales: Array
    landmarks: Packed
    weights: Packed
    intercept: float
    slopes: Packed | None = None

    def __post_init__(self) -> None:
        if self.scales.ndim != 1 or self.landmarks.array.shape != (*self.weights.shape, len(self.scales)):
            raise ValueError("the landmarks do not match their weights")

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        landmarks, predictions = self.landmarks.array * self.scales, np.empty(len(points))
        for first in range(0, len(points), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            predictions[block] = _matern(points[block] * self.scales, landmarks)[0] @ self.weights.array
        return predictions + self.intercept + (bounded(points) @ self.slopes.array if self.slopes else 0)


def fit_kernels(fitting: CrossFitting, targets: Sequence[Targets], pilot: Array) -> tuple[Kernel, ...]:
    """Each fold's regression on its own targets, at the ridge with the least out-of-fold error.

    `pilot` is (folds, m) first predictions, from which intervals are imputed.
    """
    paths = fitting.each_fold(
        lambda part, fold: _path(part, fold, targets[fold], pilot[fold]), "kernel regression"
    )
    return best_of_paths(paths)


def _path(fitting: CrossFitting, fold: int, targets: Targets, pilot: Array) -> tuple[list[Kernel], Array]:
    """A fold's regression at each ridge, by Nystroem's approximation, and their held-out errors."""
    from scipy.linalg import cholesky, solve_triangular

    rows = fitting.training_rows(fold, _MOST_ROWS)
    points, weights, own = fitting.points[rows], fitting.weights[rows], targets.take(rows)
    imputed, some = own.imputed(pilot[rows]), slice(LIKELIHOOD_ROWS)
    scales, trend, noise = _hyperparameters(
        points[some], imputed[some], weights[some], fitting.context.remaining
    )
    # Intervals take many passes over the terms, and so get fewer landmarks. So does a fit short of time.
    most = min(_LANDMARKS if own.are_points else _LANDMARKS // 3, _LANDMARK_CELLS // len(scales))
    landmarks = points[: max(most, 50) if fitting.context.remaining() > 0.5 else 100]
    linear = bounded(landmarks) * trend**2

    def covariance(others: Array) -> Array:
        return np.asarray(_matern(others * scales, landmarks * scales)[0] + bounded(others) @ linear.T)

    # With K = L L' among the landmarks, ridge regression on k(x) L^-T is the process's posterior mean.
    root = cholesky(covariance(landmarks) + 1e-7 * np.eye(len(landmarks)), lower=True)
    terms = solve_triangular(root, covariance(points).T, lower=True, check_finite=False).T
    slopes, intercepts = ridge_path(
        terms, weights, own, noise * _RIDGES, pilot[rows], _IMPUTATIONS, fitting.context.remaining
    )
    duals = solve_triangular(root.T, slopes.T).T
    held = np.flatnonzero(fitting.held_out[fold])[:_MOST_ROWS]
    predictions = duals @ covariance(fitting.points[held]).T + intercepts[:, None]
    errors = np.square(targets.take(held).excess(predictions)) @ fitting.weights[held]
    stored = Packed.of(landmarks, "<f4")
    return [
        Kernel(scales, stored, Packed.of(dual, "<f8"), float(intercept), Packed.of(dual @ linear, "<f8"))
        for dual, intercept in zip(duals, intercepts, strict=True)
    ], errors


def _hyperparameters(
    points: Array, target: Array, weights: Array, remaining: Callable[[], float]
) -> tuple[Array, Array, float]:
    """The inverse length scales, the scales of the linear trend, and the noise variance.

    They maximise the marginal likelihood (Rasmussen and Williams, section 5.4), with the signal's variance
    profiled out.
    """
    from scipy.linalg import lapack
    from scipy.optimize import minimize

    count, features = points.shape
    usual = 1 / (np.maximum(points.std(axis=0), 0.3) * np.sqrt(features))
    centred, target = (points - points.mean(axis=0)) * usual, target - np.average(target, weights=weights)
    linear, identity = centred @ centred.T, np.eye(count)

    def deviance(logs: Array) -> tuple[float, Array]:
        if not remaining():
            return 0.0, np.zeros_like(logs)  # stationary, so the search ends
        (noise, trend), scaled = np.exp(logs[:2]), centred * np.exp(logs[2:])
        covariance, decay = _matern(scaled, scaled)
        root = lapack.dpotrf(covariance + trend * linear + 1 + identity * (noise / weights), lower=True)[0]
        inverse = lapack.dpotri(root, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        dual, spread = inverse @ target, (logs[2:] - logs[2:].mean()) / _SCALE_PRIOR
        fit = target @ dual + 1e-12
        # The derivative along any change dK is <by_covariance, dK> / 2.
        by_covariance = inverse - np.outer(dual, dual * (count / fit))
        decay *= by_covariance
        by_scales = (scaled * (decay @ scaled)).sum(axis=0) - decay.sum(axis=1) @ np.square(scaled)
        by_noise, by_trend = (
            np.diag(by_covariance) @ (noise / weights),
            trend * np.vdot(by_covariance, linear),
        )
        value = count / 2 * np.log(fit) + np.log(np.diag(root)).sum() + spread @ spread / 2
        return value / count, np.r_[by_noise / 2, by_trend / 2, by_scales + spread / _SCALE_PRIOR] / count

    start, bounds = np.r_[-2.0, np.zeros(features + 1)], [(-11, 6), (-6, 5), *[(-6, 4)] * features]
    options = {"maxfun": EVALUATIONS, "ftol": 1e-4}
    logs = minimize(deviance, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return usual * np.exp(logs[2:]), usual * np.exp(logs[1] / 2), float(np.exp(logs[0]))


def _matern(points: Array, landmarks: Array) -> tuple[Array, Array]:
    """The Matern 3/2 kernel `(1 + r) exp(-r)` of each pair, and `exp(-r)`."""
    distances = points @ (-2 * landmarks.T)
    distances += np.square(points).sum(axis=1, keepdims=True)
    distances += np.square(landmarks).sum(axis=1)
    decay = np.exp(-np.sqrt(np.maximum(distances, 0, out=distances), out=distances))
    distances += 1
    return np.multiply(distances, decay, out=distances), decay
