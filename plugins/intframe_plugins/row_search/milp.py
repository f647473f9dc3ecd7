"""Handing a big-M model to a mixed-integer solver."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import Array, Mask, Method, Problem, Result, Session, SolveError, Status
from intframe_plugins.row_search.incumbent import START_SECONDS, Incumbent

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel, Var

MAX_MILP_CELLS = 100_000
"""The most rows times columns of a model that a solver is given. None makes headway on a larger one."""

_SECONDS_PER_CELL = 1e-4
"""A generous allowance for building, passing and checking a model, none of which can be cut short."""


def names_a_solver(session: Session) -> bool:
    """Whether the user asked for a solver other than HiGHS, which the search itself runs on."""
    return session.solver not in ("auto", "highs")


def solve_milp(
    best: Incumbent, problem: Problem, build: Callable[[], ConcreteModel], session: Session
) -> Result | None:
    """Solve the model and offer its answer. None, with a note, if there is no answer."""
    cells = problem.design.size
    if cells > MAX_MILP_CELLS or cells * _SECONDS_PER_CELL > session.remaining():
        cause = (
            f"it is past the limit of {MAX_MILP_CELLS:,} cells" if cells > MAX_MILP_CELLS else "time is short"
        )
        best.notes.append(f"The mixed-integer model was not solved, because {cause}.")
        return None
    session.report(best.describe())
    try:
        result = session.solve_model(build(), problem)
    except SolveError as failure:
        best.notes.append(f"The mixed-integer model gave no answer. {failure.message}")
        return None
    best.solver = result.solver
    if result.bound is not None and not problem.penalised:
        # These are about the big-M model, which may have cut off the optimum.
        unit = 1 if problem.coverage is None else problem.unit
        best.details.update(solver_bound=result.bound * unit, solver_gap=result.gap or 0.0)
    best.start_from(result)
    return result


def solve_as_stated(method: Method, problem: Problem, session: Session, binaries: str) -> Result:
    """Solve the method's Pyomo model, for when it holds something that the searches do not know.

    `binaries` names the variable that gives up a row.
    """
    import pyomo.environ as pyo

    model = session.build(method, problem)
    given_up, start = model.component(binaries), None
    if given_up is None:
        return session.solve_model(model, problem)

    # Solvers can go for minutes without a first answer, so round the continuous relaxation for a start.
    with suppress(SolveError):
        given_up.domain = pyo.UnitInterval
        session.at_least(START_SECONDS).solve_model(model, problem)
        start = _with_rows(model, given_up, _rounded(_values(given_up), problem), problem, session)
        start = replace(start, status=Status.FEASIBLE, bound=None)
    given_up.domain = pyo.Binary
    try:
        result = start if start and start.interrupted else session.solve_model(model, problem)
    except SolveError:
        if start is None:
            raise
        return replace(start, notes=("The mixed-integer search ended without an answer of its own.",))

    # A binary of 1e-6 times a large M lets a row slip out uncounted. Fixed binaries leave no such room.
    with suppress(SolveError):
        clean = _with_rows(model, given_up, _values(given_up) > 0.5, problem, session)
        value, claimed = (each.objective + problem.penalty(each.coefficients) for each in (clean, result))
        status = result.status if value <= claimed + 1e-6 * max(abs(claimed), 1) else Status.FEASIBLE
        return replace(result, coefficients=clean.coefficients, objective=clean.objective, status=status)
    return replace(result, status=Status.FEASIBLE)


def _values(variable: Var) -> Array:
    return np.array([each.value for each in variable.values()], float)


def _rounded(fractions: Array, problem: Problem) -> Mask:
    """Give up the rows that the relaxation gives up in part, the furthest first, as a coverage allows."""
    order, rows = np.argsort(-fractions, kind="stable"), fractions > 1e-9
    rows[order[np.cumsum(problem.shares[order]) > 1 - (problem.coverage or 0) + 1e-12]] = False
    return rows


def _with_rows(model: ConcreteModel, given_up: Var, rows: Mask, problem: Problem, session: Session) -> Result:
    """The model's optimum with just these rows given up."""
    free = [(each, value) for each, value in zip(given_up.values(), rows, strict=True) if not each.fixed]
    for each, value in free:
        each.fix(int(value))
    try:
        return session.at_least(START_SECONDS).solve_model(model, problem)
    finally:
        for each, _ in free:
            each.unfix()
