"""Kernel ridge regression that learns how much each feature counts. Unlike trees, it is smooth."""

from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from intframe.contract import Array
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.packed import Packed

_RIDGES = np.logspace(2, -6, 9)
_SEARCH, _FINAL = (150, 2_000), (500, 10_000)
"""The most landmarks and training rows, while the scales are being chosen and afterwards."""
_LANDMARK_CELLS = 50_000
_REFINEMENTS, _STRETCHES, _PROJECTIONS = 2, (0.5, 2.0), 25
_BLOCK_ROWS = 512


class Kernel(msgspec.Struct, frozen=True):
    """`intercept + sum weight (1 + r) exp(-r)`, where `r = |scales * (point - landmark)|` (Matern 3/2)."""

    scales: Array
    landmarks: Packed
    weights: Packed
    intercept: float

    def __post_init__(self) -> None:
        if self.scales.ndim != 1 or self.landmarks.array.shape != (*self.weights.shape, len(self.scales)):
            raise ValueError("the landmarks do not match their weights")

    def predict(self, points: Array) -> Array:
        """(m,) the predictions."""
        landmarks, predictions = self.landmarks.array * self.scales, np.empty(len(points))
        for first in range(0, len(points), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            predictions[block] = _matern(points[block] * self.scales, landmarks) @ self.weights.array
        return predictions + self.intercept

    def steepness(self, points: Array) -> Array:
        """(d,) the root mean square of the predictions' slope along each feature."""
        scaled, landmarks = points * self.scales, self.landmarks.array * self.scales
        pulls = np.exp(-_distances(scaled, landmarks)) * self.weights.array
        slopes = (pulls @ landmarks - pulls.sum(axis=1, keepdims=True) * scaled) * self.scales
        return np.asarray(np.sqrt(np.square(slopes).mean(axis=0)))


def fit_kernels(fitting: CrossFitting, lower: Array, upper: Array) -> tuple[Kernel, ...]:
    """Each fold's regression, with the least squared distance to its own row of the (folds, m) ends.

    Features are scaled by the steepness of the last fit for as long as that helps out of fold, which is
    the diagonal form of a recursive feature machine.
    """

    def tried(relevances: list[Array], stretch: float, size: tuple[int, int] = _SEARCH) -> _Trial:
        fitting.report("fitting a kernel regression")
        return _Trial.run(fitting, lower, upper, relevances, stretch, size)

    best = tried([np.ones(fitting.points.shape[1])] * len(lower), 1.0)
    for _ in range(_REFINEMENTS):
        steepness = [
            kernel.steepness(fitting.points[fitting.training_rows(fold, _BLOCK_ROWS)])
            for fold, kernel in enumerate(best.kernels)
        ]
        if not fitting.remaining() or not (trial := tried(steepness, 1.0)).beats(best):
            break
        best = trial
    for stretch in _STRETCHES:
        if fitting.remaining() and (trial := tried(best.relevances, stretch)).beats(best):
            best = trial
    return (tried(best.relevances, best.stretch, _FINAL) if fitting.remaining() else best).kernels


@dataclass(frozen=True, eq=False)
class _Trial:
    """The folds' regressions at the ridge with the least out-of-fold error."""

    relevances: list[Array]
    stretch: float
    kernels: tuple[Kernel, ...]
    error: float

    @classmethod
    def run(
        cls,
        fitting: CrossFitting,
        lower: Array,
        upper: Array,
        relevances: list[Array],
        stretch: float,
        size: tuple[int, int],
    ) -> Self:
        count = min(size[0], max(_LANDMARK_CELLS // fitting.points.shape[1], 50))
        paths, errors = [], np.zeros(len(_RIDGES))
        for fold, held in enumerate(fitting.held_out):
            rows, unseen = fitting.training_rows(fold, size[1]), np.flatnonzero(held)
            unseen = unseen[:: 1 + len(unseen) // size[1]]
            points, ends = fitting.points[rows], np.array([lower[fold], upper[fold]])[:, :, None]
            # The rows are then a root mean square of `stretch` away from their mean.
            spread = np.linalg.norm(points.std(axis=0) * relevances[fold])
            scales = relevances[fold] * (stretch / spread if spread > 1e-9 else 0.0)
            scaled = points * scales
            weights, intercepts = _ridge_path(scaled, scaled[:count], fitting.weights[rows], ends[:, rows])
            predictions = _matern(fitting.points[unseen] * scales, scaled[:count]) @ weights + intercepts
            errors += fitting.weights[unseen] @ np.square(
                predictions - np.clip(predictions, *ends[:, unseen])
            )
            paths.append((scales, Packed.of(points[:count], "<f4"), weights, intercepts))
        ridge = int(np.argmax(errors <= errors.min() * (1 + 1e-6) + 1e-12))
        kernels = tuple(
            Kernel(scales, landmarks, Packed.of(weights[:, ridge], "<f8"), float(intercepts[ridge]))
            for scales, landmarks, weights, intercepts in paths
        )
        return cls(relevances, stretch, kernels, float(errors[ridge]))

    def beats(self, other: Self) -> bool:
        return self.error < other.error * (1 - 1e-6) - 1e-12


def _ridge_path(points: Array, landmarks: Array, weights: Array, ends: Array) -> tuple[Array, Array]:
    """(landmarks, ridges) weights and (ridges,) intercepts, for (2, m, 1) ends.

    For intervals, regression on the nearest point of each is repeated, with Nesterov's momentum.
    """
    from scipy.linalg import eigh

    terms, shares, roots = _matern(points, landmarks), weights / weights.sum(), np.sqrt(weights)[:, None]
    means = shares @ terms
    terms -= means
    terms *= roots
    roughness = _matern(landmarks, landmarks) + 1e-6 * np.eye(len(landmarks))
    sizes, axes = eigh(terms.T @ terms, roughness)
    shrinking = 1 / (np.maximum(sizes, 0)[:, None] + _RIDGES)
    fitted = ahead = np.zeros((len(points), len(_RIDGES)))
    for step in range(1 if np.array_equal(*ends) else _PROJECTIONS):
        targets = np.clip(ahead, *ends)
        levels = shares @ targets
        slopes = axes @ (shrinking * (axes.T @ (terms.T @ (roots * (targets - levels)))))
        before, fitted = fitted, terms @ slopes / roots + levels
        ahead = fitted + step / (step + 3) * (fitted - before)
    return slopes, levels - means @ slopes


def _distances(points: Array, landmarks: Array) -> Array:
    squares = points @ (-2 * landmarks.T)
    squares += np.square(points).sum(axis=1, keepdims=True)
    squares += np.square(landmarks).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _matern(points: Array, landmarks: Array) -> Array:
    distances = _distances(points, landmarks)
    gram: Array = np.exp(-distances)
    gram *= np.add(distances, 1, out=distances)
    return gram
