"""The derivative of a method's own loss on interval targets, for boosting."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Gradient, Largest, Mask, Method, Problem, TargetHooks


def loss_gradient(method: Method, problem: Problem, rows: Mask) -> Gradient:
    """From scaled predictions for these rows to each one's derivative of the loss.

    A squared loss is divided by its curvature, so that a full step is Newton's and cannot overshoot.
    """
    problem = replace(problem, design=problem.design[:, :1], names=(), l1=0.0, l2=0.0, start=None).take(rows)
    piecewise = method.piecewise(problem)
    losses = () if piecewise is None else piecewise.losses
    curvature = sum(_curvature(term) for term in losses) or 1.0

    def gradient(predictions: Array) -> Array:
        own = TargetHooks.of(method).gradient(problem, predictions)
        if own is not None:
            return own
        if not losses:
            return predictions - np.clip(predictions, problem.lower, problem.upper)
        return np.asarray(np.sum([_derivative(term, predictions) for term in losses], axis=0) / curvature)

    return gradient


def _curvature(term: Largest) -> float:
    return 2 * term.factor * max(piece.slopes[0] ** 2 for piece in term.pieces) if term.squared else 0.0


def _derivative(term: Largest, predictions: Array) -> Array:
    rows = slice(None) if term.rows is None else term.rows
    slopes = np.array([piece.slopes[0] for piece in term.pieces])
    values = np.array([piece.slopes[0] * predictions[rows] + piece.offset for piece in term.pieces])
    outer = 2 * np.maximum(values.max(axis=0), 0) if term.squared else 1
    gradient = np.zeros_like(predictions)
    gradient[rows] = term.factor * outer * slopes[values.argmax(axis=0)]
    return gradient
