"""The margin of a row's own class over each other class, at the point of the row's box where it is least.

On the box with centre c and radius r, ``min w.x = w.c - r.|w|``. So a row of class y has over class k

    margin_k = (w_y - w_k).c + b_y - b_k - r.|w_y - w_k|

`boxes` is a problem as the loss sees it: its radii are already scaled, and its weights hold the priors.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from intframe.contract import Array, Problem, add_linear, dot, new_model, pyo


def output_names(problem: Problem) -> tuple[str, ...]:
    """One output for two classes, positive for the second; otherwise one for each class, from 1."""
    classes = len(problem.classes)
    return ("score",) if classes == 2 else tuple(f"score_{k + 1}" for k in range(classes))


def class_scores(problem: Problem) -> Array:
    """(classes, outputs) each class's score in terms of the outputs. The first of two classes scores 0."""
    return np.eye(len(problem.classes))[:, -len(output_names(problem)) :]


def best_constant(boxes: Problem) -> Array:
    """(outputs,) the intercepts by which the heaviest class beats each other one by 1, or of two by 1/2."""
    scores = class_scores(boxes)
    return np.asarray(scores[np.bincount(boxes.labels, boxes.shares).argmax()] - scores.mean(axis=0))


def worst_margins(boxes: Problem, coefficients: Array) -> Array:
    """(m, classes) each row's least margin over each class; 0 over its own."""
    by_class = class_scores(boxes) @ coefficients
    margins = np.empty((len(boxes), len(by_class)))
    for own in range(len(by_class)):
        rows, difference = boxes.labels == own, by_class[own] - by_class
        margins[rows] = boxes.design[rows] @ difference.T - boxes.radii[rows] @ np.abs(difference[:, 1:]).T
    return margins


def margin_model(boxes: Problem) -> pyo.ConcreteModel:
    """A model with the outputs, the set `rivals` of (row, other class), and the expression `margin` on it."""
    model, names = new_model(boxes), output_names(boxes)
    classes, labels = range(len(boxes.classes)), boxes.labels.tolist()
    scores: list[Any] = [add_linear(model, boxes, name) for name in names]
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
        return scores[labels[i]][i] - scores[k][i] - dot(boxes.radii[i], gaps)

    return model
