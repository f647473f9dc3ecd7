"""The best prediction that ignores the features, and whether a fit beats it."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, ErrorModel, Loss, Method, Problem, Result, Session, Task, row_losses
from intframe.contract.likelihood import row_counts
from intframe.contract.sampling import effective_rows
from intframe.fit.task import ENOUGH_GAIN, Constant, Solution
from intframe.solvers.session import open_session

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class ConstantPoint(Constant):
    """The same number for every row."""

    task = Task.INTERVAL_TARGETS
    takes_entry = True  # Every comparison fits it. Without a likelihood, it then gets no metric.

    def solve(self, problem: Problem, session: Session) -> Result:
        point = best_point(problem.lower, problem.upper, problem.weights)
        return self._result(problem, {"prediction": point})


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


def one_sample_fit(method: Method, problem: Problem) -> Result:
    """The method's own fit to the targets alone."""
    bare = replace(problem, design=problem.design[:, :1], names=(), constraints=None, amend=None, start=None)
    return method.solve(replace(bare, l1=0.0, l2=0.0), open_session())


def beats_constant(solution: Solution, problem: Problem, predictions: Array) -> bool:
    """Whether scaled predictions for the problem's rows clearly beat a constant: by likelihood, if any."""
    errors = solution.result.error_model
    if errors is None:
        # A fit to open ends may spread its predictions far wider than squared distance would.
        best = min(_spread(problem, shrink * predictions) for shrink in (1, 0.3))
        return best < ENOUGH_GAIN * _spread(problem, np.zeros(len(problem)))
    gain, scale_slopes = _gain(solution.method, problem, predictions, errors), len(errors.log_scale) - 1
    if solution.tuning is not None:
        return gain > scale_slopes  # only the locations are out of fold, so sigma's slopes pay as in AIC
    from scipy.special import chdtri

    # The likelihood-ratio test. The rows are a sample, so a weak effect may show only on them all.
    whole, needed = solution.problem, chdtri(max(len(problem.names) + scale_slopes, 1), _SIGNIFICANCE) / 2
    fitted = whole.design @ solution.result.coefficients[0]
    return bool(gain > needed or _gain(solution.method, whole, fitted, errors) > needed)


def _gain(method: Method, problem: Problem, locations: Array, errors: ErrorModel) -> float:
    """The log-likelihood beyond that of the method's fit to these targets alone."""

    def loss(locations: Array, errors: ErrorModel) -> float:
        return problem.mean(row_losses(problem, locations, errors, derivatives=False)[0])

    constant = one_sample_fit(method, problem)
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
