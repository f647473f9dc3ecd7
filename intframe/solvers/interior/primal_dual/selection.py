"""Which rows of a term have a choice of pieces in a program, and whether that was enough."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Indices, Mask
from intframe.solvers.interior.chunked import Float32Array
from intframe.solvers.interior.ranking import Ranking
from intframe.solvers.interior.terms import Kind, Term

_FEW_PIECES = 4
"""With more pieces than this a chosen row keeps them all, as there would be too many sets of pieces."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Some rows with a choice of pieces. Every other row pays for one known piece.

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
    def within(cls, ranking: Ranking, thresholds: Float32Array) -> Self:
        """The pieces that are less than each row's threshold behind its largest."""
        chosen = ranking.margins < thresholds
        if ranking.term.kind is Kind.HARD:
            chosen |= ranking.largest > 0
        own = np.flatnonzero(chosen)
        values = ranking.values(own)
        pieces = values.max(axis=0) - values < (thresholds[own] if len(values) <= _FEW_PIECES else np.inf)
        pieces[0] |= ranking.term.kind is not Kind.LINEAR
        choice = pieces.sum(axis=0) > 1
        return cls(own[choice], pieces[:, choice], ranking.largest)

    def mistakes(self, ranking: Ranking, tolerance: float) -> Indices:
        """The rows whose largest piece the selection lacks, at the ranking's coefficients."""
        lacking = ranking.largest != self.largest
        lacking[self.own] = ~self.pieces[ranking.largest[self.own], np.arange(len(self.own))]
        own, term = np.flatnonzero(lacking), ranking.term
        values, largest = ranking.values(own), self.largest[own]
        assumed = values[largest, np.arange(len(own))]
        if term.kind is Kind.SQUARED and not term.radius_scale:  # A piece and its negative have one square.
            mirrored = ~(term.slopes[largest] + term.slopes[ranking.largest[own]]).any(axis=1)
            assumed = np.where(mirrored & ~np.isin(own, self.own), np.abs(assumed), assumed)
        wrong: Indices = own[np.abs(values.max(axis=0) - assumed) > tolerance]
        return wrong
