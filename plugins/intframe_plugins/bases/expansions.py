"""The bases that do not look at the target: the features, their products, and a Gaussian kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from intframe.contract import Array, Basis, BasisContext, Dataset, InputError, option, sample, setting
from intframe_plugins.bases.arrays import Coordinates, Packed, in_blocks, landmarks_among, single

_AUTO_FEATURES = 25
LANDMARKS = 200
_GAMMA = 0.25
"""Over the total variance of the coordinates. Two typical rows then have a kernel of about 0.6."""
_CANDIDATES, _BLOCK_ROWS = 5_000, 4_096


@dataclass(frozen=True, eq=False)
class Linear(Basis):
    """The features themselves."""

    name = "linear"
    learns = False
    identity = True

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> Self:
        return cls()

    def transform(self, features: Array) -> Array:
        return features

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return features


@dataclass(frozen=True, eq=False)
class Pairwise(Basis):
    """The features, then the product `(a - mean a)(b - mean b)` of each pair, squares included.

    Products that add nothing are left out: those with a constant, and those of two columns of two values
    each that never occur in all four combinations, such as a square. Such a product is linear in its columns
    on the training rows, and may be constant but for rounding.

    Centring keeps the fit well conditioned and the penalty independent of each feature's origin. Users see
    the coefficients of the plain products `a*b`.
    """

    name = "pairwise"
    learns = False

    means: Array
    pairs: tuple[tuple[int, int], ...]

    @classmethod
    def offer(cls, rows: Dataset) -> int | None:
        count = len(rows.names)
        return count * (count + 3) // 2 if count < _AUTO_FEATURES else None

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> Self:
        features = rows.features
        least, greatest = features.min(axis=0), features.max(axis=0)
        varies, is_high = least < greatest, features == greatest
        binary = np.flatnonzero((is_high | (features == least)).all(axis=0) & varies)
        others = int(varies.sum()) - len(binary)
        cls.check_size(len(rows), len(rows.names) + others * (others + 1) // 2 + others * len(binary))
        useful = np.triu(np.outer(varies, varies))
        high = is_high[:, binary].astype(float)
        both, each = high.T @ high, high.sum(axis=0)
        combinations = [both, each - both, each[:, None] - both, len(rows) - each - each[:, None] + both]
        useful[np.ix_(binary, binary)] &= np.all(combinations, axis=0)
        cls.check_size(len(rows), len(rows.names) + int(useful.sum()))

        pairs = tuple((first, second) for first, second in np.argwhere(useful).tolist())
        return cls(np.average(features, axis=0, weights=rows.weights), pairs)

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return [*features, *(f"{features[first]}*{features[second]}" for first, second in self.pairs)]

    def as_named(self, coefficients: Array) -> Array:
        named = coefficients.copy()
        for column, (first, second) in enumerate(self.pairs, 1 + len(self.means)):
            named[:, 0] += coefficients[:, column] * self.means[first] * self.means[second]
            named[:, 1 + first] -= coefficients[:, column] * self.means[second]
            named[:, 1 + second] -= coefficients[:, column] * self.means[first]
        return named

    def transform(self, features: Array) -> Array:
        centred, count = np.asfortranarray(features - self.means), len(self.means)
        terms = np.empty((len(features), count + len(self.pairs)), order="F")
        terms[:, :count] = features
        for column, (first, second) in enumerate(self.pairs, count):
            np.multiply(centred[:, first], centred[:, second], out=terms[:, column])
        return terms


@dataclass(frozen=True, eq=False)
class Rbf(Basis):
    """The features, then `exp(-gamma |point - landmark|^2)` for each landmark, times `whitening` (Nystroem).

    The whitening makes a ridge on these terms that of kernel ridge regression. It is symmetric, so the terms
    vary about equally, and standardising them afterwards changes little.
    """

    name = "rbf"
    remark = "The terms rbfN are mixtures of the closeness to some points among the training rows."

    @dataclass(frozen=True)
    class Options:
        landmarks: int = option(LANDMARKS, "the most landmarks, each of which is a term", low=1, high=2_000)

    coordinates: Coordinates
    gamma: float
    landmarks: Packed
    whitening: Packed

    def __post_init__(self) -> None:
        if self.gamma <= 0 or self.whitening.array.shape != (len(self.landmarks.array),) * 2:
            raise ValueError("the kernel does not match its landmarks")

    @classmethod
    def offer(cls, rows: Dataset) -> int:
        return len(rows.names) + LANDMARKS

    @classmethod
    def fit(cls, rows: Dataset, context: BasisContext) -> Self:
        if not rows.names:
            raise InputError(f"The rbf basis needs a feature. Use {setting('basis', 'linear')}.")
        count = (context.options or cls.Options()).landmarks
        cls.check_size(len(rows), len(rows.names) + min(count, len(rows)))
        context.report("making the rbf terms")
        coordinates, some = Coordinates.learn(rows), rows.take(sample(len(rows), _CANDIDATES, context.seed))
        points = coordinates.of(some.features)
        centred = points - np.average(points, axis=0, weights=some.weights)
        variance = some.mean(np.square(centred).sum(axis=1))
        gamma = _GAMMA / max(variance, 1e-6)
        landmarks = single(landmarks_among(points, count, context.seed))
        # With few features, the terms of those that a pivoted Cholesky leaves out are rounding noise.
        _, order, rank, _ = scipy.linalg.lapack.dpstrf(_kernel(landmarks, landmarks, gamma), tol=1e-8)
        landmarks = landmarks[np.sort(order[:rank] - 1)]
        sizes, directions = np.linalg.eigh(_kernel(landmarks, landmarks, gamma))
        whitening = directions / np.sqrt(np.maximum(sizes, 1e-12)) @ directions.T
        return cls(coordinates, gamma, Packed.of(landmarks, "<f4"), Packed.of(whitening))

    def term_names(self, features: Sequence[str]) -> Sequence[str]:
        return [*features, *(f"rbf{j + 1}" for j in range(len(self.landmarks.array)))]

    def transform(self, features: Array) -> Array:
        def terms(block: Array) -> Array:
            kernel = _kernel(self.coordinates.of(block), self.landmarks.array, self.gamma)
            return np.hstack([block, kernel @ self.whitening.array])

        return in_blocks(terms, features, _BLOCK_ROWS)


def _kernel(points: Array, landmarks: Array, gamma: float) -> Array:
    return np.asarray(np.exp(-gamma * scipy.spatial.distance.cdist(points, landmarks, "sqeuclidean")))
