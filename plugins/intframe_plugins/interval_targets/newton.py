"""Newton's method for the normal likelihood of intervals.

The unknowns are `coefficients / sigma` and `1 / sigma`, in which the negative log-likelihood is convex
(Olsen, 1978). A point holds the first, then the second. The penalty is on the point's slopes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from intframe.contract import Array, Problem
from intframe_plugins.interval_targets.normal import Likelihood, likelihood

_ITERATIONS = 200
_GAIN = 1e-11
"""A step that promises less than this ends the search."""
_MOVE = 1e-2
"""A last step that still moves a prediction by this many sigmas is on its way to infinity."""
_LEAST_SIGMA = 1e-10
_GREATEST_SIGMA = 1e4
"""As a multiple of the first guess."""
_FLAT = 1e-13
"""Curvature below this share of the largest is rounding, as between collinear columns."""


class Ending(Enum):
    """Why the search ended."""

    CONVERGED = auto()
    SEPARATED = auto()
    """The likelihood goes on rising as sigma falls to 0 or a coefficient grows."""
    NO_SCALE = auto()
    """The likelihood does not fall as sigma grows."""
    UNFINISHED = auto()


@dataclass(frozen=True, eq=False)
class Estimate:
    """(1 + d,) coefficients and the noise's standard deviation, in the problem's units."""

    coefficients: Array
    sigma: float
    ending: Ending


def maximise_likelihood(problem: Problem, in_time: Callable[[], bool] = lambda: True) -> Estimate:
    """The penalised maximum-likelihood estimate, with a guess for sigma where the data gives none."""
    guess = max(float(np.sqrt(problem.mean(np.square(np.clip(0.0, problem.lower, problem.upper))))), 1.0)
    if _has_scale(problem):
        estimate = _search(problem, guess, in_time, hold_sigma=False)
        if estimate.ending is not Ending.NO_SCALE:
            return estimate
    return Estimate(_search(problem, guess, in_time, hold_sigma=True).coefficients, guess, Ending.NO_SCALE)


def _has_scale(problem: Problem) -> bool:
    """Rows that are all open, at limits that the unpenalised coefficients can follow, are only a probit."""
    closed_below, closed_above = np.isfinite(problem.lower), np.isfinite(problem.upper)
    if (closed_below & closed_above).any():
        return True
    limited = closed_below | closed_above
    limits = np.where(closed_below, problem.lower, problem.upper)[limited]
    design = problem.design[limited, : 1 if problem.penalised else None]
    return bool(np.abs(limits - design @ np.linalg.lstsq(design, limits)[0]).max(initial=0.0) > 1e-9)


def _search(problem: Problem, guess: float, in_time: Callable[[], bool], hold_sigma: bool) -> Estimate:
    point = np.append(np.zeros(problem.design.shape[1]), 1 / guess)
    value, rows = _evaluate(problem, point)
    ending = Ending.UNFINISHED
    for _ in range(_ITERATIONS):
        step, gain = _step(problem, point, rows, hold_sigma)
        if abs(gain) < _GAIN:
            growth = step[-1] / point[-1]
            unheld = slice(1 if problem.penalised else len(point) - 1)
            moves = problem.design[:, unheld] @ (step - growth * point)[unheld]
            move = np.abs(moves).max(initial=abs(growth))
            ending = Ending.CONVERGED if move < _MOVE else Ending.SEPARATED
            point = point + step if ending is Ending.CONVERGED else point
            break
        longest = min(1.0, -0.9 * point[-1] / step[-1]) if step[-1] < 0 else 1.0
        for length in longest * 0.5 ** np.arange(30):
            trial_value, rows = _evaluate(problem, point + length * step)
            if trial_value <= value - 1e-4 * length * gain:
                point, value = point + length * step, trial_value
                break
        else:
            break
        if not _LEAST_SIGMA < 1 / point[-1] < _GREATEST_SIGMA * guess:
            ending = Ending.SEPARATED if 1 / point[-1] < guess else Ending.NO_SCALE
            break
        if not in_time():
            break
    return Estimate(point[:-1] / point[-1], float(1 / point[-1]), ending)


def _evaluate(problem: Problem, point: Array) -> tuple[float, Likelihood]:
    rows = likelihood(problem.lower, problem.upper, problem.design @ point[:-1] / point[-1], 1 / point[-1])
    return problem.mean(rows.loss) + problem.penalty(point[None, :-1]), rows


def _step(problem: Problem, point: Array, rows: Likelihood, hold_sigma: bool) -> tuple[Array, float]:
    """Newton's step, and the fall in the objective that its slope promises."""
    # Derivatives are along `axes`: each coefficient, then the point itself, which changes only sigma.
    # These stay far from parallel when sigma is small, which the plain axes do not.
    axes = np.column_stack([np.eye(len(point), len(point) - 1), point])
    first, second, third, fourth = rows.moments
    design, shares = problem.design, problem.shares
    gradient = np.append(-(shares * first) @ design, shares @ second)
    hessian = np.empty_like(axes)
    hessian[:-1, :-1] = (design.T * (shares * (first**2 - second))) @ design
    hessian[-1, :-1] = hessian[:-1, -1] = (shares * (third - first * second)) @ design
    hessian[-1, -1] = shares @ (second**2 - fourth)

    slopes, to_slopes = point[1:-1], axes[1:-1]
    gradient += problem.l2 * slopes @ to_slopes
    hessian += problem.l2 * to_slopes.T @ to_slopes
    free = slice(-1 if hold_sigma else None)
    axes, gradient = axes[:, free], gradient[free]
    curvatures, directions = np.linalg.eigh(hessian[free, free])
    flat = _FLAT * max(curvatures[-1], _FLAT)
    if problem.l1 and len(slopes):
        whitening = directions / np.sqrt(np.maximum(curvatures, 1e3 * flat))
        whitened = _with_l1(gradient @ whitening, axes[1:-1] @ whitening, slopes, problem.l1)
    else:
        whitening = directions[:, curvatures > flat] / np.sqrt(curvatures[curvatures > flat])
        whitened = -gradient @ whitening
    step = axes @ whitening @ whitened
    saved = problem.l1 * (np.abs(slopes).sum() - np.abs(slopes + step[1:-1]).sum())
    step[1:-1] = np.where(np.abs(slopes + step[1:-1]) < 1e-12, -slopes, step[1:-1])
    return step, float(saved - gradient @ whitening @ whitened)


def _with_l1(gradient: Array, to_slopes: Array, slopes: Array, l1: float) -> Array:
    """The s that minimises `gradient.s + |s|^2 / 2 + l1 |slopes + to_slopes s|_1`, through its dual."""
    from scipy.optimize import lsq_linear

    to_zero = -np.linalg.lstsq(to_slopes, slopes)[0]
    dual = lsq_linear(to_slopes.T, -gradient - to_zero, (-l1, l1), "bvls", 1e-14, max_iter=20 * len(slopes))
    step = -gradient - to_slopes.T @ dual.x
    zero = dual.active_mask == 0  # put exactly on 0, which the dual only implies
    exact: Array = step - np.linalg.lstsq(to_slopes[zero], (slopes + to_slopes @ step)[zero])[0]
    return exact
