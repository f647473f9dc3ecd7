"""Branch and bound on the rows to give up, with the linear program of its nodes.

A node solves a linear program over the rows that it has not given up. A few rows support that optimum, and a
model that keeps them all does no better. So child i gives up supporting row i, and keeps those before it.

A *conflict* is a set of rows that no better model keeps in full. Each of a number of disjoint conflicts costs
at least one row, which gives the lower bound.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.search.incumbent import Incumbent

QUICK_NODES = 3_000
"""A tree this small finds the optimum sooner than restarts would."""

PATIENCE_BEFORE_PROOF, _PATIENCE_WITHOUT_PROOF = 15, 150
"""How many restarts in a row may gain nothing."""

_NODES_PER_SECOND, _MAX_SECONDS = 20_000, 86_400
"""Some three times the usual speed, so that a proof is tried whenever it has a chance."""

_PRUNING = 20
"""About how many times fewer solves a proof takes than its unpruned tree has nodes."""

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

    The bound comes from the duals, and does not rest on the solver's status.
    HiGHS gets the dual, whose basis has the size of x whatever the number of rows, and starts each solve
    from the last basis.

    Parameters
    ----------
    search : RowSearch
        The matrix is on its `scaling`. Its `checkpoint` is called before each solve, and during a long one.
    owners : ndarray
        The row of the data that each of the first constraints belongs to. The others always hold.
    """

    def __init__(
        self, search: "RowSearch", cost: Array, matrix: Array, limits: Array, owners: Indices
    ) -> None:
        import highspy

        self.cost, self.matrix, self.limits, self.owners = cost, matrix, limits, owners
        self._precision, self._checkpoint = search.scaling.precision, search.checkpoint
        self._active = np.ones(len(owners), bool)
        self._highs = highs = highspy.Highs()
        for key, value in _OPTIONS.items():
            highs.setOptionValue(key, value)
        columns, count = scipy.sparse.csr_array(matrix), len(matrix)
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
        if (solution := self._run()).bound > -math.inf:
            return solution
        # Start again with smaller limits. Errors build up over warm starts, and HiGHS fails on outliers.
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


class Node(NamedTuple):
    """The models that give up some rows and keep some others. The rest are undecided."""

    given_up: tuple[int, ...] = ()
    kept: tuple[int, ...] = ()

    @classmethod
    def giving_up(cls, rows: Mask) -> "Node":
        """The models that give up at least these rows."""
        return cls(tuple(np.flatnonzero(rows).tolist()))


class RowSearch(Incumbent):
    """The search, for any loss. A subclass gives the linear program and the heuristics.

    Attributes
    ----------
    too_large : bool
        Whether the linear program is too large to solve many times.
    bandwidths : tuple of float
        Those of the descent's stages. Only a restart uses the first, which is the widest.
    """

    too_large: bool
    bandwidths: tuple[float, ...]

    @abstractmethod
    def build_program(self) -> RowProgram:
        """The linear program of the nodes. Its value is what `cutoff` limits."""

    @abstractmethod
    def model(self, point: Array) -> Array:
        """The coefficients at a point of the program."""

    @abstractmethod
    def support_size(self) -> int:
        """About how many rows support an optimum of the program."""

    @abstractmethod
    def descend(self, start: Array | None, bandwidths: Sequence[float], rows: Problem) -> Array:
        """Descend on a smoothed count of these rows' losses, and offer the result. None starts afresh."""

    def swap_rows(self, model: Array, patience: int = 3) -> None:
        """Change the rows that a model gives up, until `patience` tries in a row fail. This is optional."""

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.problem.seed)

    @cached_property
    def program(self) -> RowProgram:
        self.checkpoint()
        return self.build_program()

    @cached_property
    def scaling(self) -> RobustScaling:
        return RobustScaling(self.problem)

    @cached_property
    def rank(self) -> int:
        """The number of independent columns in the design."""
        return int(np.linalg.matrix_rank(self.problem.design))

    def tree_size(self) -> float:
        """About how many solves a proof would take."""
        depth, children = self.max_misses, self.support_size()
        unpruned = math.comb(min(depth + children, len(self.problem) + 1), min(depth, children))
        return min(unpruned, 10**30) / _PRUNING

    def finish(self) -> None:
        """Go as far towards a proof as the size and the time allow, and stop once nothing more is gained."""
        if self.too_large:
            self.notes.append("The table is too large for a proof, so the search ran only its descent.")
        if self.too_large or self.prove_if_quick():
            return
        self.bound_by_conflicts()
        for patience in PATIENCE_BEFORE_PROOF, _PATIENCE_WITHOUT_PROOF:
            self._restart(patience)
            if self.done:
                return
            if self.tree_size() <= max(_NODES_PER_SECOND * min(self.remaining(), _MAX_SECONDS), QUICK_NODES):
                self._prove()
                return
        self.notes.append("The search stopped when it no longer gained. A proof would take far longer.")

    def prove_if_quick(self) -> bool:
        """Search the tree if it looks small, and give up if it is not. Returns whether the search ended."""
        if not self.too_large and not self.done and self.tree_size() <= QUICK_NODES:
            with self.work_limit(4 * QUICK_NODES):
                self._prove()
                return True
        return self.done

    def _prove(self) -> None:
        self.proved = self.branch_and_bound([Node()])
        if not self.proved:
            self.notes.append(
                "The search finished, but some of its cases are too close to call in floating point, so "
                "there is no proof. Look for extreme values among the rows."
            )

    def improve(self, patience: int = 0) -> None:
        """Go to a local optimum from the best model and from a new start, and then restart."""
        for start in self.coefficients, None:
            if not self.done:
                self.swap_rows(self.descend(start, self.bandwidths[1:], self.problem))
        self._restart(patience)

    def _restart(self, patience: int) -> None:
        """Go to other local optima, until this many in a row have gained next to nothing."""
        problem, attempt, last_gain = self.problem, 0, 0
        while attempt < last_gain + patience and not self.done:
            value, attempt = self.value, attempt + 1
            # Random weights in the first stage of the descent lead to another local optimum.
            shaken = replace(problem, weights=problem.weights * self.rng.exponential(size=len(problem)))
            first, model = int(self.rng.integers(3)), self.coefficients if attempt % 3 else None
            model = self.descend(model, self.bandwidths[first : first + 1], shaken)
            self.swap_rows(self.descend(model, self.bandwidths[max(first, 1) + 1 :], problem), patience=0)
            if self.value < value:
                self.swap_rows(self.coefficients, patience=15)
            if self.value < value * (1 - 1e-3):
                last_gain = attempt

    def cover(self, kept: Mask) -> RowSolution:
        """Find and offer the best model that keeps these rows."""
        solution = self.program.solve(kept)
        if solution.point is not None:
            self.offer(self.model(solution.point))
        return solution

    def branch_and_bound(self, roots: Iterable[Node]) -> bool:
        """Search depth first under the roots. Returns whether it is proved that no better model is there."""
        shares, unresolved = self.problem.shares, []
        for root in roots:
            stack = [root]
            while stack:
                node = stack.pop()
                cost = float(shares[list(node.given_up)].sum())
                if self.cutoff(cost) == -math.inf:
                    continue
                prices = shares.copy()
                prices[list(node.given_up)] = 0
                solution = self.program.solve(prices > 0)
                forced = self._conflicts(solution, self.cutoff(cost), prices, node.kept, cost)
                if any(self.cutoff(total) == -math.inf for total in forced):
                    continue
                if solution.bound < self.cutoff(cost):
                    if solution.point is not None:
                        self.offer(self.model(solution.point))
                    unresolved.append((solution.bound, cost))
                free = [row for row in solution.support if row not in node.kept]
                for i in reversed(range(len(free))):
                    stack.append(Node((*node.given_up, free[i]), (*node.kept, *free[:i])))
        # A node's own optimum was offered. If its bound is still under the cutoff, rounding is the cause.
        return all(bound >= self.cutoff(cost) for bound, cost in unresolved)

    def bound_by_conflicts(self) -> None:
        """Raise the lower bound without branching."""
        for total in self.forced_misses(self.cutoff()):
            self.raise_bound(total)

    def forced_misses(self, cutoff: float) -> Iterator[float]:
        """Rising lower bounds on the share of the rows that a model gives up to get under the cutoff.

        Rows come in a few at a time in random order, so that one conflict does not use up all the hard ones.
        """
        shares, prices, total = self.problem.shares, np.zeros(len(self.problem)), 0.0
        order = np.random.default_rng(self.problem.seed).permutation(len(shares))
        for rows in np.array_split(order, min(math.ceil(len(shares) / 4), 100)):
            prices[rows] = shares[rows]
            solution = self.program.solve(prices > 0)
            total = max(self._conflicts(solution, cutoff, prices, (), total), default=total)
            yield total

    def _conflicts(
        self, solution: RowSolution, cutoff: float, prices: Array, kept: tuple[int, ...], total: float
    ) -> Iterator[float]:
        """Find conflicts among the rows that have a price, and yield the `total` that they force so far.

        Each conflict adds its least price, which is then taken off all its rows, so no weight counts twice.
        """
        while solution.bound >= cutoff:
            rows = [row for row in solution.support if row not in kept]
            least = float(prices[rows].min(initial=math.inf))
            total += least
            yield total
            if not rows:
                return
            prices[rows] -= least
            solution = self.program.solve(prices > 0)
