"""The `exact` method: the interval 0/1 loss, and which search takes which goal for how long."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    Indices,
    InfeasibleError,
    IntervalHooks,
    Method,
    Problem,
    Result,
    Session,
    SolveError,
    Status,
    Takes,
    Task,
    TracePoint,
    option,
    set_coefficients,
)
from intframe_plugins.prediction_intervals.descent import descend
from intframe_plugins.prediction_intervals.exact.best import OUTPUTS, WIDTH_TOLERANCE, BestInterval, loss
from intframe_plugins.prediction_intervals.exact.big_m import (
    EDGES,
    BigM,
    big_m_model,
    choose_big_m,
    practical_big_m,
)
from intframe_plugins.prediction_intervals.exact.rows import MAX_CELLS, Branch, IntervalSearch, smoothed
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from intframe_plugins.search.incumbent import START_SECONDS
from intframe_plugins.search.milp import names_a_solver, solve_changed, solve_milp

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

    from intframe_plugins.prediction_intervals.exact.curves import Curves

_MOST_SHARED = 0.25
"""A budget with more error than this is searched alone, so that it cannot hold up the others."""

_TIE_SECONDS = 10.0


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
    branch: Branch = option("auto", "what the proof branches on; auto takes whichever should be quicker")

    def time_limit(self) -> float:
        return SEARCH_SECONDS

    def objective_degree(self, problem: Problem) -> int:
        return 0 if problem.coverage is None else 1

    def objective(self, problem: Problem, result: Result) -> float:
        return loss(problem, result.coefficients)

    def build(self, problem: Problem) -> ConcreteModel:
        """The big-M model, with an M for each row that a short search shows to be large enough.

        Its optimum is the true one if a provable M exists, or if the problem is small enough for that
        search to finish. Otherwise the M only leaves room for the search's best model: a solver's `optimal`
        and its bound then hold for this model, and a better interval may have been cut off.
        """
        best = BestInterval(replace(problem, constraints=None, l2=0.0))
        if self.big_m is None:
            constant = best.coefficients
            smoothed(best, None)
            if problem.constraints:
                constrained = BestInterval(replace(problem, l2=0.0))
                smoothed(constrained, None)
                if constrained.value < math.inf:
                    IntervalSearch(constrained).prove_if_quick()
                    best = constrained
            # A change may force the model far from the best one without it.
            if self._needs_pyomo(problem) or problem.constraints:
                return big_m_model(problem, practical_big_m(problem, best.coefficients, constant))
            IntervalSearch(best).prove_if_quick()
        return big_m_model(problem, self._big_m(best))

    def solve(self, problem: Problem, session: Session) -> Result:
        if not self._needs_pyomo(problem) and not (problem.constraints and self._asks_for_milp(session)):
            ordered, positions = _with_sorted_columns(problem)
            (best,) = self._search([ordered], session)
            if best.optimal and self.big_m is None:
                _break_tie(best, self.branch)
            if best.value < math.inf:  # Or no heuristic met the side constraints, and a solver has to.
                return self._result(best, positions)
        return solve_changed(self, problem, session, "missed", EDGES if self.big_m is None else ())

    def solve_budgets(
        self, problem: Problem, budgets: Sequence[float], session: Session
    ) -> list[Result] | None:
        """The budget-error curve from one search over slopes, since its two edges serve every budget."""
        if self._needs_pyomo(problem) or self._asks_for_milp(session) or problem.l1 or problem.constraints:
            return None
        ordered, positions = _with_sorted_columns(problem)
        problems = [replace(ordered, budget=budget, coverage=None) for budget in budgets]
        bests = self._search(problems[::-1], session)[::-1]
        for narrow, wide in pairwise(bests):
            wide.offer(narrow.coefficients)
        for wide, narrow in pairwise(reversed(bests)):
            narrow.raise_bound(wide.value if wide.optimal else wide.bound)
        return [self._result(best, positions) for best in bests]

    def _search(self, problems: list[Problem], session: Session) -> list[BestInterval]:
        """The best models for some goals on one table, from the easiest to the hardest."""
        session = exclude_from_time_limit(session, _import_libraries)
        searches = [IntervalSearch(BestInterval(problem), self.branch) for problem in problems]
        for search in searches:
            with search.best.searching(session):
                if not any(each.best.interrupted for each in searches):
                    self._start(search, session)
        if self.big_m is None and searches[0].best.value < math.inf:
            _finish_all(searches, session)
        return [search.best for search in searches]

    def _start(self, search: IntervalSearch, session: Session) -> None:
        best = search.best
        try:
            best.start_from(session.automatic().at_least(START_SECONDS).solve(Surrogate(), best.problem))
        except InfeasibleError:
            raise
        except SolveError:
            with suppress(SolveError):
                best.offer(descend(best.problem, ())[0])
        if best.problem.budget is not None:  # The number of misses decides how to search.
            smoothed(best, best.coefficients)
        if self._asks_for_milp(session) or best.value == math.inf:
            search.improve(0)
        if self._asks_for_milp(session):
            self._solve_milp(best, search, session)

    def _result(self, best: BestInterval, positions: Indices) -> Result:
        result = best.result(OUTPUTS, loss(best.problem, best.coefficients))
        result = replace(result, coefficients=result.coefficients[:, positions])
        if self.big_m is None and not best.problem.l1:
            return result
        trace: list[TracePoint] = [{**point, "bound": None} for point in result.trace]
        status = result.status if self.big_m is None else Status.FEASIBLE
        return replace(result, status=status, bound=None, trace=trace)

    def _needs_pyomo(self, problem: Problem) -> bool:
        """Whether the model holds something that the searches do not know."""
        return self.model_changed(problem, Exact) or problem.l2 > 0

    def _asks_for_milp(self, session: Session) -> bool:
        return self.big_m is not None or names_a_solver(session)

    def _big_m(self, best: BestInterval) -> BigM:
        if self.big_m is None:
            return choose_big_m(best)
        everywhere = np.full(len(best.problem), self.big_m)
        return BigM(everywhere, everywhere)

    def _solve_milp(self, best: BestInterval, search: IntervalSearch, session: Session) -> None:
        """Solve the big-M model from the best interval. Only with a provable M does its bound count."""
        problem, big_m = best.problem, self._big_m(best)

        def started() -> ConcreteModel:
            # What the edge tolerance would cover must be open to the solver too, or its bound is too high.
            budget = None if problem.budget is None else problem.budget + big_m.provable * WIDTH_TOLERANCE
            model = big_m_model(replace(problem, budget=budget), big_m)
            set_coefficients(model, best.coefficients)
            model.missed.set_values(dict(enumerate(best.missed.astype(int).tolist())))
            return model

        last_stage = big_m.provable or self.big_m is not None
        share = session.within(session.remaining() * (0.9 if last_stage else 0.5))
        result = solve_milp(best, problem, started, share)
        if result is None:
            return
        search.refit(result.coefficients)
        claimed = result.objective + problem.penalty(result.coefficients)
        if big_m.provable and best.value >= claimed * (1 - 1e-6):  # or else the data refutes the solver
            best.proved = result.status is Status.OPTIMAL and best.value <= claimed * (1 + 1e-6)
            best.raise_bound((result.bound or 0) - WIDTH_TOLERANCE)


def _with_sorted_columns(problem: Problem) -> tuple[Problem, Indices]:
    """The problem with its columns in an order that only their values decide, and where each one went.

    Many models can miss equally few rows, and which one a search meets first must not depend on the table.
    """
    probe = problem.shares * (np.tanh(problem.upper) + 1e-3 * np.sin(np.arange(len(problem))))
    order = np.append(0, 1 + np.argsort(probe @ problem.features, kind="stable"))
    design, constraints = np.ascontiguousarray(problem.design[:, order]), problem.constraints
    if constraints:
        constraints = replace(constraints, matrix=constraints.matrix[..., order])
    names = tuple(problem.names[j - 1] for j in order[1:])
    ordered = replace(problem, design=design, names=names, constraints=constraints, start=None)
    return ordered, np.argsort(order)


def _finish_all(searches: list[IntervalSearch], session: Session) -> None:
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
                session = exclude_from_time_limit(session, _compile)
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


def _break_tie(best: BestInterval, branch: Branch) -> None:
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
    search = IntervalSearch(narrowest, branch)
    if search.too_large:
        return
    _finish_all([search], best.session.within(max(3 * best.elapsed(), _TIE_SECONDS)))
    best.offer(narrowest.coefficients, wins_ties=True)
    best.interrupted = narrowest.interrupted


def exclude_from_time_limit(session: Session, load: Callable[[], None]) -> Session:
    """Load some code, and return the session with the time that this took given back."""
    seconds = session.remaining()
    load()
    return session.at_least(seconds)


def _import_libraries() -> None:
    """Import what the searches use, which can take longer than a small one does."""
    for name in "highspy", "scipy.optimize", "scipy.sparse":
        import_module(name)


def _compile() -> None:
    from intframe_plugins.search.slopes import compile_search

    compile_search()


def _finish_one(search: IntervalSearch, curves: Curves | None, session: Session) -> None:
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
