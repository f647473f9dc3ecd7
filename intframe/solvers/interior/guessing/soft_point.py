"""The whole statement with its kinks blurred, at one point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Arrow
from intframe.solvers.interior.guessing.blur import Blur
from intframe.solvers.interior.guessing.soft_term import SoftTerm
from intframe.solvers.interior.passes import gram
from intframe.solvers.interior.statement import Statement


@dataclass(frozen=True, eq=False)
class Corners:
    """A cost on the absolute values of the slopes of some mixes of outputs, rounded off at 0.

    Attributes:
        mixes: (mixes, outputs).
        signs: (mixes, d) the derivative of each rounded absolute value.
        stiffness: (mixes, d) its cost over its size.
    """

    account: int
    mixes: Array
    signs: Array
    stiffness: Array


class SoftPoint:
    """The accounts at one value of the head. Hard terms are left to `Walls`.

    Attributes:
        values, gradients: (accounts,) and (accounts, head).
        rounding: as in `Guess`.
    """

    def __init__(self, statement: Statement, blur: Blur, head: Array) -> None:
        self._statement, self.blur, self.head = statement, blur, head
        self.rounding = 0.5 * blur.usual / float(np.sqrt(statement.rank))
        self.coefficients, linear = statement.coefficients(head), statement.linear[:, : statement.head]
        self.values = statement.constants + linear @ head
        self.values[0] += statement.ridge @ np.square(head) / 2
        self.corners: list[Corners] = []
        self._parts: list[tuple[SoftTerm, Array]] = []
        gradients = np.zeros((len(linear), *self.coefficients.shape))
        if l1 := statement.problem.l1:
            self.values[0] += l1 * np.hypot(self.coefficients[:, 1:], self.rounding).sum()
            self._add_corners(0, np.eye(statement.outputs), l1, gradients)
        for term, widths in zip(blur.terms, blur.widths, strict=True):
            part, signs = (
                SoftTerm(statement, term, widths, term.lines(self.coefficients, self.rounding)),
                np.empty(0),
            )
            self.values[term.account] += part.value
            gradients[term.account] += term.slopes.T @ part.on_design
            if term.radius_scale:
                signs = self._add_corners(
                    term.account, term.slopes, term.radius_scale * part.on_radii, gradients
                )
            self._parts.append((part, signs))
        self.gradients = linear + (gradients @ statement.axes).reshape(linear.shape)
        self.gradients[0] += statement.ridge * head

    def _add_corners(self, account: int, mixes: Array, costs: Array | float, gradients: Array) -> Array:
        slopes = mixes @ self.coefficients[:, 1:]
        sizes = np.hypot(slopes, self.rounding)
        self.corners.append(corners := Corners(account, mixes, slopes / sizes, costs / sizes))
        gradients[account, :, 1:] += mixes.T @ (costs * corners.signs)
        return corners.signs

    def hessian(self, prices: Array, earlier: Sequence[Corners]) -> tuple[Arrow, float]:
        """The Lagrangian's Hessian, and the sum of the rows' curvatures.

        A slope whose sign has changed since the `earlier` corners gets more curvature, lest it swing back.
        """
        statement = self._statement
        matrix = statement.curvature()
        total = sum(
            part.add_curvature(matrix, prices[part.term.account], signs) for part, signs in self._parts
        )
        for now, before in zip(self.corners, earlier, strict=True):
            bends = prices[now.account] * now.stiffness * np.maximum(1 - now.signs * before.signs, 0)
            matrix.add(
                statement.reader(now.mixes), np.array([gram(statement.axes[1:], bend) for bend in bends])
            )
        return matrix, total
