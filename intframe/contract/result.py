"""The answer to a problem, and its prediction intervals as a centre and a width."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypedDict

import numpy as np

from intframe.contract.distributions import ErrorModel
from intframe.contract.errors import PluginError
from intframe.contract.problem import EDGE_TOLERANCE, Array, Problem

_INTERVAL_OUTPUTS = ("centre", "width", "lower", "upper")


class Status(StrEnum):
    """How much is known about an answer."""

    OPTIMAL = "optimal"
    """Proved, and checked again against the data."""
    FEASIBLE = "feasible"
    """A usable model without proof."""


class TracePoint(TypedDict):
    """One improvement in a search: its time, the best objective then, and the proved bound if any."""

    seconds: float
    objective: float
    bound: float | None


@dataclass(frozen=True, eq=False)
class Result:
    """Linear outputs and what is known about them.

    Methods and solvers give it in the problem's scaled units. On a fitted model it is in the data's own.

    Parameters
    ----------
    outputs : tuple of str
        The names of the linear functions. Prediction intervals have `centre` and `width`, or `lower` and
        `upper`, or `centre` alone for a constant width equal to the budget. Interval targets have one
        output. Two classes have one, positive for the second; more have one each.
    coefficients : ndarray of shape (outputs, 1 + d)
        Each output's intercept, then its slopes.
    objective : float
        The method's objective, without the penalty.
    status : Status
        `optimal` only with a proof.
    solver : str
        The solver that ran.
    bound : float, optional
        A proved lower bound on `objective`, if there is one.
    seconds : float
        The time of the whole fit; the core sets it.
    interrupted : bool
        Whether Ctrl-C cut the search short.
    notes : tuple of str
        Warnings for the user, such as a fallback to another solver.
    details : dict
        Further numbers of the method's own, which `show` prints as they are.
    trace : list of TracePoint
        Each improvement of a search's objective or bound.
    duals : dict
        For each side constraint by name, the objective's derivative by its binding limit.
    error_model : ErrorModel, optional
        For interval targets, the fitted distribution of the target around the prediction. A fitted estimator
        has it as `error_model_` instead.
    solver_reason : str
        Why `solver` ran, as a clause that follows "because". Empty if the method found the answer itself.

    Examples
    --------
    >>> Result(("prediction",), [[0.0, 1.0]], 2.0, Status.FEASIBLE, "highs", bound=1.5).gap
    0.25
    """

    outputs: tuple[str, ...]
    coefficients: Array
    objective: float
    status: Status
    solver: str
    bound: float | None = None
    seconds: float = 0.0
    interrupted: bool = False
    notes: tuple[str, ...] = ()
    details: Mapping[str, float] = field(default_factory=dict)
    trace: list[TracePoint] = field(default_factory=list)
    duals: Mapping[str, float] = field(default_factory=dict)
    error_model: ErrorModel | None = None
    solver_reason: str = ""

    @property
    def gap(self) -> float | None:
        """`objective - bound` as a share of the objective, where there is a bound."""
        if self.bound is None:
            return None
        excess = self.objective - self.bound
        return excess / max(abs(self.objective), abs(self.bound)) if excess > 0 else 0.0


def centre_and_width(result: Result, budget: float | None) -> Array:
    """(2, 1 + d) the coefficients of the centre and of the width. Other outputs may only be scalars."""
    sloped = np.abs(result.coefficients[:, 1:]).max(axis=1, initial=0) > 1e-9
    outputs = zip(result.outputs, result.coefficients, sloped, strict=True)
    named = {name: row for name, row, has_slopes in outputs if name in _INTERVAL_OUTPUTS or has_slopes}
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
    points = problem.lower is problem.upper
    order = np.argsort(problem.lower) if points else np.lexsort((problem.upper, problem.lower))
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
