"""Whether an attempt failed because no model meets the constraints."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import InfeasibleError, Largest, Piece, Piecewise, Problem
from intframe.solvers.interior.plan import minimise
from intframe.solvers.interior.terms import negated

_INFEASIBLE = 2
"""The status by which scipy says so."""


def check_feasible(piecewise: Piecewise, problem: Problem) -> None:
    """Raise `InfeasibleError` if a solved problem proves that the constraints conflict."""
    problem = replace(problem, l1=0.0, l2=0.0, start=None)
    if _contradictory(piecewise):
        raise InfeasibleError("No model meets the constraints, because they contradict each other.")
    for trial, allowed in _phase_one(piecewise):
        optimum, tolerance = minimise(trial, problem), 1e-6 * (1 + abs(allowed))
        if optimum is not None and trial.loss(problem, optimum.coefficients) > allowed + tolerance:
            raise InfeasibleError("No model meets the constraints. Loosen the budget or the other limits.")


def _contradictory(piecewise: Piecewise) -> bool:
    """Whether the side constraints conflict whatever the rows are."""
    side = piecewise.constraints
    if side is None or not side.names:
        return False
    from scipy.optimize import milp

    matrix = side.matrix.reshape(len(side.names), -1)
    answer = milp(
        np.zeros(matrix.shape[1]), constraints=(matrix, side.lower, side.upper), bounds=(-np.inf, np.inf)
    )
    return bool(answer.status == _INFEASIBLE)


def _phase_one(piecewise: Piecewise) -> Iterator[tuple[Piecewise, float]]:
    """Each constraint as an objective, subject to those before it, with the most that it may come to."""
    if piecewise.nonnegative:
        shortfall = Largest([Piece([0.0] * len(piecewise.outputs)), *map(negated, piecewise.nonnegative)])
        yield replace(piecewise, losses=[shortfall], nonnegative=(), limits=(), radius_scale=0.0), 0.0
    for number, limit in enumerate(piecewise.limits):
        yield replace(piecewise, losses=[limit.term], limits=piecewise.limits[:number]), limit.at_most
