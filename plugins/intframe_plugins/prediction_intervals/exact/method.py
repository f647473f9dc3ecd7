"""The `exact` method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import (
    SEARCH_SECONDS,
    Method,
    Problem,
    Result,
    Session,
    Status,
    Takes,
    Task,
    weighted_quantile,
)
from intframe_plugins.prediction_intervals.exact.model import big_m_model
from intframe_plugins.prediction_intervals.surrogate import Surrogate

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class Exact(Method):
    """The interval 0/1 loss itself (Eq. 9 and Eq. 10)."""

    name = "exact"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L1 | Takes.INTERVALS

    def refusal(self, what: Takes) -> str | None:
        if what is Takes.L2:
            return "a squared penalty makes it a mixed-integer quadratic program, which HiGHS cannot solve"
        return super().refusal(what)

    def time_limit(self) -> float:
        return SEARCH_SECONDS

    def degree(self, problem: Problem) -> int:
        return 0 if problem.coverage is None else 1

    def build(self, problem: Problem) -> ConcreteModel:
        reach = np.minimum(2 * np.maximum(problem.upper, -problem.lower) + 100, 1e14)
        return big_m_model(problem, reach, reach)

    def objective(self, problem: Problem, result: Result) -> float:
        centre, width = result.coefficients @ problem.design.T
        return problem.mean(~problem.covered(centre, width) if problem.coverage is None else width)

    def solve(self, problem: Problem, session: Session) -> Result:
        start = session.automatic().solve(Surrogate(), problem)
        coefficients = start.coefficients.copy()
        if problem.coverage is not None:
            centre, width = coefficients @ problem.design.T
            outside = np.maximum(problem.upper - centre, centre - problem.lower) - width / 2
            coefficients[1, 0] += 2 * max(weighted_quantile(outside, problem.weights, problem.coverage), 0)
        draft = Result(start.outputs, coefficients, 0.0, Status.FEASIBLE, start.solver)
        return Result(start.outputs, coefficients, self.objective(problem, draft), draft.status, draft.solver)
