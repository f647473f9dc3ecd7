"""Coordinates in which the design's columns are orthonormal.

Newton's equations square the design's condition number, which these coordinates make 1. They also leave
out the directions that no row can see, so collinear columns get the slopes of least norm.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Problem
from intframe.solvers.interior.passes import chunks, gram

_DOUBTFUL = 1e-10
"""Variances below this share of the largest are lost in the Gram matrix's rounding."""
_INVISIBLE = 1e-15
"""A direction with less variance than this is rounding error in the features."""


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`coefficients = point @ axes.T`, and `point = coefficients @ inverse.T`.

    Attributes:
        axes: (1 + d, rank).
        inverse: (rank, 1 + d).
    """

    axes: Array
    inverse: Array

    @classmethod
    def learn(cls, problem: Problem, complete: bool) -> Self:
        """The coordinates of a problem. `complete` keeps the directions that no row can see."""
        moments = gram(problem.design, problem.shares)
        means = moments[0, 1:]
        variances, directions = np.linalg.eigh(moments[1:, 1:] - np.outer(means, means))
        doubtful = variances < _DOUBTFUL * variances.max(initial=1.0)
        if doubtful.any():
            variances[doubtful] = _variances(problem, means, directions[:, doubtful])
        visible = variances > _INVISIBLE
        spreads = np.sqrt(np.where(visible, variances + min(problem.l2 + problem.l1, 1.0), 1.0))
        if not complete:
            directions, spreads = directions[:, visible], spreads[visible]
        axes, inverse = np.zeros((2, 1 + len(means), 1 + len(spreads)))
        axes[1:, 1:], inverse[1:, 1:] = directions / spreads, directions * spreads
        axes[0, 0], axes[0, 1:], inverse[:, 0] = 1.0, -means @ axes[1:, 1:], moments[0]
        return cls(axes, inverse.T)


def _variances(problem: Problem, means: Array, directions: Array) -> Array:
    """The variance along each direction, measured on the rows themselves."""
    total = np.zeros(directions.shape[1])
    for rows in chunks(*problem.design.shape):
        total += problem.shares[rows] @ np.square((problem.features[rows] - means) @ directions)
    return total
