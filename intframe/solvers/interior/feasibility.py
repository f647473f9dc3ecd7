"""Whether a solve failed because no model meets the constraints."""

from collections.abc import Iterator
from dataclasses import replace

from intframe.contract import InfeasibleError, Largest, Piece, Piecewise, Problem, SolveError
from intframe.solvers.interior.clock import Clock, OutOfTime
from intframe.solvers.interior.screening import minimise
from intframe.solvers.interior.terms import negated


def explain_failure(piecewise: Piecewise, problem: Problem, clock: Clock) -> SolveError:
    """`InfeasibleError` if a solved problem proves that the constraints conflict, or else `SolveError`."""
    problem = replace(problem, l1=0.0, l2=0.0, start=None)
    for trial, allowed in _trials(piecewise):
        try:
            coefficients = minimise(trial, problem, clock)
        except OutOfTime:
            break
        tolerance = 1e-6 * (1 + abs(allowed))
        if coefficients is not None and trial.loss(problem, coefficients) > allowed + tolerance:
            return InfeasibleError("No model meets the constraints. Loosen the budget or the other limits.")
    return SolveError("The interior-point solver did not converge.")


def _trials(piecewise: Piecewise) -> Iterator[tuple[Piecewise, float]]:
    """Each constraint as an objective, subject to those before it, with the most that it may come to."""
    if piecewise.nonnegative:
        zero = Piece([0.0] * len(piecewise.outputs))
        yield Piecewise(piecewise.outputs, [Largest([zero, *map(negated, piecewise.nonnegative)])]), 0.0
    for number, limit in enumerate(piecewise.limits):
        yield replace(piecewise, losses=[limit.term], limits=piecewise.limits[:number]), limit.at_most
