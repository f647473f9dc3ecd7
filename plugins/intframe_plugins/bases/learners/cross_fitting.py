"""Cross-fitting: each row is predicted by a model that was trained on the other folds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from intframe.contract import Array, BasisContext, Indices, Mask

_HURRIED_ROWS, _LEAST_ROWS = 2_000, 50
_FREE_CELLS, _CELLS_A_SECOND = 40_000, 1_000_000
"""A learner's first step cannot be stopped, so it gets no more of the table than the time allows."""


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """The rows to learn from, their folds, and the clock.

    A learner makes one fit without each fold, and then one to all the rows, which is the one that it keeps.

    Attributes
    ----------
    points : ndarray of shape (m, d)
        The rows' coordinates.
    weights : ndarray of shape (m,)
        With a mean of 1.
    folds : ndarray of shape (m,)
        Each row's fold, from 0.
    context
        Once it has no time left, a learner ends with the least model that works.
    """

    points: Array
    weights: Array
    folds: Indices
    context: BasisContext

    @cached_property
    def training(self) -> Mask:
        """(fits, m) the rows that each fit may learn from."""
        return np.asarray(self.folds != np.arange(self.folds.max() + 2)[:, None])

    def out_of_fold(self, predictions: Array) -> Array:
        """From the (fits, m, ...) predictions of all fits, each row's from the fit that did not see it."""
        return predictions[self.folds, np.arange(len(self.folds))]

    def with_time(self, share: float) -> Self:
        """The same rows and folds, with this share of the time that is left."""
        left = self.context.remaining()
        kept = (1 - share) * left if left < inf else 0.0
        context = replace(self.context, remaining=lambda: max(self.context.remaining() - kept, 0.0))
        return replace(self, context=context)

    def sample(self, most: int) -> Indices:
        """The positions of at most so many rows, in random order."""
        seconds = self.context.remaining()
        affordable = max((_FREE_CELLS + _CELLS_A_SECOND * seconds) / self.points.shape[1], _LEAST_ROWS)
        most = int(min(most, affordable, inf if seconds else _HURRIED_ROWS))
        return np.random.default_rng(self.context.seed).permutation(len(self.folds))[:most]

    @contextmanager
    def threads(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` that uses the threads which the user allows."""
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self.context.jobs) as pool:
            yield pool.map if self.context.jobs > 1 else map
