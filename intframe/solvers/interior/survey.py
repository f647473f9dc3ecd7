"""Where every row of a term stands at given coefficients."""

import numpy as np

from intframe.contract import Array, Indices, Problem
from intframe.solvers.interior.passes import chunks
from intframe.solvers.interior.terms import Term


class Survey:
    """One pass over a term's rows.

    Attributes:
        leaders: (n,) each row's largest piece.
        leads: (n,) its lead over the next largest.
    """

    def __init__(self, problem: Problem, term: Term, coefficients: Array, rounding: float = 0.0) -> None:
        self._problem, self.term, self._lines = problem, term, term.lines(coefficients, rounding)
        self.leaders = np.zeros(len(term), np.min_scalar_type(len(term.slopes)))
        self.leads = np.empty(len(term), np.float32)
        for own in chunks(len(term), problem.design.shape[1]):
            # `argmax` and `partition` are many times slower than this on so short an axis.
            first, *others = self.values(own)
            second, leaders = np.full_like(first, -np.inf), self.leaders[own]
            for number, piece in enumerate(others, 1):
                np.maximum(leaders, (piece > first) * leaders.dtype.type(number), out=leaders)
                np.maximum(second, np.minimum(first, piece), out=second)
                np.maximum(first, piece, out=first)
            self.leads[own] = first - second

    def values(self, own: Indices | slice) -> Array:
        """(pieces, rows) the pieces on some of the term's rows."""
        return self.term.values(self._lines, *self.term.data(self._problem, own), own)
