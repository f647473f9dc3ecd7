"""Split conformal prediction around a regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from intframe.contract import (
    InputError,
    Mask,
    Method,
    Problem,
    Result,
    Session,
    Takes,
    Task,
    conformal_quantile,
    hold_out,
)
from intframe_plugins.prediction_intervals.baselines.bands import AbsReg, LinReg, centre_problem, with_width

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


@dataclass(frozen=True)
class _SplitConformal(Method):
    """Fits `regression` on half of the rows, which is the model and the objective. The rest set the width."""

    task = Task.PREDICTION_INTERVALS
    takes = Takes.COVERAGE | Takes.L1 | Takes.L2
    regression: ClassVar[AbsReg | LinReg]

    def refusal(self, what: Takes) -> str | None:
        return self.regression.refusal(what) if what is Takes.INTERVALS else super().refusal(what)

    def build(self, problem: Problem) -> ConcreteModel:
        return self.regression.build(self._fitted_half(problem))

    def solve(self, problem: Problem, session: Session) -> Result:
        assert problem.coverage is not None
        if type(self).build is _SplitConformal.build and problem.amend is None:
            result = session.solve(self.regression, self._fitted_half(problem))
        else:
            result = session.solve(self, problem)
        held = _held_half(problem)
        distances = problem.reach(problem.design @ result.coefficients[0])[held]
        return with_width(result, 2 * conformal_quantile(distances, problem.weights[held], problem.coverage))

    def objective(self, problem: Problem, result: Result) -> float:
        half = self._fitted_half(problem)
        return self.regression.piecewise(half).loss(half, result.coefficients[:1])

    def objective_degree(self, problem: Problem) -> int:
        return self.regression.objective_degree(problem)

    def _fitted_half(self, problem: Problem) -> Problem:
        held = _held_half(problem)
        if held.all():
            raise InputError(
                f"The method {self.name} holds out half of the rows, in whole groups, and that leaves "
                "none to fit. Give more rows or smaller groups."
            )
        return centre_problem(problem.take(~held))


@dataclass(frozen=True)
class AbsConf(_SplitConformal):
    """Split conformal prediction around median regression (AbsConf).

    The centre f minimises mean |y - f| on a random half of the rows. With n rows in the other half and
    coverage c, the width is twice the ceil(c (n + 1))-th smallest |y - f| among those.
    """

    name = "absconf"
    takes = _SplitConformal.takes | Takes.INTERVALS
    regression = AbsReg()


@dataclass(frozen=True)
class SqrConf(_SplitConformal):
    """Split conformal prediction around least squares (SqrConf).

    The centre f minimises mean (y - f)^2 on a random half of the rows. With n rows in the other half and
    coverage c, the width is twice the ceil(c (n + 1))-th smallest |y - f| among those.
    """

    name = "sqrconf"
    regression = LinReg()


def _held_half(problem: Problem) -> Mask:
    return hold_out(len(problem), (len(problem) + 1) // 2, problem.groups, problem.seed)
