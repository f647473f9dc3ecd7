"""The search tree, which branches on the constraints that hold an optimum in place.

A model that keeps the rows of all of those does no better than that optimum. Any other model gives up a
first one among those rows. These cases are a node's leaf and its children.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from intframe.contract import Array, Indices, Mask
from intframe_plugins.row_search.incumbent import Incumbent
from intframe_plugins.row_search.program import RowProgram, Solution

_PRUNING = 20
"""About how many times fewer solves `prove` takes than its unpruned tree has nodes."""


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
    prunes: Callable[[Node, Solution], bool],
) -> Iterator[tuple[Node, Solution]]:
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

    def is_hopeless(node: Node, solution: Solution) -> bool:
        return stays_above(program, best, node, solution, best.cutoff(node.cost))

    undecided = []
    for root in roots:
        for leaf, solution in leaves(program, best, root, is_hopeless):
            if solution.point is not None and solution.dual_bound < best.cutoff(leaf.cost):
                best.offer(model(solution.point))
            if solution.dual_bound < best.cutoff(leaf.cost):
                undecided.append((solution.dual_bound, leaf.cost))
    return all(bound >= best.cutoff(cost) for bound, cost in undecided)


def stays_above(program: RowProgram, best: Incumbent, node: Node, solution: Solution, level: float) -> bool:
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
    program: RowProgram, node: Node, left: Array, cutoff: float, solution: Solution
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
