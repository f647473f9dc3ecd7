"""The classifier's 0/1 loss: a row is an error unless its class wins strictly on its whole box."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import Array, Method, Problem, Result, Session, SolveError, minimise, new_model
from intframe_plugins.interval_features.indicator_search import (
    MAX_CELLS,
    BestClassifier,
    ClassifierSearch,
    rival_margins,
    wrong_rows,
)
from intframe_plugins.interval_features.margins import add_margins, output_names
from intframe_plugins.search.incumbent import START_SECONDS
from intframe_plugins.search.milp import names_a_solver, solve_milp

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_LARGEST_M = 1e9


@dataclass(frozen=True, eq=False)
class IndicatorLoss:
    """The share of errors on one problem, where each row has one of the (m,) `costs`."""

    problem: Problem
    costs: Array
    radius_scale: float

    @cached_property
    def _boxes(self) -> Problem:
        """The problem with its radii scaled, and with the costs as its weights."""
        return replace(self.problem, radii=self.radius_scale * self.problem.radii, weights=self.costs)

    def value(self, coefficients: Array) -> float:
        """The loss, counted from the data."""
        return float(self.costs @ wrong_rows(self._boxes, coefficients))

    def build(self, changed: bool) -> ConcreteModel:
        """The big-M model, with room for the best classifier of a short search.

        No M is provably large enough, since a narrow gap between classes needs steep slopes for a margin
        of 1. The model's optimum is the true one if that search finishes, as it does on small problems.
        """
        search = ClassifierSearch(BestClassifier(self._boxes.take(self.costs > 0)))
        search.descend()
        if not changed:
            search.prove_if_quick()
        search.widen_margin()
        # A change may rule out the known classifier, and force a far narrower gap between the classes.
        return self._big_m_model(search.best.coefficients, 1e4 if changed else 100)

    def fit(self, start: Method, session: Session) -> Result:
        """The best classifier found in the time from the fit of `start`, with a proof if one is in reach."""
        best = BestClassifier(self._boxes.take(self.costs > 0))
        with best.searching(session):
            with suppress(SolveError):
                best.start_from(start.solve(self.problem, session.automatic().at_least(START_SECONDS)))
            search = ClassifierSearch(best)
            search.descend()
            if names_a_solver(session):
                search.widen_margin()
                half = session.within(session.remaining() / 2)
                solve_milp(best, self.problem, lambda: self._big_m_model(best.coefficients, 100), half)
            if search.too_large:
                best.notes.append(
                    f"Past {MAX_CELLS:,} coefficients in its linear program, the indicator loss runs only "
                    "its descent and proves nothing."
                )
            else:
                search.finish()
        return best.result(output_names(self.problem), self.value(best.coefficients))

    def _big_m_model(self, known: Array, least_m: float) -> ConcreteModel:
        """Each row's M adds twice its shortfall in the `known` classifier, scaled to a margin of 1."""
        import pyomo.environ as pyo

        margins, wrong = rival_margins(self._boxes, known).min(axis=1), wrong_rows(self._boxes, known)
        least_margin = margins[~wrong].min() if not wrong.all() else 1.0
        big_m = least_m + np.minimum(2 * np.maximum(-margins, 0) / least_margin, _LARGEST_M)
        model = new_model(self.problem)
        add_margins(model, self.problem, self.radius_scale)
        model.error = pyo.Var(model.rows, within=pyo.Binary)

        # Any strict win becomes a win by 1 when the coefficients are scaled up.
        @model.Constraint(model.rivals)
        def wins_at_worst_corner(model: ConcreteModel, i: int, k: int) -> Any:
            return model.margin[i, k] >= 1 - big_m[i] * model.error[i]

        costs = self.costs.tolist()
        minimise(model, self.problem, sum(costs[i] * model.error[i] for i in model.rows))
        return model
