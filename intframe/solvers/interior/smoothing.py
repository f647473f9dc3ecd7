"""The loss with its kinks smoothed, so that it has a useful Hessian. It serves only the warm start.

A row's *self-influence* is how far its own gradient moves its pieces: `cost * a' H^-1 a`, where `a` is the
normal of its kink and `H` the Hessian. Bandwidths of that size leave about one row inside them for each
unknown, which is the least smoothing at which Newton's method works. A *level* is a multiple of that size.
Rare categories and noisy regions have more influence, and so get more smoothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from intframe.contract import Array, Indices
from intframe.solvers.interior.chunks import Float32Array, chunks, gram, mean_squares, product
from intframe.solvers.interior.matrices import ArrowheadMatrix
from intframe.solvers.interior.standard_form import StandardForm
from intframe.solvers.interior.terms import Term, TermKind

_MIN_CURVATURE = 0.01
"""Rows whose `p * q` is less than this stay out of the Hessian. On a kink it is 1/4."""


def probe_count(form: StandardForm) -> int:
    """The number of random directions from which a variance is estimated. It grows with the rank."""
    return 8 + form.rank // 5


@dataclass(frozen=True, eq=False)
class Bandwidths:
    """For each term, (n,) a bandwidth for each of its rows."""

    terms: Sequence[Term]
    values: Sequence[Float32Array]

    @classmethod
    def constant(cls, terms: Sequence[Term], bandwidth: float) -> Self:
        """The same bandwidth for every row."""
        return cls(terms, [np.broadcast_to(np.float32(bandwidth), len(term)) for term in terms])

    @classmethod
    def of_variances(cls, form: StandardForm, terms: Sequence[Term], probes: Array) -> Self:
        """The mean square by which (probes, head) moves of the head shift each row's kinks."""
        moves, values = probes.reshape(len(probes), form.outputs, -1) @ form.axes.T, []
        for term in terms:
            kinks = np.resize(term.slopes[1:] - term.slopes[0], moves.shape[:2])
            lines = np.einsum("pk,pkc->pc", kinks, moves)
            values.append(mean_squares(form.problem.design, lines, term.rows) + np.float32(1e-12))
        return cls(terms, values)

    @cached_property
    def typical(self) -> float:
        """The geometric mean, over a few hundred rows of each term that has kinks."""
        some = [h[:: len(h) // 256 + 1] for t, h in zip(self.terms, self.values, strict=True) if t.kinked]
        return float(np.exp(np.log(np.concatenate(some)).mean()))

    def at_level(self, level: float) -> Self:
        """Bandwidths from these influences, capped: a wide one on a row with leverage biases all the others.

        A narrow one hides the row from the Hessian, and each step stops short at its kink. The level is
        high where steps are costly, so the cap rises with it.
        """
        typical = level * self.typical
        cap = (6 + level) * typical
        scaled = (np.maximum(np.sqrt(influence * (level * typical)), influence) for influence in self.values)
        return type(self)(self.terms, [np.minimum(values, cap, out=values) for values in scaled])


class SmoothedTerm:
    """A term in which a row's largest piece is replaced by `h * log(sum(exp(piece / h)))`, at bandwidth `h`.

    Attributes
    ----------
    value
        The term's cost.
    on_design, on_radii
        (pieces, 1 + d) and (pieces, d) its gradient in the term's lines.
    """

    def __init__(self, form: StandardForm, term: Term, bandwidths: Float32Array, lines: Array) -> None:
        self._form, self.term, self._bandwidths = form, term, bandwidths
        squared = term.kind is TermKind.SQUARED
        self._softmax = np.empty((len(lines), len(term)), np.float32)
        self._maxima = np.empty(len(term) if squared else 0, np.float32)
        self.value = 0.0
        self.on_design, self.on_radii = np.split(np.zeros_like(lines), [len(form.axes)], axis=1)
        for own in chunks(len(term), len(form.axes)):
            design, radii = term.data(form.problem, own)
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

    def add_curvature(self, matrix: ArrowheadMatrix, multiplier: float, signs: Array) -> float:
        """Add the Hessian, given the signs of each piece's slopes. Return the sum of the rows' curvatures."""
        term, total = self.term, 0.0
        # With softmax weights p and q, each pair of pieces a, b adds p q (a - b)(a - b)' / h.
        for first, second in combinations(range(len(term.slopes)), 2):
            curvatures = self._softmax[first] * self._softmax[second]
            if term.kind is TermKind.SQUARED:
                curvatures *= self._maxima / self._bandwidths
                curvatures += 0 if first else np.square(self._softmax[second])
            own = np.flatnonzero(curvatures > _MIN_CURVATURE)
            if not len(own):
                continue
            factors = 2 if term.kind is TermKind.SQUARED else multiplier / self._bandwidths[own]
            weights = term.costs[own] * curvatures[own] * factors
            total += weights.sum()
            if term.radius_scale:
                kink = self._jacobian(first, signs) - self._jacobian(second, signs)
                matrix.head += product(kink.T, product(self._box_gram(own, weights), kink))
            else:
                axes, mix = self._form.axes, term.slopes[[first]] - term.slopes[second]
                moments = gram(self._form.problem.design, weights, term.positions(own))
                matrix.add(self._form.piece_map(mix), product(axes.T, product(moments, axes))[None])
        return total

    def _box_gram(self, own: Indices, weights: Array) -> Array:
        problem = self._form.problem
        parts = chunks(len(own), problem.design.shape[1])
        return np.asarray(sum(gram(np.hstack(self.term.data(problem, own[p])), weights[p]) for p in parts))

    def _jacobian(self, piece: int, signs: Array) -> Array:
        """(columns, head) how a piece's line moves with the head."""
        axes = self._form.axes
        each = np.vstack([axes, self.term.radius_scale * signs[piece][:, None] * axes[1:]])
        jacobian: Array = self.term.slopes[piece][:, None] * each[:, None, :]
        return jacobian.reshape(len(each), -1)


class SmoothedLoss:
    """The functions at one value of the head. Constraint terms are left to `ActiveSet`.

    Attributes
    ----------
    values, gradients
        (functions,) and (functions, head).
    epsilon
        As in `WarmStart`.
    """

    def __init__(self, form: StandardForm, bandwidths: Bandwidths, head: Array) -> None:
        self._form, self.bandwidths, self.head = form, bandwidths, head
        self.epsilon = 0.5 * bandwidths.typical / float(np.sqrt(form.rank))
        self.coefficients, linear = form.coefficients(head), form.linear[:, : form.head]
        self.values = form.constants + linear @ head
        ridge = form.ridge_gradient(head)
        self.values[0] += ridge @ head / 2
        self._abs_terms: list[tuple[int, Array, Array, Array]] = []
        self._parts: list[tuple[SmoothedTerm, Array]] = []
        gradients = np.zeros((len(linear), *self.coefficients.shape))
        if len(form.l1_mixes):
            slopes = form.l1_mixes @ self.coefficients[:, 1:]
            self.values[0] += form.problem.l1 * np.hypot(slopes, self.epsilon).sum()
            self._add_abs(0, form.l1_mixes, form.problem.l1, gradients)
        for term, own in zip(bandwidths.terms, bandwidths.values, strict=True):
            part = SmoothedTerm(form, term, own, term.lines(self.coefficients, self.epsilon))
            signs = np.empty(0)
            self.values[term.function] += part.value
            gradients[term.function] += term.slopes.T @ part.on_design
            if term.radius_scale:
                costs = term.radius_scale * part.on_radii
                signs = self._add_abs(term.function, term.slopes, costs, gradients)
            self._parts.append((part, signs))
        self.gradients = linear + (gradients @ form.axes).reshape(linear.shape)
        self.gradients[0] += ridge

    def _add_abs(self, function: int, mixes: Array, costs: Array | float, gradients: Array) -> Array:
        """Add a cost on the smoothed absolute slopes of some mixes of outputs, and return their signs."""
        slopes = mixes @ self.coefficients[:, 1:]
        sizes = np.hypot(slopes, self.epsilon)
        signs: Array = slopes / sizes
        self._abs_terms.append((function, mixes, signs, costs / sizes))
        gradients[function, :, 1:] += mixes.T @ (costs * signs)
        return signs

    def hessian(self, duals: Array, earlier: Self) -> tuple[ArrowheadMatrix, float]:
        """The Lagrangian's Hessian, and the sum of the rows' curvatures.

        A slope whose sign has changed since the `earlier` point gets more curvature, to damp oscillation.
        """
        form = self._form
        matrix = form.curvature()
        assert isinstance(matrix, ArrowheadMatrix)  # Designs with sparse levels are not screened.
        total = sum(t.add_curvature(matrix, duals[t.term.function], signs) for t, signs in self._parts)
        for now, before in zip(self._abs_terms, earlier._abs_terms, strict=True):
            function, mixes, signs, weights = now
            # The second derivative of hypot(w, epsilon) is (1 - sign^2) / hypot(w, epsilon).
            curvatures = duals[function] * weights * np.maximum(1 - signs * before[2], 0)
            matrix.add_rows(form.piece_map(mixes), form.coordinates.slope_columns(), curvatures)
        return matrix, total
