"""The classifier's 0/1 loss: a row is an error unless its class wins strictly on its whole box."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import Array, Problem, Result, Session, SolveError, Status, minimise, new_model
from intframe_plugins.interval_features.indicator.best import BestClassifier, rival_margins, wrong_rows
from intframe_plugins.interval_features.indicator.search import MAX_CELLS, Search
from intframe_plugins.interval_features.margins import add_margins, output_names
from intframe_plugins.row_search.changed import solve_changed
from intframe_plugins.row_search.incumbent import START_SECONDS
from intframe_plugins.row_search.milp import names_a_solver, solve_milp

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

    from intframe_plugins.interval_features.classifier import MinimaxClassifier

_LARGEST_M = 1e9


def indicator_loss(method: MinimaxClassifier, problem: Problem, coefficients: Array) -> float:
    """The errors' share of the weight under the priors, counted from the data."""
    return float(method.row_costs(problem) @ wrong_rows(_shrunk(method, problem), coefficients))


def indicator_model(method: MinimaxClassifier, problem: Problem) -> ConcreteModel:
    """The big-M model, with room for the best classifier of a short search.

    No M is provably large enough, since a narrow gap between classes needs steep slopes for a margin of 1.
    The model's optimum is the true one if that search finishes, as it does on small problems.
    """
    best = _incumbent(method, problem)
    search = Search(best)
    search.descend()
    if not _changed(method, problem):
        search.prove_if_quick()
    search.widen_margin()
    return _big_m_model(method, problem, best.coefficients)


def fit_indicator(method: MinimaxClassifier, problem: Problem, session: Session) -> Result:
    """The best classifier found in the time, starting from the hinge's, with a proof if one is in reach."""
    if _changed(method, problem):
        result = solve_changed(method, problem, session, "error", ["wins_at_worst_corner"])
        # The model asks for a margin of 1. A change that limits the scale of the slopes makes that stricter
        # than a win, so the model's optimum proves nothing about the share of errors.
        if not method.model_changed(replace(problem, amend=None), "objective"):
            result = replace(result, objective=indicator_loss(method, problem, result.coefficients))
        return replace(result, status=Status.FEASIBLE, bound=None)
    best = _incumbent(method, problem)
    with best.searching(session):
        with suppress(SolveError):
            best.start_from(
                replace(method, loss="hinge").solve(problem, session.automatic().at_least(START_SECONDS))
            )
        search = Search(best)
        search.descend()
        if names_a_solver(session):
            search.widen_margin()
            half = session.within(session.remaining() / 2)
            solve_milp(best, problem, lambda: _big_m_model(method, problem, best.coefficients), half)
        if search.too_large:
            best.notes.append(
                f"Past {MAX_CELLS:,} coefficients in its linear program, the indicator loss runs only its "
                "descent and proves nothing."
            )
        else:
            search.finish()
    return best.result(output_names(problem), indicator_loss(method, problem, best.coefficients))


def _big_m_model(method: MinimaxClassifier, problem: Problem, known: Array) -> ConcreteModel:
    import pyomo.environ as pyo

    # A change may rule out the known classifier, and force a far narrower gap between the classes.
    big_m = _big_m(_shrunk(method, problem), known) + (1e4 if _changed(method, problem) else 100)
    model = new_model(problem)
    add_margins(model, problem, method.radius_share)
    model.error = pyo.Var(model.rows, within=pyo.Binary)

    # Any strict win becomes a win by 1 when the coefficients are scaled up.
    @model.Constraint(model.rivals)
    def wins_at_worst_corner(model: ConcreteModel, i: int, k: int) -> Any:
        return model.margin[i, k] >= 1 - big_m[i] * model.error[i]

    costs = method.row_costs(problem).tolist()
    minimise(model, problem, sum(costs[i] * model.error[i] for i in model.rows))
    return model


def _big_m(problem: Problem, known: Array) -> Array:
    """(m,) twice each row's shortfall in the known classifier scaled to a margin of 1."""
    margins, wrong = rival_margins(problem, known).min(axis=1), wrong_rows(problem, known)
    least = margins[~wrong].min() if not wrong.all() else 1.0
    big_m: Array = np.minimum(2 * np.maximum(-margins, 0) / least, _LARGEST_M)
    return big_m


def _changed(method: MinimaxClassifier, problem: Problem) -> bool:
    return method.model_changed(problem) or method.model_changed(problem, "objective")


def _shrunk(method: MinimaxClassifier, problem: Problem) -> Problem:
    return replace(problem, radii=method.radius_share * problem.radii)


def _incumbent(method: MinimaxClassifier, problem: Problem) -> BestClassifier:
    costs = method.row_costs(problem)
    return BestClassifier(replace(_shrunk(method, problem), weights=costs).take(costs > 0))
