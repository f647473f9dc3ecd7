"""A Gaussian kernel, approximated from a sample of the rows (Nystroem)."""

from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.data.bases.base import Basis, Guide, check_size, with_terms
from intframe.data.dataset import Dataset
from intframe.data.scaling import feature_scale

LANDMARKS = 200


class Rbf(Basis, frozen=True):
    """The features, then `exp(-gamma |z - landmark|^2)` for standardised features z and each landmark.

    Nystroem's whitening is left out: the terms are standardised afterwards, and whitening first would give
    the roughest directions the same prior weight as the smoothest.
    """

    means: Array
    factors: Array
    landmarks: Array
    gamma: float

    @classmethod
    def learn(cls, rows: Dataset, guide: Guide) -> tuple[Self, Dataset]:
        from sklearn.kernel_approximation import Nystroem

        count = min(LANDMARKS, len(rows))
        check_size("rbf", len(rows), len(rows.names) + count)
        means, deviations = feature_scale(rows)
        gamma = 0.5 / max(int(np.isfinite(deviations).sum()), 1)
        kernel = Nystroem(gamma=gamma, n_components=count, random_state=guide.seed)
        basis = cls(
            means, 1 / deviations, kernel.fit((rows.features - means) / deviations).components_, gamma
        )
        names = [*rows.names, *(f"rbf{j + 1}" for j in range(count))]
        return basis, with_terms(rows, basis.expand(rows.features), names)

    def expand(self, features: Array) -> Array:
        from scipy.spatial.distance import cdist

        distances = cdist((features - self.means) * self.factors, self.landmarks, "sqeuclidean")
        return np.hstack([features, np.exp(-self.gamma * distances)])
