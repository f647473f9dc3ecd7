"""The margin of a row's own class over each other class, at the point of the row's box where it is least.

On the box with centre c and radius r, ``min w.x = w.c - r.|w|``. So a row of class y has over class k

    margin_k = (w_y - w_k).c + b_y - b_k - r.|w_y - w_k|
"""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array, InputError, Problem, add_linear, dot, pyo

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
    return np.eye(len(problem.classes))[:, -len(output_names(problem)) :]


def worst_margins(problem: Problem, coefficients: Array, radius_scale: float) -> Array:
    """(m, classes) each row's least margin over each class; 0 over its own."""
    by_class = class_scores(problem) @ coefficients
    margins = np.empty((len(problem), len(by_class)))
    for own in range(len(by_class)):
        rows, difference = problem.labels == own, by_class[own] - by_class
        gaps = radius_scale * np.abs(difference[:, 1:])
        margins[rows] = problem.design[rows] @ difference.T - problem.radii[rows] @ gaps.T
    return margins


def add_margins(model: pyo.ConcreteModel, problem: Problem, radius_scale: float) -> None:
    """Add the outputs, the set `rivals` of (row, other class), and the expression `margin` on it."""
    names, classes, labels = output_names(problem), range(len(problem.classes)), problem.labels.tolist()
    scores: list[Any] = [add_linear(model, problem, name) for name in names]
    slopes: list[Any] = [model.component(f"{name}_slope") for name in names]
    if len(names) == 1:  # The first of two classes scores 0.
        scores.insert(0, dict.fromkeys(model.rows, 0))
        slopes.insert(0, dict.fromkeys(model.features, 0))

    model.pairs = pyo.Set(initialize=list(combinations(classes, 2)), dimen=2)
    model.rivals = pyo.Set(initialize=[(i, k) for i in model.rows for k in classes if k != labels[i]])
    model.slope_gap = pyo.Var(model.pairs, model.features, within=pyo.NonNegativeReals)

    # slope_gap >= |w_k - w_other| is enough, since a larger gap only lowers a margin.
    @model.Constraint(model.pairs, model.features, [-1, 1])
    def gap_between_slopes(model: pyo.ConcreteModel, k: int, other: int, feature: str, sign: int) -> Any:
        return model.slope_gap[k, other, feature] >= sign * (slopes[other][feature] - slopes[k][feature])

    @model.Expression(model.rivals)
    def margin(model: pyo.ConcreteModel, i: int, k: int) -> Any:
        gaps = [model.slope_gap[*sorted((k, labels[i])), feature] for feature in model.features]
        return scores[labels[i]][i] - scores[k][i] - dot(radius_scale * problem.radii[i], gaps)
