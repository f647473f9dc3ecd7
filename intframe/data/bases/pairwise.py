"""The features and their products, as in the first paper's experiment."""

from typing import ClassVar, Self

import numpy as np

from intframe.contract import Array
from intframe.data.bases.base import Basis, Guide, check_size, with_terms
from intframe.data.dataset import Dataset


class Pairwise(Basis, frozen=True):
    """The features, then the product `(a - mean a)(b - mean b)` of each pair, squares included.

    Products that add nothing are left out: those with a constant, the square of a 0/1 column, and those
    of two 0/1 columns that are never 1 together.
    """

    learns: ClassVar[bool] = False

    means: Array
    pairs: tuple[tuple[int, int], ...]

    @classmethod
    def learn(cls, rows: Dataset, guide: Guide) -> tuple[Self, Dataset]:
        features = rows.features
        varies = features.min(axis=0) < features.max(axis=0)
        binary = np.flatnonzero(((features == 0) | (features == 1)).all(axis=0) & varies)
        others = int(varies.sum()) - len(binary)
        check_size("pairwise", len(rows), len(rows.names) + others * (others + 1) // 2 + others * len(binary))
        useful = np.triu(np.outer(varies, varies))
        indicators = features[:, binary]
        useful[np.ix_(binary, binary)] &= (indicators.T @ indicators > 0) & ~np.eye(len(binary), dtype=bool)
        check_size("pairwise", len(rows), len(rows.names) + int(useful.sum()))

        pairs = tuple((first, second) for first, second in np.argwhere(useful).tolist())
        basis = cls(np.average(features, axis=0, weights=rows.weights), pairs)
        names = [*rows.names, *(f"{rows.names[first]}*{rows.names[second]}" for first, second in pairs)]
        return basis, with_terms(rows, basis.expand(features), names)

    def expand(self, features: Array) -> Array:
        centred, count = np.asfortranarray(features - self.means), len(self.means)
        terms = np.empty((len(features), count + len(self.pairs)), order="F")
        terms[:, :count] = features
        for column, (first, second) in enumerate(self.pairs, count):
            np.multiply(centred[:, first], centred[:, second], out=terms[:, column])
        return terms
