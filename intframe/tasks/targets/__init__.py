"""Regression on interval-valued targets, or on interval-valued features."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from intframe.contract import (
    Array,
    Basis,
    Dataset,
    InputError,
    Loss,
    Method,
    Problem,
    Takes,
    TargetHooks,
    Task,
    setting,
)
from intframe.fit.model import HeldOutPredictions
from intframe.fit.target import TargetScale
from intframe.fit.task import LearningTask, Score, Solution, refuse_open_ends
from intframe.settings import DEFAULT_COVERAGE, Settings
from intframe.tasks.intervals.goals import checked_coverage
from intframe.tasks.targets.conditional import censored_at_limits, held_out_likelihood
from intframe.tasks.targets.constant import ConstantPoint, beats_constant, best_point
from intframe.tasks.targets.finishing import finished
from intframe.tasks.targets.predictor import PointPredictor

__all__ = ["IntervalTargets", "PointPredictor", "best_point"]


class IntervalTargets(LearningTask):
    """One number for each row, learned from brackets, detection limits or censored times."""

    kind = Task.INTERVAL_TARGETS
    default_method = "tobit"
    model_method = "minimin"
    compared = ("minimin", "minimax", "tobit")
    judged_by = ("log_likelihood", "interval_mse")
    constant = ConstantPoint()
    predictor_type = PointPredictor
    has_row_losses = takes_entry = True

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
        # A learned basis has no table of errors to keep, and may have hundreds of terms.
        tunable = (
            TargetHooks.of(method).has_likelihood and settings.l2 is None and method.refusal(Takes.L2) is None
        )
        if tunable and any(basis.learns for basis in bases):
            settings = replace(settings, l2="cv")
        return _with_goal(settings, method)

    def targets(self, rows: Dataset, target: TargetScale, method: Method, settings: Settings) -> Dataset:
        target.check(rows)
        if len(rows.entries):
            _check_entry(method, settings)
        if TargetHooks.of(method).has_likelihood:
            rows = censored_at_limits(rows, target)
        else:
            rows = target.closed(rows)
            if method.refusal(Takes.OPEN_ENDS) is None:
                rows = censored_at_limits(rows, target, rows.lower == rows.upper)
        rows = target.fitted(rows)
        refuse_open_ends(rows, target, method)
        return rows

    def pose(self, problem: Problem, method: Method, settings: Settings) -> tuple[Problem, Array | float]:
        return replace(problem, coverage=None), 0.0  # a bound's coverage is the calibrator's business

    def loss(self, problem: Problem, outputs: Array) -> float:
        return problem.mean(Loss("squared").least(problem.lower - outputs[0], problem.upper - outputs[0]))

    def target_scales(self, rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
        positive = (rows.upper > 0).all() and (np.isneginf(rows.lower) | (rows.lower >= 0)).all()
        return [target, replace(target, log=True)] if positive else [target]

    def score(
        self, unseen: HeldOutPredictions, target: TargetScale, settings: Settings, unit: float
    ) -> Score:
        """One over the geometric mean of the held-out likelihoods, which is comparable between scales."""
        return Score(float(np.exp(-held_out_likelihood(unseen.rows, unseen.outputs[0], target))))

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        return beats_constant(solution, problem, outputs[0])

    def finish(self, solution: Solution) -> PointPredictor:
        return finished(solution)


def _check_entry(method: Method, settings: Settings) -> None:
    if not TargetHooks.of(method).takes_entry:
        raise InputError(
            f"The method {method.name} takes no {setting('entry')}, because it cannot allow for the rows "
            f"that were never seen. Give {setting('method', 'tobit')}."
        )
    if settings.side != "both":
        raise InputError(
            f"No bound can be calibrated with {setting('entry')}, because the held-out rows lack the low "
            f"targets. Leave out {setting('side')}, and ask for {setting('quantiles')} when you predict."
        )


def _with_goal(settings: Settings, method: Method) -> Settings:
    """The settings with the coverage of a one-sided bound, if one is asked for."""
    if settings.side == "both" and settings.coverage is None:
        return settings
    if settings.side == "both":
        own = f" For the likelihood's own intervals, give the {setting('coverage')} when you predict."
        raise InputError(
            f"The method {method.name} takes no {setting('coverage')} alone, because it calibrates only one "
            f"bound. Add {setting('side', 'lower')} or {setting('side', 'upper')}, or leave it out."
            f"{own if TargetHooks.of(method).has_likelihood else ''}"
        )
    if settings.boxes:
        raise InputError(
            f"A regression on boxes predicts each box's range, so it takes no {setting('side')}."
        )
    return replace(
        settings,
        coverage=checked_coverage(DEFAULT_COVERAGE if settings.coverage is None else settings.coverage),
    )
