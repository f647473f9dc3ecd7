"""Collapse to a constant: telling it from a model, and finding its cause."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Method, Problem, Result, SolveError, setting
from intframe_plugins.interval_features.margins import class_scores

RADIUS_SCALES = (1.0, 0.75, 0.5, 0.25, 0.1, 0.0)
"""The values of `radius_scale` that are tried, largest first."""

_RESIDUE_SIZES = (np.inf, 1e-4, 1e-6, 1e-8)
"""Slopes under each of these sizes in turn are suspected of being residue."""

_NO_WORSE = 1e-8
"""A relative rise of the objective that is within the solvers' own tolerance."""

_TIE_BREAK = 1e-9
"""What a constant model adds to the likeliest class's score, where the hinge leaves the classes tied."""


def without_residue(method: Method, problem: Problem, result: Result, likeliest: int) -> Result:
    """The result with 0 for the small slopes that the objective does not need.

    A slope of 1e-10 that a solver leaves behind would decide between tied classes, and pose as a model.
    """
    found = result.coefficients.copy()
    if len(found) > 1:  # Only differences between classes count, except in the l1 penalty.
        free = slice(0, 1) if problem.l1 else slice(None)
        found[:, free] -= found[:, free].mean(axis=0)
    allowed = (result.objective + problem.penalty(found)) * (1 + _NO_WORSE)
    for size in _RESIDUE_SIZES:
        cleaned = found.copy()
        cleaned[:, 1:][np.abs(found[:, 1:]) < size] = 0.0
        if not cleaned[:, 1:].any():
            cleaned[:, 0] = _untied(problem, cleaned[:, 0], likeliest)
        elif np.array_equal(cleaned, found):
            break
        loss = method.objective(problem, replace(result, coefficients=cleaned))
        if loss is not None and loss + problem.penalty(cleaned) <= allowed:
            return replace(result, coefficients=cleaned, objective=loss)
    return replace(result, coefficients=found)


def _untied(problem: Problem, intercepts: Array, likeliest: int) -> Array:
    """A constant's intercepts, tilted towards the likeliest class if they are all but 0."""
    scores = class_scores(problem)
    tied = np.abs(intercepts).max() <= _RESIDUE_SIZES[1]
    return np.where(tied, _TIE_BREAK * (scores[likeliest] - scores.mean(axis=0)), intercepts)


def is_constant(problem: Problem, result: Result) -> bool:
    """Whether the centres of all the boxes get the same class."""
    predicted = (problem.design @ (class_scores(problem) @ result.coefficients).T).argmax(axis=1)
    return bool(predicted.min() == predicted.max())


def explain_collapse(
    problem: Problem, result: Result, radius_scale: float, refit: Callable[[Problem, float], Result]
) -> list[str]:
    """A warning if the result is a constant, with a remedy that `refit(problem, radius_scale)` confirms."""
    if not is_constant(problem, result):
        return []
    try:
        cause = _cause(problem, radius_scale, lambda *variant: not is_constant(problem, refit(*variant)))
    except SolveError:
        cause = "The search for the cause did not finish. Try a smaller radius_scale or a smaller penalty."
    return [f"The classifier collapsed to a constant: every training row gets the same class. {cause}"]


def _cause(problem: Problem, radius_scale: float, avoids: Callable[[Problem, float], bool]) -> str:
    variants = {"": problem}
    if problem.penalised:
        variants[" with no penalty"] = unpenalised = replace(problem, l1=0.0, l2=0.0)
        if avoids(unpenalised, radius_scale):
            return (
                f"The penalty is the cause: without it, radius_scale={radius_scale:g} does not collapse. "
                f"Lower {setting('l1')} or {setting('l2')}."
            )
    smaller = [scale for scale in RADIUS_SCALES if scale < radius_scale]
    for proviso, variant in variants.items():
        if smaller and avoids(variant, 0.0):
            scale = next(scale for scale in smaller if not scale or avoids(variant, scale))
            return (
                f"The boxes are too wide for this loss. Set radius_scale={scale:g}{proviso}, "
                "which avoids it, or set radius_scale to cv."
            )
    return (
        "No radius_scale avoids it: even on the centres of the boxes, this model finds no better rule. "
        "Try priors=equal, the squared-hinge loss or other features."
    )
