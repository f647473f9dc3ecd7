"""The stages of the search over slopes. Importing this module loads numba."""

import math
from collections.abc import Iterator, Sequence

from intframe.contract import Session
from intframe_plugins.prediction_intervals.exact.coordinates import Coordinates
from intframe_plugins.prediction_intervals.exact.cover import Cover
from intframe_plugins.prediction_intervals.exact.curves import Claim, Curves
from intframe_plugins.prediction_intervals.exact.joint import search_jointly
from intframe_plugins.prediction_intervals.exact.search import Search
from intframe_plugins.prediction_intervals.exact.sides import promising_pairs
from intframe_plugins.row_search.stages import RESTARTS_BEFORE_PROOF
from intframe_plugins.row_search.tree import prove
from intframe_plugins.slope_search.frontier import Workers

_PAIR_STEPS = {1: 0, 2: 1_000, 3: 20_000}
"""By the number of features: the linear programs that pairs may take before the joint search takes over."""

_FEW, _EASY = 7, 1e8
"""With at most this many coefficients an edge, the heuristics wait until this many rows have been visited."""

_CHEAP = 2e7
"""A pass that visits fewer rows than this is not worth another before the last."""


def _gaps(final: float, budget: bool, workers: Workers) -> Iterator[float]:
    """Falling gaps to prove. Each pass costs some times the last, so a time limit leaves a strong bound."""
    gap = 0.32
    while gap > 0.002 and gap * (3 if budget else 1) > 1.5 * final:
        before = workers.work
        # A share of the width is worth about three times that share of the misses.
        yield 1 - (1 - gap) ** (3 if budget else 1)
        gap /= 4 if workers.work - before < _CHEAP else 2
    yield final * 0.999


def search_apart(searches: Sequence[Search], session: Session) -> Curves | None:
    """Prove all that holds for edges that may cross, for all these goals on one table at once."""
    bests, first = [search.best for search in searches], searches[0]
    width = max(best.value if best.problem.budget is None else best.problem.budget for best in bests)
    coordinates = Coordinates.of(first.best.problem, bests[-1].coefficients[0], width)
    if coordinates is None:
        return None
    waiting = list(searches)
    for best in bests:
        best.solver = "slope-search" if best.solver == "row-search" else best.solver

    def check_in() -> None:
        # An easy proof finds the optimum sooner than any heuristic. A hard one may never get to it.
        first.best.check_in()
        while waiting and workers.work >= (_EASY if first.rank <= _FEW else 0):
            search = waiting.pop()
            search.improve(RESTARTS_BEFORE_PROOF // len(searches) if first.rank > _FEW else 2)

    workers = Workers(session.jobs, check_in)
    curves = Curves(bests, coordinates, workers)
    for gap in _gaps(session.gap, first.best.problem.budget is not None, workers) if curves.edges else ():
        curves.advance(gap)
    return curves


def close_gap(search: Search, curves: Curves, session: Session) -> None:
    """Finish a proof for which the edges alone are not enough, as where the best pair crosses."""
    best, rank, workers = search.best, curves.coordinates.x.shape[1], curves.workers
    workers.check_in = best.check_in
    if curves.edges:
        curves.repair(search.cover)
    search.improve(0)
    if curves.edges and _PAIR_STEPS.get(rank, 1):
        with best.limited_to(_PAIR_STEPS.get(rank, math.inf)):
            _search_pairs(search.cover, curves)
    if not best.settled and rank in _PAIR_STEPS:
        gaps = _gaps(session.gap, best.problem.budget is not None, workers)
        search_jointly(search.cover, curves.coordinates, workers, gaps)


def _search_pairs(cover: Cover, curves: Curves) -> None:
    """List each side's edges near its best, and refit the promising pairs with their edges in order."""
    best, problem, scale = cover.best, cover.best.problem, curves.coordinates.scale
    step = 1 / len(problem)
    while not best.settled:
        cap, width = curves.claim(best)
        if problem.budget is None:
            claim = Claim(cap, min(width, best.bound / scale + 2 * step * width))
        else:
            claim = Claim(min(cap, math.floor((best.bound + step - 1e-9) * curves.units)), width)
        sides = curves.leaves(claim) if claim.cap <= curves.top else None
        if sides is None or not prove(cover.program, best, promising_pairs(best, *sides), cover.model):
            return
        cap, width = curves.claim(best)
        best.proved = best.proved or (claim.cap >= cap and claim.width >= width)
        best.raise_bound(claim.width * scale if problem.budget is None else (claim.cap + 1) / curves.units)
