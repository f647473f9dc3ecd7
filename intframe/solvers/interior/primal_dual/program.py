"""The problem that the interior-point iteration sees: blocks of rows with kinks, and a smooth rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, starmap

import numpy as np

from intframe.contract import Indices, Mask
from intframe.solvers.interior.chunked import chunks
from intframe.solvers.interior.layout import Columns, PieceMap
from intframe.solvers.interior.primal_dual.block import Block
from intframe.solvers.interior.primal_dual.selection import Selection
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term


class Program:
    """A statement with one selection for each term.

    Attributes
    ----------
    blocks
        The rows that have a choice of pieces, then those that stand for absolute values of slopes.
    origins
        For each block of the first sort, the number of its term and its rows there.
    quadratic
        The objective's curvature outside the blocks.
    linear, constants
        As in `Statement`, with the rows that have no choice added in.
    inequalities
        The number of functions that must be at most 0.
    parts
        Where each block's slacks and duals are in a `Point`.
    """

    def __init__(self, statement: Statement, selections: Sequence[Selection]) -> None:
        self.statement, self.quadratic = statement, statement.curvature()
        self.linear, self.constants = statement.linear.copy(), statement.constants.copy()
        self.blocks: list[Block] = []
        self.origins: list[tuple[int, Indices]] = []
        for number, selection in enumerate(selections):
            term, piece_map = statement.terms[number], statement.maps[number]
            for pieces, chosen in _patterns(selection.pieces):
                self._add_rows(term, piece_map, pieces, selection.own[chosen])
                self.origins.append((number, selection.own[chosen]))
            if len(selection.own) < len(term) and term.kind is not Kind.HARD:
                fold = self._fold_squares if term.kind is Kind.SQUARED else self._fold_lines
                fold(term, piece_map, selection)
        if statement.problem.names:
            self._add_l1_rows()
        for piece_map in statement.maps:
            if piece_map.tail:
                self._add_links(piece_map)
        self.inequalities = len(self.constants) - 1 - statement.side.equations
        ends = accumulate((block.offsets.size for block in self.blocks), initial=self.inequalities)
        self.parts = list(starmap(slice, pairwise(ends)))

    def _add_rows(self, term: Term, piece_map: PieceMap, pieces: Indices, own: Indices) -> None:
        pieces = pieces if term.kind is Kind.LINEAR else pieces[1:]
        offsets, costs = np.array([term.offsets[piece][own] for piece in pieces]), term.costs[own]
        if term.kind is Kind.LINEAR:  # An outlier's size goes into the constant, where it does no harm.
            self.constants[term.function] += costs @ offsets.max(axis=0)
            offsets -= offsets.max(axis=0)
        columns = self.statement.coordinates.columns(term, own)
        chosen = piece_map.mix(np.eye(len(term.slopes))[pieces])
        self.blocks.append(Block(term.kind, chosen, columns, offsets, costs, term.function))

    def _fold_lines(self, term: Term, piece_map: PieceMap, selection: Selection) -> None:
        """Rows that pay for a known piece add up to a linear function."""
        problem, costs = self.statement.problem, term.costs.copy()
        costs[selection.own] = 0
        pieces = np.arange(len(term.slopes), dtype=selection.largest.dtype)[:, None]
        sums = []
        for own in chunks(len(term), problem.design.shape[1]):
            weights = (selection.largest[own] == pieces) * costs[own]
            sums.append([weights @ matrix for matrix in term.data(problem, own)])
            for weight, offsets in zip(weights, term.offsets, strict=True):
                self.constants[term.function] += weight @ np.maximum(offsets[own], np.finfo(float).min)
        totals = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
        piece_map.add_gradient(self.statement.coordinates.transform(*totals).T, self.linear[term.function])

    def _fold_squares(self, term: Term, piece_map: PieceMap, selection: Selection) -> None:
        """Rows that pay for the square of a known piece add up to a quadratic function."""
        largest = selection.largest.copy()
        largest[selection.own] = 0
        for piece in range(1, len(term.slopes)):
            following = np.flatnonzero(largest == piece)
            alone = piece_map.mix(np.eye(len(term.slopes))[[piece]])
            for part in chunks(len(following), piece_map.rank):
                own = following[part]
                columns = self.statement.coordinates.columns(term, own)
                weights, offsets = 2 * term.costs[own], term.offsets[piece][own]
                self.quadratic.add_rows(alone, columns, weights[None])
                alone.add_gradient(columns.sums((weights * offsets)[None]), self.linear[0])
                self.constants[0] += weights @ offsets**2 / 2

    def _add_l1_rows(self) -> None:
        """The l1 penalty is a row for each slope `w`, with the pieces `w` and `-w`."""
        statement, count = self.statement, len(self.statement.problem.names)
        for mix in statement.l1_mixes:
            size = np.abs(mix).max()
            piece_map = statement.piece_map(np.array([mix, -mix]) / size)
            costs = np.full(count, size * statement.problem.l1)
            columns = statement.coordinates.slope_columns()
            self.blocks.append(Block(Kind.LINEAR, piece_map, columns, np.zeros((2, count)), costs))

    def _add_links(self, piece_map: PieceMap) -> None:
        """A hard row for each feature: `w - bound <= 0` and `-w - bound <= 0` for each piece's slope `w`."""
        slopes, axes = piece_map.bounded, self.statement.axes[1:]
        bounds, offsets = -np.eye(len(slopes)), np.zeros((2 * len(slopes), len(axes)))
        links = replace(piece_map, slopes=np.vstack([slopes, -slopes]), radius_mix=np.vstack([bounds] * 2))
        columns = Columns(np.vstack([axes.T, np.eye(len(axes))]))
        self.blocks.append(Block(Kind.HARD, links, columns, offsets, np.zeros(len(axes))))


def _patterns(kept: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Each set of pieces that some of the rows keep, with those rows."""
    rows = np.arange(kept.shape[1])
    while len(rows):
        pattern = kept[:, rows[0]]
        alike = (kept.take(rows, axis=1) == pattern[:, None]).all(axis=0)
        yield np.flatnonzero(pattern), rows[alike]
        rows = rows[~alike]
