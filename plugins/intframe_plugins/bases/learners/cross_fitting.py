"""Cross-fitting: each row is predicted by a model that was trained on the other folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Self, TypeVar

import numpy as np

from intframe.contract import Array, BasisContext, Indices, Mask

Model = TypeVar("Model")

_HURRIED_ROWS, _LEAST_ROWS = 2_000, 50
_FREE_CELLS, _CELLS_A_SECOND = 40_000, 1_000_000
"""A learner's first step cannot be stopped, so it gets no more of the table than the time allows."""


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows to learn from, their folds, and the clock.

    Attributes
    ----------
    points : ndarray of shape (m, d)
        The rows' coordinates.
    weights : ndarray of shape (m,)
        With a mean of 1.
    held_out
        For each fold, the rows that its model must not learn from.
    context
        Once it has no time left, a learner ends with the least model that works.
    categorical
        So many of the last coordinates are codes of categories.
    """

    points: Array
    weights: Array
    held_out: Sequence[Mask]
    context: BasisContext
    categorical: int = 0

    def with_time(self, share: float) -> Self:
        """The same rows and folds, with this share of the time that is left."""
        left = self.context.remaining()
        kept = (1 - share) * left if left < inf else 0.0
        context = replace(self.context, remaining=lambda: max(self.context.remaining() - kept, 0.0))
        return replace(self, context=context)

    def training_rows(self, fold: int, most: int | None = None) -> Indices:
        """The positions of at most so many of a fold's training rows, in random order."""
        rows, seconds = np.flatnonzero(~self.held_out[fold]), self.context.remaining()
        affordable = max((_FREE_CELLS + _CELLS_A_SECOND * seconds) / self.points.shape[1], _LEAST_ROWS)
        most = int(min(most or len(rows), affordable, inf if seconds else _HURRIED_ROWS))
        return np.random.default_rng([self.context.seed, fold]).permutation(rows)[:most]

    def each_fold(self, fit: Callable[[Self, int], Model], name: str, first: int = 0) -> tuple[Model, ...]:
        """The models of the folds from `first` on, which share the time and the threads."""
        from joblib import Parallel, delayed

        count, jobs = len(self.held_out), self.context.jobs

        def fitted(fold: int) -> Model:
            self.context.report(f"{name}: fold {fold + 1} of {count}")
            return fit(self.with_time(min(jobs / (count - fold), 1)), fold)

        return tuple(Parallel(jobs, backend="threading")(map(delayed(fitted), range(first, count))))

    def out_of_fold(self, models: Sequence[Callable[[Array], Array]]) -> Array:
        """For each row, what its own fold's model makes of it."""
        parts = [model(self.points[held]) for model, held in zip(models, self.held_out, strict=True)]
        order = np.concatenate([np.flatnonzero(held) for held in self.held_out])
        return np.concatenate(parts)[np.argsort(order)]
