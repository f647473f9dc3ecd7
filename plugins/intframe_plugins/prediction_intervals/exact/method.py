"""The `exact` method."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    Method,
    Problem,
    Result,
    Session,
    SolveError,
    Status,
    Takes,
    Task,
    option,
    set_coefficients,
)
from intframe_plugins.prediction_intervals.exact.best import OUTPUTS, WIDTH_TOLERANCE, BestInterval, loss
from intframe_plugins.prediction_intervals.exact.big_m import BigM, choose_big_m, practical_big_m
from intframe_plugins.prediction_intervals.exact.heuristics import smoothed
from intframe_plugins.prediction_intervals.exact.model import big_m_model
from intframe_plugins.prediction_intervals.exact.search import MAX_CELLS, Search
from intframe_plugins.prediction_intervals.surrogate import Surrogate
from intframe_plugins.row_search.incumbent import START_SECONDS
from intframe_plugins.row_search.milp import names_a_solver, solve_as_stated, solve_milp

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class Exact(Method):
    """The interval 0/1 loss itself: the best model found in the time, with a proof if one is in reach.

    With centre f and width g >= 0, a row is missed unless |y - f| <= g/2:

        given a budget B     minimise the share missed   subject to mean g <= B             (Eq. 9)
        given a coverage c   minimise mean g             subject to share missed <= 1 - c   (Eq. 10)

    The paper's big-M model can cut off the optimum, so proofs come from a search that needs no M.
    """

    name = "exact"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L1 | Takes.INTERVALS
    zero_one = True

    big_m: float | None = option(
        None,
        "solve the textbook model, where a missed row lies at most this far out; it proves nothing",
        low=0,
        target_units=True,
    )

    def refusal(self, what: Takes) -> str | None:
        if what is Takes.L2:
            return "a squared penalty makes it a mixed-integer quadratic program, which HiGHS cannot solve"
        return super().refusal(what)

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
        best = BestInterval(problem)
        if self.big_m is None:
            constant = best.coefficients
            smoothed(best, None, lambda: math.inf)
            if self._changed(problem):  # The change may force the model far from the best free one.
                return big_m_model(problem, practical_big_m(problem, best.coefficients, constant))
            Search(best, lambda: math.inf).prove_if_quick()
        return big_m_model(problem, self._big_m(best))

    def solve(self, problem: Problem, session: Session) -> Result:
        if self._changed(problem):
            return solve_as_stated(self, problem, session, "missed")
        best = BestInterval(problem)
        with best.searching(session):
            with suppress(SolveError):
                best.start_from(session.automatic().at_least(START_SECONDS).solve(Surrogate(), problem))
            search = Search(best, session.remaining)
            search.descend(best.coefficients, None)
            if self.big_m is not None or names_a_solver(session):
                self._solve_milp(best, search, session)
            if search.too_large:
                best.notes.append(
                    f"Past {MAX_CELLS:,} rows times columns, exact runs only its descent and proves nothing. "
                    "The method direct does that with tuning."
                )
            elif self.big_m is None:
                search.finish()

        result = best.result(OUTPUTS, loss(problem, best.coefficients))
        if self.big_m is not None:
            return replace(result, status=Status.FEASIBLE, bound=None)
        return replace(result, bound=None) if problem.l1 else result

    def _changed(self, problem: Problem) -> bool:
        return type(self).build is not Exact.build or problem.amend is not None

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
        if (result := solve_milp(best, problem, started, share)) is None:
            return
        search.refit(result.coefficients)
        claimed = result.objective + problem.penalty(result.coefficients)
        if big_m.provable and best.value >= claimed * (1 - 1e-6):  # or else the data refutes the solver
            best.proved = result.status is Status.OPTIMAL and best.value <= claimed * (1 + 1e-6)
            best.bound = max((result.bound or 0) - WIDTH_TOLERANCE, 0)
