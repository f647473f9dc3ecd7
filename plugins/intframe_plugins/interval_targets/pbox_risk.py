"""The upper risk over the p-box of the residuals (sections 2 and 3.1), and how it is minimised.

Each row's interval of residuals [l, u] has two losses: ``L(min(l, 0))`` where the prediction is too high, and
``L(max(u, 0))`` where it is too low. The upper risk is the mean of the larger half of all these, which is

    the least, over t, of  t + mean(max(0, L(min(l, 0)) - t) + max(0, L(max(u, 0)) - t)).

Write ``L = distance ** p`` and ``t = s ** p``, where p is 2 for the squared loss and 1 otherwise. The risk is

    mean(max(s, one distance) ** p + max(s, the other) ** p) - s ** p.

For p = 1 that is a linear program. For p = 2 the last term is concave, and its tangent at an `anchor` leaves
a quadratic program. That program's answer is optimal if its s equals the anchor, so we search for that root.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from intframe.contract import (
    Array,
    Largest,
    Loss,
    Method,
    Piece,
    Piecewise,
    Problem,
    Result,
    Session,
    SolveError,
    Status,
    Task,
    add_linear,
    mean,
    weighted_median,
)

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel

_SIDES = ("too_high", "too_low")
_TOLERANCE = 1e-8
"""The gap, relative to the objective, at which the search ends."""
_MOST_SOLVES = 40


@dataclass(frozen=True)
class PBoxRisk:
    """`weight` times the upper risk under `loss`, over boxes whose radii are multiplied by `radius_scale`."""

    loss: Loss
    weight: float
    radius_scale: float

    @property
    def power(self) -> int:
        return 2 if self.loss.name == "squared" else 1

    def residuals(self, problem: Problem, coefficients: Array) -> Array:
        """(2, m) `min(l, 0)` and `max(u, 0)` for each row's interval of residuals."""
        centre = problem.design @ coefficients[0]
        radius = self.radius_scale * (problem.radii @ np.abs(coefficients[0, 1:])) if self.radius_scale else 0
        return _outward(problem.lower - centre - radius, problem.upper - centre + radius)

    def threshold(self, residuals: Array, weights: Array) -> float:
        """The best t for these `residuals`: the median of their losses."""
        return weighted_median(self.loss(residuals).ravel(), np.tile(weights, 2))

    def value(self, problem: Problem, coefficients: Array) -> float:
        """The weighted risk, counted from the data."""
        residuals = self.residuals(problem, coefficients)
        threshold = self.threshold(residuals, problem.weights)
        excess = np.maximum(self.loss(residuals) - threshold, 0)
        return self.weight * (threshold + problem.mean(excess.sum(axis=0)))

    def gradient(self, lower: Array, upper: Array, weights: Array) -> Array:
        """(m,) the derivative by each prediction of this risk plus the best case, divided by p."""

        def derivative(z: Array) -> Array:
            slope = -z if self.power == 2 else -np.sign(z) * np.where(z > 0, *self.loss.slopes)
            return np.where(self.loss(z) > 0, slope, 0.0)

        ends = _outward(lower, upper)
        counted = self.loss(ends) >= self.threshold(ends, weights)
        worst: Array = (derivative(ends) * counted).sum(axis=0)
        return self.weight * worst + (1 - self.weight) * derivative(np.clip(0.0, lower, upper))

    def add_to(self, model: ConcreteModel, problem: Problem) -> None:
        """Add the weighted risk to the loss of a model that has the expressions `lowest` and `highest`."""
        import pyomo.environ as pyo

        (under, over), epsilon = self.loss.slopes, self.loss.tolerance
        model.sides = pyo.Set(initialize=_SIDES)
        model.threshold = pyo.Var(within=pyo.NonNegativeReals)
        model.distance = pyo.Var(model.sides, model.rows, within=pyo.NonNegativeReals)
        model.excess = pyo.Var(model.sides, model.rows, within=pyo.NonNegativeReals)

        @model.Constraint(model.sides, model.rows)
        def distance_to_end(model: ConcreteModel, side: str, i: int) -> Any:
            if side == "too_high":
                return model.distance[side, i] >= over * (model.highest[i] - problem.lower[i] - epsilon)
            return model.distance[side, i] >= under * (problem.upper[i] - model.lowest[i] - epsilon)

        @model.Constraint(model.sides, model.rows)
        def excess_over_threshold(model: ConcreteModel, side: str, i: int) -> Any:
            return model.distance[side, i] ** self.power - model.threshold <= model.excess[side, i]

        excess = mean(problem, [sum(model.excess[:, i]) for i in model.rows])
        model.pbox_risk = pyo.Expression(expr=model.threshold + excess)
        model.loss.expr += self.weight * model.pbox_risk


def _outward(lower: Array, upper: Array) -> Array:
    return np.array([np.minimum(lower, 0), np.maximum(upper, 0)])


@dataclass(frozen=True)
class _Tangent(Method):
    """The program at one anchor. Its second output is the constant s."""

    name = "minimax"
    task = Task.INTERVAL_TARGETS

    method: Method
    risk: PBoxRisk
    rest: Piecewise
    anchor: float

    def tangent(self) -> tuple[float, float]:
        """The slope and the intercept of the tangent to `-s ** p`."""
        return (-2 * self.anchor, self.anchor**2) if self.risk.power == 2 else (-1.0, 0.0)

    def piecewise(self, problem: Problem) -> Piecewise:
        (under, over), epsilon = self.risk.loss.slopes, self.risk.loss.tolerance
        too_high = Piece((over, 0), -over * (problem.lower + epsilon))
        too_low = Piece((-under, 0), under * (problem.upper - epsilon))
        slope, intercept = self.tangent()
        losses = [
            Largest([Piece((0, 0)), Piece((0, 1)), too_high], self.risk.power == 2, self.risk.weight),
            Largest([Piece((0, 0)), Piece((0, 1)), too_low], self.risk.power == 2, self.risk.weight),
            Largest([Piece((0, slope), intercept)], factor=self.risk.weight),
        ]
        for term in self.rest.losses:
            losses.append(replace(term, pieces=[Piece((*p.slopes, 0), p.offset) for p in term.pieces]))
        return replace(self.rest, outputs=("prediction", "s"), losses=losses, scalars=1)

    def build(self, problem: Problem) -> ConcreteModel:
        model = self.method.build(problem)
        add_linear(model, problem, "s")
        model.s_slope.fix(0)
        model.excess_over_threshold.deactivate()

        @model.Constraint(model.sides, model.rows)
        def at_least_s(model: ConcreteModel, side: str, i: int) -> Any:
            return model.distance[side, i] >= model.s_intercept

        slope, intercept = self.tangent()
        losses = [sum(distance**self.risk.power for distance in model.distance[:, i]) for i in model.rows]
        model.pbox_risk.expr = mean(problem, losses) + slope * model.s_intercept + intercept
        return model


def minimise_risk(
    method: Method, risk: PBoxRisk, rest: Piecewise, problem: Problem, session: Session
) -> Result:
    """Solve the method's model, whose loss is `risk` plus the losses of `rest`."""

    def solve_at(anchor: float, start: Array | None) -> tuple[Result, float]:
        if start is not None:
            start = np.vstack([start, anchor * np.eye(1, start.shape[1])])
        result = session.solve(_Tangent(method, risk, rest, anchor), replace(problem, start=start))
        coefficients, s = result.coefficients[:1], max(float(result.coefficients[1, 0]), 0.0)
        objective = risk.value(problem, coefficients) + rest.loss(problem, coefficients)
        return replace(result, outputs=rest.outputs, coefficients=coefficients, objective=objective), s

    usable = problem.start is not None and problem.start.shape == (1, problem.design.shape[1])
    start = problem.start if usable else None
    return solve_at(0.0, start)[0] if risk.power == 1 else _find_anchor(solve_at, risk, problem, start)


def _find_anchor(
    solve_at: Callable[[float, Array | None], tuple[Result, float]],
    risk: PBoxRisk,
    problem: Problem,
    start: Array | None,
) -> Result:
    """The secant method on `s - anchor`, inside a bracket that holds the best s."""

    def total(result: Result) -> float:
        return result.objective + problem.penalty(result.coefficients)

    def best_s(coefficients: Array) -> float:
        return math.sqrt(risk.threshold(risk.residuals(problem, coefficients), problem.weights))

    anchor = best_s(np.zeros((1, problem.design.shape[1])) if start is None else start)
    low, high = 0.0, math.inf
    results: list[Result] = []
    steps = []
    for _ in range(_MOST_SOLVES):
        anchor = max(anchor, 1e-5 * min(high, 1))  # 0 is always a root, and seldom the best s.
        try:
            result, s = solve_at(anchor, start)
        except SolveError:
            if not results:
                raise
            break
        results.append(result)
        if result.status is not Status.OPTIMAL:
            break

        # The objective is at least weight * t. And s lies between the anchor and the best s.
        high = min(high, math.sqrt(max(total(result), 0) / risk.weight), s if s <= anchor else math.inf)
        low = s if s > anchor else low
        # The least objective is convex in t = s ** 2, with the slope weight * (anchor / s - 1) here.
        gap = risk.weight * abs(anchor - s) * (high**2 - low**2)
        if gap <= _TOLERANCE * s * max(total(result), 1e-4):
            return result

        steps.append((anchor, s - anchor))
        start = result.coefficients
        anchor = _secant(*steps[-2:]) if len(steps) > 1 else best_s(start)
        anchor = (low + high) / 2 if math.isnan(anchor) else min(max(anchor, low), high)

    best = min(results, key=lambda each: total(each) if each.status is Status.OPTIMAL else math.inf)
    interrupted = results[-1].interrupted
    notes = results[-1].notes or ("The search for the p-box's threshold ended before a proof.",)
    return replace(best, status=Status.FEASIBLE, bound=None, notes=notes, interrupted=interrupted, duals={})


def _secant(older: tuple[float, float], newer: tuple[float, float]) -> float:
    """The root of the line through two points, or NaN unless that line falls."""
    run, rise = newer[0] - older[0], newer[1] - older[1]
    return newer[0] - newer[1] * run / rise if run * rise < 0 else math.nan
