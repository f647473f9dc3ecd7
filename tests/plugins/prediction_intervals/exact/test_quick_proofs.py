"""A tree that looks small and is not must not hold up what waits for it."""

from intframe.solvers.session import open_session
from intframe.solvers.verify import solve_checked
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.exact.best import BestInterval
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch
from intframe_plugins.search import incumbent
from support.problems import fan, problem


def test_a_quick_proof_gives_up_after_its_steps_and_the_full_search_still_proves(monkeypatch):
    posed = problem(*fan(30, 1), budget=1.0)
    right = solve_checked(Exact(), posed, open_session())
    monkeypatch.setattr(IntervalSearch, "nodes", lambda self: 1)
    monkeypatch.setattr(incumbent, "QUICK_NODES", 1)

    search = IntervalSearch(BestInterval(posed))
    search.descend(None)
    assert (search.prove_if_quick(), search.best.proved) == (False, False)
    again = solve_checked(Exact(), posed, open_session())
    assert (again.status, again.objective) == ("optimal", right.objective)
