"""The slope search for an interval: its edges separately, and then jointly. Importing this loads numba."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates, rare_groups
from intframe_plugins.prediction_intervals.exact.curves import Curves, branch_on_crossings, count_misses_once
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch
from intframe_plugins.search.arrays import Rows, Staircase
from intframe_plugins.search.rows import PATIENCE_BEFORE_PROOF, Node
from intframe_plugins.search.slopes import Frontier, Workers, cube, enclosing_radius

MAX_JOINT_SLOPES = 3
"""The most independent features for which both edges are searched jointly."""

_EASY_RANK, _EASY_WORK = 7, 3_000
"""With at most this many coefficients an edge, the heuristics wait until this much work is done."""

_UNAFFORDABLE = 2.0
"""The weight of a row that no model may miss."""

_STIFFNESS = 8.0
"""How much a broken side constraint weighs against a residual, in the choice of where to split a box."""


def search_separately(searches: Sequence[IntervalSearch]) -> Curves | None:
    """Prove all that holds for edges that may cross, for all these goals on one table at once.

    None if the features are too ill-conditioned, or if it takes longer than the row search is expected to.
    """
    first = searches[0]
    # An easy proof finds the optimum sooner than any heuristic. A hard one may never get to it.
    for search in searches if first.rank > _EASY_RANK or first.allowance > 0.5 else ():
        search.improve(PATIENCE_BEFORE_PROOF // len(searches) if first.rank > _EASY_RANK else 2)
        search.bound_by_conflicts()
    width = max(each.value if each.problem.budget is None else each.problem.budget for each in searches)
    coordinates = Coordinates.of(first.problem, first.coefficients[0], width)
    if coordinates is None or all(search.done for search in searches):
        return None
    for search in searches:
        search.solver = "slope-search" if search.solver == "row-search" else search.solver
    with first.work_limit(2 * _EASY_WORK + max(search.tree_size() for search in searches)):
        allowance = max(search.allowance for search in searches)
        curves = Curves.start(searches[-1], allowance, coordinates, _workers(first))
        for gap in _gaps(first) if curves.edges else ():
            curves.advance(searches, gap)
            for search in searches if first.work > _EASY_WORK else ():
                search.improve(2)
        return curves
    return None


def close_gap(search: IntervalSearch, curves: Curves) -> None:
    """Finish a proof for which the separate edges are not enough, as where the best pair crosses."""
    search.improve()
    slopes = curves.coordinates.x.shape[1]
    # A model that need cover only a few rows can tilt without limit, which the joint search cannot bound.
    joint = slopes <= MAX_JOINT_SLOPES and search.max_misses + search.rank < len(search.problem)
    with search.work_limit(2 * _EASY_WORK + search.tree_size()):
        if curves.claim(search).cap > curves.max_weight:
            search.bound_by_conflicts()
        elif not search.done and not (joint and slopes == 1):
            for edge in curves.edges:
                edge.workers = _workers(search)
            curves = count_misses_once(search, curves)
            # The joint search always ends, so it takes over after about the work that it would need.
            with search.work_limit(30**slopes * (1 + len(search.problem) / 200) if joint else math.inf):
                branch_on_crossings(search, curves)
        if joint and not search.done:
            _search_jointly(search, curves.coordinates)


def _workers(search: IntervalSearch) -> Workers:
    return Workers(search.session.jobs if search.session else 1, search.checkpoint)


def _gaps(search: IntervalSearch) -> Iterator[float]:
    """Falling gaps to prove. Each pass costs some times the last, so a time limit leaves a strong bound."""
    gap, power = (
        0.3,
        1 if search.problem.budget is None else 3,
    )  # The misses change thrice as fast as the width.
    while gap > 4 / len(search.problem) and gap * power > 1.5 * search.gap:
        yield 1 - (1 - gap) ** power
        gap /= 3
    yield search.gap * 0.999


def _search_jointly(search: IntervalSearch, coordinates: Coordinates) -> None:
    """Search both edges together, to within each gap in turn, unless the slopes are unbounded.

    The "slopes" are those of both edges and the centre's mean, and the level is half the mean width.
    The row search finishes each leaf, which is a set of missed rows.
    """
    problem, workers, m = search.problem, _workers(search), len(search.problem)

    def step(gap: float) -> tuple[float, float]:
        cap, level = search.allowance, search.cutoff() / coordinates.scale / 2
        return (cap, level * (1 - gap)) if problem.budget is None else (cap * (1 - gap), level)

    def bound(gap: float) -> float:
        return (1 - gap) * (search.cutoff() if problem.budget is None else search.allowance)

    rows = _joint_rows(problem, coordinates, *step(0))
    radius = enclosing_radius(rows, *step(0), workers)
    for gap in _gaps(search) if radius < np.inf else ():
        if search.done or search.bound >= bound(gap):
            continue
        rows, searched = _joint_rows(problem, coordinates, *step(gap)), set[bytes]()
        frontier = Frontier(rows, Staircase.step(*step(gap)), cube(len(rows.columns), radius), workers)
        for leaves in frontier.leaves():
            for missed in leaves.missed[:, : 2 * m : 2] | leaves.missed[:, 1 : 2 * m : 2]:
                if missed.tobytes() in searched:
                    continue
                value = search.value
                search.cover(~missed)
                if search.value < value:  # A lower step may prune the leaves without the row search.
                    search.swap_rows(search.coefficients)
                    frontier.reopen(leaves.boxes)
                    break
                if not search.branch_and_bound([Node(tuple(np.flatnonzero(missed).tolist()))]):
                    return
                searched.add(missed.tobytes())
            if search.done:
                return
            frontier.steps = Staircase.step(*step(gap))
            if problem.constraints:
                frontier.rows = _joint_rows(problem, coordinates, *step(gap))
        search.proved = not gap
        search.raise_bound(bound(gap))


def _joint_rows(problem: Problem, coordinates: Coordinates, cap: float, level: float) -> Rows:
    """Rows 2i and 2i + 1 are row i against the two edges. The rest must hold, and come twice if paired."""
    x, paired = coordinates.x, int((problem.lower < problem.upper).any())
    ones, zeros, distinct = np.ones((len(x), 1)), np.zeros_like(x), np.unique(x, axis=0)
    above = np.column_stack([x, zeros, ones, coordinates.upper])
    below = np.column_stack([zeros, x, -ones, -coordinates.lower])
    in_order = np.column_stack([distinct / 2, distinct / 2, np.zeros((len(distinct), 2))])
    hard = np.vstack([in_order, *_side_constraints(problem, coordinates, level)]).repeat(1 + paired, axis=0)
    lines = np.vstack([np.stack([above, below], axis=1).reshape(2 * len(x), -1), hard])
    # Edges in order cannot both miss a point. They can both miss an interval, which must then count once.
    weights = np.append(problem.shares.repeat(2) / (1 + paired), np.full(len(hard), _UNAFFORDABLE))
    groups = 2 * rare_groups(problem, cap)
    columns, y = lines[:, :-1].T.copy(), lines[:, -1].copy()
    return Rows(columns, y, weights, paired, np.vstack([groups, groups + 1]), coordinates.precision)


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
