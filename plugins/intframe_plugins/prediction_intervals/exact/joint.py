"""Both edges searched together, over 2 d + 1 numbers: for few features, where they will not come apart."""

from collections.abc import Iterable

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates, padded, rare_groups
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.heuristics import swap_rows
from intframe_plugins.row_search.tree import Node, prove
from intframe_plugins.slope_search.arrays import Rows, Staircase
from intframe_plugins.slope_search.frontier import Frontier, Workers, cube, enclosing_radius

_NEVER = 2.0
"""The weight of a row that no model can afford to miss."""

_STIFFNESS = 8.0
"""How much a broken side constraint weighs against a residual, in the choice of where to split a box."""


def search_jointly(cover: Cover, coordinates: Coordinates, workers: Workers, gaps: Iterable[float]) -> None:
    """Raise the bound to within each gap in turn, unless the slopes are unbounded.

    The "slopes" are those of both edges and the centre's mean, and the level is half the mean width.
    """
    best, problem = cover.best, cover.best.problem

    def step(gap: float) -> tuple[float, float]:
        cap, level = best.allowance, best.cutoff(0) / coordinates.scale / 2
        return (cap, level * (1 - gap)) if problem.budget is None else (cap * (1 - gap), level)

    cap, level = step(0)
    rows = _rows(problem, coordinates, cap, level)
    radius = enclosing_radius(rows, cap, level, workers)
    for gap in gaps if radius < np.inf else ():
        cap, level = step(gap)
        if best.settled or best.bound >= (cap if problem.coverage is None else 2 * level * coordinates.scale):
            continue
        steps = Staircase.step(cap, level)
        frontier = Frontier(
            _rows(problem, coordinates, cap, level), steps, cube(len(rows.columns), radius), workers
        )
        seen: set[bytes] = set()
        for leaves in frontier.leaves():
            for missed in (
                leaves.missed[:, : 2 * len(problem) : 2] | leaves.missed[:, 1 : 2 * len(problem) : 2]
            ):
                value = best.value
                if missed.tobytes() in seen:
                    continue
                cover.fit(~missed)
                if best.value < value:
                    swap_rows(cover, best.coefficients, np.random.default_rng(problem.seed), patience=3)
                    frontier.reopen(leaves.boxes)
                    break
                root = Node(tuple(np.flatnonzero(missed).tolist()), float(best.costs @ missed))
                if not prove(cover.program, best, [root], cover.model):
                    return
                seen.add(missed.tobytes())
            if best.settled:
                return
            cap, level = step(gap)
            frontier.steps = Staircase.step(cap, level)
            if problem.constraints:
                frontier.rows = _rows(problem, coordinates, cap, level)
        best.proved = not gap
        best.raise_bound(cap if problem.coverage is None else 2 * level * coordinates.scale)


def _rows(problem: Problem, coordinates: Coordinates, cap: float, level: float) -> Rows:
    """Rows 2i and 2i + 1 are row i against the two edges. The rest must hold, and come twice to pair up."""
    x, twins = coordinates.x, int((problem.lower < problem.upper).any())
    ones, zeros, distinct = np.ones((len(x), 1)), np.zeros_like(x), np.unique(x, axis=0)
    above = np.column_stack([x, zeros, ones, coordinates.upper])
    below = np.column_stack([zeros, x, -ones, -coordinates.lower])
    in_order = np.column_stack([distinct / 2, distinct / 2, np.zeros((len(distinct), 2))])
    hard = np.vstack([in_order, *_side_constraints(problem, coordinates, level)]).repeat(1 + twins, axis=0)
    lines = np.vstack([np.stack([above, below], axis=1).reshape(2 * len(x), -1), hard])
    # Edges in order cannot both miss a point. They can both miss an interval, which must then count once.
    weights = np.append(problem.shares.repeat(2) / (1 + twins), np.full(len(hard), _NEVER))
    groups = padded([2 * group + side for group in rare_groups(problem, cap) for side in (0, 1)])
    return Rows(lines[:, :-1].T.copy(), lines[:, -1].copy(), weights, twins, groups, coordinates.precision)


def _side_constraints(problem: Problem, coordinates: Coordinates, level: float) -> list[Array]:
    """Rows whose residual reaches the level only where no width up to twice the level keeps a constraint."""
    constraints, rank = problem.constraints, coordinates.x.shape[1]
    if constraints is None or rank < len(problem.names):  # Or a coefficient could move, and no edge with it.
        return []
    origin = constraints.values(coordinates.model(*np.zeros((2, rank + 1))))
    units = np.eye(2 * rank + 2).reshape(-1, 2, rank + 1)
    rates = np.array([constraints.values(coordinates.model(*unit)) - origin for unit in units]).T
    upper, lower = rates[:, : rank + 1], rates[:, rank + 1 :]
    matrix = np.column_stack([upper[:, 1:], lower[:, 1:], upper[:, 0] - lower[:, 0]])
    lines = []
    for sign, limits in (1, constraints.upper), (-1, constraints.lower):
        room = sign * (limits - origin) + np.maximum(-sign * (upper[:, 0] + lower[:, 0]) * level, 0) + 1e-9
        factor = _STIFFNESS / np.linalg.norm(rates, axis=1)
        line = np.column_stack([-sign * factor[:, None] * matrix, level - factor * room])
        lines.append(line[np.isfinite(limits)])
    return lines
