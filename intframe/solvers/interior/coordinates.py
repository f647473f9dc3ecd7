"""Coordinates in which the design's columns are orthonormal.

Newton's equations square the design's condition number, which these coordinates make 1. They also leave
out the directions that no row can see, so collinear columns get the slopes of least norm.
"""

import weakref
from typing import ClassVar

import numpy as np

from intframe.contract import Array, Problem
from intframe.solvers.interior.chunked import chunks, gram

_INACCURATE = 1e-10
"""Variances below this share of the largest are lost in the Gram matrix's rounding."""
_INVISIBLE = 1e-15
"""A direction with less variance than this is rounding error in the features."""


class Spectrum:
    """The principal directions of the weighted features."""

    _known: ClassVar[dict[int, "Spectrum"]] = {}

    @classmethod
    def of(cls, problem: Problem) -> "Spectrum":
        """A problem's spectrum. The fits on a grid share one design, so it is kept while that array lives."""
        key = id(problem.design)
        known = cls._known.get(key)
        if known is None:
            weakref.finalize(problem.design, cls._known.pop, key, None)
        if known is None or not np.array_equal(known._shares, problem.shares):
            known = cls._known[key] = cls(problem)
        return known

    def __init__(self, problem: Problem) -> None:
        self._shares = problem.shares
        moments = gram(problem.design, problem.shares)
        self._means = moments[0, 1:]
        covariance = moments[1:, 1:] - np.outer(self._means, self._means)
        self._variances, self._directions = np.linalg.eigh(covariance)
        inaccurate = self._variances < _INACCURATE * self._variances.max(initial=1.0)
        if inaccurate.any():
            directions = self._directions[:, inaccurate]
            self._variances[inaccurate] = sum(
                problem.shares[rows]
                @ np.square(problem.features[rows] @ directions - self._means @ directions)
                for rows in chunks(*problem.design.shape)
            )

    def coordinates(self, penalty: float = 0.0, complete: bool = False) -> tuple[Array, Array]:
        """Two (1 + d, rank) matrices: `coefficients = point @ first.T` and `point = coefficients @ second`.

        A penalty adds to every variance. `complete` keeps the directions that no row can see.
        """
        visible = self._variances > _INVISIBLE
        directions, spreads = self._directions, np.sqrt(np.where(visible, self._variances + penalty, 1.0))
        if not complete:
            directions, spreads = directions[:, visible], spreads[visible]
        axes, inverse = np.zeros((2, 1 + len(self._means), 1 + len(spreads)))
        axes[1:, 1:], inverse[1:, 1:] = directions / spreads, directions * spreads
        axes[0, 1:], inverse[1:, 0] = -self._means @ axes[1:, 1:], self._means
        axes[0, 0] = inverse[0, 0] = 1.0
        return axes, inverse
