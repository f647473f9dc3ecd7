"""The coordinates in which the solver holds each output's coefficients.

Newton's equations square the design's condition number, which whitening makes 1. It also leaves out the
directions that no row can see, so collinear columns get the slopes of least norm.

The dummies of a large category stay sparse instead. No row is in two levels, so each level drops out of
Newton's equations on its own, as a fixed effect is absorbed in least squares.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from intframe.contract import Array, Indices, Problem
from intframe.contract.compiled import Positions, Table, Vector
from intframe.contract.design import SparseDesign, memo
from intframe.solvers.interior.chunks import chunks, gram, pick, product, slices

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


class SparseRows(NamedTuple):
    """Compressed sparse rows, each with its columns in order."""

    starts: Positions
    columns: Positions
    entries: Vector

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        matrix.sort_indices()
        return cls(matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data)


class Columns(NamedTuple):
    """Some rows in the solver's coordinates.

    Attributes
    ----------
    dense : ndarray of shape (columns, rows)
        The first columns, which end with any radii.
    others
        The other columns, numbered on from those. They have no rows if there are no such columns.
    """

    dense: Table
    others: SparseRows = SparseRows(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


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
    levels
        How many of the last coordinates are the levels of a category.
    """

    levels = 0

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

    def columns(self, rows: Indices, with_slopes: bool, with_radii: bool) -> Columns:
        """Those of some rows. `with_slopes` adds a row for each feature, on which an output is its slope."""
        problem, rank, features = self._problem, self.axes.shape[1], len(self.axes) - 1
        dense = np.empty((rank + with_radii * features, len(rows) + with_slopes * features))
        on_rows, on_slopes = dense[:, : len(rows)], dense[:, len(rows) :]
        for part in chunks(len(rows), 1 + features):
            np.matmul(self.axes.T, pick(problem.design, rows[part]).T, out=on_rows[:rank, part])
            if with_radii:
                on_rows[rank:, part] = pick(problem.radii, rows[part]).T
        if with_slopes:
            on_slopes[:rank], on_slopes[rank:] = self.axes[1:].T, np.eye(len(dense) - rank, features)
        return Columns(dense)

    def null_space(self) -> Array:
        """(1 + d, q) the changes of coefficients that move no row's output. Their slopes are orthonormal."""
        return self.axes[:, self._visible :]


def _complement(vectors: Array, basis: Array) -> Array:
    """(d, q) an orthonormal basis for the parts of (k, d) vectors that lie outside a (d, r) basis."""
    _, sizes, directions = np.linalg.svd(vectors - vectors @ basis @ basis.T, full_matrices=False)
    complement: Array = directions[sizes > 1e-9].T
    return complement


class LevelCoordinates:
    """As `Coordinates`, with the dense columns whitened and the others left sparse. There are no boxes here.

    `axes` and `inverse` are sparse matrices. The sparse columns' usual values go into the intercept.
    """

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """Those of a design whose dummies would cost more if dense than screening the rows would save."""
        design = SparseDesign.of(problem.design)
        if design is None or len(design.base) < max(design.dense.shape[1], len(problem) ** 0.5 / 2):
            return None
        return None if len(design.order) - design.levels > len(problem) else cls(problem, design)

    def __init__(self, problem: Problem, design: SparseDesign) -> None:
        self._shares, self._sparse, self.levels = problem.shares, design.sparse, design.levels
        dense = Coordinates(replace(problem, design=design.dense), True, np.empty(0))
        self._dense = dense.axes.T @ design.dense.T
        shape, identity = (len(dense.axes), len(design.base)), sparse.eye_array(len(design.base))
        base = sparse.coo_array((design.base, (np.zeros(shape[1], int), np.arange(shape[1]))), shape)
        rows = np.argsort(design.order)
        self.axes = sparse.block_array([[dense.axes, -base], [None, identity]], format="csr")[rows]
        self.inverse = sparse.block_array([[dense.inverse, None], [base.T, identity]], format="csr")[rows]
        self.mean_row = np.append(dense.mean_row, problem.shares @ design.sparse)

    def columns(self, rows: Indices, with_slopes: bool, with_radii: bool) -> Columns:
        """As in `Coordinates`."""
        count, dense, rest = len(self._dense), self._dense.take(rows, axis=1), self._sparse[rows]
        if with_slopes:
            dense = np.hstack([dense, self.axes[1:, :count].T.toarray("C")])
            rest = sparse.vstack([rest, self.axes[1:, count:]], "csr")
        others = SparseRows.of(rest)
        return Columns(dense, others._replace(columns=others.columns + count))

    def null_space(self) -> Array:
        """As in `Coordinates`: mixes of the other columns that the levels can cancel, and empty levels."""
        rank, others = self.axes.shape[1], self._sparse.shape[1] - self.levels
        if rank - self.levels > MAX_EIGENPROBLEM:
            return np.empty((rank, 0))
        shared = np.hstack([self._dense.T, self._sparse[:, :others].toarray()])
        levels = self._sparse[:, others:].T
        cross, own = levels @ (self._shares[:, None] * shared), levels**2 @ self._shares
        within = cross / np.where(own > 0, own, 1)[:, None]  # The shared columns, regressed on the levels.
        variances, mixes = np.linalg.eigh(gram(shared, self._shares) - cross.T @ within)
        mixes = mixes[:, variances < 1e-13 * max(variances.max(), 1)]
        empty = self.axes[:, rank - self.levels + np.flatnonzero(own == 0)].toarray()
        changes = np.hstack([self.axes @ np.vstack([mixes, -within @ mixes]), empty])
        null_space: Array = np.linalg.solve(np.linalg.qr(changes[1:]).R.T, changes.T).T
        return null_space
