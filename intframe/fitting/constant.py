"""The best predictions that ignore the features: the baseline of `compare`, and of a warning."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import (
    Array,
    Loss,
    Method,
    Problem,
    Result,
    Session,
    Status,
    Takes,
    Task,
    constant_interval,
)
from intframe.fitting.held_out import winners

_ENOUGH_GAIN = 0.97
"""A fit counts as better than a constant if its loss is below this share of the constant's."""


def best_point(lower: Array, upper: Array, weights: Array) -> float:
    """The number with the least mean squared distance to the intervals; the middle one, if several."""
    ends = np.concatenate([lower, upper])
    ends = ends[np.isfinite(ends)]
    if not len(ends):
        return 0.0
    low, high = float(ends.min()), float(ends.max())
    if lower.max() <= upper.min():
        return (max(float(lower.max()), low) + min(float(upper.min()), high)) / 2
    from scipy.optimize import brentq

    return float(
        brentq(
            lambda point: weights @ (point - np.clip(point, lower, upper)),
            low,
            high,
            xtol=1e-13 * (high - low),
            maxiter=500,
        )
    )


@dataclass(frozen=True)
class _Constant(Method):
    name = "constant"
    takes = Takes.INTERVALS | Takes.OPEN_ENDS

    def _result(self, problem: Problem, intercepts: dict[str, float]) -> Result:
        coefficients = np.outer(list(intercepts.values()), np.eye(1, problem.design.shape[1]))
        return Result(tuple(intercepts), coefficients, np.nan, Status.FEASIBLE, "none")


@dataclass(frozen=True)
class ConstantInterval(_Constant):
    """The same interval for every row."""

    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.INTERVALS

    def solve(self, problem: Problem, session: Session) -> Result:
        return self._result(problem, dict(zip(("centre", "width"), constant_interval(problem), strict=True)))


@dataclass(frozen=True)
class ConstantPoint(_Constant):
    """The same number for every row."""

    task = Task.INTERVAL_TARGETS

    def solve(self, problem: Problem, session: Session) -> Result:
        return self._result(
            problem, {"prediction": best_point(problem.lower, problem.upper, problem.weights)}
        )


@dataclass(frozen=True)
class ConstantClass(_Constant):
    """The majority class for every row."""

    task = Task.INTERVAL_FEATURES

    def solve(self, problem: Problem, session: Session) -> Result:
        totals = np.bincount(problem.labels, problem.weights, len(problem.classes))
        scores = np.where(np.arange(len(totals)) == totals.argmax(), 1.0, -1.0)
        named = list(zip(problem.classes, scores.tolist(), strict=True))
        return self._result(problem, dict(named[1:] if len(named) == 2 else named))


CONSTANTS: dict[Task, Method] = {m.task: m for m in (ConstantInterval(), ConstantPoint(), ConstantClass())}


def beats_a_constant(task: Task, problem: Problem, outputs: Array) -> bool:
    """Whether (outputs, m) values on the problem's rows are clearly better than ignoring the features."""
    if task is Task.INTERVAL_FEATURES:
        error = problem.mean(winners(outputs) != problem.labels)
        return error < _ENOUGH_GAIN * (1 - float(np.bincount(problem.labels, problem.shares).max()))
    if task is Task.INTERVAL_TARGETS:
        # A likelihood fit to open ends spreads its predictions far wider than squared distance would.
        best = min(_spread(problem, shrink * outputs[0]) for shrink in (1, 0.3))
        return best < _ENOUGH_GAIN * _spread(problem, np.zeros(len(problem)))
    share = problem.mean(problem.covered(outputs[0], outputs[1]))
    constant_width = constant_interval(replace(problem, budget=None, coverage=share))[1]
    spent = problem.mean(np.maximum(outputs[1], 0))
    return spent == 0 or spent < _ENOUGH_GAIN * constant_width


def _spread(problem: Problem, predictions: Array) -> float:
    """The mean squared error after the best shift, so that a deliberate bias does not count against a fit."""
    lower, upper = problem.lower - predictions, problem.upper - predictions
    if np.isfinite(lower).all() and np.isfinite(upper).all():
        lower = upper = (lower + upper) / 2
    shift = best_point(lower, upper, problem.weights)
    return problem.mean(Loss("squared").least(lower - shift, upper - shift))
