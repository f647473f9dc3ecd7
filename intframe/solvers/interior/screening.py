"""Screening: find a warm start, solve on the rows near a kink, and check the answer on all the rows."""

import numpy as np

from intframe.solvers.interior.coordinates import Coordinates
from intframe.solvers.interior.primal_dual.mehrotra import Solution, follow_path
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.primal_dual.selection import Selection
from intframe.solvers.interior.ranking import Ranking
from intframe.solvers.interior.smoothing.subsamples import smoothed_optimum
from intframe.solvers.interior.statement import Statement

_ROUNDS = 6


def screening_pays(statement: Statement) -> bool:
    """Whether few rows would be near a kink, and the rest cost more than Python's overhead."""
    rows = len(statement.problem)
    large = rows >= 6 * statement.head and rows * (statement.head + 10) >= 60_000
    return (
        large
        and isinstance(statement.coordinates, Coordinates)
        and any(term.kinked for term in statement.terms)
    )


def solve_screened(statement: Statement) -> Solution | None:
    """Solve with only the pieces that are nearly the largest at a warm start.

    If every row's largest piece at the answer was among those kept, the two problems have the same
    subgradient there, so the answer is optimal for both. If not, more pieces are kept.
    """
    problem, terms = statement.problem, statement.terms
    try:
        start = smoothed_optimum(statement)
    except np.linalg.LinAlgError:
        return None
    rankings = [Ranking(problem, term, start.coefficients, start.epsilon) for term in terms]
    # Errors are less sure with few unknowns. With many rows for each, a second round is dear and room is not.
    room = 3 + 100 / statement.head + (len(problem) / statement.head) ** 0.5 / 20
    thresholds = [room * errors for errors in start.errors]
    for _ in range(_ROUNDS):
        selections = list(map(Selection.within, rankings, thresholds))
        solution = follow_path(Program(statement, selections), start, iterations=60, max_growth=100)
        coefficients, converged = solution.coefficients, solution.converged
        if solution.looks_infeasible():  # More rows would only add constraints.
            return None
        rounding_error = 1e-12 * (1 + np.abs(coefficients).max())
        mistakes = [
            selection.mistakes(Ranking(problem, term, coefficients), rounding_error)
            for selection, term in zip(selections, terms, strict=True)
        ]
        count = sum(map(len, mistakes))
        if converged and not count:
            return solution
        few = count <= 2 * sum(len(selection.own) for selection in selections)
        for threshold, wrong in zip(thresholds, mistakes, strict=True):
            threshold *= 1.5 if few and converged else 4
            if few:
                threshold[wrong] = np.inf
        start = start if few and converged else start.widened(4)
    return None
