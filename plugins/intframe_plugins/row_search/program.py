"""A linear program that is solved again and again, with different rows left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem

_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "infinite_cost": math.inf,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-9,
    "simplex_iteration_limit": 100,  # then control comes back, for the clock and for Ctrl-C
}
_MOST_RUNS = 400

_ROUNDING = 2e-15
_COARSEST = 1e-4
"""Nothing is proved where one far row has left the other rows' features fewer digits than this."""

_LONG, _PRIMAL_SIMPLEX = 5_000, 4
"""With more constraints than this, one step of the dual simplex method can take seconds."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Features centred on their medians and divided by their typical distance from it.

    One far row shrinks the others' standardised values to less than a solver's tolerance. This undoes that.
    """

    medians: Array
    spreads: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """The frame of the problem's features."""
        medians = np.quantile(problem.features, 0.5, axis=0, method="lower")
        distances = np.abs(problem.features - medians).T
        return cls(medians, np.array([np.median(far[far > 0]) if far.any() else 1.0 for far in distances]))

    @property
    def precision(self) -> float:
        """The rounding error of a number in this frame."""
        return _ROUNDING * float(np.max(np.abs(self.medians) / self.spreads, initial=1.0))

    def design(self, problem: Problem) -> Array:
        """(m, 1 + d) the problem's design in this frame."""
        return np.column_stack([problem.design[:, 0], (problem.features - self.medians) / self.spreads])

    def restore(self, coefficients: Array) -> Array:
        """(outputs, 1 + d) coefficients in this frame, as coefficients of the problem's own design."""
        slopes = coefficients[:, 1:] / self.spreads
        return np.column_stack([coefficients[:, 0] - slopes @ self.medians, slopes])


@dataclass(frozen=True, eq=False)
class Solution:
    """The outcome of one solve.

    Attributes
    ----------
    point
        The variables, or None if the program is unbounded or the solver failed.
    dual_bound
        A checked lower bound on the value at any point that keeps `support`; `-inf` without one.
    support
        The rows' constraints that hold the optimum in place, the largest dual first.
    """

    point: Array | None
    dual_bound: float
    support: Indices


class RowProgram:
    """Minimise `cost . x` subject to `matrix @ x >= limits`, where constraints can be switched off.

    HiGHS gets the dual, whose basis has the size of x whatever the number of rows, and starts each solve
    from the last basis. Its status proves nothing here: `dual_bound` is worked out from its duals.

    Args:
        matrix: (constraints, variables). The first constraints belong to rows, and the rest always hold.
        owners: the row that each of the first constraints belongs to.
        precision: the rounding error of the numbers in `matrix`.
        check_in: called before each solve, and during a long one.
    """

    def __init__(
        self,
        cost: Array,
        matrix: Array,
        limits: Array,
        owners: Indices,
        precision: float,
        check_in: Callable[[], None],
    ) -> None:
        import highspy
        from scipy import sparse

        self.cost, self.matrix, self.limits, self.owners = cost, matrix, limits, owners
        self._precision, self._check_in = precision, check_in
        self._active = np.ones(len(owners), bool)
        self._highs = highs = highspy.Highs()
        for key, value in _OPTIONS.items():
            highs.setOptionValue(key, value)
        columns, count = sparse.csr_array(matrix), len(matrix)
        if count > _LONG:
            highs.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)
        highs.addRows(len(cost), cost, cost, 0, np.zeros(len(cost), int), np.empty(0, int), np.empty(0))
        bounds = np.zeros(count), np.full(count, np.inf)
        highs.addCols(count, -limits, *bounds, columns.nnz, columns.indptr, columns.indices, columns.data)

    def solve(self, active: Mask) -> Solution:
        """The optimum with only these of the rows' constraints."""
        changed = np.flatnonzero(active != self._active)
        ceilings = np.where(active[changed], np.inf, 0.0)
        self._highs.changeColsBounds(len(changed), changed, np.zeros(len(changed)), ceilings)
        self._active = active.copy()
        solution = self._run()
        return solution if solution.dual_bound > -math.inf else self._run_afresh()

    def _run_afresh(self) -> Solution:
        """HiGHS's errors build up over warm starts, and it gives up on the huge limit of an outlier."""
        count = len(self.limits)
        scale = float(self.limits[: len(self.owners)][self._active].max(initial=1.0))
        self._highs.clearSolver()
        self._highs.changeColsCost(count, np.arange(count), -self.limits / scale)
        solution = self._run(scale)
        self._highs.changeColsCost(count, np.arange(count), -self.limits)
        return solution

    def _run(self, scale: float = 1.0) -> Solution:
        for _ in range(_MOST_RUNS):
            self._check_in()
            self._highs.run()
            ended = self._highs.getModelStatus().name
            if ended != "kIterationLimit":
                break
        found = self._highs.getSolution()
        if ended not in ("kOptimal", "kUnknown") or not found.dual_valid:
            return Solution(None, -math.inf, np.empty(0, np.intp))
        point, duals = -scale * np.array(found.row_dual), np.array(found.col_value)
        duals[: len(self.owners)] *= self._active
        used = np.flatnonzero(duals > 1e-14)
        used = used[np.argsort(-duals[used])]
        return Solution(point, self._dual_bound(point, used, duals[used]), used[used < len(self.owners)])

    def _dual_bound(self, point: Array, used: Indices, duals: Array) -> float:
        """Weak duality: duals >= 0 with `duals @ matrix = cost` give the bound `duals @ limits`."""
        matrix, limits = self.matrix[used], self.limits[used]
        size = duals @ np.abs(matrix)
        error = np.abs(duals @ matrix - self.cost)
        if self._precision > _COARSEST or (error > 1e-11 * (size + duals.sum())).any():
            return -math.inf
        rounding = _ROUNDING * size + self._precision * (duals @ (matrix != 0))
        return float(duals @ limits - (error + rounding) @ np.abs(point))
