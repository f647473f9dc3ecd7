"""The two strategies for interval targets, and the blends between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from intframe.contract import (
    Array,
    InputError,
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
    TargetHooks,
    Task,
    Tunable,
    add_linear,
    dot,
    mean,
    minimise,
    new_model,
    option,
    setting,
)
from intframe_plugins.interval_targets.pbox_risk import PBoxRisk, minimise_risk

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_PESSIMISM = "the weight of the worst case; the best case has the rest"


@dataclass(frozen=True, eq=False)
class _Case:
    """The best or the worst case: a prediction is charged for falling below `floor` or above `ceiling`."""

    weight: float
    floor: Array
    ceiling: Array


def _add_prediction(model: ConcreteModel, problem: Problem, radius_scale: float) -> None:
    """Add the output, and its `lowest` and `highest` value on each row's box: `prediction -+ radii.|w|`."""
    import pyomo.environ as pyo

    prediction, radius = add_linear(model, problem, "prediction"), [0] * len(problem)
    if radius_scale:
        model.abs_slope = pyo.Var(model.features, within=pyo.NonNegativeReals)

        @model.Constraint(model.features, [-1, 1])
        def above_slope(model: ConcreteModel, feature: str, sign: int) -> Any:
            return model.abs_slope[feature] >= sign * model.prediction_slope[feature]

        radius = [dot(radius_scale * radii, list(model.abs_slope.values())) for radii in problem.radii]
    model.lowest = pyo.Expression(model.rows, rule=lambda _, i: prediction[i] - radius[i])
    model.highest = pyo.Expression(model.rows, rule=lambda _, i: prediction[i] + radius[i])


@dataclass(frozen=True)
class _Strategy(Method, TargetHooks):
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
            return "their worst case is an infinite loss (tobit takes them, and minimin with no pessimism)"
        if what is Takes.BOXES and self.pessimism < 1:
            return "the least loss over a box, which any pessimism below 1 counts, is not convex"
        return super().refusal(what)

    def _narrowed(self, problem: Problem) -> tuple[Array, Array]:
        """The ends between which the best case is free of loss."""
        return problem.lower, problem.upper

    def _radius_scale(self, problem: Problem) -> float:
        """What multiplies the radii of interval features; 0 where there are none."""
        return 0.0

    def _cases(self, problem: Problem) -> dict[str, _Case]:
        # Under a convex loss the worst point is the far end, so the ends change places.
        worst = _Case(self.pessimism, floor=problem.upper, ceiling=problem.lower)
        cases = {"best": _Case(1 - self.pessimism, *self._narrowed(problem)), "worst": worst}
        return {name: case for name, case in cases.items() if case.weight}

    def build(self, problem: Problem) -> ConcreteModel:
        import pyomo.environ as pyo

        model = new_model(problem)
        _add_prediction(model, problem, self._radius_scale(problem))
        cases = self._cases(problem)
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance
        model.cases = pyo.Set(initialize=list(cases))
        model.slack = pyo.Var(model.cases, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.cases, model.rows)
        def too_low(model: ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].floor[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= under * (cases[case].floor[i] - model.lowest[i] - epsilon)

        @model.Constraint(model.cases, model.rows)
        def too_high(model: ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].ceiling[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= over * (model.highest[i] - cases[case].ceiling[i] - epsilon)

        @model.Expression(model.cases)
        def risk(model: ConcreteModel, case: str) -> Any:
            return mean(problem, [model.slack[case, i] ** self.objective_degree(problem) for i in model.rows])

        minimise(model, problem, sum(case.weight * model.risk[name] for name, case in cases.items()))
        return model

    def piecewise(self, problem: Problem) -> Piecewise | None:
        return self._row_risks(problem)

    def _row_risks(self, problem: Problem) -> Piecewise:
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance

        def risk(case: _Case) -> Largest:
            pieces = [Piece((0,))]
            if under:  # A free side is left out, because 0 times an open end is not a number.
                pieces.append(Piece((-under,), under * (case.floor - epsilon)))
            if over:
                pieces.append(Piece((over,), -over * (case.ceiling + epsilon)))
            return Largest(pieces, squared=self.loss == "squared", factor=case.weight)

        losses = [risk(case) for case in self._cases(problem).values()]
        return Piecewise(("prediction",), losses, radius_scale=self._radius_scale(problem))

    def held_out_loss(self, problem: Problem, result: Result) -> float | None:
        return self.objective(problem, result)


@dataclass(frozen=True)
class Minimax(_Strategy):
    """The pessimistic fit: each row is charged for the end of its interval that is worse (section 3.1).

        minimise mean max(L(lower - f), L(upper - f))

    With the epsilon loss and an l2 penalty this is the SVM of section 3.2, with one slack for each row.
    With the absolute loss it is median regression on the midpoints. An open end has no worst case.

    With risk=p-box it minimises the upper risk over the residuals' p-box (section 2), which forgets which
    ends belong together: the mean of the larger half of all L(min(lower - f, 0)) and L(max(upper - f, 0)).

    On interval features with centres c and radii r, f takes its worst value in f(c) -+ radius_scale r.|w|.
    """

    name = "minimax"
    takes = _Strategy.takes | Takes.BOXES

    pessimism: float = option(1.0, _PESSIMISM, low=0, high=1)
    risk: Literal["rows", "p-box"] = option("rows", "the upper risk: each row's own, or that of the p-box")
    radius_scale: float | None = option(
        None, "multiplies the radii of boxes in training; 1 unless given", low=0
    )

    def _radius_scale(self, problem: Problem) -> float:
        return (1.0 if self.radius_scale is None else self.radius_scale) if problem.radii.any() else 0.0

    def _pbox_risk(self, problem: Problem) -> PBoxRisk | None:
        """What stands in place of the rows' worst case, if anything does."""
        if self.risk == "rows" or not self.pessimism:
            return None
        return PBoxRisk(self.residual_loss(), self.pessimism, self._radius_scale(problem))

    def _cases(self, problem: Problem) -> dict[str, _Case]:
        cases = super()._cases(problem)
        return {name: case for name, case in cases.items() if name == "best" or self.risk == "rows"}

    def build(self, problem: Problem) -> ConcreteModel:
        model, risk = super().build(problem), self._pbox_risk(problem)
        if risk:
            risk.add_to(model, problem)
        return model

    def piecewise(self, problem: Problem) -> Piecewise | None:
        return None if self._pbox_risk(problem) else self._row_risks(problem)

    def solve(self, problem: Problem, session: Session) -> Result:
        risk = self._pbox_risk(problem)
        if risk is None or self.model_changed(problem, Minimax):
            return session.solve(self, problem)
        return minimise_risk(self, risk, self._row_risks(problem), problem, session)

    def objective(self, problem: Problem, result: Result) -> float | None:
        risk = self._pbox_risk(problem)
        if risk is None:
            return super().objective(problem, result)
        rest = self._row_risks(problem).loss(problem, result.coefficients)
        return risk.value(problem, result.coefficients) + rest

    def gradient(self, problem: Problem, predictions: Array) -> Array | None:
        risk = self._pbox_risk(problem)
        if risk is None:
            return None
        lower, upper = problem.lower - predictions, problem.upper - predictions
        return risk.gradient(lower, upper, problem.weights)

    def review(self, problem: Problem, result: Result, session: Session) -> Sequence[str]:
        warnings = list(super().review(problem, result, session))
        if self.radius_scale not in (None, 1) and not problem.radii.size:
            warnings.append(f"The option radius_scale has no effect without {setting('boxes', True)}.")
        if self._radius_scale(problem) and _is_constant(result) and session.remaining():
            on_centres = replace(self, radius_scale=0.0).solve(problem, session.automatic())
            if not _is_constant(on_centres):
                cause = (
                    "The fit collapsed to a constant, because the boxes are so wide that any slope raises "
                    f"the worst loss. Set radius_scale below {self._radius_scale(problem):g}; 0 uses only "
                    "the centres."
                )
                # Giving radius_scale, or no penalty as in the paper's linear program, asks for this optimum.
                if self.radius_scale is None and problem.penalised:
                    raise InputError(f"{cause} To keep the constant, set it to 1.")
                warnings.append(cause)
        return warnings


def _is_constant(result: Result) -> bool:
    return bool(np.abs(result.coefficients[:, 1:]).max(initial=0.0) < 1e-6)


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

    def held_out_loss(self, problem: Problem, result: Result) -> float | None:
        """The objective on the intervals as they were given, so that margins can be compared."""
        return replace(self, margin=0.0).objective(problem, result)

    def grid(self, name: str, problem: Problem) -> Sequence[float]:
        return (0.0, 0.03, 0.1, 0.3, 0.5, 1.0) if name == "margin" else super().grid(name, problem)
