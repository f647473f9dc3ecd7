"""The program that the iteration solves: blocks of rows that have a kink, plus linear and quadratic terms.

It may keep only some pieces of some rows. Every other row is assumed to stay on one known piece.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Mask
from intframe.solvers.interior import kernels
from intframe.solvers.interior.chunks import MAX_PRODUCTS, Rows, chunks, gram, pick
from intframe.solvers.interior.standard_form import StandardForm, Term, TermKind


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows of a term that keep their choice of pieces in a program.

    Attributes
    ----------
    own : ndarray of shape (k,)
        The rows that have a choice.
    pieces : ndarray of shape (pieces, k)
        Which pieces each of them keeps.
    costs : ndarray of shape (k,)
        Their costs. A row of a sample stands for others, so it costs more than it does in the term.
    known : ndarray of shape (n,)
        The piece that each row of the term is assumed to stay on. The other rows are charged for theirs, and
        the excess cost of a kept row is taken back on its own. With None, the other rows are left out.
    """

    own: Indices
    pieces: Mask
    costs: Array
    known: NDArray[np.int32] | None = None

    @classmethod
    def everything(cls, term: Term) -> Self:
        """All rows with all their finite pieces."""
        return cls(np.arange(len(term)), term.finite(slice(None)), term.costs)

    def patterns(self) -> Iterator[tuple[Indices, Indices]]:
        """Each set of pieces that some of the rows keep, with their positions in `own`."""
        own, kept = np.arange(len(self.own)), self.pieces
        while len(own):
            other = (kept != kept[:, :1]).any(axis=0)
            yield kept[:, 0].nonzero()[0], own[~other]
            own, kept = own[other], kept.compress(other, axis=1)


@dataclass(frozen=True, eq=False)
class RowBlock:
    """n rows with the same finite pieces. The constant 0 of a squared or constraint row is not among them.

    Attributes
    ----------
    mixes, tail
        As in `kernels.Blocks`.
    offsets : ndarray of shape (pieces, n)
    costs : ndarray of shape (n,)
        The cost of each row's `t`.
    rows : ndarray of shape (n,)
        Positions in the problem, or None for a row for each feature, on which an output is its slope.
    function
        As in `Term`.
    excess : ndarray of shape (pieces, n)
        The cost that was taken back on each piece, as `KeptRows` explains.
    """

    kind: TermKind
    mixes: Array
    tail: int
    offsets: Array
    costs: Array
    rows: Indices | None = None
    function: int = 0
    excess: Array | None = None


class Program:
    """A `StandardForm` with only the kept rows of its terms.

    A vector over its inequalities has those of the functions first, and then each block's.

    Attributes
    ----------
    blocks
        The rows that have a choice of pieces, then those that stand for absolute values of slopes.
    rows, base
        The blocks and all else, as the kernels take them.
    products
        The multiplications for one row of each Gram matrix.
    """

    def __init__(self, form: StandardForm, selections: Sequence[KeptRows]) -> None:
        self.form, self._matrix, self._constants = form, form.matrix(), form.constants.copy()
        self.blocks: list[RowBlock] = []
        for term, selection in zip(form.terms, selections, strict=True):
            for pieces, chosen in selection.patterns():
                self._add_rows(term, selection, pieces, chosen)
            if selection.known is not None and term.kind is not TermKind.CONSTRAINT:
                fold = self._sum_squared_rows if term.kind is TermKind.SQUARED else self._sum_linear_rows
                fold(term, selection, selection.known)
        self._add_slope_rows()
        self._pack()

    def _add_rows(self, term: Term, selection: KeptRows, pieces: Indices, chosen: Indices) -> None:
        own, costs, excess = selection.own[chosen], selection.costs[chosen], None
        pieces = pieces if term.kind is TermKind.LINEAR else pieces[1:]
        offsets = np.array([term.offsets[piece][own] for piece in pieces])
        if term.kind is TermKind.LINEAR:  # Move large offsets into the constant, to avoid rounding errors.
            largest = offsets.max(axis=0)
            self._constants[term.function] += costs @ largest
            offsets -= largest
            if selection.known is not None:
                excess = (selection.known[own] == pieces[:, None]) * (costs - term.costs[own])
        if len(pieces):
            mixes, rows = term.mixes[pieces], term.positions(own)
            block = RowBlock(term.kind, mixes, term.tail, offsets, costs, rows, term.function, excess)
            self.blocks.append(block)

    def _sum_linear_rows(self, term: Term, selection: KeptRows, known: NDArray[np.int32]) -> None:
        """Rows with one known piece add up to a linear function."""
        costs, pieces = term.costs.copy(), np.arange(len(term.slopes), dtype=known.dtype)[:, None]
        costs[selection.own] -= selection.costs
        for own in chunks(len(term), 2 * self.form.problem.design.shape[1]):
            weights = (known[own] == pieces) * costs[own]
            self._add_linear(term, weights, own)
            for weight, offsets in zip(weights, term.offsets, strict=True):
                self._constants[term.function] += weight @ np.maximum(offsets[own], -1e300)

    def _add_linear(self, term: Term, weights: Array, own: Rows) -> None:
        """Add the gradient of the pieces on some rows, with (pieces, rows) weights, to their function."""
        form, linear, rows = self.form, self._matrix[:, term.function], term.positions(own)
        # BLAS is faster on a few vectors one by one than on their matrix.
        sums = (term.slopes.T @ weights)[:, None] @ pick(form.problem.design, rows)
        form.by_output(linear)[:] += sums[:, 0] @ form.axes
        if form.boxes and term.bounded.any():
            scales = term.mixes.T[form.layout.outputs :]
            form.bounds(linear, term.tail)[:] += scales @ (weights @ pick(form.problem.radii, rows))

    def _sum_squared_rows(self, term: Term, selection: KeptRows, known: NDArray[np.int32]) -> None:
        """Squared rows with one known piece add up to a quadratic function."""
        form, largest = self.form, known.copy()
        largest[selection.own] = 0
        for piece, alone in enumerate(np.eye(len(term.slopes))[1:], 1):
            following = np.flatnonzero(largest == piece)
            for part in chunks(len(following), form.layout.rank):
                own = following[part]
                weights, offsets = 2 * term.costs[own], term.offsets[piece][own]
                columns = form.coordinates.columns(term.positions(own), False, form.boxes).dense
                mix, moments = term.mixes[piece], gram(columns.T, weights)
                kernels.add_gram(form.layout, term.tail, mix, moments, 0, len(moments), self._matrix)
                self._add_linear(term, np.outer(alone, weights * offsets), own)
                self._constants[0] += weights @ offsets**2 / 2

    def _add_slope_rows(self) -> None:
        """A slope `w` under the l1 penalty has the pieces `w` and `-w`, and a bound has `±w - bound <= 0`."""
        form, count, outputs = self.form, len(self.form.problem.names), self.form.layout.outputs
        for mix in form.l1_mixes:
            size = np.abs(mix).max()
            mixes = np.zeros((2, form.terms[0].mixes.shape[1] if form.boxes else outputs))
            mixes[:, :outputs] = mix / size, -mix / size
            offsets, costs = np.zeros((2, count)), np.full(count, size * form.problem.l1)
            self.blocks.append(RowBlock(TermKind.LINEAR, mixes, form.outputs.stop, offsets, costs))
        for term in form.terms:
            if form.boxes and term.bounded.any():
                slopes, scales = np.split(term.mixes[term.bounded], [outputs], axis=1)
                mixes = np.block([[slopes, -np.sign(scales)], [-slopes, -np.sign(scales)]])
                offsets = np.zeros((len(mixes), count))
                self.blocks.append(RowBlock(TermKind.CONSTRAINT, mixes, term.tail, offsets, np.ones(count)))

    def _pack(self) -> None:
        """Put the blocks into the arrays that the kernels take. Those on the same rows share columns."""
        form, blocks, nothing = self.form, self.blocks, np.zeros(self.form.inequalities)
        distinct = {block.rows.tobytes(): block.rows for block in blocks if block.rows is not None}
        starts = accumulate(map(len, distinct.values()), initial=0)
        first_rows = dict(zip([*distinct, b""], starts, strict=True))
        table, start, piece = np.empty(len(blocks), kernels.BLOCK), form.inequalities, 0
        for k, block in enumerate(blocks):
            row = first_rows[b"" if block.rows is None else block.rows.tobytes()]
            table[k] = start, *block.offsets.shape, piece, row, block.function, block.tail, block.kind.value
            start, piece = start + block.offsets.size, piece + len(block.mixes)
        mixes = np.concatenate([block.mixes for block in blocks] or [np.empty((0, 0))])
        rows = np.concatenate([np.empty(0, np.intp), *distinct.values()])
        columns = form.coordinates.columns(rows, any(block.rows is None for block in blocks), form.boxes)
        offsets = np.concatenate([nothing, *(block.offsets.ravel() for block in blocks)])
        costs = np.concatenate([nothing, *(block.costs for block in blocks for _ in block.offsets)])
        width = max(form.layout.rank, form.layout.shared)
        room = np.empty((2, max([mixes.shape[1], form.size, *(len(block.costs) for block in blocks)])))
        self.rows = kernels.Rows(form.layout, table, mixes, columns, offsets, costs, np.empty(width), room)

        limit_costs = np.zeros((max((block.function for block in blocks), default=0), start))
        for function, own in enumerate(limit_costs, 1):
            for block, part in zip(blocks, self.split(own), strict=True):
                part[:] = block.costs * (block.function == function)
        self.base = kernels.Base(self._matrix, self._constants, form.shifts, limit_costs)
        self.products = (form.layout.shared + 1) * sum(len(each.mixes) * each.offsets.size for each in blocks)

    def room_for_equations(self) -> kernels.Linearised:
        """Arrays that serve every iterate."""
        size, count, base = self.form.size, len(self.rows.offsets), self.base
        at_once = min(MAX_PRODUCTS // (self.products + 1) + 4, len(self.rows.line), 1024)
        tables = base.limit_costs.shape, base.matrix.shape, (at_once, self.form.layout.shared + 1)
        return kernels.Linearised(*map(np.zeros, (size, size, count, count, count, *tables)))

    def split(self, vector: Array) -> Iterator[Array]:
        """(pieces, n) views of each block's part of a vector over all inequalities."""
        start = self.form.inequalities
        for block in self.blocks:
            yield vector[start : start + block.offsets.size].reshape(block.offsets.shape)
            start += block.offsets.size
