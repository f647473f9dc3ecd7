"""A linear program whose rows can be switched off, with a bound that does not rest on the solver's status."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem

_OPTIONS = {
    "output_flag": False,
    "presolve": "off",
    "small_matrix_value": 1e-12,
    "infinite_cost": math.inf,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-9,
    "simplex_iteration_limit": 100,  # Control then comes back, for the clock and for Ctrl-C.
}
_MAX_RUNS = 400

_ROUNDING = 2e-15
_WORST_PRECISION = 1e-4
"""Nothing is proved if one far row has left the other rows' features less precise than this."""

_MANY_CONSTRAINTS, _PRIMAL_SIMPLEX = 5_000, 4
"""With more constraints than this, one step of the dual simplex method can take seconds."""


class RobustScaling:
    """Features centred on their medians and divided by their median distance from it.

    One far row shrinks the others' standardised values to less than a solver's tolerance. This undoes that.
    `design` is the problem's design on this scale, and `precision` is the rounding error of its numbers.
    """

    def __init__(self, problem: Problem) -> None:
        self.medians = np.quantile(problem.features, 0.5, axis=0, method="lower")
        centred = problem.features - self.medians
        self.spreads = np.array([np.median(far[far > 0]) if far.any() else 1.0 for far in np.abs(centred.T)])
        self.design = np.column_stack([problem.design[:, 0], centred / self.spreads])
        self.precision = _ROUNDING * float(np.max(np.abs(self.medians) / self.spreads, initial=1.0))

    def restore(self, coefficients: Array) -> Array:
        """(outputs, 1 + d) coefficients on this scale, as coefficients of the problem's own design."""
        slopes = coefficients[:, 1:] / self.spreads
        return np.column_stack([coefficients[:, 0] - slopes @ self.medians, slopes])


class RowSolution(NamedTuple):
    """The outcome of one solve.

    Attributes
    ----------
    point
        The variables, or None if the program is unbounded or the solver failed.
    bound
        A checked lower bound on the value of any point that keeps the rows of `support`, or `-inf`.
    support
        The rows that have a constraint with a positive dual, the largest first.
    """

    point: Array | None
    bound: float
    support: list[int]


class RowProgram:
    """Minimise `cost @ x` subject to `matrix @ x >= limits`, without the constraints of some rows.

    HiGHS gets the dual, whose basis has the size of x whatever the number of rows, and starts each solve
    from the last basis.

    Parameters
    ----------
    owners : ndarray
        The row of the data that each of the first constraints belongs to. The others always hold.
    precision : float
        The rounding error of the numbers in `matrix`.
    checkpoint : callable
        Called before each solve, and during a long one.
    """

    def __init__(
        self,
        cost: Array,
        matrix: Array,
        limits: Array,
        owners: Indices,
        precision: float,
        checkpoint: Callable[[], None],
    ) -> None:
        import highspy
        from scipy import sparse

        self.cost, self.matrix, self.limits, self.owners = cost, matrix, limits, owners
        self._precision, self._checkpoint = precision, checkpoint
        self._active = np.ones(len(owners), bool)
        self._highs = highs = highspy.Highs()
        for key, value in _OPTIONS.items():
            highs.setOptionValue(key, value)
        columns, count = sparse.csr_array(matrix), len(matrix)
        if count > _MANY_CONSTRAINTS:
            highs.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)
        highs.addRows(len(cost), cost, cost, 0, np.zeros(len(cost), int), np.empty(0, int), np.empty(0))
        bounds = np.zeros(count), np.full(count, np.inf)
        highs.addCols(count, -limits, *bounds, columns.nnz, columns.indptr, columns.indices, columns.data)

    def solve(self, kept: Mask) -> RowSolution:
        """The optimum with only the constraints of the kept rows."""
        active = kept[self.owners]
        changed, self._active = np.flatnonzero(active != self._active), active
        ceilings = np.where(active[changed], np.inf, 0.0)
        self._highs.changeColsBounds(len(changed), changed, np.zeros(len(changed)), ceilings)
        solution = self._run()
        return solution if solution.bound > -math.inf else self._run_cold()

    def _run_cold(self) -> RowSolution:
        """Start again with smaller limits. Errors build up over warm starts, and HiGHS fails on outliers."""
        count = len(self.limits)
        scale = float(self.limits[: len(self.owners)][self._active].max(initial=1.0))
        self._highs.clearSolver()
        self._highs.changeColsCost(count, np.arange(count), -self.limits / scale)
        try:
            return self._run(scale)
        finally:
            self._highs.changeColsCost(count, np.arange(count), -self.limits)

    def _run(self, scale: float = 1.0) -> RowSolution:
        for _ in range(_MAX_RUNS):
            self._checkpoint()
            self._highs.run()
            status = self._highs.getModelStatus().name
            if status != "kIterationLimit":
                break
        found = self._highs.getSolution()
        if status not in ("kOptimal", "kUnknown") or not found.dual_valid:
            return RowSolution(None, -math.inf, [])
        point, duals = -scale * np.array(found.row_dual), np.array(found.col_value)
        duals[: len(self.owners)] *= self._active
        used = np.flatnonzero(duals > 1e-14)
        used = used[np.argsort(-duals[used])]
        rows = self.owners[used[used < len(self.owners)]].tolist()
        return RowSolution(point, self._dual_bound(point, used, duals[used]), list(dict.fromkeys(rows)))

    def _dual_bound(self, point: Array, used: Indices, duals: Array) -> float:
        """Weak duality: duals >= 0 with `duals @ matrix = cost` give the bound `duals @ limits`."""
        matrix, limits = self.matrix[used], self.limits[used]
        size = duals @ np.abs(matrix)
        error = np.abs(duals @ matrix - self.cost)
        if self._precision > _WORST_PRECISION or (error > 1e-11 * (size + duals.sum())).any():
            return -math.inf
        rounding = _ROUNDING * size + self._precision * (duals @ (matrix != 0))
        return float(duals @ limits - (error + rounding) @ np.abs(point))
