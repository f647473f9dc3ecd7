"""Designs with a large category, whose dummies stay sparse and drop out of Newton's equations.

No row is in two levels, so a level's unknowns meet only each other and those of the *shared* columns, which
are all that are not levels. Eliminating them leaves a system in the shared columns alone, as absorbing
fixed effects does in least squares. The time is linear in the number of levels, and not cubic.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from intframe.contract import Array, Indices, Problem
from intframe.contract.design import SparseDesign
from intframe.solvers.interior.arrow import factorise, subtract_gram
from intframe.solvers.interior.coordinates import Columns, Coordinates
from intframe.solvers.interior.layout import PieceMap
from intframe.solvers.interior.spectrum import MOST_ROTATED
from intframe.solvers.interior.terms import Term


class LevelColumns(Columns):
    """Dense columns, then (n, s) sparse ones, of which the last are `levels`."""

    def __init__(self, matrix: Array, entries: sparse.csr_array, levels: int) -> None:
        super().__init__(matrix)
        self._entries, self._others = entries, entries.shape[1] - levels
        self._by_column, self._rows = entries.T.tocsr(), np.ascontiguousarray(matrix.T)
        self._squares, self._shared = self._by_column**2, entries[:, : self._others]

    def values(self, lines: Array) -> Array:
        values = super().values(lines[:, : len(self.matrix)])
        for value, line in zip(values, lines[:, len(self.matrix) :], strict=True):
            value += self._entries @ line
        return values

    def sums(self, weights: Array) -> Array:
        return np.hstack([super().sums(weights), [self._by_column @ each for each in weights]])

    def grams(self, weights: Array) -> Array:
        """(k, columns, shared + 1) each column against the shared ones, and then against itself."""
        dense, by_column = len(self.matrix), self._by_column
        grams = np.zeros((len(weights), dense + by_column.shape[0], dense + self._others + 1))
        weighted = by_column.copy()
        for gram, each in zip(grams, weights, strict=True):
            weighted.data = by_column.data * each[by_column.indices]
            gram[:dense, :dense] = (self.matrix * each) @ self._rows
            gram[dense:, :dense], gram[dense:, -1] = weighted @ self._rows, self._squares @ each
            if self._others:
                gram[:dense, dense:-1] = gram[dense : dense + self._others, :dense].T
                gram[dense:, dense:-1] = (weighted @ self._shared).toarray()
        return grams


@dataclass(eq=False)
class LevelArrow:
    """What `Arrow` is for dense columns: (outputs, outputs, columns, shared + 1) Gram matrices."""

    grams: Array

    def copy(self) -> Self:
        """A matrix that shares no memory with this one."""
        return type(self)(self.grams.copy())

    def add(self, piece_map: PieceMap, grams: Array) -> None:
        """As `Arrow.add`."""
        slopes = piece_map.slopes
        self.grams += np.tensordot(slopes[:, :, None] * slopes[:, None, :], grams, (0, 0))

    def times(self, vector: Array) -> Array:
        """The product with a vector."""
        shared, point = self.grams.shape[3] - 1, vector.reshape(len(self.grams), -1)
        product = (self.grams[..., :-1] @ point[:, :shared, None]).sum(axis=1)[..., 0]
        product[:, :shared] += (point[:, None, shared:] @ self.grams[:, :, shared:, :-1]).sum(axis=1)[:, 0]
        product[:, shared:] += (self.grams[:, :, shared:, -1] * point[:, shared:]).sum(axis=1)
        return np.ravel(product)

    def factorise(self, shift: Array) -> "LevelCholesky":
        """As `Arrow.factorise`."""
        return LevelCholesky(self.grams, shift.reshape(len(self.grams), -1))


class LevelCholesky:
    """Solves equations in a `LevelArrow`, by eliminating each level's (outputs, outputs) block first."""

    def __init__(self, grams: Array, shift: Array) -> None:
        outputs, shared = len(grams), grams.shape[3] - 1
        self._shape, self._shared = shift.shape, shared
        self._inverses = _inverse_factors(grams[:, :, shared:, -1], shift[:, shared:])
        reduced = np.einsum("abl,bcls->alcs", self._inverses, grams[:, :, shared:, :-1])
        self._reduced = reduced.reshape(-1, outputs * shared)
        head = grams[:, :, :shared, :-1].transpose(0, 2, 1, 3).reshape(outputs * shared, -1)
        diagonal = head.diagonal().copy()
        subtract_gram(head, self._reduced)
        self._head = factorise(head, diagonal, shift[:, :shared].ravel())

    def solve(self, right: Array) -> Array:
        """The vector that the matrix takes to `right`."""
        right = right.reshape(self._shape)
        levels = (self._inverses * right[:, self._shared :]).sum(axis=1)
        head = right[:, : self._shared].ravel() - levels.ravel() @ self._reduced
        head = lapack.dpotrs(self._head, head, lower=True)[0]
        levels -= (self._reduced @ head).reshape(levels.shape)
        levels = (self._inverses * levels[:, None]).sum(axis=0)
        return np.hstack([head.reshape(len(right), -1), levels]).ravel()


def _inverse_factors(blocks: Array, shift: Array) -> Array:
    """The inverses of the Cholesky factors of (k, k, levels) blocks, by eliminating in `[block, I]`."""
    size = len(blocks)
    work = np.concatenate([blocks, np.broadcast_to(np.eye(size)[:, :, None], blocks.shape)], axis=1)
    for row in range(size):
        work[row] /= np.sqrt(np.maximum(work[row, row], 0) + 1e-15 * blocks[row, row] + shift[row])
        work[row + 1 :] -= work[row, row + 1 : size, None] * work[row]
    return work[:, size:]


class LevelCoordinates:
    """What `Coordinates` is for dense columns. The dense ones are whitened, and the others left sparse.

    `axes` and `inverse` are sparse matrices. The sparse columns' usual values go into the intercept.
    """

    whitened = False

    def __init__(self, problem: Problem, design: SparseDesign) -> None:
        self._problem, self._design = problem, design
        self._dense = Coordinates(replace(problem, design=design.dense), True, np.empty(0))
        shape, identity = (len(self._dense.axes), len(design.base)), sparse.eye_array(len(design.base))
        base = sparse.coo_array((design.base, (np.zeros(shape[1], int), np.arange(shape[1]))), shape)
        rows = np.argsort(design.order)
        self.axes = sparse.block_array([[self._dense.axes, -base], [None, identity]], format="csr")[rows]
        self.inverse = sparse.block_array([[self._dense.inverse, None], [base.T, identity]], format="csr")[
            rows
        ]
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

    def diagonal_matrix(self, mix: Array, diagonal: Array) -> LevelArrow:
        """As in `Coordinates`."""
        gram = np.eye(len(diagonal), len(diagonal) - self._design.levels + 1) * diagonal[:, None]
        gram[:, -1] = diagonal
        return LevelArrow(np.multiply.outer(mix, gram))

    def null_space(self) -> Array:
        """As in `Coordinates`: mixes of the shared columns that the levels can cancel, and empty levels."""
        shared = self.axes.shape[1] - self._design.levels
        if shared > MOST_ROTATED:
            return np.empty((self.axes.shape[0], 0))
        gram = self._all_rows.grams(self._problem.shares[None])[0]
        cross, own = gram[shared:, :-1], gram[shared:, -1]
        within = cross / np.where(own > 0, own, 1)[:, None]  # The shared columns, regressed on the levels.
        variances, mixes = np.linalg.eigh(gram[:shared, :-1] - cross.T @ within)
        mixes = mixes[:, variances < 1e-13 * max(variances.max(), 1)]
        empty = sparse.eye_array(len(gram), format="csc")[:, shared + np.flatnonzero(own == 0)].toarray()
        changes = self.axes @ np.hstack([np.vstack([mixes, -within @ mixes]), empty])
        null_space: Array = np.linalg.solve(np.linalg.qr(changes[1:], "r").T, changes.T).T
        return null_space


def level_coordinates(problem: Problem) -> LevelCoordinates | None:
    """Coordinates for a design whose dummies would cost more if dense than screening the rows would save."""
    design = SparseDesign.of(problem.design)
    if design is None or len(design.base) < design.dense.shape[1] or 4 * len(design.base) ** 2 < len(problem):
        return None
    wide = len(design.order) - design.levels > len(problem)
    return None if wide else LevelCoordinates(problem, design)
