"""The program that the iteration solves: blocks of rows that have a kink, plus linear and quadratic terms.

It may keep only some pieces of some rows. Every other row is assumed to stay on one known piece.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise, starmap
from typing import Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Array, Indices, Mask
from intframe.solvers.interior.chunks import Float32Array, chunks
from intframe.solvers.interior.matrices import Columns, PieceMap
from intframe.solvers.interior.standard_form import StandardForm
from intframe.solvers.interior.terms import LargestPieces, Term, TermKind

_MAX_SCREENED_PIECES, _MIN_SCREENED_COLUMNS = 4, 50
"""Leaving pieces out of a kept row saves Gram matrices, but makes a block for each set of pieces. That pays
only with few pieces and many columns."""


@dataclass(frozen=True, eq=False)
class KeptRows:
    """The rows of a term that keep their choice of pieces in a program. Every other row has one known piece.

    Attributes
    ----------
    own : ndarray of shape (k,)
        The rows that have a choice.
    pieces : ndarray of shape (pieces, k)
        Which pieces each of them keeps.
    largest : ndarray of shape (n,)
        A piece for each row of the term.
    """

    own: Indices
    pieces: Mask
    largest: NDArray[np.integer]

    @classmethod
    def everything(cls, term: Term) -> Self:
        """All rows with all their finite pieces."""
        finite = np.array([offsets > -np.inf for offsets in term.offsets])
        own = np.flatnonzero(finite.sum(axis=0) > 1)
        return cls(own, finite[:, own], finite.argmax(axis=0))

    @classmethod
    def within(cls, ranking: LargestPieces, thresholds: Float32Array) -> Self:
        """The rows whose second piece is less than their threshold behind the largest."""
        chosen = ranking.margins < thresholds
        if ranking.term.kind is TermKind.CONSTRAINT:
            chosen |= ranking.largest > 0
        own = np.flatnonzero(chosen)
        values = ranking.values(own)
        apart = len(values) <= _MAX_SCREENED_PIECES and ranking.lines.shape[1] >= _MIN_SCREENED_COLUMNS
        pieces = values.max(axis=0) - values < (thresholds[own] if apart else np.inf)
        pieces[0] |= ranking.term.kind is not TermKind.LINEAR
        choice = pieces.sum(axis=0) > 1
        return cls(own[choice], pieces[:, choice], ranking.largest)

    def mistakes(self, ranking: LargestPieces, tolerance: float) -> Indices:
        """The rows whose largest piece the selection lacks, at the ranking's coefficients."""
        lacking = ranking.largest != self.largest
        lacking[self.own] = ~self.pieces[ranking.largest[self.own], np.arange(len(self.own))]
        own = np.flatnonzero(lacking)
        values = ranking.values(own)
        assumed = values[self.largest[own], np.arange(len(own))]
        wrong: Indices = own[values.max(axis=0) - assumed > tolerance]
        return wrong


@cache
def _pairs(kind: TermKind, pieces: int) -> tuple[Indices, Indices, Array]:
    """The two pieces of each pair, with the constant 0 last, and the (pairs, pieces) incidence matrix."""
    first, second = np.triu_indices(pieces + (kind is not TermKind.LINEAR), 1)
    if kind is TermKind.CONSTRAINT:
        first, second = first[second == pieces], second[second == pieces]
    ends = np.eye(pieces + 1, pieces)
    return first, second, ends[first] - ends[second]


@dataclass(eq=False)
class RowBlock:
    """n rows with the same finite pieces. The constant 0 of a squared or constraint row is not among them.

    Attributes
    ----------
    offsets : ndarray of shape (pieces, n)
    costs : ndarray of shape (n,)
        The cost of each row's `t`.
    function
        As in `Term`.
    """

    kind: TermKind
    piece_map: PieceMap
    columns: Columns
    offsets: Array
    costs: Array
    function: int = 0

    def __post_init__(self) -> None:
        self.first, self.second, self.incidence = _pairs(self.kind, len(self.offsets))
        self.differences = self.piece_map.mix(self.incidence)

    def change(self, step: Array) -> Array:
        """(pieces, n) how the pieces move with the unknowns."""
        return self.columns.values(self.piece_map.read(step))

    def add_gradient(self, duals: Array, gradient: Array) -> None:
        """Add the gradient of the pieces, weighted by (pieces, n) duals."""
        self.piece_map.add_gradient(self.columns.sums(duals), gradient)


class Program:
    """A `StandardForm` with only the kept rows of each term.

    Attributes
    ----------
    blocks
        The rows that have a choice of pieces, then those that stand for absolute values of slopes.
    origins
        For each block of the first sort, the number of its term and its rows there.
    quadratic
        The objective's curvature outside the blocks.
    linear, constants
        As in `StandardForm`, with the rows that have no choice added in.
    inequalities
        The number of functions that must be at most 0.
    parts
        Where each block's slacks and duals are in a `Iterate`.
    """

    def __init__(self, form: StandardForm, selections: Sequence[KeptRows]) -> None:
        self.form, self.quadratic = form, form.curvature()
        self.linear, self.constants = form.linear.copy(), form.constants.copy()
        self.blocks: list[RowBlock] = []
        self.origins: list[tuple[int, Indices]] = []
        for number, selection in enumerate(selections):
            term, piece_map = form.terms[number], form.maps[number]
            for pieces, chosen in _patterns(selection.pieces):
                self._add_rows(term, piece_map, pieces, selection.own[chosen])
                self.origins.append((number, selection.own[chosen]))
            if len(selection.own) < len(term) and term.kind is not TermKind.CONSTRAINT:
                fold = self._sum_squared_rows if term.kind is TermKind.SQUARED else self._sum_linear_rows
                fold(term, piece_map, selection)
        if form.problem.names:
            self._add_l1_rows()
        for piece_map in form.maps:
            if piece_map.tail:
                self._add_slope_bounds(piece_map)
        self.inequalities = len(self.constants) - 1 - form.side.equations
        ends = accumulate((block.offsets.size for block in self.blocks), initial=self.inequalities)
        self.parts = list(starmap(slice, pairwise(ends)))

    def _add_rows(self, term: Term, piece_map: PieceMap, pieces: Indices, own: Indices) -> None:
        pieces = pieces if term.kind is TermKind.LINEAR else pieces[1:]
        offsets, costs = np.array([term.offsets[piece][own] for piece in pieces]), term.costs[own]
        if term.kind is TermKind.LINEAR:  # Move large offsets into the constant, to avoid rounding errors.
            self.constants[term.function] += costs @ offsets.max(axis=0)
            offsets -= offsets.max(axis=0)
        columns = self.form.coordinates.columns(term, own)
        chosen = piece_map.mix(np.eye(len(term.slopes))[pieces])
        self.blocks.append(RowBlock(term.kind, chosen, columns, offsets, costs, term.function))

    def _sum_linear_rows(self, term: Term, piece_map: PieceMap, selection: KeptRows) -> None:
        """Rows with one known piece add up to a linear function."""
        problem, costs = self.form.problem, term.costs.copy()
        costs[selection.own] = 0
        pieces = np.arange(len(term.slopes), dtype=selection.largest.dtype)[:, None]
        sums = []
        for own in chunks(len(term), problem.design.shape[1]):
            weights = (selection.largest[own] == pieces) * costs[own]
            sums.append([weights @ matrix for matrix in term.data(problem, own)])
            for weight, offsets in zip(weights, term.offsets, strict=True):
                self.constants[term.function] += weight @ np.maximum(offsets[own], np.finfo(float).min)
        totals = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
        piece_map.add_gradient(self.form.coordinates.transform(*totals).T, self.linear[term.function])

    def _sum_squared_rows(self, term: Term, piece_map: PieceMap, selection: KeptRows) -> None:
        """Squared rows with one known piece add up to a quadratic function."""
        largest = selection.largest.copy()
        largest[selection.own] = 0
        for piece in range(1, len(term.slopes)):
            following = np.flatnonzero(largest == piece)
            alone = piece_map.mix(np.eye(len(term.slopes))[[piece]])
            for part in chunks(len(following), piece_map.rank):
                own = following[part]
                columns = self.form.coordinates.columns(term, own)
                weights, offsets = 2 * term.costs[own], term.offsets[piece][own]
                self.quadratic.add_rows(alone, columns, weights[None])
                alone.add_gradient(columns.sums((weights * offsets)[None]), self.linear[0])
                self.constants[0] += weights @ offsets**2 / 2

    def _add_l1_rows(self) -> None:
        """The l1 penalty is a row for each slope `w`, with the pieces `w` and `-w`."""
        form, count = self.form, len(self.form.problem.names)
        for mix in form.l1_mixes:
            size = np.abs(mix).max()
            piece_map = form.piece_map(np.array([mix, -mix]) / size)
            costs = np.full(count, size * form.problem.l1)
            columns = form.coordinates.slope_columns()
            self.blocks.append(RowBlock(TermKind.LINEAR, piece_map, columns, np.zeros((2, count)), costs))

    def _add_slope_bounds(self, piece_map: PieceMap) -> None:
        """A constraint row for each feature, which holds each piece's slope `w` to `-bound <= w <= bound`."""
        slopes, axes = piece_map.bounded, self.form.axes[1:]
        bounds, offsets = -np.eye(len(slopes)), np.zeros((2 * len(slopes), len(axes)))
        bound_map = replace(piece_map, slopes=np.r_[slopes, -slopes], radius_mix=np.r_[bounds, bounds])
        columns = Columns(np.vstack([axes.T, np.eye(len(axes))]))
        self.blocks.append(RowBlock(TermKind.CONSTRAINT, bound_map, columns, offsets, np.zeros(len(axes))))


def _patterns(kept: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Each set of pieces that some of the rows keep, with those rows."""
    rows = np.arange(kept.shape[1])
    while len(rows):
        pattern = kept[:, rows[0]]
        alike = (kept.take(rows, axis=1) == pattern[:, None]).all(axis=0)
        yield np.flatnonzero(pattern), rows[alike]
        rows = rows[~alike]
