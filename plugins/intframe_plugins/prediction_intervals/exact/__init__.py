"""The `exact` method: the interval 0/1 loss as a big-M model, and which search takes which goal.

A fit starts from the surrogate. The slope search comes next if it suits the problem (`slopes`), and
the row search takes whatever is left (`rows`). The model in `big_m` serves export and other solvers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Problem, Task, as_fraction, option
from intframe.contract.errors import InfeasibleError, SolveError
from intframe.contract.method import SEARCH_SECONDS, IntervalHooks, Method, Session, Takes
from intframe.contract.modelling import add_linear, mean, minimise, new_model, pyo, set_coefficients
from intframe.contract.result import Result, Status, TracePoint
from intframe_plugins.prediction_intervals.exact.rows import IntervalSearch, loss, outside
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from intframe_plugins.search.incumbent import START_SECONDS, interruptible
from intframe_plugins.search.milp import names_a_solver, solve_changed, solve_milp, with_warning

if TYPE_CHECKING:
    from intframe_plugins.prediction_intervals.exact.slopes import Curves

_MAX_M = 1e7
"""A row that the best model misses by more than this is given up from the start."""


def big_m_for(search: IntervalSearch, *others: Array, room: float = 4.0) -> Array:
    """(m,) an M with room for the best model and for these others. It may cut off any better one.

    It is twice their own misses, plus `room` times the targets' usual range, or more for far-off features.
    """
    problem = search.problem
    spread = max(float(np.quantile(problem.upper, 0.8) - np.quantile(problem.lower, 0.2)), 1.0)
    leverage = np.sqrt(np.square(search.scaling.design).mean(axis=1))
    distances = np.maximum([outside(problem, model) for model in (search.coefficients, *others)], 0)
    big_m = np.minimum(2 * distances.max(axis=0) + room * spread * np.maximum(leverage, 1), _MAX_M)
    return np.where(distances[0] > _MAX_M, np.inf, big_m)


def big_m_model(problem: Problem, big_m: Array | float) -> pyo.ConcreteModel:
    """Eq. 9 or Eq. 10, where a missed row lies at most `big_m` outside its interval.

    An infinite M gives the row up from the start.
    """
    model, furthest = new_model(problem), np.broadcast_to(big_m, len(problem))
    centre = add_linear(model, problem, "centre")
    width = add_linear(model, problem, "width")
    model.missed = pyo.Var(model.rows, within=pyo.Binary)

    @model.Constraint(model.rows)
    def under_upper_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(furthest[i]):
            return model.missed[i] == 1
        return problem.upper[i] <= centre[i] + width[i] / 2 + furthest[i] * model.missed[i]

    @model.Constraint(model.rows)
    def over_lower_edge(model: pyo.ConcreteModel, i: int) -> Any:
        if math.isinf(furthest[i]):
            return model.missed[i] == 1
        return problem.lower[i] >= centre[i] - width[i] / 2 - furthest[i] * model.missed[i]

    model.edges_in_order = pyo.Constraint(model.rows, rule=lambda _, i: width[i] >= 0)

    if problem.coverage is None:
        model.budget = pyo.Constraint(expr=mean(problem, width) <= problem.budget)
        minimise(model, problem, mean(problem, model.missed))
    else:
        allowed = float(1 - as_fraction(problem.coverage))
        model.coverage = pyo.Constraint(expr=mean(problem, model.missed) <= allowed)
        minimise(model, problem, mean(problem, width))
    return model


_MAX_SLOPES = 8
"""The most independent features for which `auto` branches on slopes."""

_MAX_SHARED_ERROR = 0.25
"""A budget with more error than this is searched alone, so that it cannot hold up the others."""

_TIE_SECONDS = 10.0

_EXPORT_ROWS, _EXPORT_WORK = 500, 15_000
"""Up to this many rows, `build` runs the slope search for this much work: a second or two."""


@dataclass(frozen=True)
class Exact(Method, IntervalHooks):
    """The interval 0/1 loss itself: the best model found in the time, with a proof if one is in reach.

    With centre f and width g >= 0, a row is missed unless |y - f| <= g/2:

        given a budget B     minimise the share missed   subject to mean g <= B             (Eq. 9)
        given a coverage c   minimise mean g             subject to share missed <= 1 - c   (Eq. 10)

    A big-M model can cut off the optimum, so proofs come from searches that need no M: over the slopes
    for up to eight features, and otherwise over the rows to give up.
    """

    name = "exact"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L1 | Takes.L2 | Takes.INTERVALS
    zero_one = True
    default_l2 = 0.0  # A squared penalty needs a solver of mixed-integer quadratic programs.

    big_m: float | None = option(
        None,
        "solve the textbook model, where a missed row lies at most this far out; it proves nothing",
        low=0,
        target_units=True,
    )
    branch: Literal["auto", "slopes", "rows"] = option(
        "auto", "what the proof branches on; auto takes whichever should be quicker"
    )

    def time_limit(self) -> float:
        return SEARCH_SECONDS

    def objective_degree(self, problem: Problem) -> int:
        return 0 if problem.coverage is None else 1

    def objective(self, problem: Problem, result: Result) -> float:
        return loss(problem, result.coefficients)

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        """The big-M model. Export warns, unless a short search proves that its M keeps an optimum."""
        if self.big_m is not None:
            return with_warning(big_m_model(problem, self.big_m))
        search = IntervalSearch(replace(problem, l2=0.0))
        constant = search.coefficients
        search.descend(None, search.bandwidths[1:], search.problem)
        if not self._needs_pyomo(problem) and search.value < math.inf:
            with search.work_limit(_EXPORT_WORK):
                if len(problem) <= _EXPORT_ROWS:
                    self._search_slopes(search)
            if search.prove_if_quick() and search.optimal:
                # No better model needs room, and a small M gives a solver far better bounds.
                return big_m_model(problem, big_m_for(search, room=0.5))
        # A change may force the model far from the best one without it.
        return with_warning(big_m_model(problem, big_m_for(search, constant)))

    def solve(self, problem: Problem, session: Session) -> Result:
        if not self._needs_pyomo(problem) and not (problem.constraints and self._asks_for_milp(session)):
            with interruptible(search := IntervalSearch(problem)):
                self._search([search], session)
                self._break_tie(search)
            if search.value < math.inf:  # Or no heuristic met the side constraints, and a solver has to.
                return self._result(search)
        relaxed = ("under_upper_edge", "over_lower_edge") if self.big_m is None else ()
        return solve_changed(self, problem, session, "missed", relaxed)

    def solve_budgets(
        self, problem: Problem, budgets: Sequence[float], session: Session
    ) -> list[Result] | None:
        """The budget-error curve from one search over slopes, since its two edges serve every budget."""
        if self._needs_pyomo(problem) or self._asks_for_milp(session) or problem.l1 or problem.constraints:
            return None
        searches = [IntervalSearch(replace(problem, budget=budget, coverage=None)) for budget in budgets]
        with interruptible(*searches):
            self._search(searches[::-1], session)
        for narrow, wide in pairwise(searches):
            wide.offer(narrow.coefficients)
        for wide, narrow in pairwise(reversed(searches)):
            narrow.raise_bound(wide.value if wide.optimal else wide.bound)
        return [self._result(search) for search in searches]

    def _needs_pyomo(self, problem: Problem) -> bool:
        """Whether the model holds something that the searches do not know."""
        return self.model_changed(problem, Exact) or problem.l2 > 0

    def _asks_for_milp(self, session: Session) -> bool:
        return self.big_m is not None or names_a_solver(session)

    def _suits_slopes(self, search: IntervalSearch) -> bool:
        """Whether to branch on slopes. The tree of rows is the smaller where very few are missed."""
        if search.too_large or search.problem.l1 or search.rank == 1 or self.branch == "rows":
            return False
        slopes = search.rank - 1
        return self.branch == "slopes" or (slopes <= _MAX_SLOPES and search.tree_size() > max(300, 3**slopes))

    def _search(self, searches: list[IntervalSearch], session: Session) -> None:
        """Solve for some goals on one table, which come from the easiest to the hardest."""
        seconds = session.remaining()
        for name in "highspy", "scipy.optimize":  # These imports can take longer than a small search.
            import_module(name)
        session = session.at_least(seconds)
        for search in searches:
            with search.time_limit(session):
                self._start(search, session)
        if self.big_m is None and searches[0].value < math.inf:
            self._prove([search for search in searches if not search.done], session)

    def _start(self, search: IntervalSearch, session: Session) -> None:
        """Find a good model, with the big-M model too if the user asks for it."""
        problem = search.problem
        try:
            search.offer_result(session.automatic().at_least(START_SECONDS).solve(Surrogate(), problem))
        except SolveError as error:  # The heuristics can do without this start.
            if isinstance(error, InfeasibleError):
                raise
        if problem.budget is not None:  # The number of misses decides how to search.
            search.descend(search.coefficients, search.bandwidths[1:], problem)
        if self._asks_for_milp(session) or search.value == math.inf:
            search.improve()
        if self._asks_for_milp(session):
            self._solve_milp(search, session)

    def _prove(self, searches: list[IntervalSearch], session: Session) -> None:
        """Share the slope search among the goals with few misses, and then finish each goal in turn."""
        shared, curves = [search for search in searches if search.value <= _MAX_SHARED_ERROR], None
        if (seconds := session.remaining()) and any(map(self._suits_slopes, searches)):
            session.report("loading the compiled search, which is slow only the first time")
            from intframe_plugins.prediction_intervals.exact.slopes import search_separately
            from intframe_plugins.search.slopes import compile_search

            compile_search()
            session = session.at_least(seconds)
            if len(shared) > 1 and self._suits_slopes(shared[-1]):
                share = session.within(seconds * (0.9 if shared == searches else 0.7))
                for search in shared:
                    search.session = share
                with shared[0].time_limit(share):
                    curves = search_separately(shared)
        searches = [search for search in searches if not search.done]
        for position, search in enumerate(searches):
            with search.time_limit(session.within(session.remaining() / (len(searches) - position))):
                self._finish(search, curves if search in shared else None)

    def _search_slopes(self, search: IntervalSearch, curves: Curves | None = None) -> None:
        if self._suits_slopes(search):
            from intframe_plugins.prediction_intervals.exact.slopes import close_gap, search_separately

            curves = curves or search_separately([search])
            if curves and not search.done:
                close_gap(search, curves)

    def _finish(self, search: IntervalSearch, curves: Curves | None) -> None:
        search.checkpoint()
        self._search_slopes(search, curves)
        search.improve()
        if not search.done:
            bound = search.bound
            search.finish()
            if search.solver == "slope-search" and (search.optimal or search.bound > bound):
                search.solver = "row-search"

    def _break_tie(self, search: IntervalSearch) -> None:
        """Of the many models with the fewest misses in a budget, move to the one that needs the least of it.

        That leaves the most room at the edges, and rounding no longer decides which model comes out.
        """
        problem, session = search.problem, search.session
        tied = search.optimal and problem.budget is not None and not problem.l1 and self.big_m is None
        if tied and session and not search.too_large and search.value < 1 - problem.shares.min() / 2:
            narrowest = IntervalSearch(replace(problem, budget=None, coverage=1 - search.value))
            narrowest.offer(search.coefficients)
            self._prove([narrowest], session.within(max(3 * search.elapsed(), _TIE_SECONDS)))
            search.offer(narrowest.coefficients, wins_ties=True)

    def _solve_milp(self, search: IntervalSearch, session: Session) -> None:
        """Solve the big-M model from the best interval. Its M may be too small, so that proves nothing."""
        problem = search.problem

        def build() -> pyo.ConcreteModel:
            model = big_m_model(problem, big_m_for(search) if self.big_m is None else self.big_m)
            set_coefficients(model, search.coefficients)
            missed = outside(problem, search.coefficients) > EDGE_TOLERANCE
            model.missed.set_values(dict(enumerate(missed.astype(int).tolist())))
            return model

        share = session.within(session.remaining() * (0.5 if self.big_m is None else 0.9))
        if result := solve_milp(search, problem, build, share):
            search.cover(outside(problem, result.coefficients) < 10 * EDGE_TOLERANCE)

    def _result(self, search: IntervalSearch) -> Result:
        result = search.result(("centre", "width"), loss(search.problem, search.coefficients))
        if self.big_m is None and not search.problem.l1:
            return result
        trace: list[TracePoint] = [{**point, "bound": None} for point in result.trace]
        status = result.status if self.big_m is None else Status.FEASIBLE
        return replace(result, status=status, bound=None, trace=trace)
