"""The `exact` method."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    Indices,
    InfeasibleError,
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
from intframe_plugins.prediction_intervals.exact.big_m import BigM, choose_big_m, practical_big_m
from intframe_plugins.prediction_intervals.exact.heuristics import smoothed
from intframe_plugins.prediction_intervals.exact.model import EDGES, big_m_model
from intframe_plugins.prediction_intervals.exact.plan import break_tie, finish, import_libraries, uncharged
from intframe_plugins.prediction_intervals.exact.search import Branch, Search
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from intframe_plugins.row_search.changed import solve_changed
from intframe_plugins.row_search.incumbent import START_SECONDS
from intframe_plugins.row_search.milp import names_a_solver, solve_milp

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class Exact(Method):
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
                    Search(constrained).prove_if_quick()
                    best = constrained
            # A change may force the model far from the best one without it.
            if self._changed(problem) or problem.constraints:
                return big_m_model(problem, practical_big_m(problem, best.coefficients, constant))
            Search(best).prove_if_quick()
        return big_m_model(problem, self._big_m(best))

    def solve(self, problem: Problem, session: Session) -> Result:
        if not self._changed(problem) and not (problem.constraints and self._asks_for_milp(session)):
            ordered, places = _in_own_order(problem)
            (best,) = self._search([ordered], session)
            if best.optimal and self.big_m is None:
                break_tie(best, self.branch)
            if best.value < math.inf:  # Or no heuristic met the side constraints, and a solver has to.
                return self._result(best, places)
        return solve_changed(self, problem, session, "missed", EDGES if self.big_m is None else ())

    def solve_budgets(
        self, problem: Problem, budgets: Sequence[float], session: Session
    ) -> list[Result] | None:
        """The budget-error curve from one search over slopes, since its two edges serve every budget."""
        if self._changed(problem) or self._asks_for_milp(session) or problem.l1 or problem.constraints:
            return None
        ordered, places = _in_own_order(problem)
        problems = [replace(ordered, budget=budget, coverage=None) for budget in budgets]
        bests = self._search(problems[::-1], session)[::-1]
        for narrow, wide in pairwise(bests):
            wide.offer(narrow.coefficients)
        for wide, narrow in pairwise(reversed(bests)):
            narrow.raise_bound(wide.value if wide.optimal else wide.bound)
        return [self._result(best, places) for best in bests]

    def _search(self, problems: list[Problem], session: Session) -> list[BestInterval]:
        """The best models for some goals on one table, from the easiest to the hardest."""
        session = uncharged(session, import_libraries)
        searches = [Search(BestInterval(problem), self.branch) for problem in problems]
        for search in searches:
            with search.best.searching(session):
                if not any(each.best.interrupted for each in searches):
                    self._start(search, session)
        if self.big_m is None and searches[0].best.value < math.inf:
            finish(searches, session)
        return [search.best for search in searches]

    def _start(self, search: Search, session: Session) -> None:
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

    def _result(self, best: BestInterval, places: Indices) -> Result:
        result = best.result(OUTPUTS, loss(best.problem, best.coefficients))
        result = replace(result, coefficients=result.coefficients[:, places])
        if self.big_m is None and not best.problem.l1:
            return result
        trace: list[TracePoint] = [{**point, "bound": None} for point in result.trace]
        status = result.status if self.big_m is None else Status.FEASIBLE
        return replace(result, status=status, bound=None, trace=trace)

    def _changed(self, problem: Problem) -> bool:
        """Whether the model holds something that the searches do not know."""
        return type(self).build is not Exact.build or problem.amend is not None or problem.l2 > 0

    def _asks_for_milp(self, session: Session) -> bool:
        return self.big_m is not None or names_a_solver(session)

    def _big_m(self, best: BestInterval) -> BigM:
        if self.big_m is None:
            return choose_big_m(best)
        everywhere = np.full(len(best.problem), self.big_m)
        return BigM(everywhere, everywhere)

    def _solve_milp(self, best: BestInterval, search: Search, session: Session) -> None:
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


def _in_own_order(problem: Problem) -> tuple[Problem, Indices]:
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
