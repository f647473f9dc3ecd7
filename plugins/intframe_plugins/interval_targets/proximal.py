"""A Newton step that respects the l1 penalty and the side constraints."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Problem


@dataclass(frozen=True, eq=False)
class Kinks:
    """The part of the objective that is not smooth: the greatest ``m . (rows @ point)`` for low <= m <= high.

    A row's multiplier m lies in [-l1, l1] for a penalised slope. A limit on the coefficients has the row
    ``(matrix, -limit)`` on ``(coefficients / sigma, 1 / sigma)``, and a multiplier without a bound on the
    side that breaks it. `names` are those of the limits, whose rows come last.
    """

    rows: Array
    low: Array
    high: Array
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, problem: Problem, slopes: Indices, size: int) -> Self:
        """Those of a point of this size, whose penalised entries are at `slopes`."""
        rows = list(np.eye(size)[slopes]) if problem.l1 else []
        bounds, names, limits = [(-problem.l1, problem.l1)] * len(rows), [], problem.constraints
        stated = zip(limits.names, limits.matrix, limits.lower, limits.upper, strict=True) if limits else ()
        for name, (row,), lower, upper in stated:
            for limit in filter(np.isfinite, sorted({lower, upper})):
                rows.append(np.pad(np.append(row, -limit), (0, size - len(row) - 1)))
                bounds.append((-np.inf if limit == lower else 0.0, np.inf if limit == upper else 0.0))
                names.append(name)
        low, high = np.reshape(bounds, (-1, 2)).T
        return cls(np.reshape(rows, (-1, size)), low, high, tuple(names))

    def step(self, gradient: Array, basis: Array, point: Array) -> tuple[Array, Array]:
        """The s that minimises ``gradient . s + |s|^2 / 2 + kinks(point + basis s)``, and the multipliers."""
        if not len(self):
            return -gradient, np.empty(0)
        from scipy.optimize import lsq_linear

        # With rows @ point = matrix @ origin, the dual is least squares within the multipliers' bounds.
        matrix, values = self.rows @ basis, self.rows @ point
        origin = np.linalg.lstsq(matrix, values)[0]
        dual = lsq_linear(
            matrix.T, origin - gradient, (self.low, self.high), "bvls", 1e-14, max_iter=20 * len(self)
        )
        step = -gradient - matrix.T @ dual.x
        zero = dual.active_mask == 0  # put exactly on their kink, which the dual only implies
        return step - np.linalg.lstsq(matrix[zero], (values + matrix @ step)[zero])[0], dual.x

    def duals(self, multipliers: Array, precision: float) -> dict[str, float]:
        """The objective's derivative by each constraint's binding limit, where ``precision = 1 / sigma``."""
        duals = dict.fromkeys(self.names, 0.0)
        for name, multiplier in zip(self.names, multipliers[len(self) - len(self.names) :], strict=True):
            duals[name] -= float(multiplier * precision)
        return duals
