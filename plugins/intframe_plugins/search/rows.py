"""Branch and bound on the rows to give up.

A node solves a linear program over the rows that it has not given up. A few rows support that optimum, and a
model that keeps them all does no better. So child i gives up supporting row i, and keeps those before it.

A *conflict* is a set of rows that no better model keeps in full. Each of a number of disjoint conflicts costs
at least one row, which gives the lower bound.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.search.incumbent import Incumbent
from intframe_plugins.search.program import RobustScaling, RowProgram, RowSolution

QUICK_NODES = 3_000
"""A tree this small finds the optimum sooner than restarts would."""

PATIENCE_BEFORE_PROOF, _PATIENCE_WITHOUT_PROOF = 15, 150
"""How many restarts in a row may gain nothing."""

_NODES_PER_SECOND, _MAX_SECONDS = 20_000, 86_400
"""Some three times the usual speed, so that a proof is tried whenever it has a chance."""

_PRUNING = 20
"""About how many times fewer solves a proof takes than its unpruned tree has nodes."""


class Node(NamedTuple):
    """The models that give up some rows and keep some others. The rest are undecided."""

    given_up: tuple[int, ...] = ()
    kept: tuple[int, ...] = ()


class RowSearch(Incumbent):
    """The search, for any loss. A subclass gives the linear program and the heuristics.

    Attributes
    ----------
    too_large : bool
        Whether the linear program is too large to solve many times.
    """

    too_large: bool

    def __init__(self, problem: Problem, start: Array) -> None:
        super().__init__(problem, start)
        self.rng = np.random.default_rng(problem.seed)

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
    def restart(self, attempt: int) -> None:
        """Go to another local optimum, and offer it."""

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
        if self.prove_if_quick():
            return
        self.bound_by_conflicts()
        for patience in PATIENCE_BEFORE_PROOF, _PATIENCE_WITHOUT_PROOF:
            self.restart_until_stale(patience)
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

    def restart_until_stale(self, patience: int) -> None:
        """Restart until this many restarts in a row have gained next to nothing."""
        attempt = last_gain = 0
        while attempt < last_gain + patience and not self.done:
            value, attempt = self.value, attempt + 1
            self.restart(attempt)
            if self.value < value * (1 - 1e-3):
                last_gain = attempt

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
                children = [
                    Node((*node.given_up, row), (*node.kept, *free[:i])) for i, row in enumerate(free)
                ]
                stack += reversed(children)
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
