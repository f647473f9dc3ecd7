"""Prediction intervals as a centre and a width: those of any result, and the best constant ones."""

import numpy as np

from intframe.contract.errors import PluginError
from intframe.contract.problem import EDGE_TOLERANCE, Array, Problem
from intframe.contract.result import Result

_OUTPUTS = ("centre", "width", "lower", "upper")


def centre_and_width(result: Result, budget: float | None) -> Array:
    """(2, 1 + d) the coefficients of the centre and of the width. Other outputs may only be scalars."""
    pairs = zip(result.outputs, result.coefficients, strict=True)
    named = {name: row for name, row in pairs if name in _OUTPUTS or np.abs(row[1:]).max(initial=0) > 1e-9}
    if named.keys() == {"centre", "width"}:
        return np.array([named["centre"], named["width"]])
    if named.keys() == {"lower", "upper"}:
        return np.array([(named["lower"] + named["upper"]) / 2, named["upper"] - named["lower"]])
    if named.keys() == {"centre"} and budget is not None:
        return np.array([named["centre"], budget * np.eye(1, len(named["centre"]))[0]])
    raise PluginError(
        f"The outputs {', '.join(result.outputs)} do not state an interval. Use centre and width, "
        "lower and upper, or with a budget, centre alone. Any other output must be a scalar."
    )


def constant_interval(problem: Problem) -> tuple[float, float]:
    """The one centre and width that cover the most within the budget, or meet the coverage most narrowly.

    Where interval targets lie inside each other, it is a good interval and not the best.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    centre, width : float
    """
    order = np.lexsort((problem.upper, problem.lower))
    lower, upper = problem.lower[order], np.maximum.accumulate(problem.upper[order])
    through = np.cumsum(problem.shares[order])
    before = through - problem.shares[order]
    # Each row begins a run of rows, which ends where the goal makes it.
    if problem.coverage is None:
        last = np.maximum(np.searchsorted(upper, lower + (problem.budget or 0.0) + EDGE_TOLERANCE) - 1, 0)
        costs = before - through[last]
    else:
        ends = np.searchsorted(through, before + problem.coverage - 1e-10)
        last = np.minimum(ends, len(problem) - 1)
        costs = np.where(ends == last, upper[last] - lower, np.inf)
    first = np.argmax(costs <= costs.min() + 1e-10)
    low, high = float(lower[first]), float(upper[last[first]])
    return (low + high) / 2, max(high - low, 0.0) if problem.budget is None else problem.budget
