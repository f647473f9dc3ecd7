"""The stages of the search over slopes. Importing this module loads numba."""

import math
from collections.abc import Iterator, Sequence

from intframe.contract import Problem, Session
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates
from intframe_plugins.prediction_intervals.exact.crossing import branch_on_crossings, counted_once
from intframe_plugins.prediction_intervals.exact.curves import Curves
from intframe_plugins.prediction_intervals.exact.joint import search_jointly
from intframe_plugins.prediction_intervals.exact.search import Search
from intframe_plugins.row_search.stages import RESTARTS_BEFORE_PROOF
from intframe_plugins.slope_search.frontier import Workers

_BEFORE_JOINT = {1: (0, 0), 2: (30, 500), 3: (1000, 10_000)}
"""By the number of features: the nodes, and linear programs in one, before the joint search takes over."""

_FEW, _EASY = 7, 1e8
"""With at most this many coefficients an edge, the heuristics wait until this many rows have been visited."""

_WORK_PER_SOLVE = 3e4
"""About the rows that are visited in the time of one of the row search's linear programs."""


class RowsAreQuickerError(Exception):
    """The slopes have taken longer than the row search is expected to, or its bound was enough."""


def search_apart(searches: Sequence[Search], session: Session) -> Curves | None:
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


def close_gap(search: Search, curves: Curves, session: Session) -> None:
    """Finish a proof for which the edges alone are not enough, as where the best pair crosses."""
    best, rank = search.best, curves.coordinates.x.shape[1]
    search.improve(0)
    workers, limits = _workers([search], session), _BEFORE_JOINT.get(rank, (math.inf, math.inf))
    if curves.claim(best).cap > curves.top:
        search.raise_bound()
    elif limits[0] and not best.settled:
        for edge in curves.edges:
            edge.workers = workers
        curves = counted_once(curves.narrowed(best, curves.edges))
        branch_on_crossings(search.cover, curves, *limits)
    if rank in _BEFORE_JOINT and not best.settled:
        search_jointly(search.cover, curves.coordinates, workers, _gaps(best.problem, session.gap))


def _workers(searches: Sequence[Search], session: Session) -> Workers:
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
