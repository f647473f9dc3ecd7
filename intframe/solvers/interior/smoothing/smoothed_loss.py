"""The whole statement with its kinks smoothed, at one point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.chunked import gram
from intframe.solvers.interior.smoothing.bandwidths import Bandwidths
from intframe.solvers.interior.smoothing.smoothed_term import SmoothedTerm
from intframe.solvers.interior.statement import Statement


@dataclass(frozen=True, eq=False)
class SmoothedAbs:
    """A cost on the absolute slopes of some mixes of outputs, each smoothed to `hypot(slope, epsilon)`.

    Attributes
    ----------
    mixes : ndarray of shape (mixes, outputs)
    signs : ndarray of shape (mixes, d)
        The derivative of each smoothed absolute value.
    weights : ndarray of shape (mixes, d)
        Its cost over its size.
    """

    function: int
    mixes: Array
    signs: Array
    weights: Array


class SmoothedLoss:
    """The functions at one value of the head. Hard terms are left to `ActiveSet`.

    Attributes
    ----------
    values, gradients
        (functions,) and (functions, head).
    epsilon
        As in `WarmStart`.
    """

    def __init__(self, statement: Statement, bandwidths: Bandwidths, head: Array) -> None:
        self._statement, self.bandwidths, self.head = statement, bandwidths, head
        self.epsilon = 0.5 * bandwidths.typical / float(np.sqrt(statement.rank))
        self.coefficients, linear = statement.coefficients(head), statement.linear[:, : statement.head]
        self.values = statement.constants + linear @ head
        ridge = statement.ridge_gradient(head)
        self.values[0] += ridge @ head / 2
        self.abs_terms: list[SmoothedAbs] = []
        self._parts: list[tuple[SmoothedTerm, Array]] = []
        gradients = np.zeros((len(linear), *self.coefficients.shape))
        if len(statement.l1_mixes):
            slopes = statement.l1_mixes @ self.coefficients[:, 1:]
            self.values[0] += statement.problem.l1 * np.hypot(slopes, self.epsilon).sum()
            self._add_abs(0, statement.l1_mixes, statement.problem.l1, gradients)
        for term, own in zip(bandwidths.terms, bandwidths.values, strict=True):
            part = SmoothedTerm(statement, term, own, term.lines(self.coefficients, self.epsilon))
            signs = np.empty(0)
            self.values[term.function] += part.value
            gradients[term.function] += term.slopes.T @ part.on_design
            if term.radius_scale:
                costs = term.radius_scale * part.on_radii
                signs = self._add_abs(term.function, term.slopes, costs, gradients)
            self._parts.append((part, signs))
        self.gradients = linear + (gradients @ statement.axes).reshape(linear.shape)
        self.gradients[0] += ridge

    def _add_abs(self, function: int, mixes: Array, costs: Array | float, gradients: Array) -> Array:
        slopes = mixes @ self.coefficients[:, 1:]
        sizes = np.hypot(slopes, self.epsilon)
        signs: Array = slopes / sizes
        self.abs_terms.append(SmoothedAbs(function, mixes, signs, costs / sizes))
        gradients[function, :, 1:] += mixes.T @ (costs * signs)
        return signs

    def hessian(self, duals: Array, earlier: Sequence[SmoothedAbs]) -> tuple[Arrow, float]:
        """The Lagrangian's Hessian, and the sum of the rows' curvatures.

        A slope whose sign has changed since the `earlier` point gets more curvature, lest it swing back.
        """
        statement = self._statement
        matrix = statement.curvature()
        assert isinstance(matrix, Arrow)  # Designs with sparse levels are not screened.
        total = sum(
            part.add_curvature(matrix, duals[part.term.function], signs) for part, signs in self._parts
        )
        for now, before in zip(self.abs_terms, earlier, strict=True):
            # The second derivative of hypot(w, epsilon) is (1 - sign^2) / hypot(w, epsilon).
            curvatures = duals[now.function] * now.weights * np.maximum(1 - now.signs * before.signs, 0)
            grams = np.array([gram(statement.axes[1:], each) for each in curvatures])
            matrix.add(statement.piece_map(now.mixes), grams)
        return matrix, total
