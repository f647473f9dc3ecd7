"""Solving for the user's goal, a budget or a coverage, with a method that may take only the other."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from intframe.contract import (
    Array,
    InputError,
    Method,
    Problem,
    Result,
    Session,
    SolveError,
    Takes,
    weighted_quantile,
)
from intframe.solvers.verify import solve_checked

_SEARCH_STEPS = 14
_CLOSE_ENOUGH = 0.002


def needs_matching(method: Method, problem: Problem) -> bool:
    """Whether the problem has the goal that the method does not take."""
    if problem.budget is not None:
        return method.refusal(Takes.BUDGET) is not None
    return problem.coverage is not None and method.refusal(Takes.COVERAGE) is not None


def solve_for_goal(method: Method, problem: Problem, session: Session) -> tuple[Problem, Result]:
    """The problem that the method was given, and its result, which meets the goal of `problem` on its rows.

    If the method does not take that goal, this is a search over the other.
    Widths grow about in proportion to a budget, and to the normal quantile of a coverage. So each step
    multiplies that size by the stretch that the last fit needed, inside a shrinking bracket. Misses are
    not monotone in the size, so the best point that met the goal is kept.
    """
    if not needs_matching(method, problem):
        return problem, solve_checked(method, problem, session)
    by_budget = problem.budget is None
    size, low, high = (3.0 if by_budget else 1.0), 0.0, (np.inf if by_budget else 5.0)
    best: tuple[float, Problem, Result] | None = None
    start, push, last = problem.start, 1e-9, (size, 1.0)
    for step in range(_SEARCH_STEPS):
        budget, coverage = (size, None) if by_budget else (None, max(2 * NormalDist().cdf(size) - 1, 1e-9))
        trial = replace(problem, budget=budget, coverage=coverage, start=start)
        share = session.within(session.remaining() / min(_SEARCH_STEPS - step, 4))
        try:
            result = solve_checked(method, trial, share)
        except InputError:
            if by_budget or not step:
                raise
            high, size = size, (low + size) / 2  # too few rows for so high a coverage
            continue
        stretch, shortfall = _measure(problem, result)
        met = shortfall is not None
        if shortfall is not None and (best is None or shortfall <= best[0]):
            best = shortfall, trial, result
        low, high = (size, high) if met != by_budget else (low, size)
        close = (met and abs(stretch - 1) < _CLOSE_ENOUGH) or high - low < _CLOSE_ENOUGH * size
        if result.interrupted or (best and (close or not session.remaining())):
            break
        power, last = _power(last, (size, stretch)), (size, stretch)
        size *= stretch**power * (1 + push if by_budget else 1 / (1 + push))
        # The stretch alone can creep up on the goal for ever, so each failure pushes further past it.
        push = push / 4 if met else max(2.5 * push, _CLOSE_ENOUGH / 2)
        if not low < size < high:
            size = (low + high) / 2 if np.isfinite(high) else 2 * low
        start = result.coefficients
    if best is None:
        if result.interrupted:
            raise KeyboardInterrupt
        taken, given = ("budget", "coverage") if by_budget else ("coverage", "budget")
        raise SolveError(
            f"The method {method.name} takes a {taken}, and none was found that meets this {given}."
        )
    return best[1], replace(best[2], interrupted=result.interrupted)


def stretch_to_cover(problem: Problem, centre: Array, width: Array, coverage: float) -> float:
    """The least multiple of the widths that covers this share of the rows; it may be infinite."""
    needed = 2 * problem.reach(centre)
    ratios = np.divide(needed, width, out=np.where(needed > 1e-9, np.inf, 0.0), where=width > 1e-9)
    return weighted_quantile(ratios, problem.weights, coverage)


def _power(last: tuple[float, float], latest: tuple[float, float]) -> float:
    """How the size follows the stretch, by the secant through two (size, stretch) points; else 1."""
    with np.errstate(all="ignore"):
        sizes, stretches = np.log(np.divide(latest, last))
        return float(np.clip(-sizes / stretches, 0.2, 3)) if sizes * stretches < 0 else 1.0


def _measure(problem: Problem, result: Result) -> tuple[float, float | None]:
    """The stretch that would just meet the goal; and if the goal is met, what there is to minimise."""
    centre, width = problem.outputs(result.coefficients)
    spent, share = problem.mean(np.maximum(width, 0)), problem.mean(problem.covered(centre, width))
    if problem.budget is not None:
        return problem.budget / spent if spent else np.inf, -share if spent <= problem.budget + 1e-9 else None
    assert problem.coverage is not None
    met = share >= problem.coverage - 1e-12
    return stretch_to_cover(problem, centre, width, problem.coverage), spent if met else None
