"""By how much each class leads a row's own class, at the point of the row's box where it leads most."""

import numpy as np

from intframe.contract import Array, InputError, Problem

MAX_CLASSES, MAX_GAPS = 50, 20_000
"""The joint loss has a variable for each pair of classes and each feature: the gap between their slopes."""


def check_size(problem: Problem) -> None:
    """Refuse more classes than the joint loss can be solved for."""
    classes = len(problem.classes)
    if classes > MAX_CLASSES or classes * (classes - 1) // 2 * len(problem.names) > MAX_GAPS:
        raise InputError(
            f"{classes:,} classes with {len(problem.names):,} features are past the classifier's limit of "
            f"{MAX_CLASSES} classes, or {MAX_GAPS:,} pairs of classes times features. Merge rare classes, "
            "use fewer features, or check that the target is a column of labels."
        )


def output_names(problem: Problem) -> tuple[str, ...]:
    """One output for two classes, positive for the second; otherwise one for each class, from 1."""
    classes = len(problem.classes)
    return ("score",) if classes == 2 else tuple(f"score_{k + 1}" for k in range(classes))


def class_scores(problem: Problem) -> Array:
    """(classes, outputs) each class's score in terms of the outputs. The first of two classes scores 0."""
    classes = len(problem.classes)
    return np.eye(classes)[:, -len(output_names(problem)) :]


def worst_leads(problem: Problem, coefficients: Array, radius_scale: float) -> Array:
    """(m, classes) the most by which each class outscores the row's own in its box; 0 for the own class."""
    by_class = class_scores(problem) @ coefficients
    leads = np.empty((len(problem), len(by_class)))
    for own in range(len(by_class)):
        rows, difference = problem.labels == own, by_class - by_class[own]
        reach = radius_scale * np.abs(difference[:, 1:])
        leads[rows] = problem.design[rows] @ difference.T + problem.radii[rows] @ reach.T
    return leads
