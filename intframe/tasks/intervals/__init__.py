"""Prediction intervals, under a width budget or with a coverage."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Dataset,
    InputError,
    Method,
    Problem,
    Result,
    Session,
    Takes,
    Task,
    constant_interval,
    setting,
)
from intframe.contract.result import centre_and_width
from intframe.fit.model import HeldOutPredictions
from intframe.fit.target import TargetScale
from intframe.fit.task import ENOUGH_GAIN, Constant, LearningTask, Score, Solution, refuse_open_ends
from intframe.settings import Settings
from intframe.tasks.intervals import selection
from intframe.tasks.intervals.finishing import finished
from intframe.tasks.intervals.goals import checked_goal
from intframe.tasks.intervals.predictor import BandPredictor
from intframe.tasks.intervals.targets import fitted_targets, folded

_FEW_GRADES = 20


@dataclass(frozen=True)
class ConstantInterval(Constant):
    """The same interval for every row."""

    task = Task.PREDICTION_INTERVALS
    takes = Takes.BUDGET | Takes.COVERAGE | Takes.INTERVALS

    def solve(self, problem: Problem, session: Session) -> Result:
        return self._result(problem, dict(zip(("centre", "width"), constant_interval(problem), strict=True)))


class PredictionIntervals(LearningTask):
    """A centre and a width for each row."""

    kind = Task.PREDICTION_INTERVALS
    default_method = "auto"
    model_method = "direct"
    compared = ("exact", "surrogate", "direct")
    judged_by = ("pinball_loss", "interval_score")
    constant = ConstantInterval()
    predictor_type = BandPredictor
    cross_calibrates = True
    marks_gaps = True
    always_tunes = False
    constrained = ("centre", "width")

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        return checked_goal(settings, method)

    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        rows = fitted_targets(rows, target, settings.side, bool(settings.integer))
        reason = method.refusal(Takes.INTERVALS)
        if reason and (rows.lower != rows.upper).any():
            raise InputError(
                f"The method {method.name} takes only point targets, because {reason}, and the target is an "
                f"interval on {rows.where(rows.lower != rows.upper)}. Give a point target, or another "
                f"{setting('method')}."
            )
        refuse_open_ends(rows, target, method)
        if not len(rows.around):
            return rows
        # The method fits what the user's predictions leave unexplained.
        offset = target.forward(rows.around)
        lower = rows.lower - offset
        return replace(rows, lower=lower, upper=lower if rows.upper is rows.lower else rows.upper - offset)

    def pose(self, problem: Problem, method: Method, settings: Settings) -> tuple[Problem, Array | float]:
        return (problem, 0.0) if settings.side == "both" else folded(problem, method, settings.side)

    def usual_outputs(self, problem: Problem, result: Result) -> Result:
        coefficients = centre_and_width(result, problem.budget)
        return replace(result, outputs=("centre", "width"), coefficients=coefficients)

    def loss(self, problem: Problem, outputs: Array) -> float:
        return selection.tuning_loss(problem, outputs)

    def target_scales(self, rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
        target = selection.observed_scale(rows, target, settings)
        return [target, *selection.transforms(rows, target, settings)]

    def rough_error(self, problem: Problem, rows: Dataset, target: TargetScale) -> float:
        return selection.rough_error(problem, rows, target)

    def score(
        self, unseen: HeldOutPredictions, target: TargetScale, settings: Settings, unit: float
    ) -> Score | None:
        return selection.interval_score(unseen, target, settings, unit) if settings.levels else None

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        if len(solution.rows.around) or solution.settings.side != "both":
            return True  # The problem is that of residuals, which a constant may well describe.
        share = problem.mean(problem.covered(outputs[0], outputs[1]))
        constant_width = constant_interval(replace(problem, budget=None, coverage=share))[1]
        # On a few grades, a constant gets both its ends for free, which a band that moves cannot.
        grades = np.unique(problem.lower)
        constant_width += np.diff(grades).min() if 1 < len(grades) <= _FEW_GRADES < len(problem) / 5 else 0
        spent = problem.mean(selection.clip_widths(outputs[1]))
        return spent == 0 or spent < ENOUGH_GAIN * constant_width

    def finish(self, solution: Solution) -> BandPredictor:
        return finished(solution)
