"""The two strategies for interval targets, and the blends between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    Array,
    Largest,
    Loss,
    LossName,
    Method,
    Piece,
    Piecewise,
    Problem,
    Result,
    Session,
    Takes,
    Task,
    Tunable,
    add_linear,
    mean,
    minimise,
    new_model,
    option,
)

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_PESSIMISM = "the weight of the worst case; the best case has the rest"


@dataclass(frozen=True, eq=False)
class _Case:
    """The best or the worst case: a prediction is charged for falling below `floor` or above `ceiling`."""

    weight: float
    floor: Array
    ceiling: Array


@dataclass(frozen=True)
class _Strategy(Method):
    """Minimise pessimism times the mean worst loss, plus the rest times the mean best loss."""

    task = Task.INTERVAL_TARGETS
    takes = Takes.L1 | Takes.L2 | Takes.INTERVALS | Takes.OPEN_ENDS

    loss: LossName = option("absolute", "the loss of a residual y - f")
    tau: float = option(0.5, "the quantile that the pinball loss aims at", low=0, high=1)
    epsilon: float = option(0.0, "the residual that the epsilon loss ignores", low=0, target_units=True)
    pessimism: float = option(0.0, _PESSIMISM, low=0, high=1)

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        return [
            f"The option {name} has no effect on the {self.loss} loss. Set loss={loss} too."
            for name, default, loss in (("tau", 0.5, "pinball"), ("epsilon", 0.0, "epsilon"))
            if getattr(self, name) != default and self.loss != loss
        ]

    def residual_loss(self) -> Loss:
        return Loss(self.loss, self.tau, self.epsilon)

    def objective_degree(self, problem: Problem) -> int:
        return 2 if self.loss == "squared" else 1

    def refusal(self, what: Takes) -> str | None:
        if what is Takes.OPEN_ENDS and self.pessimism > 0:
            return "their worst case is an infinite loss (minimin with pessimism=0 and tobit take them)"
        return super().refusal(what)

    def _narrowed(self, problem: Problem) -> tuple[Array, Array]:
        """The ends between which the best case is free of loss."""
        return problem.lower, problem.upper

    def _cases(self, problem: Problem) -> dict[str, _Case]:
        # Under a convex loss the worst point is the far end, so the ends change places.
        worst = _Case(self.pessimism, floor=problem.upper, ceiling=problem.lower)
        cases = {"best": _Case(1 - self.pessimism, *self._narrowed(problem)), "worst": worst}
        return {name: case for name, case in cases.items() if case.weight}

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model = new_model(problem)
        prediction, cases = add_linear(model, problem, "prediction"), self._cases(problem)
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance
        model.cases = pyo.Set(initialize=list(cases))
        model.slack = pyo.Var(model.cases, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.cases, model.rows)
        def too_low(model: ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].floor[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= under * (cases[case].floor[i] - prediction[i] - epsilon)

        @model.Constraint(model.cases, model.rows)
        def too_high(model: ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].ceiling[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= over * (prediction[i] - cases[case].ceiling[i] - epsilon)

        @model.Expression(model.cases)
        def risk(model: ConcreteModel, case: str) -> Any:
            return mean(problem, [model.slack[case, i] ** self.objective_degree(problem) for i in model.rows])

        minimise(model, problem, sum(case.weight * model.risk[name] for name, case in cases.items()))
        return model

    def piecewise(self, problem: Problem) -> Piecewise:
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance

        def risk(case: _Case) -> Largest:
            pieces = [Piece((0,))]
            if under:  # A free side is left out, because 0 times an open end is not a number.
                pieces.append(Piece((-under,), under * (case.floor - epsilon)))
            if over:
                pieces.append(Piece((over,), -over * (case.ceiling + epsilon)))
            return Largest(pieces, squared=self.loss == "squared", factor=case.weight)

        return Piecewise(("prediction",), [risk(case) for case in self._cases(problem).values()])

    def held_out_loss(self, problem: Problem, result: Result) -> float:
        """The objective on the intervals as they were given, so that margins can be compared."""
        plain = _Strategy(self.loss, self.tau, self.epsilon, self.pessimism)
        return plain.piecewise(problem).loss(problem, result.coefficients)


@dataclass(frozen=True)
class Minimax(_Strategy):
    """The pessimistic fit: each row is charged for the end of its interval that is worse (section 3.1).

        minimise mean max(L(lower - f), L(upper - f))

    With the epsilon loss and an l2 penalty this is the SVM of section 3.2, with one slack for each row.
    With the absolute loss it is median regression on the midpoints. An open end has no worst case.
    """

    name = "minimax"

    pessimism: float = option(1.0, _PESSIMISM, low=0, high=1)


@dataclass(frozen=True)
class Minimin(_Strategy):
    """The optimistic fit: each row is charged for the point of its interval that is best (section 3.3).

        minimise mean of the least L(y - f) over y in [lower + margin, upper - margin]

    With the epsilon loss and an l2 penalty this is the SVM of section 3.4. An open end sets no limit,
    and an interval narrower than twice the margin shrinks to its midpoint.
    """

    name = "minimin"

    margin: Tunable = option(0.0, "how far inside each end a prediction should be", low=0, target_units=True)

    def _narrowed(self, problem: Problem) -> tuple[Array, Array]:
        inset = np.minimum(float(self.margin), (problem.upper - problem.lower) / 2)
        return problem.lower + inset, problem.upper - inset

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return (0.0, 0.03, 0.1, 0.3, 0.5, 1.0) if name == "margin" else super().grid(name, problem)
