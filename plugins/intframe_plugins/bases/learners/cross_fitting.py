"""Cross-fitting: each row is predicted by a model that was trained on the other folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask, Report


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows to learn from, their folds, and the clock.

    Attributes:
        points: (m, d) the rows' coordinates.
        weights: (m,) with a mean of 1.
        held_out: for each fold, the rows that its model must not learn from.
        remaining: the seconds left. At 0, a learner ends with the least model that works.
    """

    points: Array
    weights: Array
    held_out: Sequence[Mask]
    seed: int
    report: Report
    remaining: Callable[[], float]

    def with_time(self, share: float) -> Self:
        """The same rows and folds, with this share of the time that is left."""
        left = self.remaining()
        kept = (1 - share) * left if left < inf else 0.0
        return replace(self, remaining=lambda: max(self.remaining() - kept, 0.0))

    def training_rows(self, fold: int, most: int) -> Indices:
        """The positions of at most so many of a fold's training rows, in random order."""
        rows = np.flatnonzero(~self.held_out[fold])
        return np.random.default_rng([self.seed, fold]).permutation(rows)[:most]

    def out_of_fold(self, models: Sequence[Callable[[Array], Array]]) -> Array:
        """For each row, what its own fold's model makes of it."""
        parts = [model(self.points[held]) for model, held in zip(models, self.held_out, strict=True)]
        order = np.concatenate([np.flatnonzero(held) for held in self.held_out])
        return np.concatenate(parts)[np.argsort(order)]
