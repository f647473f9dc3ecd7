"""The slope search for an interval: its edges apart, and then together. Importing this loads numba."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from intframe.contract import Array, Problem, Session
from intframe_plugins.prediction_intervals.exact.best import Cover
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates, padded, rare_groups
from intframe_plugins.prediction_intervals.exact.curves import Curves, branch_on_crossings, count_misses_once
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch, swap_rows
from intframe_plugins.search.arrays import Rows, Staircase
from intframe_plugins.search.incumbent import RESTARTS_BEFORE_PROOF
from intframe_plugins.search.rows import Node, prove
from intframe_plugins.search.slopes import Frontier, Workers, cube, enclosing_radius

_BEFORE_JOINT = {1: (0, 0), 2: (30, 500), 3: (1000, 10_000)}
"""By the number of features: the nodes, and linear programs in one, before the joint search takes over."""

_FEW, _EASY = 7, 1e8
"""With at most this many coefficients an edge, the heuristics wait until this many rows have been visited."""

_WORK_PER_SOLVE = 3e4
"""About the rows that are visited in the time of one of the row search's linear programs."""

_NEVER = 2.0
"""The weight of a row that no model can afford to miss."""

_STIFFNESS = 8.0
"""How much a broken side constraint weighs against a residual, in the choice of where to split a box."""


class RowsAreQuickerError(Exception):
    """The slopes have taken longer than the row search is expected to, or its bound was enough."""


def search_apart(searches: Sequence[IntervalSearch], session: Session) -> Curves | None:
    """Prove all that holds for edges that may cross, for all these goals on one table at once."""
    bests = [search.best for search in searches]
    width = max(best.value if best.problem.budget is None else best.problem.budget for best in bests)
    coordinates = Coordinates.of(bests[0].problem, bests[0].coefficients[0], width)
    if coordinates is None:
        return None
    for best in bests:
        best.solver = "slope-search" if best.solver == "row-search" else best.solver
    curves = Curves.start(bests, coordinates, _workers(searches, session))
    for gap in _gaps(bests[0].problem, session.gap) if curves.edges else ():
        curves.advance(gap)
    return curves


def close_gap(search: IntervalSearch, curves: Curves, session: Session) -> None:
    """Finish a proof for which the edges alone are not enough, as where the best pair crosses."""
    best, rank = search.best, curves.coordinates.x.shape[1]
    search.improve(0)
    workers, limits = _workers([search], session), _BEFORE_JOINT.get(rank, (math.inf, math.inf))
    if curves.claim(best).cap > curves.top:
        search.raise_bound()
    elif limits[0] and not best.settled:
        for edge in curves.edges:
            edge.workers = workers
        curves = count_misses_once(curves.narrowed(best, curves.edges))
        branch_on_crossings(search.cover, curves, *limits)
    if rank in _BEFORE_JOINT and not best.settled:
        search_jointly(search.cover, curves.coordinates, workers, _gaps(best.problem, session.gap))


def _workers(searches: Sequence[IntervalSearch], session: Session) -> Workers:
    """Threads that watch the clock, and make way in turn for the heuristics and the row search."""
    first, waiting = searches[0], list(searches)
    hard = first.rank > _FEW or first.best.allowance > 0.5
    limit = _EASY + _WORK_PER_SOLVE * max(search.nodes() for search in searches)

    def check_in() -> None:
        first.best.check_in()
        # An easy proof finds the optimum sooner than any heuristic. A hard one may never get to it.
        while waiting and workers.work >= (0 if hard else _EASY):
            search = waiting.pop()
            search.improve(RESTARTS_BEFORE_PROOF // len(searches) if first.rank > _FEW else 2)
            if hard:
                search.raise_bound()
        if workers.work > limit or all(search.best.settled for search in searches):
            raise RowsAreQuickerError

    workers = Workers(session.jobs, check_in)
    return workers


def _gaps(problem: Problem, final: float) -> Iterator[float]:
    """Falling gaps to prove. Each pass costs some times the last, so a time limit leaves a strong bound."""
    gap, power = 0.3, 1 if problem.budget is None else 3  # A share of the width is thrice that of the misses.
    while gap > 4 / len(problem) and gap * power > 1.5 * final:
        yield 1 - (1 - gap) ** power
        gap /= 3
    yield final * 0.999


def search_jointly(cover: Cover, coordinates: Coordinates, workers: Workers, gaps: Iterable[float]) -> None:
    """Search both edges together, to within each gap in turn, unless the slopes are unbounded.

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
