"""A user's linear side constraints on the coefficients."""

from dataclasses import dataclass

import numpy as np

from intframe.contract.problem import Array


@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """``lower <= values(coefficients) <= upper``, in the problem's scaled units.

    Attributes
    ----------
    names : tuple of str
        Each constraint as the user wrote it.
    matrix : ndarray of shape (k, outputs, 1 + d)
        What multiplies each output's intercept and slopes. Each constraint's entries have a norm of 1.
    lower, upper : ndarray of shape (k,)
        Infinite where there is no limit, and equal for an equation.
    """

    names: tuple[str, ...]
    matrix: Array
    lower: Array
    upper: Array

    def values(self, coefficients: Array) -> Array:
        """Return the (k,) left-hand sides at coefficients of shape (outputs, 1 + d)."""
        return np.tensordot(self.matrix, coefficients, 2)

    def violation(self, coefficients: Array) -> float:
        """Return the most by which these coefficients break a constraint, or 0."""
        values = self.values(coefficients)
        return float(np.max([self.lower - values, values - self.upper], initial=0.0))
