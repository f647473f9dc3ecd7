"""Coordinates in which the features are uncorrelated, so that a few steps of descent go a long way."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Problem

_BLOCK_ROWS = 1_000
"""Moments are summed in blocks, which saves memory and lets Ctrl-C be heard."""


@dataclass(frozen=True, eq=False)
class Axes:
    """The principal axes of the features, in the metric of a ridge that treats all columns alike.

    A slope on a feature with a few huge values rests on those few rows, and one such value in a new row
    can spend the whole budget. So the ridge holds a slope back harder the greater its feature's kurtosis.

    Attributes
    ----------
    penalties : ndarray of shape (1 + d,)
        The ridge's weight on each squared coefficient. It is 1 for a standard normal feature.
    directions : ndarray of shape (1 + d, 1 + r)
        Coefficients in columns: the intercept, then functions with mean 0 and a penalty of 1.
    variances : ndarray of shape (1 + r,)
        The mean square of each direction's values.
    """

    penalties: Array
    directions: Array
    variances: Array

    @classmethod
    def learn(cls, rows: Problem) -> Self:
        """The axes of these rows. There are no more of them than rows and constraints."""
        means = rows.shares @ rows.features
        scaled = rows.features - means
        blocks = [slice(first, first + _BLOCK_ROWS) for first in range(0, len(rows), _BLOCK_ROWS)]
        variances, fourth = np.zeros((2, len(means)))
        for block in blocks:
            squares = np.square(scaled[block])
            variances += rows.shares[block] @ squares
            fourth += rows.shares[block] @ np.square(squares)
        varies = variances > np.square(1e-13 * means)
        variances[~varies] = 1.0
        kurtosis = fourth / variances**2
        penalties = variances * np.maximum(kurtosis / 3, 1) ** 0.8
        factors = varies / np.sqrt(penalties)
        scaled *= factors
        scaled *= np.sqrt(rows.shares)[:, None]

        if len(scaled) < len(means):
            variances, vectors = _by_rows(scaled, _normals(rows, means) * factors)
        else:
            gram = np.asarray(sum(scaled[block].T @ scaled[block] for block in blocks))
            # Copies of a column share one slope and one ridge, so that a copy changes nothing.
            copies = (gram**2 >= (1 - 1e-10) * np.outer(gram.diagonal(), gram.diagonal()))[varies].sum(axis=0)
            copies = np.maximum(copies, 1)
            penalties, factors = penalties * copies, factors / np.sqrt(copies)
            variances, vectors = np.linalg.eigh(gram / np.sqrt(np.outer(copies, copies)))

        directions = np.zeros((1 + len(means), 1 + len(variances)))
        directions[1:, 1:] = vectors * factors[:, None]
        directions[0] = np.r_[1.0, -means @ directions[1:, 1:]]
        return cls(np.r_[0.0, penalties], directions, np.r_[1.0, np.maximum(variances, 0)])

    @property
    def lengths(self) -> Array:
        """(1 + r,) the sum of each direction's squared slopes, which is what l2 charges for."""
        return np.asarray(np.square(self.directions[1:]).sum(axis=0))

    def with_ridge(self, ridge: Array | float) -> Array:
        """(..., 1 + r) the variances, with each ridge added to all but the intercept's."""
        return np.asarray(self.variances + np.multiply.outer(ridge, np.arange(len(self.variances)) > 0))


def _by_rows(scaled: Array, normals: Array) -> tuple[Array, Array]:
    """The eigenvalues and vectors of Z'Z from those of the smaller ZZ', for more features than rows."""
    # The constraints enter as faint rows, so that the axes span the moves that they may ask for.
    scaled = np.vstack([scaled, 1e-3 * normals])
    variances, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = variances > 1e-12 * variances[-1]
    return variances[kept], scaled.T @ (vectors[:, kept] / np.sqrt(variances[kept]))


def _normals(rows: Problem, means: Array) -> Array:
    """(2 k, d) the constraints' weights on each output's slopes, for features centred at `means`."""
    if rows.constraints is None:
        return np.empty((0, len(means)))
    matrix = np.concatenate(rows.constraints.matrix)
    return np.asarray(matrix[:, 1:] - matrix[:, :1] * means)
