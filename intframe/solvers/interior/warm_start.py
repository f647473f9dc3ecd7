"""What is known about the optimum before the interior-point iteration starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunked import Float32Array
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Coefficients, and how far they may be from the optimum.

    Attributes
    ----------
    errors
        For each term, (n,) the likely error in each row's pieces.
    epsilon
        The likely error in a slope. An absolute value `|w|` is smoothed to `hypot(w, epsilon)`.
    duals : ndarray of shape (functions,)
        1, then each constraint's Lagrange multiplier; None if they are unknown.
    row_duals
        The multipliers of the hard rows that bind, by the number of the term and the row.
    """

    coefficients: Array
    errors: Sequence[Float32Array]
    epsilon: float
    duals: Array | None = None
    row_duals: Mapping[tuple[int, int], float] = field(default_factory=dict)

    @classmethod
    def cold(cls, statement: Statement) -> Self:
        """Zero, with an error as large as the pieces are there, or as the side constraints' excess."""
        zero = np.zeros((statement.outputs, statement.problem.design.shape[1]))
        error = max(0.5, statement.side.violation(zero))
        for term in statement.terms:
            power = 2 if term.kind is Kind.SQUARED else 1
            sizes = np.abs(reduce(np.maximum, term.offsets)) ** power
            error = max(error, float(np.average(sizes, weights=term.costs)) ** (1 / power))
        return cls(zero, [np.full(len(term), error, np.float32) for term in statement.terms], error)

    def widened(self, factor: float) -> Self:
        """The same start with larger errors."""
        return replace(self, errors=[factor * errors for errors in self.errors])
