"""The problem that the interior-point iteration sees: blocks of rows, a quadratic, and linear terms."""

from collections.abc import Iterator, Sequence

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.block import Block
from intframe.solvers.interior.coordinates import Coordinates
from intframe.solvers.interior.layout import Reader
from intframe.solvers.interior.passes import chunks
from intframe.solvers.interior.terms import Kind, Term

_LINK_WEIGHT = 0.1
"""The weight on the central path of all the bounds of one piece, beside 1 for all the rows."""


class Program:
    """The terms with only the `kept` pieces of each row: a (pieces, n) mask for each term.

    Attributes:
        blocks: the rows that have a choice of pieces.
        quadratic: the objective's curvature outside the blocks.
        linear: (accounts, unknowns) the slopes of the objective, then of each limit, outside the blocks.
        constants: (accounts,) likewise. A limit's account must come to at most 0.
    """

    def __init__(
        self,
        problem: Problem,
        coordinates: Coordinates,
        terms: Sequence[Term],
        kept: Sequence[Mask],
        limits: Sequence[float],
        outputs: int,
    ) -> None:
        self._problem, self._coordinates, self._outputs = problem, coordinates, outputs
        self._rank, features = coordinates.axes.shape[1], problem.features.shape[1]
        self._readers, size = [], outputs * self._rank
        for term in terms:
            reach = np.eye(len(term.slopes))[:, term.slopes.any(axis=1) & (term.radius_scale > 0)]
            tail = range(size, size := size + reach.shape[1] * features)
            self._readers.append(Reader(term.slopes, self._rank, term.radius_scale * reach, tail))
        self.blocks: list[Block] = []
        self.quadratic = Arrow(np.zeros((outputs * self._rank,) * 2))
        self.linear = np.zeros((1 + len(limits), size))
        self.constants = -np.array([0.0, *limits])
        self._add_penalty()
        for term, reader, mask in zip(terms, self._readers, kept, strict=True):
            self._add_term(term, reader, mask)

    def coefficients(self, unknowns: Array) -> Array:
        """(outputs, 1 + d) the head, in the problem's own coordinates."""
        return unknowns[: self._outputs * self._rank].reshape(self._outputs, -1) @ self._coordinates.axes.T

    def unknowns(self, coefficients: Array, margin: float) -> Array:
        """The inverse of `coefficients`, with every bound `margin` clear of its absolute value."""
        head = coefficients @ self._coordinates.inverse.T
        slopes = self.coefficients(head.ravel())[:, 1:]
        tails = [np.abs(r.slopes[r.reach.any(axis=1)] @ slopes).ravel() + margin for r in self._readers]
        return np.concatenate([head.ravel(), *tails])

    def _add_penalty(self) -> None:
        """The l2 penalty is curvature. The l1 penalty is a row for each slope, with pieces `w` and `-w`."""
        slopes, l1, l2 = self._coordinates.axes[1:], self._problem.l1, self._problem.l2
        each = Reader(np.eye(self._outputs), self._rank, np.empty((self._outputs, 0)))
        if l2:
            self.quadratic.add(each, np.array([l2 * slopes.T @ slopes] * self._outputs))
        if l1 and (count := len(slopes)):
            for output in each.slopes:
                reader = each.mix(np.array([output, -output]))
                columns, costs = slopes.T * (l1 * count / _LINK_WEIGHT), np.full(count, _LINK_WEIGHT / count)
                self.blocks.append(Block(Kind.LINEAR, reader, columns, np.zeros((2, count)), costs))

    def _add_term(self, term: Term, reader: Reader, kept: Mask) -> None:
        if reader.tail:
            self._add_links(reader)
        alone = kept.sum(axis=0, dtype=np.int16) == 1
        if term.kind is Kind.LINEAR and alone.any():
            self._fold_linear(term, reader, kept & alone)
        for pieces, own in _patterns(kept, np.flatnonzero(~alone)):
            pieces = pieces if term.kind is Kind.LINEAR else pieces[pieces > 0]
            offsets, costs = np.array([term.offsets[piece][own] for piece in pieces]), term.costs[own]
            if term.kind is Kind.LINEAR:  # An outlier's size goes into the constant, where it does no harm.
                self.constants[term.account] += costs @ offsets.max(axis=0)
                offsets -= offsets.max(axis=0)
            columns = self._columns(reader, term.positions(own))
            self.blocks.append(Block(term.kind, reader.take(pieces), columns, offsets, costs, term.account))

    def _add_links(self, reader: Reader) -> None:
        """A hard row for each feature: `w - bound <= 0` and `-w - bound <= 0` for each piece's slope `w`."""
        slopes, axes = reader.slopes[reader.reach.any(axis=1)], self._coordinates.axes[1:]
        count, bounds = len(axes), -np.eye(len(slopes))
        links = Reader(np.vstack([slopes, -slopes]), self._rank, np.vstack([bounds, bounds]), reader.tail)
        columns, costs = (
            np.vstack([axes.T, np.eye(count)]),
            np.full(count, _LINK_WEIGHT / count / len(slopes)),
        )
        self.blocks.append(Block(Kind.HARD, links, columns, np.zeros((2 * len(slopes), count)), costs))

    def _columns(self, reader: Reader, rows: Indices) -> Array:
        columns = self._coordinates.axes.T @ self._problem.design.take(rows, axis=0).T
        return np.vstack([columns, self._problem.radii[rows].T]) if reader.tail else columns

    def _fold_linear(self, term: Term, reader: Reader, chosen: Mask) -> None:
        """Rows with one piece add up to a linear function."""
        design, radii = self._problem.design, self._problem.radii
        sums = np.zeros((len(chosen), design.shape[1] + (radii.shape[1] if reader.tail else 0)))
        for own in chunks(len(term.costs), design.shape[1]):
            rows, weights = own if term.rows is None else term.rows[own], chosen[:, own] * term.costs[own]
            sums[:, : design.shape[1]] += weights @ design[rows]
            if reader.tail:
                sums[:, design.shape[1] :] += weights @ radii[rows]
        sums = np.hstack([sums[:, : design.shape[1]] @ self._coordinates.axes, sums[:, design.shape[1] :]])
        reader.add_gradient(sums, self.linear[term.account])
        for offsets, own_rows in zip(term.offsets, chosen, strict=True):
            self.constants[term.account] += term.costs @ np.where(own_rows, offsets, 0.0)


def _patterns(kept: Mask, rows: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Each set of pieces that some of the rows keep, with those rows."""
    while len(rows):
        pattern = kept[:, rows[0]]
        alike = (kept[:, rows] == pattern[:, None]).all(axis=0)
        yield np.flatnonzero(pattern), rows[alike]
        rows = rows[~alike]
