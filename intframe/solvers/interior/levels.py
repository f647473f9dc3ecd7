"""Designs with a large category, whose dummies stay sparse and drop out of Newton's equations.

No row is in two levels, so a level's unknowns meet only each other and those of the *shared* columns, which
are all that are not levels. Eliminating them leaves a system in the shared columns alone, as absorbing
fixed effects does in least squares. The time is linear in the number of levels, and not cubic.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from intframe.contract import Array, Indices, Problem
from intframe.contract.design import SparseDesign
from intframe.solvers.interior.chunks import slices
from intframe.solvers.interior.coordinates import MAX_EIGENPROBLEM, Coordinates
from intframe.solvers.interior.matrices import Columns, PieceMap, factorise, inverse_factors, subtract_gram
from intframe.solvers.interior.terms import Term


class LevelColumns(Columns):
    """Dense columns, then (n, s) sparse ones, of which the last are `levels`."""

    def __init__(self, matrix: Array, entries: sparse.csr_array, levels: int) -> None:
        super().__init__(matrix)
        self._entries, self._transposed = entries, entries.T.tocsr()
        self._shared, self._rows = entries[:, : entries.shape[1] - levels], np.ascontiguousarray(matrix.T)
        # Stored row by row, a product with the dense rows reads them in order.
        self._weighted, self._row_of_entry = entries.T.copy(), entries.tocoo().row.astype(np.intp)
        self._squares = self._transposed**2

    def values(self, lines: Array) -> Array:
        values = super().values(lines[:, : len(self.matrix)])
        for value, line in zip(values, lines[:, len(self.matrix) :], strict=True):
            if line.any():
                value += self._entries @ line
        return values

    def sums(self, weights: Array) -> Array:
        return np.hstack([super().sums(weights), [self._transposed @ each for each in weights]])

    def grams(self, weights: Array) -> Array:
        """(k, columns, shared + 1) each column against the shared ones, and then against itself."""
        dense, others, weighted = len(self.matrix), self._shared.shape[1], self._weighted
        grams = np.zeros((len(weights), dense + weighted.shape[0], dense + others + 1))
        for part in slices(len(self._rows), 1024):
            for gram, each in zip(grams, weights, strict=True):
                gram[:dense, :dense] += (self.matrix[:, part] * each[part]) @ self._rows[part]
        for gram, each in zip(grams, weights, strict=True):
            weighted.data = self._entries.data * each.take(self._row_of_entry)
            gram[dense:, :dense], gram[dense:, -1] = weighted @ self._rows, self._squares @ each
            if others:
                gram[:dense, dense:-1] = gram[dense : dense + others, :dense].T
                gram[dense:, dense:-1] = (weighted @ self._shared).toarray()
        return grams


@dataclass(eq=False)
class LevelMatrix:
    """What `ArrowheadMatrix` is for dense columns: `kron(mix, diag(diagonal))`, plus weighted Gram matrices.

    Attributes
    ----------
    shared
        The number of shared columns.
    weights
        For some rows' columns, their weights for each pair of outputs. Blocks that have the same rows thus
        share their Gram matrices, which wait until the matrix is factorised.
    """

    mix: Array
    diagonal: Array
    shared: int
    weights: dict[Columns, Array] = field(default_factory=dict)

    def copy(self) -> Self:
        """A matrix to which rows can be added without changing this one."""
        return replace(self, weights=dict(self.weights))

    def add_rows(self, piece_map: PieceMap, columns: Columns, weights: Array) -> None:
        """As in `ArrowheadMatrix`."""
        first, second = np.nonzero(np.tri(len(self.mix)))
        pairs = piece_map.slopes[:, first] * piece_map.slopes[:, second]
        self.weights[columns] = np.dot(pairs.T, weights) + self.weights.get(columns, 0.0)

    def times(self, vector: Array) -> Array:
        """The product with a vector, for a matrix to which no rows were added."""
        return np.ravel(self.mix @ vector.reshape(len(self.mix), -1) * self.diagonal)

    def factorise(self, shift: Array) -> "LevelCholesky":
        """As in `ArrowheadMatrix`."""
        outputs, shared = len(self.mix), np.arange(self.shared)
        first, second = np.nonzero(np.tri(outputs))
        pairs = np.empty((outputs, outputs), np.intp)
        pairs[first, second] = pairs[second, first] = np.arange(len(first))
        zero = np.zeros((len(first), len(self.diagonal), self.shared + 1))
        grams = sum((rows.grams(weights) for rows, weights in self.weights.items()), zero)[pairs]
        grams[..., -1] += self.mix[:, :, None] * self.diagonal
        grams[:, :, shared, shared] += self.mix[:, :, None] * self.diagonal[shared]
        return LevelCholesky(grams, shift.reshape(outputs, -1))


class LevelCholesky:
    """Solves equations in a `LevelMatrix`, by eliminating each level's (outputs, outputs) block first."""

    def __init__(self, grams: Array, shift: Array) -> None:
        outputs, shared = len(grams), grams.shape[3] - 1
        self._shape, self._shared = shift.shape, shared
        self._inverses = inverse_factors(grams[:, :, shared:, -1], shift[:, shared:])
        cross = grams[:, :, shared:, :-1].transpose(2, 0, 1, 3).reshape(-1, outputs, outputs * shared)
        self._reduced = (self._inverses.transpose(2, 0, 1).copy() @ cross).reshape(-1, outputs * shared)
        head = grams[:, :, :shared, :-1].transpose(0, 2, 1, 3).reshape(outputs * shared, -1)
        diagonal = head.diagonal().copy()
        subtract_gram(head, self._reduced)
        self._head = factorise(head, diagonal, shift[:, :shared].ravel())

    def solve(self, right: Array) -> Array:
        """The vector that the matrix takes to `right`."""
        right = right.reshape(self._shape)
        levels = (self._inverses * right[:, self._shared :]).sum(axis=1)
        head = right[:, : self._shared].ravel() - levels.T.ravel() @ self._reduced
        head = lapack.dpotrs(self._head, head, lower=True)[0]
        levels -= (self._reduced @ head).reshape(-1, len(levels)).T
        levels = (self._inverses * levels[:, None]).sum(axis=0)
        return np.hstack([head.reshape(len(right), -1), levels]).ravel()


class LevelCoordinates:
    """What `Coordinates` is for dense columns. The dense ones are whitened, and the others left sparse.

    `axes` and `inverse` are sparse matrices. The sparse columns' usual values go into the intercept.
    """

    def __init__(self, problem: Problem, design: SparseDesign) -> None:
        self._problem, self._design = problem, design
        self._dense = Coordinates(replace(problem, design=design.dense), True, np.empty(0))
        shape, identity = (len(self._dense.axes), len(design.base)), sparse.eye_array(len(design.base))
        base = sparse.coo_array((design.base, (np.zeros(shape[1], int), np.arange(shape[1]))), shape)
        rows = np.argsort(design.order)
        axes = sparse.block_array([[self._dense.axes, -base], [None, identity]], format="csr")
        inverse = sparse.block_array([[self._dense.inverse, None], [base.T, identity]], format="csr")
        self.axes, self.inverse = axes[rows], inverse[rows]
        self.mean_row = np.append(self._dense.mean_row, problem.shares @ design.sparse)

    @cached_property
    def _all_rows(self) -> LevelColumns:
        design = self._design
        return LevelColumns(self._dense.axes.T @ design.dense.T, design.sparse, design.levels)

    def transform(self, design: Array, radii: Array) -> Array:
        """As in `Coordinates`. There are no boxes here."""
        return np.asarray(self.axes.T @ design.T)

    def columns(self, term: Term, own: Indices) -> Columns:
        """As in `Coordinates`."""
        if term.rows is None and len(own) == len(term):
            return self._all_rows
        rows = term.positions(own)
        return LevelColumns(self._all_rows.matrix[:, rows], self._design.sparse[rows], self._design.levels)

    def slope_columns(self) -> Columns:
        """As in `Coordinates`."""
        slopes, dense = self.axes[1:], len(self._dense.axes)
        return LevelColumns(slopes[:, :dense].toarray().T, slopes[:, dense:], self._design.levels)

    def diagonal_matrix(self, mix: Array, diagonal: Array) -> LevelMatrix:
        """As in `Coordinates`."""
        return LevelMatrix(mix, diagonal, len(diagonal) - self._design.levels)

    def null_space(self) -> Array:
        """As in `Coordinates`: mixes of the shared columns that the levels can cancel, and empty levels."""
        shared = self.axes.shape[1] - self._design.levels
        if shared > MAX_EIGENPROBLEM:
            return np.empty((self.axes.shape[0], 0))
        gram = self._all_rows.grams(self._problem.shares[None])[0]
        cross, own = gram[shared:, :-1], gram[shared:, -1]
        within = cross / np.where(own > 0, own, 1)[:, None]  # The shared columns, regressed on the levels.
        variances, mixes = np.linalg.eigh(gram[:shared, :-1] - cross.T @ within)
        mixes = mixes[:, variances < 1e-13 * max(variances.max(), 1)]
        empty = sparse.eye_array(len(gram), format="csc")[:, shared + np.flatnonzero(own == 0)].toarray()
        changes = self.axes @ np.hstack([np.vstack([mixes, -within @ mixes]), empty])
        null_space: Array = np.linalg.solve(np.linalg.qr(changes[1:]).R.T, changes.T).T
        return null_space


def level_coordinates(problem: Problem) -> LevelCoordinates | None:
    """Coordinates for a design whose dummies would cost more if dense than screening the rows would save."""
    design = SparseDesign.of(problem.design)
    if design is None or len(design.base) < design.dense.shape[1] or 4 * len(design.base) ** 2 < len(problem):
        return None
    wide = len(design.order) - design.levels > len(problem)
    return None if wide else LevelCoordinates(problem, design)
