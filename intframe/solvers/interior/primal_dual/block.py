"""Rows that share their pieces, and how they drop out of Newton's equations.

A row pays for an epigraph variable `t`, with `piece_p + slack_p = t` for each piece. In Newton's equations
each inequality has the weight `w_p = dual_p / slack_p`. Eliminating `t` (a Schur complement) leaves

    sum over pairs p < q of  w_p w_q / sum(w) * (a_p - a_q)(a_p - a_q)'

where `a_p` is the gradient of a piece. This form has no subtraction, so it stays accurate when the weights
are thirty orders of magnitude apart. A row that pays for `cost * t^2` has one more piece, the constant 0,
with the weight `2 * cost`. In a hard row `t` is fixed at 0, so each piece pairs with that constant alone.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from intframe.contract import Array, Indices
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.layout import Columns, PieceMap
from intframe.solvers.interior.levels import LevelArrow
from intframe.solvers.interior.terms import Kind


@cache
def _pairs(kind: Kind, pieces: int) -> tuple[Indices, Indices, Array]:
    """The two pieces of each pair, with the constant 0 last, and the (pairs, pieces) incidence matrix."""
    first, second = np.triu_indices(pieces + (kind is not Kind.LINEAR), 1)
    if kind is Kind.HARD:
        first, second = first[second == pieces], second[second == pieces]
    ends = np.eye(pieces + 1, pieces)
    return first, second, ends[first] - ends[second]


@dataclass(eq=False)
class Block:
    """n rows with the same finite pieces. The constant 0 of a squared or hard row is not among them.

    Attributes
    ----------
    offsets : ndarray of shape (pieces, n)
    costs : ndarray of shape (n,)
        The cost of each row's `t`.
    function
        As in `Term`.
    """

    kind: Kind
    piece_map: PieceMap
    columns: Columns
    offsets: Array
    costs: Array
    function: int = 0

    def __post_init__(self) -> None:
        self.first, self.second, self.incidence = _pairs(self.kind, len(self.offsets))
        self.differences = self.piece_map.mix(self.incidence)

    def change(self, step: Array) -> Array:
        """(pieces, n) how the pieces move with the unknowns."""
        return self.columns.values(self.piece_map.read(step))

    def add_gradient(self, duals: Array, gradient: Array) -> None:
        """Add the gradient of the pieces, weighted by (pieces, n) duals."""
        self.piece_map.add_gradient(self.columns.sums(duals), gradient)


class Elimination:
    """A block's part in Newton's equations at one point, with each row's `t` eliminated.

    Attributes
    ----------
    value
        What the rows pay.
    residual : ndarray of shape (pieces, n)
        `piece + slack - t`, which is 0 at a feasible point.
    dual_residual : ndarray of shape (n,)
        For linear rows, the Lagrangian's derivative by `t`.
    shares : ndarray of shape (pieces, n)
        For linear rows, `w_p / sum(w)`.
    inverse_weight : ndarray of shape (n,)
        For linear rows, `1 / sum(w)`.
    """

    def __init__(self, block: Block, unknowns: Array, slacks: Array, duals: Array, multiplier: float) -> None:
        self.block = block
        weights = duals / slacks
        self.residual = block.change(unknowns) + block.offsets + slacks
        if block.kind is Kind.HARD:
            self.value, self._pair_weights = 0.0, weights
            return
        if block.kind is Kind.SQUARED:
            weights = np.vstack([weights, 2 * block.costs])
        self.inverse_weight = 1 / weights.sum(axis=0)
        self.shares = weights * self.inverse_weight
        self._pair_weights = self.shares[block.first] * weights[block.second]
        if block.kind is Kind.SQUARED:
            t = duals.sum(axis=0) / weights[-1]  # From 2 * cost * t = sum(duals).
            self.value = float(block.costs @ t**2)
        else:
            t = (self.shares * self.residual).sum(axis=0)  # Any t gives the same step. This one fits best.
            self.value = float(block.costs @ t)
            self.dual_residual = multiplier * block.costs - duals.sum(axis=0)
        self.residual -= t

    def add_curvature(self, matrix: Arrow | LevelArrow) -> None:
        """Add one weighted Gram matrix for each pair of pieces."""
        matrix.add_rows(self.block.differences, self.block.columns, self._pair_weights)

    def dual_change(self, moves: Array) -> Array:
        """(pieces, n) how the duals change when the pieces move."""
        incidence = self.block.incidence
        change: Array = np.dot(incidence.T, self._pair_weights * np.dot(incidence, moves))
        return change
