"""Coordinates in which the features are uncorrelated, so that a few steps of descent go a long way."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Mask, Problem


@dataclass(frozen=True, eq=False)
class Axes:
    """The principal axes of the features, after the heavy-tailed ones have been shrunk.

    A slope on a feature with a few huge values rests on those few rows, and one such value in a new row
    can spend the whole budget. So a ridge in these coordinates holds a slope back harder the
    heavier its feature's tails are.

    Attributes:
        means: (1 + d,) the mean of the whole problem's design.
        tails: (1 + d,) that factor on the ridge: 1 up to the normal's kurtosis, and 0 for the intercept.
        directions: (1 + d, 1 + d) coefficients in columns: the intercept, then functions with mean 0.
        variances: (1 + d,) the mean square of each direction's values.
    """

    means: Array
    tails: Array
    directions: Array
    variances: Array

    @classmethod
    def learn(cls, rows: Problem, means: Array) -> Self:
        """The axes of these rows, which may be a sample of a problem whose design has these means."""
        centred = rows.features - means[1:]
        gram = centred.T @ (centred * rows.shares[:, None])
        squares = np.square(centred, out=centred)
        fourth = rows.shares @ np.square(squares, out=squares)
        tails = np.maximum(fourth / (3 * np.maximum(gram.diagonal(), 1e-12) ** 2), 1) ** 0.8
        factors = ~_redundant(rows, gram) / np.sqrt(tails)
        variances, vectors = np.linalg.eigh(gram * np.outer(factors, factors))
        directions = np.eye(len(means))
        directions[1:, 1:] = vectors * factors[:, None]
        directions[0, 1:] = -means[1:] @ directions[1:, 1:]
        return cls(means, np.r_[0.0, tails], directions, np.r_[1.0, np.maximum(variances, 0)])

    @property
    def lengths(self) -> Array:
        """(1 + d,) the sum of each direction's squared slopes, which is what l2 charges for."""
        return np.asarray(np.square(self.directions[1:]).sum(axis=0))

    @property
    def sloped(self) -> Array:
        """(1 + d,) 0 for the intercept, and 1 for the other directions."""
        return np.sign(self.tails)

    @property
    def features(self) -> int:
        """How many features the directions use."""
        return int(self.directions[1:].any(axis=1).sum())


def _redundant(rows: Problem, gram: Array) -> Mask:
    """(d,) the features that earlier ones determine, such as the seventh weekday, which get no slope.

    They would change the ridge, and so the answer. With a penalty the user asks for that, and among few
    rows a feature may be determined by chance.
    """
    if rows.penalised or len(rows) < 2 * len(gram):
        return np.zeros(len(gram), bool)
    rounding = 1e-13 * max(gram.trace(), 1)
    unexplained = np.linalg.cholesky(gram + rounding * np.eye(len(gram))).diagonal() ** 2
    return np.asarray(unexplained < 300 * rounding)
