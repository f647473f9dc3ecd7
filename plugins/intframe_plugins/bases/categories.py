"""Categories with many levels, as one number each."""

import msgspec
import numpy as np

from intframe.contract import Array, Dataset, Indices
from intframe_plugins.bases.coordinates import robust_scale, single
from intframe_plugins.bases.cross_fitting import CrossFitting, Targets
from intframe_plugins.bases.trees import MIN_LEAF_ROWS

_MOST_DUMMIES = 4
"""A category with more levels than this is encoded."""
_RARE_SHARE = 0.01
"""A level with a smaller share of the rows gets no 0/1 feature, and acts through its category's effect."""
_VARIANCE_RATIOS = np.array([0.5, 2.0, 8.0, 32.0])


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

    def codes(self, features: Array) -> Indices:
        """(m,) each row's position in `effects`."""
        return _codes(features[:, self.first : self.first + len(self.effects) - 1])


def rare_levels(rows: Dataset) -> list[int]:
    """The 0/1 features that are 1 on too few rows to learn from."""
    counts, least = (rows.features == 1).sum(axis=0), max(MIN_LEAF_ROWS, _RARE_SHARE * len(rows))
    return [
        j
        for first, last in rows.dummies
        for j in range(first, last)
        if counts[j] < (least if last - first > _MOST_DUMMIES else MIN_LEAF_ROWS)
    ]


def fit_categories(
    rows: Dataset, targets: Targets, fitting: CrossFitting
) -> tuple[tuple[Category, ...], list[Array]]:
    """The large categories whose levels differ by more than chance, and their (m,) out-of-fold effects."""
    weights, target = fitting.weights, targets.imputed(np.zeros(len(rows)))
    limit = 2 * robust_scale(target, weights)
    residuals = target.clip(-limit, limit) - np.average(target.clip(-limit, limit), weights=weights)
    large = [(first, last) for first, last in rows.dummies if last - first > _MOST_DUMMIES]
    categories, effects = [], []
    for first, last in sorted(large, key=lambda block: rows.names[block[0]]):
        codes = _codes(rows.features[:, first:last])
        sums, sizes, counts = (
            np.array([np.bincount(codes, own * values, last - first + 1) for own in fitting.training])
            for values in (weights * residuals, weights, 1.0)
        )
        sums[:, -1], sums[:, counts[-1] < MIN_LEAF_ROWS] = 0.0, 0.0
        # A random effect's best linear predictor, for each ratio of the noise's variance to the effects'.
        shrunk = sums / (sizes + _VARIANCE_RATIOS[:, None, None])
        unseen = shrunk[:, fitting.folds, codes]
        gains = weights * (np.square(residuals) - np.square(residuals - unseen))
        best = gains.sum(axis=1).argmax()
        if gains[best].sum() > np.linalg.norm(gains[best]):  # beyond one standard error
            scale = robust_scale(unseen[best], weights)
            categories.append(Category(first, single(shrunk[best, -1] / scale)))
            effects.append(single(unseen[best] / scale))
    return tuple(categories), effects


def _codes(dummies: Array) -> Indices:
    # A missing or unknown level comes as the training shares, none of which is 1.
    return np.asarray(np.where(dummies.max(axis=1) == 1, dummies.argmax(axis=1), dummies.shape[1]))
