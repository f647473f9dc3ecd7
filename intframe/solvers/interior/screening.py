"""The plan of a solve: find a warm start, solve on the rows near a kink, and check the answer on all rows."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Piecewise, Problem
from intframe.solvers.interior.clock import Clock
from intframe.solvers.interior.primal_dual.mehrotra import follow_path
from intframe.solvers.interior.primal_dual.program import Program
from intframe.solvers.interior.primal_dual.selection import Selection
from intframe.solvers.interior.ranking import Ranking
from intframe.solvers.interior.smoothing.subsamples import smoothed_optimum
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.warm_start import WarmStart

_ROUNDS = 6


def minimise(piecewise: Piecewise, problem: Problem, clock: Clock) -> Array | None:
    """The optimal coefficients, or None if the iteration does not converge."""
    with np.errstate(all="ignore"):
        statement = Statement(piecewise, problem)
        coefficients = solve_screened(statement, clock) if _screening_pays(statement) else None
        return solve_whole(statement, clock) if coefficients is None else coefficients


def _screening_pays(statement: Statement) -> bool:
    """Whether few rows would be near a kink, and the rest cost more than Python's overhead."""
    rows = len(statement.problem)
    large = rows >= 6 * statement.head and rows * (statement.head + 10) >= 60_000
    return large and any(term.kinked for term in statement.terms)


def solve_whole(statement: Statement, clock: Clock) -> Array | None:
    """Solve with every piece of every row. A start with more room is slower, and surer."""
    program = Program(statement, [Selection.everything(term) for term in statement.terms])
    cold = WarmStart.cold(statement)
    attempts = [(cold.widened(3), 60), (cold.widened(1000), 300)]
    if statement.start is not None:
        attempts.insert(0, (replace(cold.widened(0.05), coefficients=statement.start), 30))
    for start, iterations in attempts:
        coefficients, converged = follow_path(program, start, clock, iterations)
        if converged:
            return coefficients
    return None


def solve_screened(statement: Statement, clock: Clock) -> Array | None:
    """Solve with only the pieces that are nearly the largest at a warm start.

    If every row's largest piece at the answer was among those kept, the two problems have the same
    subgradient there, so the answer is optimal for both. If not, more pieces are kept.
    """
    problem, terms = statement.problem, statement.terms
    try:
        start = smoothed_optimum(statement, clock)
    except np.linalg.LinAlgError:
        return None
    rankings = [Ranking(problem, term, start.coefficients, start.epsilon) for term in terms]
    # Errors are less sure with few unknowns. With many rows for each, a second round is dear and room is not.
    room = 3 + 100 / statement.head + (len(problem) / statement.head) ** 0.5 / 20
    thresholds = [room * errors for errors in start.errors]
    for _ in range(_ROUNDS):
        selections = list(map(Selection.within, rankings, thresholds))
        program = Program(statement, selections)
        coefficients, converged = follow_path(program, start, clock, iterations=60, max_growth=100)
        rounding_error = 1e-12 * (1 + np.abs(coefficients).max())
        mistakes = [
            selection.mistakes(Ranking(problem, term, coefficients), rounding_error)
            for selection, term in zip(selections, terms, strict=True)
        ]
        count = sum(map(len, mistakes))
        if converged and not count:
            return coefficients
        few = count <= 2 * sum(len(selection.own) for selection in selections)
        for threshold, wrong in zip(thresholds, mistakes, strict=True):
            threshold *= 1.5 if few and converged else 4
            if few:
                threshold[wrong] = np.inf
        start = start if few and converged else start.widened(4)
    return None
