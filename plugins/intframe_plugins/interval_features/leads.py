"""By how much each class leads a row's own class, at the point of the row's box where it leads most."""

import numpy as np

from intframe.contract import Array, Problem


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
