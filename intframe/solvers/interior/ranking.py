"""Each row's largest piece at given coefficients, and its distance from the nearest kink."""

import numpy as np

from intframe.contract import Array, Problem
from intframe.solvers.interior.chunked import Rows, chunks
from intframe.solvers.interior.terms import Term


class Ranking:
    """The two largest pieces of each of a term's rows, found in one pass.

    Attributes
    ----------
    largest : ndarray of shape (n,)
        The number of each row's largest piece.
    margins : ndarray of shape (n,)
        By how much it exceeds the next largest.
    """

    def __init__(self, problem: Problem, term: Term, coefficients: Array, epsilon: float = 0.0) -> None:
        self._problem, self.term, self._lines = problem, term, term.lines(coefficients, epsilon)
        self.largest = np.zeros(len(term), np.min_scalar_type(len(term.slopes)))
        self.margins = np.empty(len(term), np.float32)
        for own in chunks(len(term), problem.design.shape[1]):
            # `argmax` and `partition` are many times slower than this on so short an axis.
            first, *others = self.values(own)
            second, largest = np.full_like(first, -np.inf), self.largest[own]
            for number, piece in enumerate(others, 1):
                np.maximum(largest, (piece > first) * largest.dtype.type(number), out=largest)
                np.maximum(second, np.minimum(first, piece), out=second)
                np.maximum(first, piece, out=first)
            self.margins[own] = first - second

    def values(self, own: Rows) -> Array:
        """(pieces, rows) the pieces on some of the term's rows."""
        return self.term.values(self._lines, *self.term.data(self._problem, own), own)
