"""The interval 0/1 loss itself, by smoothed descent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from intframe.contract import Method, Problem, Result, Session, Status, Takes, Task, Tunable, option
from intframe_plugins.prediction_intervals.descent import descend

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class Direct(Method):
    """What exact does, by local search on a smoothed count of misses: any size of data, and no proof."""

    name = "direct"
    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.L2 | Takes.INTERVALS

    temperature: Tunable = option(
        "cv", "how far the edges are blurred, as a share of the mean width", low=1e-3, high=1
    )

    def build(self, problem: Problem) -> ConcreteModel:
        from intframe_plugins.prediction_intervals.exact import Exact

        return Exact().build(problem)

    def solve(self, problem: Problem, session: Session) -> Result:
        last = 0.06 if self.temperature == "cv" else self.temperature
        coefficients, interrupted = descend(problem, [2 * last, last], remaining=session.remaining)
        return Result(
            ("centre", "width"), coefficients, 0.0, Status.FEASIBLE, "descent", interrupted=interrupted
        )

    def objective(self, problem: Problem, result: Result) -> float:
        centre, width = result.coefficients @ problem.design.T
        return problem.mean(
            np.maximum(width, 0) if problem.budget is None else ~problem.covered(centre, width)
        )

    def degree(self, problem: Problem) -> int:
        return int(problem.budget is None)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return (0.12, 0.06, 0.03) if name == "temperature" else (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4, 1e-5)
