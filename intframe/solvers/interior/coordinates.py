"""Coordinates in which the design's columns are orthonormal.

Newton's equations square the design's condition number, which these coordinates make 1. They also leave
out the directions that no row can see, so collinear columns get the slopes of least norm.
"""

import numpy as np

from intframe.contract import Array, Indices, Problem
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.chunked import chunks, product
from intframe.solvers.interior.layout import Columns
from intframe.solvers.interior.spectrum import Spectrum
from intframe.solvers.interior.terms import Term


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
    whitened
        Whether all the columns are orthonormal.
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
        self.axes, self.inverse, self.whitened = axes, inverse, spectrum.rotated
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

    def diagonal_matrix(self, mix: Array, diagonal: Array) -> Arrow:
        """`kron(mix, diag(diagonal))`, as a matrix that the Gram matrices of `columns` can be added to."""
        matrix, index = np.zeros((len(mix), len(diagonal)) * 2), np.arange(len(diagonal))
        matrix[:, index, :, index] = diagonal[:, None, None] * mix
        return Arrow(matrix.reshape(len(mix) * len(diagonal), -1))

    def null_space(self) -> Array:
        """(1 + d, q) the changes of coefficients that move no row's output. Their slopes are orthonormal."""
        return self.axes[:, self._visible :]


def _complement(vectors: Array, basis: Array) -> Array:
    """(d, q) an orthonormal basis for the parts of (k, d) vectors that lie outside a (d, r) basis."""
    _, sizes, directions = np.linalg.svd(vectors - vectors @ basis @ basis.T, full_matrices=False)
    complement: Array = directions[sizes > 1e-9].T
    return complement
