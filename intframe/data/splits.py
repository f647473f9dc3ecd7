"""Seeded splits of rows. A group always stays on one side.

scikit-learn's splitters are not used: they refuse small classes, and take longer to import than most fits.
"""

import numpy as np

from intframe.contract import Indices, Mask
from intframe.contract.sampling import group_codes


def folds(rows: int, count: int, groups: Indices, labels: Indices, seed: int) -> list[Mask]:
    """The held-out rows of up to `count` folds, with classes spread evenly. Empty arrays mean none.

    There are fewer folds where there are fewer groups, and none for a single one.
    """
    codes = group_codes(rows, groups)
    order = np.random.default_rng(seed).permutation(codes.max() + 1)
    if len(labels):
        label_of = np.empty_like(order)
        label_of[codes] = labels
        order = order[np.argsort(label_of[order], kind="stable")]
    count = min(count, len(order))
    fold_of = np.empty_like(order)
    fold_of[order] = np.arange(len(order)) % count
    return [fold_of[codes] == fold for fold in range(count)] if count > 1 else []


def sample(rows: int, most: int, seed: int = 0) -> Indices | slice:
    """All the rows, or `most` random ones in their order."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
