"""The learners for smooth targets, which trees need many rows to follow.

They are ridge regression on the features for a line, and on a kernel for a curve; and a small neural network,
for interactions of many features. Each takes points or intervals.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import scipy
from numpy.typing import NDArray

from intframe.contract import Array, Indices
from intframe_plugins.bases.arrays import Packed, bounded, in_blocks, landmarks_among, single
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets

_LINE_RIDGES = 10.0 ** np.array([0.5, 0, -0.5, -1, -1.5, -2, -3, -4, -6])
"""For standardised features and a mean loss."""
_MOST_CELLS, _IMPUTATIONS = 2_000_000, 40
_FEW_TERMS = 200
"""With more terms, two folds choose the ridge."""
_KERNEL_ROWS = 10_000
_KERNEL_RIDGES = np.array([25, 5, 1, 0.2])
"""Times the noise variance, which a sample gives only roughly: not at all for censored or related rows."""
_SCALE_PRIOR = 1.5
"""The prior standard deviation of each log length scale around their mean."""
MOST_STEPS = 1_500
_HIDDEN, _BATCH, _EPOCHS, _RATE, _DECAY = (64, 64), 96, 60, 0.025, 0.05


def best_ridge(
    fitting: CrossFitting, rows: Indices, terms: Array, targets: Targets, start: Array, ridges: Array
) -> tuple[Array, Array, float]:
    """Each fit's slopes and intercept at the ridge of least out-of-fold error, and that error.

    `terms` are those of the `rows`, and the `ridges` fall. For intervals it imputes and regresses in turn,
    from the (fits, m) predictions `start`, with Nesterov's momentum.
    """
    targets, training, means = targets.take(rows), fitting.training[:, rows], terms.mean(axis=0)
    weights, design = fitting.weights[rows], np.column_stack([terms - means, np.ones(len(rows))])
    # A fit's Gram matrix is that of all the rows less its fold's.
    held = [(part := design[~own] * np.sqrt(weights[~own, None])).T @ part for own in training]
    whole, penalised = np.sum(held, axis=0), np.append(np.ones(len(means)), 1e-9)

    def regress(ridge: float, fits: Sequence[int]) -> Array:
        penalty = np.diag(ridge * penalised + 1e-12 * np.diag(whole))
        factors = [scipy.linalg.cho_factor(whole - held[fit] + penalty, check_finite=False) for fit in fits]
        fitted = ahead = start[fits][:, rows]
        for step in range(1 if targets.are_points else _IMPUTATIONS):
            moments = (targets.imputed(ahead) * weights * training[fits]) @ design
            pairs = zip(factors, moments, strict=True)
            coefficients = np.array([scipy.linalg.cho_solve(*pair, check_finite=False) for pair in pairs])
            before, fitted = fitted, coefficients @ design.T
            ahead = fitted + step / (step + 3) * (fitted - before)
            if not fitting.context.remaining():
                break
        return coefficients

    judges = list(range(len(training) - 1))[: None if len(means) <= _FEW_TERMS else 2]
    least, best = np.inf, ridges[0]
    for ridge in ridges:
        errors = np.square(targets.excess(regress(ridge, judges) @ design.T))
        error = float(np.sum(errors * weights * ~training[judges]))
        if error > 1.02 * least or not fitting.context.remaining():
            break
        if error < least * (1 - 1e-6):
            least, best = error, ridge
    coefficients = regress(best, list(range(len(training))))
    return coefficients[:, :-1], coefficients[:, -1] - coefficients[:, :-1] @ means, least


class Line(msgspec.Struct, frozen=True):
    """`intercept + slopes . x`, where x is the coordinates, or if `straight`, the scaled features."""

    slopes: Packed
    intercept: float
    straight: bool

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        return np.asarray(_features(points, self.straight) @ self.slopes.array + self.intercept)


def fit_line(fitting: CrossFitting, targets: Targets, start: Array) -> tuple[Line, Array]:
    """The regression that does best out of fold, and its (m,) out-of-fold predictions."""
    rows, found = fitting.sample(max(_MOST_CELLS // fitting.points.shape[1], 2_000)), []
    ridges = _LINE_RIDGES * len(rows)
    for straight in (True, False):
        features = _features(fitting.points, straight)
        scales = np.maximum(features[rows].std(axis=0), 0.3)
        slopes, intercepts, error = best_ridge(fitting, rows, features[rows] / scales, targets, start, ridges)
        line = Line(Packed.of(slopes[-1] / scales), float(intercepts[-1]), straight)
        found.append((error, line, fitting.out_of_fold((slopes / scales) @ features.T + intercepts[:, None])))
    return (found[1] if found[1][0] < found[0][0] * (1 - 1e-6) else found[0])[1:]


def _features(points: Array, straight: bool) -> Array:
    return np.sinh(bounded(points)) if straight else bounded(points)


class Effort(NamedTuple):
    """The number of landmarks, and the rows and evaluations that the search for the length scales gets."""

    landmarks: int
    rows: int
    evaluations: int


class Kernel(msgspec.Struct, frozen=True):
    """`intercept + slopes . point + sum weight (1 + r) exp(-r)`, with `r = |scales (point - landmark)|`.

    `columns` are the coordinates that it takes. None takes them all.
    """

    scales: Array
    landmarks: Packed
    weights: Packed
    intercept: float
    slopes: Packed | None = None
    columns: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.scales.ndim != 1 or self.landmarks.array.shape != (*self.weights.shape, len(self.scales)):
            raise ValueError("the landmarks do not match their weights")

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        points = points if self.columns is None else points[:, self.columns]
        sums = _sums(points * self.scales, self.landmarks.array * self.scales, self.weights.array)
        return sums + self.intercept + (bounded(points) @ self.slopes.array if self.slopes else 0)


def fit_kernel(
    fitting: CrossFitting, targets: Targets, start: Array, columns: Indices, effort: Effort, fit: int
) -> tuple[Kernel, Array]:
    """A Gaussian process on these coordinates, by Nystroem's approximation, and its out-of-fold predictions.

    `start` is (fits, m) first predictions, from which intervals are imputed. Each coordinate has a length
    scale, which is learned on the training rows of one `fit`.
    """
    context, rows, points = fitting.context, fitting.sample(_KERNEL_ROWS), fitting.points[:, columns]
    context.report("fitting a kernel regression")
    some, imputed = rows[fitting.training[fit, rows]][: effort.rows], targets.imputed(start[fit])
    scales, trend, noise = _hyperparameters(
        points[some], imputed[some], fitting.weights[some], effort.evaluations, context.remaining
    )
    count = effort.landmarks if context.remaining() > 0.5 else min(effort.landmarks, 100)
    landmarks = single(landmarks_among(points[rows], count, context.seed, scales))
    scaled, linear = landmarks * scales, bounded(points)

    # With K = L L' among the landmarks, ridge regression on k(x) L^-T is the process's posterior mean.
    root = scipy.linalg.cholesky(_matern(scaled, scaled)[0] + 1e-6 * np.eye(len(scaled)), lower=True)
    across = _matern(points[rows] * scales, scaled)[0].T
    curved = scipy.linalg.solve_triangular(root, across, lower=True, overwrite_b=True)
    terms = np.column_stack([curved.T, linear[rows] * trend])
    slopes, intercepts, _ = best_ridge(fitting, rows, terms, targets, start, noise * _KERNEL_RIDGES)
    duals = scipy.linalg.solve_triangular(root.T, slopes[:, : len(root)].T)
    slopes = slopes[:, len(root) :] * trend
    fitted = _sums(points * scales, scaled, duals) + linear @ slopes.T + intercepts
    stored = Packed.of(landmarks, "<f4"), Packed.of(duals[:, -1]), float(intercepts[-1])
    kernel = Kernel(scales, *stored, Packed.of(slopes[-1]), tuple(columns.tolist()))
    return kernel, fitting.out_of_fold(fitted.T)


def _sums(points: Array, landmarks: Array, weights: Array) -> Array:
    """The kernel of each point and the landmarks, times the weights."""
    return in_blocks(lambda block: _matern(block, landmarks)[0] @ weights, points, 64)


def _hyperparameters(
    points: Array, target: Array, weights: Array, evaluations: int, remaining: Callable[[], float]
) -> tuple[Array, Array, float]:
    """The inverse length scales, the scales of the linear trend, and the noise variance.

    They maximise the marginal likelihood (Rasmussen and Williams, section 5.4), with the signal's variance
    profiled out.
    """
    count, features = points.shape
    usual = 1 / (np.maximum(points.std(axis=0), 0.3) * np.sqrt(features))
    centred, target = (points - points.mean(axis=0)) * usual, target - np.average(target, weights=weights)
    linear = centred @ centred.T

    def deviance(logs: Array) -> tuple[float, Array]:
        if not remaining():
            return 0.0, np.zeros_like(logs)  # stationary, so the search ends
        (noise, trend), scaled = np.exp(logs[:2]), centred * np.exp(logs[2:])
        covariance, decay = _matern(scaled, scaled)
        covariance += trend * linear
        root = scipy.linalg.lapack.dpotrf(covariance + 1 + np.diag(noise / weights), lower=True)[0]
        inverse = scipy.linalg.lapack.dpotri(root, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        dual, spread = inverse @ target, (logs[2:] - logs[2:].mean()) / _SCALE_PRIOR
        fit = target @ dual + 1e-12
        # The derivative along any change dK is <by_covariance, dK> / 2.
        by_covariance = inverse - np.outer(dual, dual * (count / fit))
        decay *= by_covariance
        by_scales = (scaled * (decay @ scaled)).sum(axis=0) - decay.sum(axis=1) @ np.square(scaled)
        by_noise = np.diag(by_covariance) @ (noise / weights)
        by_trend = trend * np.vdot(by_covariance, linear)
        value = count / 2 * np.log(fit) + np.log(np.diag(root)).sum() + spread @ spread / 2
        return value / count, np.r_[by_noise / 2, by_trend / 2, by_scales + spread / _SCALE_PRIOR] / count

    start, bounds = np.r_[-2.0, np.zeros(features + 1)], [(-11, 6), (-6, 5), *[(-6, 4)] * features]
    options = {"maxfun": evaluations, "ftol": 1e-4}
    logs = scipy.optimize.minimize(deviance, start, jac=True, bounds=bounds, options=options).x
    return usual * np.exp(logs[2:]), usual * np.exp(logs[1] / 2), float(np.exp(logs[0]))


def _matern(points: Array, landmarks: Array) -> tuple[Array, Array]:
    """The Matern 3/2 kernel `(1 + r) exp(-r)` of each pair, and `exp(-r)`."""
    distances = points @ (-2 * landmarks.T)
    distances += np.square(points).sum(axis=1, keepdims=True)
    distances += np.square(landmarks).sum(axis=1)
    decay = np.exp(-np.sqrt(np.maximum(distances, 0, out=distances), out=distances))
    distances += 1
    return np.multiply(distances, decay, out=distances), decay


class Network(msgspec.Struct, frozen=True):
    """A perceptron with SiLU activations. Each layer is a matrix whose last row is the bias."""

    layers: tuple[Packed, ...]

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        layers = [layer.array.astype(float) for layer in self.layers]
        return in_blocks(lambda block: _forward(layers, bounded(block))[0], points, 512)


def fit_networks(fitting: CrossFitting, targets: Targets) -> tuple[tuple[Network, ...], Array]:
    """One network for each fold, and the out-of-fold predictions. A mean of networks errs less than one.

    They are trained together, as a stack of matrices, by AdamW with a rate that falls to 0.
    """
    fitting.context.report("training neural networks")
    rng, training = np.random.default_rng(fitting.context.seed), fitting.training[:-1]
    points = bounded(fitting.points).astype(np.float32)
    sizes = pairwise((points.shape[1], *_HIDDEN, 1))
    layers = [(rng.standard_normal((len(training), a + 1, b)) / a**0.5).astype(np.float32) for a, b in sizes]
    layers[-1][:] = 0
    firsts, seconds = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    steps = min(_EPOCHS * len(points) // _BATCH + 100, MOST_STEPS)
    batches = np.stack([rng.choice(np.flatnonzero(own), (steps, _BATCH)) for own in training], axis=1)
    for step, batch in enumerate(batches, 1):
        if not fitting.context.remaining():
            break
        predictions, inputs, sigmoids = _forward(layers, points[batch])
        errors = fitting.weights[batch] * (predictions - targets.take(batch).imputed(predictions))
        gradients = _backward(layers, inputs, sigmoids, errors)
        rate = _RATE * min(step / 20, 1 - step / steps)
        for layer, gradient, first, second in zip(layers, gradients, firsts, seconds, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.02 * (np.square(gradient) - second)
            layer -= rate * (first / (np.sqrt(second / (1 - 0.98**step)) + 1e-6) + _DECAY * layer)
    networks = tuple(Network(tuple(Packed.of(x, "<f4") for x in own)) for own in zip(*layers, strict=True))
    return networks, fitting.out_of_fold(np.array([network.predict(fitting.points) for network in networks]))


def _forward(layers: Sequence[NDArray[Any]], points: NDArray[Any]) -> tuple[Array, list[Array], list[Array]]:
    """The predictions, each layer's input, and the sigmoid within each activation."""
    inputs, sigmoids = [points], []
    for layer in layers[:-1]:
        sums = inputs[-1] @ layer[..., :-1, :] + layer[..., -1:, :]
        sigmoids.append(0.5 + 0.5 * np.tanh(0.5 * sums))
        inputs.append(sums * sigmoids[-1])
    return (inputs[-1] @ layers[-1][..., :-1, :] + layers[-1][..., -1:, :])[..., 0], inputs, sigmoids


def _backward(
    layers: Sequence[Any], inputs: list[Array], sigmoids: list[Array], errors: Array
) -> list[Array]:
    """The gradient of each layer."""
    errors, gradients = errors[..., None].astype(inputs[0].dtype), list[Array]()
    for layer, given, sigmoid in zip(layers[::-1], inputs[::-1], [*sigmoids[::-1], None], strict=True):
        gradients.insert(0, np.concatenate([given.mT @ errors, errors.sum(axis=1, keepdims=True)], axis=1))
        if sigmoid is not None:
            errors = (errors @ layer[:, :-1].mT) * (sigmoid + given * (1 - sigmoid))
    return gradients
