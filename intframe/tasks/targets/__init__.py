"""Regression on interval-valued targets, or on interval-valued features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from intframe.contract import Array, Basis, Dataset, Loss, Problem, Result, Task, effective_rows, target_scale
from intframe.contract.calibrator import HeldOut
from intframe.contract.distributions import Distribution, ErrorModel
from intframe.contract.errors import InputError, PluginError, quietly, setting
from intframe.contract.likelihood import likelihood_covariance, row_counts, row_losses, usual_kind
from intframe.contract.method import Method, Session, Takes, TargetHooks
from intframe.fit.calibration import checked_coverage
from intframe.fit.candidate import Prepared
from intframe.fit.model import HeldOutPredictions, finite
from intframe.fit.scaling import TargetScale
from intframe.fit.task import ENOUGH_GAIN, Constant, LearningTask, Solution, refuse_open_ends
from intframe.settings import DEFAULT_COVERAGE, Settings
from intframe.solvers.session import open_session
from intframe.tasks.boxes import require_linear
from intframe.tasks.targets.conditional import Conditional, censored_at_limits
from intframe.tasks.targets.estimates import KINDS, MOST_COVARIED, Estimates, blocks_of, free_parameters
from intframe.tasks.targets.predictor import OPEN_SCORE, Bound, PointPredictor

__all__ = ["IntervalTargets", "PointPredictor", "best_point"]

_JACKKNIFE_UNITS = 100
"""With this many rows or groups for each estimate, the jackknife adds only about 1% to the sandwich."""


@dataclass(frozen=True)
class ConstantPoint(Constant):
    """The same number for every row."""

    task = Task.INTERVAL_TARGETS
    takes_entry = True  # Every comparison fits it. Without a likelihood, it then gets no metric.

    def solve(self, problem: Problem, session: Session) -> Result:
        point = best_point(problem.lower, problem.upper, problem.weights)
        return self._result(problem, {"prediction": point})


class IntervalTargets(LearningTask):
    """One number for each row, learned from brackets, detection limits or censored times."""

    kind = Task.INTERVAL_TARGETS
    default_method = "tobit"
    model_method = "minimin"
    compared = ("minimin", "minimax", "tobit")
    judged_by = ("log_likelihood", "interval_mse")
    constant = ConstantPoint()
    predictor_type = PointPredictor
    outputs = ("prediction",)
    takes_entry = True
    boxes_method = "minimax"

    def checked(self, settings: Settings, method: Method, bases: Iterable[type[Basis]]) -> Settings:
        reason = settings.boxes and method.refusal(Takes.BOXES)
        if reason:
            raise InputError(
                f"The method {method.name} takes no interval features, because {reason}. "
                f"Give {setting('method', self.boxes_method)}, or leave out {setting('boxes')}."
            )
        if settings.boxes:
            require_linear(bases, "A regression on boxes")
        # A learned basis has no table of errors to keep, and may have hundreds of terms.
        tunable = settings.l2 is None and method.refusal(Takes.L2) is None
        if tunable and TargetHooks.of(method).has_likelihood and any(basis.learns for basis in bases):
            settings = replace(settings, l2="cv")
        has_goal = settings.side != "both" or settings.coverage is not None
        return _with_goal(settings, method) if has_goal else settings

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

    def score(self, tuned: Prepared, unseen: HeldOutPredictions, settings: Settings) -> float:
        """One over the geometric mean of the held-out likelihoods, which is comparable between scales.

        It is taken at the best sigma. The errors are logistic, so that one far row does not decide it.
        """
        rows, target = unseen.rows, tuned.candidate.target
        unit = np.full(len(rows), target_scale(target.fitted(rows))[1])

        def loss(log_sigma: float) -> float:
            own = Conditional(Distribution("logistic"), unseen.outputs[0], unit * np.exp(log_sigma), target)
            return -rows.mean(own.log_likelihood(rows))

        least = scipy.optimize.minimize_scalar(loss, bounds=(-20, 10), options={"xatol": 1e-3}).fun
        return float(np.exp(least))

    def beats_constant(self, solution: Solution, problem: Problem, outputs: Array) -> bool:
        errors = solution.result.error_model
        if errors is None:
            # A fit to open ends may spread its predictions far wider than squared distance would.
            best = min(_spread(problem, shrink * outputs[0]) for shrink in (1, 0.3))
            return best < ENOUGH_GAIN * _spread(problem, 0 * outputs[0])
        gain, scale_slopes = _gain(solution.method, problem, outputs[0], errors), len(errors.log_scale) - 1
        if solution.tuning is not None:
            return gain > scale_slopes  # Only the locations are out of fold, so sigma's slopes pay as in AIC.
        # The likelihood-ratio test at 5%. The rows are a sample, so a weak effect may show only on them all.
        needed = scipy.special.chdtri(max(len(problem.names) + scale_slopes, 1), 0.05) / 2
        whole = solution.problem
        fitted = whole.design @ solution.result.coefficients[0]
        return bool(gain > needed or _gain(solution.method, whole, fitted, errors) > needed)

    def finish(self, solution: Solution) -> PointPredictor:
        problem, errors, rows = solution.problem, solution.result.error_model, solution.rows
        if solution.tuning or solution.unseen or solution.linear.basis.learns:
            rows.require_repeated("tuning, calibration or a learned basis")
        counts = (censored_at_limits(rows, solution.linear.target) if errors else rows).censoring
        held = solution.unseen.rows.censoring if solution.unseen else {}
        predictor = PointPredictor(
            **vars(solution.linear),
            loss=TargetHooks.of(solution.scaling.restore_method(solution.method)).residual_loss(),
            censoring={kind: count + held.get(kind, 0) for kind, count in counts.items()},
            penalties=tuple(name for name in ("l1", "l2") if getattr(problem, name) and problem.names),
        )
        if errors:
            predictor = _with_likelihood(predictor, solution, errors)
        if not (predictor.penalties or predictor.basis.learns):
            predictor = replace(predictor, estimates=_estimates(solution))
        return _with_bound(predictor, solution, solution.unseen) if solution.unseen else predictor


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
    """The settings with the coverage of a one-sided bound."""
    if settings.side == "both":
        own = f" For the likelihood's own intervals, give the {setting('coverage')} when you predict."
        raise InputError(
            f"The method {method.name} takes no {setting('coverage')} alone, because it calibrates only one "
            f"bound. Add {setting('side', 'lower')} or {setting('side', 'upper')}, or leave it out."
            f"{own if TargetHooks.of(method).has_likelihood else ''}"
        )
    if settings.boxes:
        raise InputError(f"A regression on boxes predicts their ranges, so it takes no {setting('side')}.")
    coverage = DEFAULT_COVERAGE if settings.coverage is None else settings.coverage
    return replace(settings, coverage=checked_coverage(coverage))


def best_point(lower: Array, upper: Array, weights: Array) -> float:
    """The number with the least mean squared distance to the intervals; the middle one, if several."""
    ends = np.concatenate([lower, upper])
    ends = ends[np.isfinite(ends)]
    if not len(ends):
        return 0.0
    low, high = float(ends.min()), float(ends.max())
    if lower.max() <= upper.min():
        return (max(float(lower.max()), low) + min(float(upper.min()), high)) / 2

    def derivative(point: float) -> float:
        return float(weights @ (point - np.clip(point, lower, upper)))

    return float(scipy.optimize.brentq(derivative, low, high, xtol=1e-13 * (high - low), maxiter=500))


def _one_sample_fit(method: Method, problem: Problem) -> Result:
    """The method's own fit to the targets alone."""
    bare = replace(problem, design=problem.design[:, :1], names=(), constraints=None, amend=None, start=None)
    return method.solve(replace(bare, l1=0.0, l2=0.0), open_session())


def _gain(method: Method, problem: Problem, locations: Array, errors: ErrorModel) -> float:
    """The log-likelihood beyond that of the method's fit to these targets alone."""

    def loss(locations: Array, errors: ErrorModel) -> float:
        return problem.mean(row_losses(problem, locations, errors, derivatives=False)[0])

    constant = _one_sample_fit(method, problem)
    baseline = loss(np.full(len(problem), constant.coefficients[0, 0]), constant.error_model or errors)
    rows = effective_rows(problem.weights) * float(row_counts(problem).mean())
    return rows * (baseline - loss(locations, errors))


def _spread(problem: Problem, predictions: Array) -> float:
    """The mean squared error after the best shift, so that a deliberate bias does not count against a fit."""
    lower, upper = problem.lower - predictions, problem.upper - predictions
    if np.isfinite(lower).all() and np.isfinite(upper).all():
        lower = upper = (lower + upper) / 2
    shift = best_point(lower, upper, problem.weights)
    return problem.mean(Loss("squared").least(lower - shift, upper - shift))


def _with_likelihood(predictor: PointPredictor, solution: Solution, errors: ErrorModel) -> PointPredictor:
    problem, scaling, rows = solution.problem, solution.scaling, solution.rows
    size = problem.design.shape[1]
    if np.shape(errors.log_scale) not in ((1,), (size,)) or not np.isfinite(errors.log_scale).all():
        raise PluginError(f"The error model needs 1 or {size} finite numbers in log_scale.")
    matrix, shift = scaling.unscaling(len(errors.log_scale), of_log_sigma=True)
    predictor = replace(predictor, error_model=replace(errors, log_scale=matrix @ errors.log_scale + shift))
    constant = _one_sample_fit(solution.method, problem) if problem.names else solution.result
    if constant.error_model is not None:
        location = scaling.restore_outputs(constant.outputs, constant.coefficients)[0, 0]
        sigma = scaling.unit * np.exp(constant.error_model.log_scale[0])
        predictor = replace(predictor, one_sample=(float(location), float(sigma)))

    fitted = quietly(predictor.predict, rows, predictor.on_terms(solution.terms))
    weights = problem.shares * rows.units()  # Only the ratios of sampling weights matter.
    found = {"log_likelihood": float(weights @ fitted.log_likelihood)}
    if not (predictor.penalties or predictor.basis.learns):  # Else the parameters cannot be counted.
        found["aic"] = 2 * free_parameters(problem, solution.result) - 2 * found["log_likelihood"]
    if predictor.one_sample:
        found["constant_log_likelihood"] = float(weights @ fitted.constant_log_likelihood)
    details = {name: value for name, value in found.items() if finite(value) is not None}
    result = replace(predictor.result, details={**predictor.result.details, **details}, error_model=None)
    return replace(predictor, result=result)


def _estimates(solution: Solution) -> Estimates | None:
    problem, result, size = solution.problem, solution.result, sum(map(len, blocks_of(solution.result)))
    covariance = TargetHooks.of(solution.method).covariance(problem, result)
    if covariance is None:
        return None
    if np.shape(covariance) != (size, size):
        raise PluginError(f"The covariance has the shape {np.shape(covariance)}, not {(size, size)}.")
    covariances = {usual_kind(problem): covariance}
    if result.error_model and size <= MOST_COVARIED:
        few = (len(np.unique(problem.groups)) or solution.rows.units()) < _JACKKNIFE_UNITS * size
        for kind in [*KINDS.values(), "jackknife"] if few else KINDS.values():
            if kind not in covariances:
                covariances[kind] = likelihood_covariance(problem, result, kind)
    return Estimates.with_errors(solution, covariances)


def _with_bound(predictor: PointPredictor, solution: Solution, unseen: HeldOutPredictions) -> PointPredictor:
    """A bound needs only one end of each row. A censored end falls short, which only adds cover."""
    settings, target = solution.settings, predictor.target
    rows, levels, side = target.fitted(target.closed(unseen.rows)), sorted(settings.levels), settings.side
    bands = predictor.bands(predictor.outputs(unseen.rows))
    ends = rows.lower if side == "lower" else rows.upper
    finite_ends = np.clip(ends, -OPEN_SCORE * bands.below, OPEN_SCORE * bands.above)
    goals = tuple((level, side) for level in levels)
    held = HeldOut(bands, finite_ends, finite_ends, rows.weights, goals, rows.groups)
    calibrator, held = solution.split.plan.fit(held, levels[-1])
    if np.max(calibrator.quantile(bands, levels[-1], side)) >= OPEN_SCORE / 2:
        other = "upper" if side == "lower" else "lower"
        raise InputError(
            f"No {side} bound can be shown to cover {levels[-1]:g}, because the {side} end is open on "
            f"{np.isinf(ends).sum()} of the {len(ends)} calibration rows. Give {setting('side', other)}, or "
            f"a lower {setting('coverage')}."
        )
    coverage = settings.levels if isinstance(settings.coverage, Sequence) else levels[0]
    bound = Bound(side, coverage, len(rows), calibrator.guarantee(held, levels[-1]))
    return replace(predictor, calibrator=calibrator, bound=bound)
