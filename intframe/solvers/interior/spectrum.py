"""The principal directions of the features."""

from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.contract.design import memo
from intframe.solvers.interior.chunked import chunks, gram, product, slices

MOST_ROTATED = 1_500
"""The largest eigenproblem. It is one call of LAPACK, which neither the clock nor Ctrl-C can stop."""
_INACCURATE = 1e-10
"""Variances below this share of the largest are lost in the Gram matrix's rounding."""
_INVISIBLE = 1e-15
"""A direction with less variance than this is rounding error in the features."""


class Spectrum:
    """Orthonormal directions among the slopes, along which the weighted features are uncorrelated.

    With more features than rows they span only the rows, unless they are `complete`. Where there are more
    than `MOST_ROTATED`, they are left correlated.

    Attributes
    ----------
    means : ndarray of shape (d,)
        The features' means.
    directions, variances
        (d, r) and (r,).
    visible : ndarray of shape (r,)
        Whether the rows differ along each direction.
    rotated
        Whether the features are uncorrelated along them.
    """

    @classmethod
    def of(cls, design: Array, shares: Array, complete: bool) -> Self:
        """A design's spectrum, which is remembered while that array lives."""
        thin = not complete and design.shape[1] > len(design) + 1
        known: Self | None = memo(design).get((cls, thin))
        if known is None or not np.array_equal(known._shares, shares):
            known = memo(design)[cls, thin] = cls(design, shares, thin)
        return known

    @classmethod
    def was_cut(cls, design: Array) -> bool:
        """Whether a spectrum of this design runs smoothly into the directions that were left out.

        Collinear columns leave a gap there. Without one, what was left out may be more than rounding.
        """
        known = (memo(design).get((cls, thin)) for thin in (False, True))
        return any(
            (each.variances[each.visible] < 1e4 * _INVISIBLE).any()
            and (each.variances[~each.visible] > 1e-4 * _INVISIBLE).any()
            for each in known
            if each is not None
        )

    def __init__(self, design: Array, shares: Array, thin: bool) -> None:
        self._shares, features = shares, design[:, 1:]
        basis = _row_space(features, shares) if thin else None
        size = features.shape[1] if basis is None else basis.shape[1]
        self.rotated = size <= MOST_ROTATED
        if not self.rotated:
            self.means = shares @ features
            self.directions, self.variances = np.eye(size) if basis is None else basis, np.ones(size)
        else:
            moments = gram(design if basis is None else np.c_[design[:, 0], product(features, basis)], shares)
            covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
            self.variances, turn = np.linalg.eigh(covariance)
            self.means = moments[0, 1:] if basis is None else shares @ features
            self.directions = turn if basis is None else product(basis, turn)
            self._recount_small_variances(features)
        self.visible = self.variances > _INVISIBLE

    def _recount_small_variances(self, features: Array) -> None:
        inaccurate = self.variances < _INACCURATE * self.variances.max(initial=1.0)
        if inaccurate.any():
            directions = self.directions[:, inaccurate]
            self.variances[inaccurate] = sum(
                self._shares[rows] @ np.square(features[rows] @ directions - self.means @ directions)
                for rows in chunks(*features.shape)
            )


def _row_space(features: Array, shares: Array) -> Array:
    """(d, r) an orthonormal basis of the centred rows, by Gram-Schmidt on blocks of them."""
    means, basis = shares @ features, np.empty((0, features.shape[1]))
    for rows in slices(len(features), 256):
        block = features[rows] - means
        least = 1e-14 * np.square(block).sum()
        for _ in range(2):  # The second time removes the rounding error of the first.
            block -= block @ basis.T @ basis
            squares, mixes = np.linalg.eigh(block @ block.T)
            block, least = (mixes[:, squares > least] / np.sqrt(squares[squares > least])).T @ block, 1e-6
        basis = np.vstack([basis, block])
    return basis.T
