"""Collapse to a constant: telling it from a model."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Indices, Method, Problem, Result
from intframe_plugins.interval_features.margins import class_scores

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


def predicted_classes(problem: Problem, result: Result) -> Indices:
    """(m,) the class at the centre of each box."""
    return np.asarray((problem.design @ (class_scores(problem) @ result.coefficients).T).argmax(axis=1))
