"""Whitening: coordinates in which the design's columns are orthonormal.

Newton's equations square the design's condition number, which these coordinates make 1. They also leave
out the directions that no row can see, so collinear columns get the slopes of least norm.
"""

from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Problem
from intframe.contract.design import memo
from intframe.solvers.interior.chunks import chunks, gram, product, slices
from intframe.solvers.interior.matrices import ArrowheadMatrix, Columns
from intframe.solvers.interior.terms import Term

MAX_EIGENPROBLEM = 1_500
"""The largest eigenproblem. It is one call of LAPACK, which neither the clock nor Ctrl-C can stop."""
_INACCURATE_VARIANCE = 1e-10
"""Variances below this share of the largest are lost in the Gram matrix's rounding."""
_ZERO_VARIANCE = 1e-15
"""A direction with less variance than this is rounding error in the features."""


class Spectrum:
    """Orthonormal directions among the slopes, along which the weighted features are uncorrelated.

    With more features than rows they span only the rows, unless they are `complete`. Where there are more
    than `MAX_EIGENPROBLEM`, they are left correlated.

    Attributes
    ----------
    means : ndarray of shape (d,)
        The features' means.
    directions, variances
        (d, r) and (r,).
    visible : ndarray of shape (r,)
        Whether the rows differ along each direction.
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
    def lost_real_direction(cls, design: Array) -> bool:
        """Whether a spectrum of this design runs smoothly into the directions that were left out.

        Collinear columns leave a gap there. Without one, what was left out may be more than rounding.
        """
        known = (memo(design).get((cls, thin)) for thin in (False, True))
        return any(
            (each.variances[each.visible] < 1e4 * _ZERO_VARIANCE).any()
            and (each.variances[~each.visible] > 1e-4 * _ZERO_VARIANCE).any()
            for each in known
            if each is not None
        )

    def __init__(self, design: Array, shares: Array, thin: bool) -> None:
        self._shares, features = shares, design[:, 1:]
        basis = _row_space(features, shares) if thin else None
        size = features.shape[1] if basis is None else basis.shape[1]
        if size > MAX_EIGENPROBLEM:
            self.means = shares @ features
            self.directions, self.variances = np.eye(size) if basis is None else basis, np.ones(size)
        else:
            moments = gram(design if basis is None else np.c_[design[:, 0], product(features, basis)], shares)
            covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:])
            self.variances, turn = np.linalg.eigh(covariance)
            self.means = moments[0, 1:] if basis is None else shares @ features
            self.directions = turn if basis is None else product(basis, turn)
            self._recount_small_variances(features)
        self.visible = self.variances > _ZERO_VARIANCE

    def _recount_small_variances(self, features: Array) -> None:
        inaccurate = self.variances < _INACCURATE_VARIANCE * self.variances.max(initial=1.0)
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


class Coordinates:
    """One output's coordinates: its mean, then its slopes along the whitened principal directions.

    `complete` keeps the directions that no row can see. Otherwise those are kept that one of the
    (k, 1 + d) `normals` of side constraints can see.

    Attributes
    ----------
    axes, inverse : ndarray of shape (1 + d, rank)
        `coefficients = point @ axes.T` and `point = coefficients @ inverse`.
    mean_row : ndarray of shape (rank,)
        The mean of the design's rows.
    """

    def __init__(self, problem: Problem, complete: bool, normals: Array) -> None:
        self._problem, spectrum = problem, Spectrum.of(problem.design, problem.shares, complete)
        directions, means = spectrum.directions.compress(spectrum.visible, axis=1), spectrum.means
        spreads = np.sqrt(spectrum.variances[spectrum.visible] + min(problem.l1 + problem.l2, 1.0))
        self._visible = 1 + len(spreads)
        if len(spreads) < len(means) and (complete or len(normals)):
            unseen = spectrum.directions[:, ~spectrum.visible]
            if not complete:
                unseen = _complement(normals[:, 1:] - normals[:, :1] * means, directions)
            directions = np.hstack([directions, unseen])
            spreads = np.append(spreads, np.ones(unseen.shape[1]))
        axes, inverse = np.zeros((2, 1 + len(means), 1 + len(spreads)))
        for rows in chunks(*directions.shape):
            axes[1:, 1:][rows], inverse[1:, 1:][rows] = directions[rows] / spreads, directions[rows] * spreads
        axes[0, 1:], inverse[1:, 0] = -means @ axes[1:, 1:], means
        axes[0, 0] = inverse[0, 0] = 1.0
        self.axes, self.inverse = axes, inverse
        self.mean_row = np.eye(1, axes.shape[1])[0]

    def transform(self, design: Array, radii: Array) -> Array:
        """(columns, rows) rows of the design in these coordinates, and their radii."""
        columns = product(self.axes.T, design.T)
        return np.vstack([columns, radii.T]) if radii.size else columns

    def columns(self, term: Term, own: Indices) -> Columns:
        """The columns of some of a term's rows."""
        return Columns(self.transform(*term.data(self._problem, own)))

    def slope_columns(self) -> Columns:
        """Columns with one row for each feature, on which an output's value is its slope."""
        return Columns(self.axes[1:].T)

    def diagonal_matrix(self, mix: Array, diagonal: Array) -> ArrowheadMatrix:
        """`kron(mix, diag(diagonal))`, as a matrix that the Gram matrices of `columns` can be added to."""
        matrix, index = np.zeros((len(mix), len(diagonal)) * 2), np.arange(len(diagonal))
        matrix[:, index, :, index] = diagonal[:, None, None] * mix
        return ArrowheadMatrix(matrix.reshape(len(mix) * len(diagonal), -1))

    def null_space(self) -> Array:
        """(1 + d, q) the changes of coefficients that move no row's output. Their slopes are orthonormal."""
        return self.axes[:, self._visible :]


def _complement(vectors: Array, basis: Array) -> Array:
    """(d, q) an orthonormal basis for the parts of (k, d) vectors that lie outside a (d, r) basis."""
    _, sizes, directions = np.linalg.svd(vectors - vectors @ basis @ basis.T, full_matrices=False)
    complement: Array = directions[sizes > 1e-9].T
    return complement
