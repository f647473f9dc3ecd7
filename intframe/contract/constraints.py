"""A user's linear side constraints on the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract.errors import InfeasibleError
from intframe.contract.problem import Array, Mask

_FROM_OUTPUT = {"centre": (1.0, 0.0), "width": (0.0, 1.0), "lower": (0.5, -1.0), "upper": (0.5, 1.0)}
"""What each output adds to the centre and to the width."""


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

    def slack(self, coefficients: Array) -> Array:
        """Return the (k,) distances to the nearer limit, which are negative where a constraint is broken."""
        values = self.values(coefficients)
        return np.minimum(values - self.lower, self.upper - values)

    def violation(self, coefficients: Array) -> float:
        """Return the most by which these coefficients break a constraint, or 0."""
        return float(np.max(-self.slack(coefficients), initial=0.0))

    def conflict(self, infeasible: Callable[[Self], bool]) -> tuple[str, ...]:
        """Name an irreducible infeasible subset, by dropping each constraint that it can do without.

        Parameters
        ----------
        infeasible : callable
            Tests a subset. It holds for the whole.

        Returns
        -------
        tuple of str
        """
        kept = np.ones(len(self.names), bool)
        for k in range(len(kept)):
            kept[k] = False
            kept[k] = not infeasible(self.take(kept))
        return self.take(kept).names

    def take(self, kept: Mask) -> Self:
        """Return the constraints that a (k,) mask marks."""
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        return type(self)(names, self.matrix[kept], self.lower[kept], self.upper[kept])

    def on(self, outputs: tuple[str, ...], budget: float | None = None) -> Self | None:
        """Restate constraints on the centre and the width for a method's own outputs.

        Parameters
        ----------
        outputs : tuple of str
            ``centre`` and ``width``, ``lower`` and ``upper``, or ``centre`` alone with a constant width.
            Any others are the method's own scalars.
        budget : float, optional
            That constant width. If the method sets it later, the constraints that depend on it are left out.

        Returns
        -------
        LinearConstraints or None
            Those that still limit a coefficient, with the same dual values and so without a norm of 1.

        Raises
        ------
        InfeasibleError
            If the constant width breaks a constraint.
        """
        if self.matrix.shape[1] == 1:  # Any further outputs are the method's own helpers.
            return replace(self, matrix=np.pad(self.matrix, ((0, 0), (0, len(outputs) - 1), (0, 0))))
        matrix = np.array([_FROM_OUTPUT.get(name, (0.0, 0.0)) for name in outputs]) @ self.matrix
        by_constant = self.matrix[:, 1, 0] * (_FROM_OUTPUT.keys() & outputs == {"centre"})
        shift = by_constant * (budget or 0.0)
        restated = replace(self, matrix=matrix, lower=self.lower - shift, upper=self.upper - shift)
        known, empty = (by_constant == 0) | (budget is not None), ~matrix.any(axis=(1, 2))
        if restated.take(known & empty).violation(np.zeros(matrix.shape[1:])) > 1e-9:
            raise InfeasibleError("No model meets the constraints.")
        return restated.take(known & ~empty) if (known & ~empty).any() else None
