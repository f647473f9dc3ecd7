"""Which rows of a term have a choice of pieces in a program, and whether that was enough."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract import Indices, Mask
from intframe.solvers.interior.passes import Singles
from intframe.solvers.interior.survey import Survey
from intframe.solvers.interior.terms import Kind, Term

_FEW_PIECES = 4
"""With more pieces than this a chosen row keeps them all, as there would be too many sets of pieces."""


@dataclass(frozen=True, eq=False)
class Selection:
    """Some rows with a choice of pieces. Every other row pays for its leader.

    Attributes:
        own: (k,) the rows that have a choice.
        pieces: (pieces, k) which pieces each of them keeps.
        leaders: (n,) a piece for each row of the term.
    """

    own: Indices
    pieces: Mask
    leaders: NDArray[np.integer]

    @classmethod
    def everything(cls, term: Term) -> Self:
        """All rows with all their finite pieces."""
        finite = np.array([offsets > -np.inf for offsets in term.offsets])
        own = np.flatnonzero(finite.sum(axis=0) > 1)
        return cls(own, finite[:, own], finite.argmax(axis=0))

    @classmethod
    def within(cls, survey: Survey, margins: Singles) -> Self:
        """The pieces that are less than each row's margin behind its leader."""
        chosen = survey.leads < margins
        if survey.term.kind is Kind.HARD:
            chosen |= survey.leaders > 0
        own = np.flatnonzero(chosen)
        values = survey.values(own)
        pieces = values.max(axis=0) - values < (margins[own] if len(values) <= _FEW_PIECES else np.inf)
        pieces[0] |= survey.term.kind is not Kind.LINEAR
        choice = pieces.sum(axis=0) > 1
        return cls(own[choice], pieces[:, choice], survey.leaders)

    def mistakes(self, survey: Survey, tolerance: float) -> Indices:
        """The rows whose largest piece the selection lacks, at the survey's coefficients."""
        lacking = survey.leaders != self.leaders
        lacking[self.own] = ~self.pieces[survey.leaders[self.own], np.arange(len(self.own))]
        own, term = np.flatnonzero(lacking), survey.term
        values, leaders = survey.values(own), self.leaders[own]
        assumed = values[leaders, np.arange(len(own))]
        if term.kind is Kind.SQUARED and not term.radius_scale:  # A piece and its negative have one square.
            mirrored = ~(term.slopes[leaders] + term.slopes[survey.leaders[own]]).any(axis=1)
            assumed = np.where(mirrored & ~np.isin(own, self.own), np.abs(assumed), assumed)
        wrong: Indices = own[np.abs(values.max(axis=0) - assumed) > tolerance]
        return wrong
