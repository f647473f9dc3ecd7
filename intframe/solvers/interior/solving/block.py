"""Rows that share their pieces, and how they drop out of Newton's equations.

A row pays for a level `t` with `t >= piece` for each piece. Each inequality has a slack and a dual, and
acts in Newton's equations as a spring of stiffness `dual / slack` between its piece and `t`. Removing `t`
leaves one spring between each pair of pieces (the star-mesh transform). That form has no subtraction, so it
stays accurate when the stiffnesses are thirty orders of magnitude apart.

A square adds a spring from `t` to the constant 0, the *ground*. In a hard row `t` is the ground.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from intframe.contract import Array, Indices
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.layout import Reader
from intframe.solvers.interior.passes import gram
from intframe.solvers.interior.terms import Kind


@cache
def _pairs(kind: Kind, pieces: int) -> tuple[Indices, Indices, Array]:
    """The two ends of each spring, with the ground last, and the (springs, pieces) incidence matrix."""
    first, second = np.triu_indices(pieces + (kind is not Kind.LINEAR), 1)
    if kind is Kind.HARD:
        first, second = first[second == pieces], second[second == pieces]
    ends = np.eye(pieces + 1, pieces)
    return first, second, ends[first] - ends[second]


@dataclass(eq=False)
class Block:
    """n rows with the same finite pieces. The ground is not among the pieces.

    Attributes:
        columns: (columns, n) the rows' design, then their radii.
        offsets: (pieces, n).
        costs: (n,) the price of each row's level.
        account: as in `Term`.
    """

    kind: Kind
    reader: Reader
    columns: Array
    offsets: Array
    costs: Array
    account: int = 0

    def __post_init__(self) -> None:
        self.first, self.second, self.incidence = _pairs(self.kind, len(self.offsets))
        self.differences = self.reader.mix(self.incidence)

    def change(self, step: Array) -> Array:
        """(pieces, n) how the pieces move with the unknowns."""
        return self.reader.read(step) @ self.columns

    def add_gradient(self, duals: Array, gradient: Array) -> None:
        """Add the gradient of the pieces, weighted by (pieces, n) duals."""
        self.reader.add_gradient(duals @ self.columns.T, gradient)


class Springs:
    """A block's part in Newton's equations at one point.

    Attributes:
        paid: the cost of the rows' levels.
        misfit: (pieces, n) `piece + slack - level`, which is 0 at a feasible point.
        unpaid: (n,) for linear rows, the price of the level less the sum of the duals.
        shares: (pieces, n) for linear rows, each piece's share of the row's stiffness.
        give: (n,) for linear rows, how far a unit of force moves the level.
    """

    def __init__(self, block: Block, unknowns: Array, slacks: Array, duals: Array, price: float) -> None:
        self.block = block
        stiffness = duals / slacks
        self.misfit = block.change(unknowns) + block.offsets + slacks
        if block.kind is Kind.HARD:
            self.paid, self._mesh = 0.0, stiffness
            return
        if block.kind is Kind.SQUARED:
            stiffness = np.vstack([stiffness, 2 * block.costs])
        self.give = 1 / stiffness.sum(axis=0)
        self.shares = stiffness * self.give
        self._mesh = self.shares[block.first] * stiffness[block.second]
        if block.kind is Kind.SQUARED:
            levels = duals.sum(axis=0) / stiffness[-1]
            self.paid = float(block.costs @ levels**2)
        else:
            levels = (self.shares * self.misfit).sum(axis=0)
            self.paid = float(block.costs @ levels)
            self.unpaid = price * block.costs - duals.sum(axis=0)
        self.misfit -= levels

    def add_curvature(self, matrix: Arrow) -> None:
        """Add one weighted Gram matrix for each spring."""
        grams = np.array([gram(self.block.columns.T, weights) for weights in self._mesh])
        matrix.add(self.block.differences, grams)

    def forces(self, moves: Array) -> Array:
        """(pieces, n) how the duals answer when the pieces move."""
        incidence = self.block.incidence
        forces: Array = np.dot(incidence.T, self._mesh * np.dot(incidence, moves))
        return forces
