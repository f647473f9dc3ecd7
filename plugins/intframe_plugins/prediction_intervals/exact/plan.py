"""Which search takes which goal, and for how long."""

from __future__ import annotations

from typing import TYPE_CHECKING

from intframe.contract import Session
from intframe_plugins.prediction_intervals.exact.search import MAX_CELLS, Search

if TYPE_CHECKING:
    from intframe_plugins.prediction_intervals.exact.curves import Curves

_MOST_SHARED = 0.25
"""A budget with more error than this is searched alone, so that it cannot hold up the others."""


def finish(searches: list[Search], session: Session) -> None:
    """Take each search as far towards a proof as the time allows. They differ only in their goals."""
    waiting = [search for search in searches if not search.best.settled]
    shared = [search for search in waiting if search.best.value <= _MOST_SHARED]
    curves = None

    def interrupted() -> bool:
        return any(search.best.interrupted for search in searches)

    if waiting and not interrupted():
        with waiting[0].best.searching(session):
            if session.remaining() > 0 and any(search.suits_slopes for search in waiting):
                session = _after_compiling(session)
    if len(shared) > 1 and shared[-1].suits_slopes and not interrupted():
        from intframe_plugins.prediction_intervals.exact.slopes import search_apart

        share = session.within(session.remaining() * (0.9 if shared == waiting else 0.7))
        for search in shared:
            search.best.session = share
        with shared[0].best.searching(share):
            curves = search_apart(shared, share)

    waiting = [search for search in waiting if not search.best.settled]
    for done, search in enumerate(waiting):
        if not interrupted():
            share = session.within(session.remaining() / (len(waiting) - done))
            with search.best.searching(share):
                _finish_one(search, curves if search in shared else None, share)


def _after_compiling(session: Session) -> Session:
    """Load numba and the compiled search, and give back the time that this took."""
    seconds = session.remaining()
    session.report("loading the compiled search, which is slow only the first time")
    from intframe_plugins.slope_search.frontier import compile_search

    compile_search()
    return session.at_least(seconds)


def _finish_one(search: Search, curves: Curves | None, session: Session) -> None:
    best = search.best
    best.check_in()
    if search.suits_slopes:
        from intframe_plugins.prediction_intervals.exact.slopes import close_gap, search_apart

        curves = curves or search_apart([search], session)
        if curves and not best.settled:
            close_gap(search, curves, session)
    if not best.settled:
        search.improve(0)
    if search.too_large:
        best.notes.append(
            f"Past {MAX_CELLS:,} rows times columns, exact runs only its descent and proves nothing. "
            "The method direct does that with tuning."
        )
    elif not best.settled:
        bound = best.bound
        search.finish()
        if best.solver == "slope-search" and (best.optimal or best.bound > bound):
            best.solver = "row-search"
