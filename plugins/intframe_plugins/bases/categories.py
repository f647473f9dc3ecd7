"""Categories with many levels, as one number each."""

from typing import Self

import msgspec
import numpy as np

from intframe.contract import Array, Indices
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.learners.cross_fitting import CrossFitting
from intframe_plugins.bases.learners.trees import MIN_LEAF_ROWS

MOST_DUMMIES = 4
"""A category with more levels than this is encoded."""


class Category(msgspec.Struct, frozen=True):
    """The effect of each of a category's levels on the target.

    Attributes
    ----------
    first
        The position of its first 0/1 feature.
    effects
        Each level's mean target, shrunk towards 0; and last 0, for a row with none of the levels. A level
        of fewer than five rows has none.
    """

    first: int
    effects: Array

    @classmethod
    def learn(
        cls, features: Array, block: tuple[int, int], target: Array, fitting: CrossFitting
    ) -> tuple[Self, Array] | None:
        """The category and its rows' out-of-fold effects, or None if the levels differ only by chance."""
        count, weights = block[1] - block[0], fitting.weights
        codes = _codes(features[:, slice(*block)])
        residuals = target - np.average(target, weights=weights)
        sums, sizes, rows = (
            np.array([np.bincount(codes, own * values, count + 1) for own in fitting.training])
            for values in (weights * residuals, weights, 1.0)
        )
        sums[:, -1], sums[:, rows[-1] < MIN_LEAF_ROWS] = 0.0, 0.0

        def out_of_fold(prior: float) -> Array:
            # A random effect's best linear predictor: `prior` is the noise's variance over the effects'.
            return np.asarray((sums / (sizes + prior))[fitting.folds, codes])

        def gains(prior: float) -> Array:
            return np.asarray(weights * (np.square(residuals) - np.square(residuals - out_of_fold(prior))))

        prior = max((0.5, 2.0, 8.0, 32.0), key=lambda prior: gains(prior).sum())
        if gains(prior).sum() <= np.linalg.norm(gains(prior)):  # within one standard error
            return None
        scale = robust_scale(out_of_fold(prior), weights)
        return cls(block[0], single(sums[-1] / (sizes[-1] + prior) / scale)), single(
            out_of_fold(prior) / scale
        )

    def codes(self, features: Array) -> Indices:
        """(m,) each row's position in `effects`."""
        return _codes(features[:, self.first : self.first + len(self.effects) - 1])


def _codes(dummies: Array) -> Indices:
    # A missing or unknown level comes as the training shares, none of which is 1.
    return np.asarray(np.where(dummies.max(axis=1) == 1, dummies.argmax(axis=1), dummies.shape[1]))
