"""The features themselves, and the features with their products as in the first paper's experiment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset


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


_AUTO_FEATURES = 25


@dataclass(frozen=True, eq=False)
class Pairwise(Basis):
    """The features, then the product `(a - mean a)(b - mean b)` of each pair, squares included.

    Products that add nothing are left out: those with a constant, the square of a 0/1 column, and those
    of two 0/1 columns that are never 1 together. Centring keeps the fit well conditioned and the penalty
    independent of each feature's origin. Users see the coefficients of the plain products `a*b`.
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
        varies = features.min(axis=0) < features.max(axis=0)
        binary = np.flatnonzero(((features == 0) | (features == 1)).all(axis=0) & varies)
        others = int(varies.sum()) - len(binary)
        cls.check_size(len(rows), len(rows.names) + others * (others + 1) // 2 + others * len(binary))
        useful = np.triu(np.outer(varies, varies))
        indicators = features[:, binary]
        useful[np.ix_(binary, binary)] &= (indicators.T @ indicators > 0) & ~np.eye(len(binary), dtype=bool)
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
