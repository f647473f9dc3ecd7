"""Handing a big-M model to a mixed-integer solver."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from intframe.contract import Problem, Result, Session, SolveError
from intframe_plugins.row_search.incumbent import Incumbent

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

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
