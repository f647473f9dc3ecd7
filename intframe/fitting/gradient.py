"""The derivative of a method's own loss on interval targets, for boosting."""

from collections.abc import Callable

import numpy as np

from intframe.contract import Array, Largest, Method, Problem


def loss_gradient(method: Method, problem: Problem) -> Callable[[Array], Array]:
    """From (m,) scaled predictions to each row's derivative of the loss."""
    piecewise = method.piecewise(problem)

    def gradient(predictions: Array) -> Array:
        if (own := method.gradient(problem, predictions)) is not None:
            return own
        if piecewise is None:
            return 2 * (predictions - np.clip(predictions, problem.lower, problem.upper))
        return np.sum([_of_term(term, predictions) for term in piecewise.losses], axis=0)

    return gradient


def _of_term(term: Largest, predictions: Array) -> Array:
    rows = slice(None) if term.rows is None else term.rows
    slopes = np.array([piece.slopes[0] for piece in term.pieces])
    values = np.array([piece.slopes[0] * predictions[rows] + piece.offset for piece in term.pieces])
    outer = 2 * np.maximum(values.max(axis=0), 0) if term.squared else 1
    gradient = np.zeros_like(predictions)
    gradient[rows] = term.factor * outer * slopes[values.argmax(axis=0)]
    return gradient
