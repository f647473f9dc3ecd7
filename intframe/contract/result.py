"""The answer to a problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypedDict

from intframe.contract.distributions import ErrorModel
from intframe.contract.problem import Array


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

    @property
    def gap(self) -> float | None:
        """`objective - bound` as a share of the objective, where there is a bound."""
        if self.bound is None:
            return None
        excess = self.objective - self.bound
        return excess / max(abs(self.objective), abs(self.bound)) if excess > 0 else 0.0
