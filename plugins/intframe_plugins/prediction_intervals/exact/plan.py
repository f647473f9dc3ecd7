"""Which search takes which goal, and for how long."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from intframe.contract import Session
from intframe_plugins.prediction_intervals.exact.best import BestInterval
from intframe_plugins.prediction_intervals.exact.search import MAX_CELLS, Branch, Search

if TYPE_CHECKING:
    from intframe_plugins.prediction_intervals.exact.curves import Curves

_MOST_SHARED = 0.25
"""A budget with more error than this is searched alone, so that it cannot hold up the others."""

_TIE_SECONDS = 10.0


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
                session.report("loading the compiled search, which is slow only the first time")
                session = uncharged(session, _compile)
    if len(shared) > 1 and shared[-1].suits_slopes and not interrupted():
        from intframe_plugins.prediction_intervals.exact.slopes import RowsAreQuickerError, search_apart

        share = session.within(session.remaining() * (0.9 if shared == waiting else 0.7))
        for search in shared:
            search.best.session = share
        with shared[0].best.searching(share), suppress(RowsAreQuickerError):
            curves = search_apart(shared, share)

    waiting = [search for search in waiting if not search.best.settled]
    for done, search in enumerate(waiting):
        if not interrupted():
            share = session.within(session.remaining() / (len(waiting) - done))
            with search.best.searching(share):
                _finish_one(search, curves if search in shared else None, share)


def break_tie(best: BestInterval, branch: Branch) -> None:
    """Of the many models with the fewest misses in a budget, move to the one that needs the least of it.

    That leaves the most room at the edges, and rounding no longer decides which model comes out.
    """
    problem = best.problem
    if problem.budget is None or problem.l1 or best.interrupted or best.session is None:
        return
    if best.value > 1 - problem.shares.min() / 2:  # No row is covered, so no width is needed for any.
        return
    narrowest = BestInterval(replace(problem, budget=None, coverage=1 - best.value))
    narrowest.offer(best.coefficients)
    search = Search(narrowest, branch)
    if search.too_large:
        return
    finish([search], best.session.within(max(3 * best.elapsed(), _TIE_SECONDS)))
    best.offer(narrowest.coefficients, wins_ties=True)
    best.interrupted = narrowest.interrupted


def uncharged(session: Session, load: Callable[[], None]) -> Session:
    """Load some code, and return the session with the time that this took given back."""
    seconds = session.remaining()
    load()
    return session.at_least(seconds)


def import_libraries() -> None:
    """Import what the searches use, which can take longer than a small one does."""
    for name in "highspy", "scipy.optimize", "scipy.sparse":
        import_module(name)


def _compile() -> None:
    from intframe_plugins.slope_search.frontier import compile_search

    compile_search()


def _finish_one(search: Search, curves: Curves | None, session: Session) -> None:
    best = search.best
    best.check_in()
    if search.suits_slopes:
        from intframe_plugins.prediction_intervals.exact.slopes import (
            RowsAreQuickerError,
            close_gap,
            search_apart,
        )

        with suppress(RowsAreQuickerError):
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
