"""Categories with many levels, as two numbers each in place of a 0/1 feature for every level."""

from typing import Self

import msgspec
import numpy as np

from intframe.contract import Array, Indices
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.learners.cross_fitting import CrossFitting

MOST_DUMMIES = 16
"""A category with more levels than this is encoded."""


class Category(msgspec.Struct, frozen=True):
    """A category's code, which LightGBM splits natively, and its effect, which every learner can use.

    Attributes
    ----------
    first
        The position of its first 0/1 feature.
    effects
        Each level's mean residual, shrunk towards 0; and last 0, for a row with none of the levels.
    """

    first: int
    effects: Array

    @classmethod
    def learn(
        cls, features: Array, block: tuple[int, int], residuals: Array, fitting: CrossFitting
    ) -> tuple[Self, Array] | None:
        """The category and its rows' out-of-fold effects, or None if the levels differ only by chance."""
        count, weights = block[1] - block[0], fitting.weights
        codes, residuals = (
            _codes(features[:, slice(*block)]),
            residuals - np.average(residuals, weights=weights),
        )

        def effects(rows: Array, prior: float) -> Array:
            # A random effect's best linear predictor: `prior` is the noise's variance over the effects'.
            sums, sizes = (np.bincount(codes, rows * values, count + 1) for values in (residuals, 1))
            return np.append((sums / (sizes + prior))[:-1], 0)

        def out_of_fold(prior: float) -> Array:
            parts = [held * effects(weights * ~held, prior)[codes] for held in fitting.held_out]
            return np.asarray(np.sum(parts, axis=0))

        def gains(prior: float) -> Array:
            return np.asarray(weights * (np.square(residuals) - np.square(residuals - out_of_fold(prior))))

        prior = max((0.5, 2.0, 8.0, 32.0), key=lambda prior: gains(prior).sum())
        if gains(prior).sum() <= np.linalg.norm(gains(prior)):  # within one standard error
            return None
        scale = robust_scale(out_of_fold(prior), weights)
        return cls(block[0], single(effects(weights, prior) / scale)), single(out_of_fold(prior) / scale)

    def codes(self, features: Array) -> Indices:
        """(m,) each row's position in `effects`."""
        return _codes(features[:, self.first : self.first + len(self.effects) - 1])


def _codes(dummies: Array) -> Indices:
    # A missing or unknown level comes as the training shares, none of which is 1.
    return np.asarray(np.where(dummies.max(axis=1) == 1, dummies.argmax(axis=1), dummies.shape[1]))
