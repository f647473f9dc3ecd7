"""One term with its kinks blurred, so that it has a useful Hessian."""

from itertools import combinations

import numpy as np

from intframe.contract import Array, Indices
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.passes import Singles, chunks, gram
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term

_LEAST_BEND = 0.01
"""Rows that bend less than this stay out of the Hessian. A row on a kink bends by 1/4."""


class SoftTerm:
    """A term in which a row's largest piece gives way to `width * log(sum(exp(piece / width)))`.

    Attributes:
        value: the term's cost.
        on_design, on_radii: (pieces, 1 + d) and (pieces, d) its gradient in the term's lines.
    """

    def __init__(self, statement: Statement, term: Term, widths: Singles, lines: Array) -> None:
        self._statement, self.term, self._widths = statement, term, widths
        squared = term.kind is Kind.SQUARED
        self._shares = np.empty((len(lines), len(term)), np.float32)
        self._levels = np.empty(len(term) if squared else 0, np.float32)
        self.value = 0.0
        self.on_design, self.on_radii = np.split(np.zeros_like(lines), [len(statement.axes)], axis=1)
        for own in chunks(len(term), len(statement.axes)):
            design, radii = term.data(statement.problem, own)
            values, shares, costs = (
                term.values(lines, design, radii, own),
                self._shares[:, own],
                term.costs[own],
            )
            levels = values.max(axis=0)
            np.subtract(values, levels, out=shares)
            shares /= widths[own]
            np.exp(np.maximum(shares, -30, out=shares), out=shares)
            shares /= (totals := shares.sum(axis=0))
            levels += widths[own] * np.log(totals)
            self.value += costs @ (levels**2 if squared else levels)
            if squared:
                self._levels[own], costs = levels, 2 * costs * levels
            forces = np.multiply(shares, costs, out=values)
            self.on_design += forces @ design
            self.on_radii += forces @ radii

    def add_curvature(self, matrix: Arrow, price: float, signs: Array) -> float:
        """Add the Hessian, given the signs of each piece's slopes. Return the sum of the rows' curvatures."""
        term, total = self.term, 0.0
        for first, second in combinations(range(len(term.slopes)), 2):
            bends = self._shares[first] * self._shares[second]
            if term.kind is Kind.SQUARED:
                bends *= self._levels / self._widths
                bends += 0 if first else np.square(self._shares[second])
            if not len(own := np.flatnonzero(bends > _LEAST_BEND)):
                continue
            weights = (
                term.costs[own] * bends[own] * (2 if term.kind is Kind.SQUARED else price / self._widths[own])
            )
            total += weights.sum()
            if term.radius_scale:
                kink = self._jacobian(first, signs) - self._jacobian(second, signs)
                matrix.head += kink.T @ self._box_gram(own, weights) @ kink
            else:
                axes, mix = self._statement.axes, term.slopes[[first]] - term.slopes[second]
                moments = gram(self._statement.problem.design, weights, term.positions(own))
                matrix.add(self._statement.reader(mix), (axes.T @ moments @ axes)[None])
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
