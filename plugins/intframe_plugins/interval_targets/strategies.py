"""The two strategies for interval targets, and the blends between them.

Minimax may take the upper risk over the p-box of the residuals (sections 2 and 3.1). A row's interval of
residuals [l, u] has two losses: ``L(min(l, 0))`` where the prediction is too high, and ``L(max(u, 0))`` where
it is too low. That risk is the mean of the larger half of all these, which is

    the least, over t, of  t + mean(max(0, L(min(l, 0)) - t) + max(0, L(max(u, 0)) - t)).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, Largest, Piece, Piecewise, Problem, Result, Status, Task, weighted_median
from intframe.contract.errors import InputError, SolveError, setting
from intframe.contract.loss import Loss, LossName, PBox
from intframe.contract.method import Method, Session, Takes, TargetHooks
from intframe.contract.modelling import add_linear, dot, mean, minimise, new_model, pyo
from intframe.contract.options import Tunable, option

_PESSIMISM = "the weight of the worst case; the best case has the rest"
_SIDES = ("too_low", "too_high")
"""The cases that take the worst case's place under the p-box's risk."""
_OUT_OF_TIME = "The time limit ended the solve over the p-box, so this is the fit with risk=rows."


@dataclass(frozen=True, eq=False)
class _Case:
    """The best or the worst case: a prediction is charged for falling below `floor` or above `ceiling`."""

    weight: float
    floor: Array
    ceiling: Array


def _add_prediction(model: pyo.ConcreteModel, problem: Problem, radius_scale: float) -> None:
    """Add the output, and its `lowest` and `highest` value on each row's box: `prediction -+ radii.|w|`."""
    prediction, radius = add_linear(model, problem, "prediction"), [0] * len(problem)
    if radius_scale:
        model.abs_slope = pyo.Var(model.features, within=pyo.NonNegativeReals)

        @model.Constraint(model.features, [-1, 1])
        def above_slope(model: pyo.ConcreteModel, feature: str, sign: int) -> Any:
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

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model = new_model(problem)
        _add_prediction(model, problem, self._radius_scale(problem))
        cases = self._cases(problem)
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance
        model.cases = pyo.Set(initialize=list(cases))
        model.slack = pyo.Var(model.cases, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.cases, model.rows)
        def too_low(model: pyo.ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].floor[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= under * (cases[case].floor[i] - model.lowest[i] - epsilon)

        @model.Constraint(model.cases, model.rows)
        def too_high(model: pyo.ConcreteModel, case: str, i: int) -> Any:
            if np.isinf(cases[case].ceiling[i]):
                return pyo.Constraint.Skip
            return model.slack[case, i] >= over * (model.highest[i] - cases[case].ceiling[i] - epsilon)

        @model.Expression(model.cases)
        def risk(model: pyo.ConcreteModel, case: str) -> Any:
            return mean(problem, [model.slack[case, i] ** self.objective_degree(problem) for i in model.rows])

        minimise(model, problem, sum(case.weight * model.risk[name] for name, case in cases.items()))
        return model

    def piecewise(self, problem: Problem) -> Piecewise | None:
        (under, over), epsilon = self.residual_loss().slopes, self.residual_loss().tolerance

        def risk(case: _Case) -> Largest:
            pieces = [Piece((0,))]
            if under and np.isfinite(case.floor).any():  # 0 times an open end is not a number.
                pieces.append(Piece((-under,), under * (case.floor - epsilon)))
            if over and np.isfinite(case.ceiling).any():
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

    @property
    def _over_pbox(self) -> bool:
        return self.risk == "p-box" and self.pessimism > 0

    def _cases(self, problem: Problem) -> dict[str, _Case]:
        cases = super()._cases(problem)
        if self._over_pbox:
            worst, far = cases.pop("worst"), np.full(len(problem), np.inf)
            cases |= {"too_low": replace(worst, ceiling=far), "too_high": replace(worst, floor=-far)}
        return cases

    def build(self, problem: Problem) -> pyo.ConcreteModel:
        model = super().build(problem)
        if not self._over_pbox:
            return model
        model.threshold = pyo.Var(within=pyo.NonNegativeReals)
        model.excess = pyo.Var(_SIDES, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(_SIDES, model.rows)
        def excess_over_threshold(model: pyo.ConcreteModel, side: str, i: int) -> Any:
            loss = model.slack[side, i] ** self.objective_degree(problem)
            return loss - model.threshold <= model.excess[side, i]

        for side in _SIDES:
            model.risk[side] = model.threshold / 2 + mean(problem, list(model.excess[side, :]))
        return model

    def piecewise(self, problem: Problem) -> Piecewise | None:
        rows = super().piecewise(problem)
        if rows is None or not self._over_pbox:
            return rows
        if self.loss == "squared":
            return None
        # The risk is also mean(max(t, one loss) + max(t, the other)) - t.
        losses = [Largest([Piece((0, -1))], factor=self.pessimism)]
        for case, term in zip(self._cases(problem), rows.losses, strict=True):
            pieces = [Piece((*piece.slopes, 0), piece.offset) for piece in term.pieces]
            losses.append(replace(term, pieces=[*pieces, Piece((0, 1))] if case in _SIDES else pieces))
        return replace(rows, outputs=("prediction", "threshold"), losses=losses, scalars=1)

    def solve(self, problem: Problem, session: Session) -> Result:
        try:
            return session.solve(self, problem)
        except SolveError:
            if session.remaining() or not self._over_pbox or self.model_changed(problem, Minimax):
                raise
        by_rows = session.automatic().at_least(1.0).solve(replace(self, risk="rows"), problem)
        unproved = replace(by_rows, status=Status.FEASIBLE, bound=None, duals={}, notes=(_OUT_OF_TIME,))
        return replace(unproved, objective=self._pbox_risk(problem, by_rows))

    def objective(self, problem: Problem, result: Result) -> float | None:
        return self._pbox_risk(problem, result) if self._over_pbox else super().objective(problem, result)

    def _pbox_risk(self, problem: Problem, result: Result) -> float:
        centre, scale = problem.design @ result.coefficients[0], self._radius_scale(problem)
        radius = scale * (problem.radii @ np.abs(result.coefficients[0, 1:])) if scale else 0
        box = PBox(problem.lower - centre - radius, problem.upper - centre + radius, problem.weights)
        loss = self.residual_loss()
        return self.pessimism * box.upper_risk(loss) + (1 - self.pessimism) * box.lower_risk(loss)

    def gradient(self, problem: Problem, predictions: Array) -> Array | None:
        if not self._over_pbox:
            return None
        loss, lower, upper = self.residual_loss(), problem.lower - predictions, problem.upper - predictions
        # Each row's residuals at its two ends, of which the larger half count, and at its best point.
        z = np.array([np.minimum(lower, 0), np.maximum(upper, 0), np.clip(0.0, lower, upper)])
        slopes = -z if self.loss == "squared" else -np.sign(z) * np.where(z > 0, *loss.slopes) * (loss(z) > 0)
        threshold = weighted_median(loss(z[:2]).ravel(), np.tile(problem.weights, 2))
        worst = np.sum(slopes[:2] * (loss(z[:2]) >= threshold), axis=0)
        return np.asarray(self.pessimism * worst + (1 - self.pessimism) * slopes[2])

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
