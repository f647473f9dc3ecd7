"""Branch and bound on the rows to give up, with one linear program that is solved again at each node.

The tree branches on the constraints that hold an optimum in place. A model that keeps the rows of all of
those does no better than that optimum. Any other model gives up a first one among those rows. These cases
are a node's leaf and its children.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, Mask, Problem
from intframe_plugins.search.incumbent import Incumbent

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

_PRUNING = 20
"""About how many times fewer solves `prove` takes than its unpruned tree has nodes."""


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
class RowSolution:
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

    Parameters
    ----------
    matrix : ndarray of shape (constraints, variables)
        The first constraints belong to rows, and the rest always hold.
    owners : ndarray
        The row that each of the first constraints belongs to.
    precision : float
        The rounding error of the numbers in `matrix`.
    check_in : callable
        Called before each solve, and during a long one.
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

    def solve(self, active: Mask) -> RowSolution:
        """The optimum with only these of the rows' constraints."""
        changed = np.flatnonzero(active != self._active)
        ceilings = np.where(active[changed], np.inf, 0.0)
        self._highs.changeColsBounds(len(changed), changed, np.zeros(len(changed)), ceilings)
        self._active = active.copy()
        solution = self._run()
        return solution if solution.dual_bound > -math.inf else self._run_afresh()

    def _run_afresh(self) -> RowSolution:
        """HiGHS's errors build up over warm starts, and it gives up on the huge limit of an outlier."""
        count = len(self.limits)
        scale = float(self.limits[: len(self.owners)][self._active].max(initial=1.0))
        self._highs.clearSolver()
        self._highs.changeColsCost(count, np.arange(count), -self.limits / scale)
        solution = self._run(scale)
        self._highs.changeColsCost(count, np.arange(count), -self.limits)
        return solution

    def _run(self, scale: float = 1.0) -> RowSolution:
        for _ in range(_MOST_RUNS):
            self._check_in()
            self._highs.run()
            ended = self._highs.getModelStatus().name
            if ended != "kIterationLimit":
                break
        found = self._highs.getSolution()
        if ended not in ("kOptimal", "kUnknown") or not found.dual_valid:
            return RowSolution(None, -math.inf, np.empty(0, np.intp))
        point, duals = -scale * np.array(found.row_dual), np.array(found.col_value)
        duals[: len(self.owners)] *= self._active
        used = np.flatnonzero(duals > 1e-14)
        used = used[np.argsort(-duals[used])]
        return RowSolution(point, self._dual_bound(point, used, duals[used]), used[used < len(self.owners)])

    def _dual_bound(self, point: Array, used: Indices, duals: Array) -> float:
        """Weak duality: duals >= 0 with `duals @ matrix = cost` give the bound `duals @ limits`."""
        matrix, limits = self.matrix[used], self.limits[used]
        size = duals @ np.abs(matrix)
        error = np.abs(duals @ matrix - self.cost)
        if self._precision > _COARSEST or (error > 1e-11 * (size + duals.sum())).any():
            return -math.inf
        rounding = _ROUNDING * size + self._precision * (duals @ (matrix != 0))
        return float(duals @ limits - (error + rounding) @ np.abs(point))


@dataclass(frozen=True, slots=True)
class Node:
    """The models that give up the `rows`, whose total is `cost`, and keep the constraints `held`."""

    rows: tuple[int, ...] = ()
    cost: float = 0.0
    held: tuple[int, ...] = ()


def tree_size(misses: int, variables: int, rows: int) -> float:
    """The nodes of an unpruned tree that gives up at most `misses` of the rows, capped at 1e30."""
    return float(min(math.comb(min(misses + variables, rows + 1), min(misses, variables)), 10**30))


def joint_nodes(misses: int, variables: int, rows: int) -> float:
    """About how many solves `prove` takes from the root."""
    return tree_size(misses, variables, rows) / _PRUNING


def leaves(
    program: RowProgram,
    best: Incumbent,
    root: Node,
    prunes: Callable[[Node, RowSolution], bool],
) -> Iterator[tuple[Node, RowSolution]]:
    """Leaves that hold every model under `root` that could beat `best`, but for the pruned nodes."""
    stack = [root]
    while stack:
        node = stack.pop()
        if not best.affords(node.cost):
            continue
        solution = program.solve(_active(program, node, best.costs))
        if prunes(node, solution):
            continue
        held, children = node.held, []
        for constraint in solution.support.tolist():
            if constraint not in held:
                row = int(program.owners[constraint])
                children.append(Node((*node.rows, row), node.cost + float(best.costs[row]), held))
                held = (*held, *np.flatnonzero(program.owners == row).tolist())
        yield Node(node.rows, node.cost, held), solution
        stack += reversed(children)


def prove(
    program: RowProgram, best: Incumbent, roots: Iterable[Node], model: Callable[[Array], Array]
) -> bool:
    """Search every model under the roots, and return whether it is proved that none beats `best`.

    `model` turns a point of the program into coefficients.
    """

    def is_hopeless(node: Node, solution: RowSolution) -> bool:
        return stays_above(program, best, node, solution, best.cutoff(node.cost))

    undecided = []
    for root in roots:
        for leaf, solution in leaves(program, best, root, is_hopeless):
            if solution.point is not None and solution.dual_bound < best.cutoff(leaf.cost):
                best.offer(model(solution.point))
            if solution.dual_bound < best.cutoff(leaf.cost):
                undecided.append((solution.dual_bound, leaf.cost))
    return all(bound >= best.cutoff(cost) for bound, cost in undecided)


def stays_above(
    program: RowProgram, best: Incumbent, node: Node, solution: RowSolution, level: float
) -> bool:
    """Whether conflicts show that `best` cannot afford to get under `level` from this node."""
    forced = _conflicts(program, node, best.costs.copy(), level, solution)
    return any(not best.affords(total) for total in accumulate(forced, initial=node.cost))


def forced_cost(program: RowProgram, costs: Array, cutoff: float, seed: int) -> Iterator[float]:
    """Rising lower bounds on the cost of the rows that a model gives up to get under `cutoff`.

    Rows come in a few at a time in random order, so that one conflict does not use up all the hard ones.
    """
    left, total = np.zeros_like(costs), 0.0
    order: Indices = np.random.default_rng(seed).permutation(len(costs))
    for rows in np.array_split(order, min(math.ceil(len(costs) / 4), 100)):
        left[rows] = costs[rows]
        for cost in _conflicts(program, Node(), left, cutoff, program.solve(left[program.owners] > 0)):
            total += cost
            yield total


def _conflicts(
    program: RowProgram, node: Node, left: Array, cutoff: float, solution: RowSolution
) -> Iterator[float]:
    """Find sets of rows that cannot all be kept under `cutoff`, and yield the least cost in each.

    That cost is taken off each of the set's rows in `left`, so the yields add up to a bound.
    """
    while solution.dual_bound >= cutoff:
        rows = [program.owners[each] for each in solution.support.tolist() if each not in node.held]
        if not rows:
            yield math.inf
            return
        least = float(left[rows].min())
        yield least
        left[rows] -= least
        solution = program.solve(_active(program, node, left))


def _active(program: RowProgram, node: Node, left: Array) -> Mask:
    kept = left > 0
    kept[list(node.rows)] = False
    active: Mask = kept[program.owners]
    active[list(node.held)] = True
    return active
