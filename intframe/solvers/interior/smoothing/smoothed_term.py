"""One term with its kinks smoothed, so that it has a useful Hessian."""

from itertools import combinations

import numpy as np

from intframe.contract import Array, Indices
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.chunked import Float32Array, chunks, gram, product
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term

_LEAST_CURVATURE = 0.01
"""Rows whose `p * q` is less than this stay out of the Hessian. On a kink it is 1/4."""


class SmoothedTerm:
    """A term in which a row's largest piece gives way to `h * log(sum(exp(piece / h)))`, at bandwidth `h`.

    Attributes
    ----------
    value
        The term's cost.
    on_design, on_radii
        (pieces, 1 + d) and (pieces, d) its gradient in the term's lines.
    """

    def __init__(self, statement: Statement, term: Term, bandwidths: Float32Array, lines: Array) -> None:
        self._statement, self.term, self._bandwidths = statement, term, bandwidths
        squared = term.kind is Kind.SQUARED
        self._softmax = np.empty((len(lines), len(term)), np.float32)
        self._maxima = np.empty(len(term) if squared else 0, np.float32)
        self.value = 0.0
        self.on_design, self.on_radii = np.split(np.zeros_like(lines), [len(statement.axes)], axis=1)
        for own in chunks(len(term), len(statement.axes)):
            design, radii = term.data(statement.problem, own)
            values = term.values(lines, design, radii, own)
            softmax, costs = self._softmax[:, own], term.costs[own]
            maxima = values.max(axis=0)
            np.subtract(values, maxima, out=softmax)
            softmax /= bandwidths[own]
            np.exp(np.maximum(softmax, -30, out=softmax), out=softmax)
            totals = softmax.sum(axis=0)
            softmax /= totals
            maxima += bandwidths[own] * np.log(totals)
            self.value += costs @ (maxima**2 if squared else maxima)
            if squared:
                self._maxima[own], costs = maxima, 2 * costs * maxima
            derivatives = np.multiply(softmax, costs, out=values)
            self.on_design += derivatives @ design
            self.on_radii += derivatives @ radii

    def add_curvature(self, matrix: Arrow, multiplier: float, signs: Array) -> float:
        """Add the Hessian, given the signs of each piece's slopes. Return the sum of the rows' curvatures."""
        term, total = self.term, 0.0
        # With softmax weights p and q, each pair of pieces a, b adds p q (a - b)(a - b)' / h.
        for first, second in combinations(range(len(term.slopes)), 2):
            curvatures = self._softmax[first] * self._softmax[second]
            if term.kind is Kind.SQUARED:
                curvatures *= self._maxima / self._bandwidths
                curvatures += 0 if first else np.square(self._softmax[second])
            own = np.flatnonzero(curvatures > _LEAST_CURVATURE)
            if not len(own):
                continue
            factors = 2 if term.kind is Kind.SQUARED else multiplier / self._bandwidths[own]
            weights = term.costs[own] * curvatures[own] * factors
            total += weights.sum()
            if term.radius_scale:
                kink = self._jacobian(first, signs) - self._jacobian(second, signs)
                matrix.head += product(kink.T, product(self._box_gram(own, weights), kink))
            else:
                axes, mix = self._statement.axes, term.slopes[[first]] - term.slopes[second]
                moments = gram(self._statement.problem.design, weights, term.positions(own))
                matrix.add(self._statement.piece_map(mix), product(axes.T, product(moments, axes))[None])
        return total

    def _box_gram(self, own: Indices, weights: Array) -> Array:
        problem = self._statement.problem
        parts = chunks(len(own), problem.design.shape[1])
        return np.asarray(sum(gram(np.hstack(self.term.data(problem, own[p])), weights[p]) for p in parts))

    def _jacobian(self, piece: int, signs: Array) -> Array:
        """(columns, head) how a piece's line moves with the head."""
        axes = self._statement.axes
        each = np.vstack([axes, self.term.radius_scale * signs[piece][:, None] * axes[1:]])
        jacobian: Array = self.term.slopes[piece][:, None] * each[:, None, :]
        return jacobian.reshape(len(each), -1)
