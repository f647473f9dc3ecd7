"""Regression on interval-valued targets, or on interval-valued features."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Dataset,
    InputError,
    Loss,
    Method,
    PBox,
    Predictions,
    Problem,
    Result,
    Session,
    Takes,
    Task,
    setting,
)
from intframe.contract.notes import Notes
from intframe.preprocessing.target import TargetScale
from intframe.settings import Settings
from intframe.tasks.base import (
    ENOUGH_GAIN,
    Constant,
    LearningTask,
    Predictor,
    Query,
    Solution,
    refuse_open_ends,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class PointPredictor(Predictor):
    """One number for each row, and for a box, its range. `loss` is that of the lower and upper risk."""

    loss: Loss

    def predict(self, rows: Dataset, notes: Notes, outputs: Array | None = None) -> Predictions:
        (values,) = self.outputs(rows) if outputs is None else outputs
        restore = self.target.restore
        if not len(rows.radii):
            return Predictions(restore(values), loss=self.loss)
        spread = rows.radii @ np.abs(self.result.coefficients[0, 1:])
        return Predictions(
            restore(values), restore(values - spread), restore(values + spread), loss=self.loss
        )

    def columns(self, rows: Dataset, query: Query, notes: Notes) -> dict[str, Any]:
        query.allow(because="it predicts one number for each row, and not prediction intervals")
        predicted = self.predict(rows, notes)
        ranges = {"lower": predicted.lower, "upper": predicted.upper} if len(rows.radii) else {}
        return {"prediction": predicted.prediction, **ranges}

    def functions(self) -> dict[str, Array]:
        return {"prediction": self.result.coefficients[0]}

    def check(self) -> None:
        if len(self.result.outputs) != 1:
            raise ValueError("the outputs do not suit the task")

    def residual_pbox(self, rows: Dataset) -> PBox:
        """The p-box of the residuals `y - prediction`."""
        rows, prediction = self.measured(rows), self.predict(rows, Notes()).prediction
        return PBox(rows.lower - prediction, rows.upper - prediction, rows.weights)


@dataclass(frozen=True)
class ConstantPoint(Constant):
    """The same number for every row."""

    task = Task.INTERVAL_TARGETS

    def solve(self, problem: Problem, session: Session) -> Result:
        point = best_point(problem.lower, problem.upper, problem.weights)
        return self._result(problem, {"prediction": point})


class IntervalTargets(LearningTask):
    """One number for each row, learned from brackets, detection limits or censored times."""

    kind = Task.INTERVAL_TARGETS
    default_method = "minimin"
    compared = ("minimin", "minimax", "tobit")
    judged_by = ("log_likelihood", "interval_mse")
    constant = ConstantPoint()
    predictor_type = PointPredictor
    has_row_losses = True

    def usual_method(self, settings: Settings) -> str:
        return "minimax" if settings.boxes else self.default_method

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        reason = settings.boxes and method.refusal(Takes.BOXES)
        if reason:
            raise InputError(
                f"The method {method.name} takes no interval features, because {reason}. "
                f"Give {setting('method', self.usual_method(settings))}, or leave out {setting('boxes')}."
            )
        if settings.boxes and not all(basis.identity for basis in bases):
            raise InputError(
                "A regression on boxes stays linear: only then is a box's worst point one of its corners. "
                f"Leave {setting('basis')} out."
            )
        return settings

    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        target.check(rows)
        rows = target.fitted(target.closed(rows))
        refuse_open_ends(rows, target, method)
        return rows

    def loss(self, problem: Problem, outputs: Array) -> float:
        return problem.mean(Loss("squared").least(problem.lower - outputs[0], problem.upper - outputs[0]))

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        # A likelihood fit to open ends spreads its predictions far wider than squared distance would.
        best = min(_spread(problem, shrink * outputs[0]) for shrink in (1, 0.3))
        return best < ENOUGH_GAIN * _spread(problem, np.zeros(len(problem)))

    def predictor(self, solution: Solution, notes: Notes) -> PointPredictor:
        loss = solution.scaling.restore_method(solution.method).residual_loss()
        return PointPredictor(**vars(solution.linear), loss=loss)

    def plot_fit(self, predictor: PointPredictor, rows: Dataset, title: str, target: str, path: Path) -> None:
        from intframe.plots.fits import plot_targets

        rows, prediction = predictor.measured(rows), predictor.predict(rows, Notes()).prediction
        inside = (rows.lower <= prediction) & (prediction <= rows.upper)
        plot_targets(rows, Predictions(prediction), inside, f"{title}: inside", target, path)

    def plot_report(
        self, predictor: PointPredictor, rows: Dataset, title: str, target: str, path: Path
    ) -> None:
        from intframe.plots.reports import plot_pbox

        plot_pbox(predictor.residual_pbox(rows), predictor.loss, path)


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

    def derivative(point: float) -> float:
        return float(weights @ (point - np.clip(point, lower, upper)))

    return float(brentq(derivative, low, high, xtol=1e-13 * (high - low), maxiter=500))


def _spread(problem: Problem, predictions: Array) -> float:
    """The mean squared error after the best shift, so that a deliberate bias does not count against a fit."""
    lower, upper = problem.lower - predictions, problem.upper - predictions
    if np.isfinite(lower).all() and np.isfinite(upper).all():
        lower = upper = (lower + upper) / 2
    shift = best_point(lower, upper, problem.weights)
    return problem.mean(Loss("squared").least(lower - shift, upper - shift))
