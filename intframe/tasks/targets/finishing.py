"""What is learned after the solve: the likelihood, the standard errors and any calibrated bound."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from intframe.contract import ErrorModel, HeldOut, InputError, PluginError, TargetHooks, setting
from intframe.contract.likelihood import likelihood_covariance, needs_sandwich
from intframe.contract.notes import quietly
from intframe.fit.model import HeldOutPredictions, finite
from intframe.fit.task import Solution
from intframe.tasks.targets import one_sample_fit
from intframe.tasks.targets.conditional import censored_at_limits
from intframe.tasks.targets.estimates import KINDS, MOST_COVARIED, Estimates, blocks_of, free_parameters
from intframe.tasks.targets.predictor import OPEN_SCORE, Bound, PointPredictor


def finished(solution: Solution) -> PointPredictor:
    """The fitted predictor of a solve."""
    problem, result = solution.problem, solution.result
    if solution.tuning or solution.calibration or solution.linear.basis.learns:
        solution.rows.require_repeated("tuning, calibration or a learned basis")
    has_likelihood = result.error_model is not None
    rows = censored_at_limits(solution.rows, solution.linear.target) if has_likelihood else solution.rows
    counts = rows.censoring
    held = solution.calibration.rows.censoring if solution.calibration else {}
    predictor = PointPredictor(
        **vars(solution.linear),
        loss=TargetHooks.of(solution.scaling.restore_method(solution.method)).residual_loss(),
        censoring={kind: count + held.get(kind, 0) for kind, count in counts.items()},
        penalties=tuple(name for name in ("l1", "l2") if getattr(problem, name) and problem.names),
    )
    if result.error_model is not None:
        predictor = _with_likelihood(predictor, solution, result.error_model)
    if not (predictor.penalties or predictor.basis.learns):
        predictor = replace(predictor, estimates=_estimates(solution))
    return _with_bound(predictor, solution, solution.calibration) if solution.calibration else predictor


def _with_likelihood(predictor: PointPredictor, solution: Solution, errors: ErrorModel) -> PointPredictor:
    problem, scaling, rows = solution.problem, solution.scaling, solution.rows
    size = problem.design.shape[1]
    if np.shape(errors.log_scale) not in ((1,), (size,)) or not np.isfinite(errors.log_scale).all():
        raise PluginError(f"The error model needs 1 or {size} finite numbers in log_scale.")
    matrix, shift = scaling.unscaling(len(errors.log_scale), of_log_sigma=True)
    predictor = replace(predictor, error_model=replace(errors, log_scale=matrix @ errors.log_scale + shift))
    constant = one_sample_fit(solution.method, problem) if problem.names else solution.result
    if constant.error_model is not None:
        location = scaling.restore_outputs(constant.outputs, constant.coefficients)[0, 0]
        sigma = scaling.unit * np.exp(constant.error_model.log_scale[0])
        predictor = replace(predictor, one_sample=(float(location), float(sigma)))

    fitted = quietly(predictor.predict, rows, predictor.on_terms(solution.terms))
    weights = problem.shares * rows.units()  # Only the ratios of sampling weights matter.
    total = float(weights @ fitted.log_likelihood)
    found = {"log_likelihood": total}
    if not (predictor.penalties or predictor.basis.learns):  # Else the parameters cannot be counted.
        found["aic"] = 2 * free_parameters(problem, solution.result) - 2 * total
    if predictor.one_sample:
        found["constant_log_likelihood"] = float(weights @ fitted.constant_log_likelihood)
    details = {name: value for name, value in found.items() if finite(value) is not None}
    result = replace(predictor.result, details={**predictor.result.details, **details}, error_model=None)
    return replace(predictor, result=result)


def _estimates(solution: Solution) -> Estimates | None:
    covariance = TargetHooks.of(solution.method).covariance(solution.problem, solution.result)
    if covariance is None:
        return None
    size = sum(map(len, blocks_of(solution.result)))
    if np.shape(covariance) != (size, size):
        raise PluginError(f"The covariance has the shape {np.shape(covariance)}, not {(size, size)}.")
    robust = needs_sandwich(solution.problem)
    covariances = {KINDS["robust" if robust else "model"]: covariance}
    if solution.result.error_model and size <= MOST_COVARIED:
        other = KINDS["model" if robust else "robust"]
        covariances[other] = likelihood_covariance(solution.problem, solution.result, not robust)
    estimates = Estimates.with_errors(solution, covariances)
    return estimates if len(estimates.lines) <= MOST_COVARIED else replace(estimates, roots={})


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
