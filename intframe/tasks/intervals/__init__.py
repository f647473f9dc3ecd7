"""Prediction intervals, under a width budget or with a coverage: what the pipeline asks of this task.

Wider intervals always cover more, so candidates are compared at equal width or at equal coverage.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, Method, Problem, Result, Session, Takes, Task, constant_interval
from intframe.contract.basis import Basis
from intframe.contract.errors import InputError, setting
from intframe.contract.sampling import blurred_quantile, weighted_quantile
from intframe.fit.calibration import NEEDS_CALIBRATION, checked_coverage
from intframe.fit.candidate import Prepared
from intframe.fit.model import HeldOutPredictions
from intframe.fit.scaling import TargetScale
from intframe.fit.task import ENOUGH_GAIN, Constant, LearningTask, Solution, refuse_open_ends
from intframe.settings import DEFAULT_COVERAGE, Settings, as_levels
from intframe.tasks.intervals import band, finishing
from intframe.tasks.intervals.predictor import BandPredictor
from intframe.tasks.intervals.targets import fitted_targets, folded, one_end, ridge

_NOT_ONE_SIDED = {
    "budget": "one bound has no width. Give a coverage instead",
    "tails": "one bound has only one tail",
    "constraints": "they bind a centre and a width, and one bound alone has neither. Fit both edges with the "
    "constraints, and take the bound from the model's quantiles when you predict",
}

_SKEWED = 0.2
_KNEE = 1.5
"""A transform turns straight at this multiple of the mean of the five largest targets."""
_GRADES = 10
"""A target with no more whole values than this, none of them 0, is a rating and not a count."""
_BANDWIDTH = 0.02
"""The smoothing of the 0/1 loss, as a share of the budget. Without it, single rows would decide."""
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
    outputs = ("centre", "width")
    marks_gaps = True

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        """The settings with a budget or with coverages, unless some do not go with that goal."""
        budget, coverage = settings.budget, settings.coverage
        band.check_budget(budget, coverage)
        # Options may give a method a goal of its own, such as a limit on its loss.
        reason = method.refusal(Takes.COVERAGE) and method.refusal(Takes.BUDGET)
        if reason:
            if budget is not None or coverage is not None:
                goal = setting("coverage" if budget is None else "budget")
                raise InputError(f"The method {method.name} takes no {goal}, because {reason}. Leave it out.")
        elif budget is None:
            coverage = DEFAULT_COVERAGE if coverage is None else coverage
            coverage = checked_coverage(coverage, settings.calibrate)
        elif settings.log_target:
            raise InputError(
                "A budget is a mean width in the target's own units, which a fit on logarithms cannot keep. "
                f"Leave out {setting('log_target')}, or fit with a {setting('coverage')} and give the "
                f"{setting('budget')} when you predict."
            )

        changed = settings.demands()
        if coverage is None or not settings.calibrate:
            if len(as_levels(coverage)) > 1:
                raise InputError(
                    "One fit gives one band, and it is calibration that makes nested bands of it. Leave out "
                    f"{setting('calibrate', False)}, or make one fit for each coverage."
                )
            for name in sorted({"calibrate_by", "calibration", "tails"}.intersection(changed)):
                raise InputError(f"{setting(name)} {NEEDS_CALIBRATION}.")
        for name, reason in _NOT_ONE_SIDED.items():
            if settings.side != "both" and name in changed:
                side = setting("side", settings.side)
                raise InputError(f"{side} does not go with {setting(name)}: {reason}.")
        if settings.around is not None and settings.estimator is not None:
            raise InputError("Give around or estimator, not both: each is the prediction to surround.")
        least = 0.0 if settings.integer and settings.min is None else settings.min
        return replace(settings, coverage=coverage, min=least)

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

    def loss(self, problem: Problem, outputs: Array) -> float:
        """The misses at the problem's budget, or the mean width at its coverage, of out-of-fold outputs."""
        needed, half = problem.reach(outputs[0]), _clip_widths(outputs[1], problem) / 2
        spent = problem.mean(half)
        if spent <= 1e-9:
            return problem.mean(needed) if problem.budget is not None else np.inf
        if problem.budget is not None:
            excess = needed - half * problem.budget / 2 / spent
            return problem.mean(0.5 + 0.5 * np.tanh(excess / (2 * _BANDWIDTH * max(problem.budget, 1e-9))))

        # One quantile is noisy, so the stretch is the mean of several around the level.
        half, coverage = np.maximum(half, band.FLOOR * spent), problem.coverage or DEFAULT_COVERAGE
        levels = coverage + min(coverage, 1 - coverage) / 3 * np.linspace(-1, 1, 7)
        stretch = np.mean([weighted_quantile(needed / half, problem.weights, level) for level in levels])
        return float(2 * stretch * problem.mean(half))

    def target_scales(self, rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
        """With what the targets show of their range. If they are skewed, a root and a logarithm too."""
        if rows.lower.min() >= 0 and rows.lower.any():
            ends = np.unique([rows.lower, rows.upper])
            counts = (ends == np.round(ends)).all() and (ends[0] == 0 or len(ends) > _GRADES)
            # Rounding could leave out the user's own prediction.
            free = settings.integer is None and settings.constraints is None and not len(rows.around)
            target = replace(target, nonnegative=target.min is None, counts=bool(counts and free))
        low, median, high = (weighted_quantile(rows.lower, rows.weights, q) for q in (0.05, 0.5, 0.95))
        skewed = np.isfinite(high - low) and high + low - 2 * median > (_SKEWED + 1e-6) * (high - low)
        # A budget and the user's own predictions are in the target's units, which a transform would not keep.
        if not skewed or settings.budget is not None or len(rows.around):
            return [target]
        # The transform is straight within the shift of 0, so a target of both signs needs a wider one.
        apart = rows.lower != 0
        share = 0.25 if (rows.lower < 0).any() else 0.05
        shift = blurred_quantile(np.abs(rows.lower[apart]), rows.weights[apart], share)
        knee = _KNEE * blurred_quantile(np.abs(rows.lower), rows.weights, 1.0)
        return [target, *(replace(target, power=power, shift=shift, knee=knee) for power in (0.5, 0.0))]

    def rough_error(self, problem: Problem, rows: Dataset, target: TargetScale) -> float:
        """A ridge regression's mean absolute leave-one-out error, in the target's own units.

        Under a transform it is divided by the geometric mean slope, as in Box and Cox's likelihood.
        """
        middle = (problem.lower + problem.upper) / 2
        errors = np.abs(ridge(replace(problem, lower=middle, upper=middle))[1])
        errors = np.minimum(errors, 10 * np.quantile(errors, 0.9))  # so that one wild row decides nothing
        slopes = target.slope(np.where(np.isfinite(rows.lower), rows.lower, rows.upper))
        log_slope = rows.mean(np.log(slopes))
        return float(problem.unit * problem.mean(errors) * np.exp(-log_slope))

    def score(self, tuned: Prepared, unseen: HeldOutPredictions, settings: Settings) -> float:
        """The interval score in the target's own units, once the widths are stretched to the coverage."""
        if not settings.levels:
            return self.loss(tuned.problem.take(tuned.trial.positions), tuned.trial.outputs)
        target, unit = tuned.candidate.target, tuned.scaling.unit
        side, coverage = settings.side, max(settings.levels)
        rows = one_end(target.closed(unseen.rows), side)
        centre = unseen.outputs[0] + (target.forward(rows.around) if len(rows.around) else 0)
        half = np.maximum(unseen.outputs[1], 0) / 2
        half = np.maximum(half, band.FLOOR * np.median(half) or unit)
        signs = np.array({"both": [[-1], [1]], "lower": [[-1]], "upper": [[1]]}[side])
        ends = np.where(signs < 0, rows.lower, rows.upper)
        scores = (signs * (target.forward(ends) - centre) / half).max(axis=0)
        edges = target.restore(centre + signs * weighted_quantile(scores, rows.weights, coverage) * half)
        # The sum of each edge's pinball loss at its share of misses is proportional to the interval score.
        beyond, tail = signs * (ends - edges), (1 - coverage) / len(signs)
        losses = (np.maximum(beyond, 0) - tail * beyond).sum(axis=0)
        return rows.mean(losses)

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        if len(solution.rows.around) or solution.settings.side != "both":
            return True  # The problem is that of residuals, which a constant may well describe.
        share = problem.mean(problem.covered(outputs[0], outputs[1]))
        constant_width = constant_interval(replace(problem, budget=None, coverage=share))[1]
        spent = problem.mean(_clip_widths(outputs[1], problem))
        # On a few grades, a constant gets both its ends for free, which a band that moves cannot.
        if spent >= ENOUGH_GAIN * constant_width and len(problem) > 5 * _FEW_GRADES:
            grades = np.unique(problem.lower)
            constant_width += np.diff(grades).min() if 1 < len(grades) <= _FEW_GRADES else 0
        return spent == 0 or spent < ENOUGH_GAIN * constant_width

    def finish(self, solution: Solution) -> BandPredictor:
        return finishing.finished(solution)


def _clip_widths(widths: Array, problem: Problem) -> Array:
    """Held-out widths from 0 to 20 times their ninth decile, so that one wild cell decides nothing."""
    return np.clip(widths, 0, 20 * max(weighted_quantile(widths, problem.weights, 0.9), 0) or np.inf)
