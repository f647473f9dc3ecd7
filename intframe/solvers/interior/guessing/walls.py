"""Newton steps that keep to the limits and the hard rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.guessing.soft_point import SoftPoint
from intframe.solvers.interior.passes import chunks
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term

_LOOKS = 6
"""The most passes over the hard rows for one step."""


@dataclass(frozen=True, eq=False)
class Step:
    """Newton's step for the Lagrangian.

    Attributes:
        prices: (accounts,) as in `Guess`.
        push: (head,) the hard rows' part of the Lagrangian's gradient.
        settled: whether the step keeps every constraint, to first order.
    """

    change: Array
    prices: Array
    push: Array
    settled: bool

    def slope(self, point: SoftPoint) -> float:
        """The Lagrangian's derivative along the step, at a point."""
        return float((self.prices @ point.gradients + self.push) @ self.change)


class Walls:
    """The few hard rows that have been in the way, as `normals @ head + offsets <= 0`.

    Attributes:
        pushes: as in `Guess`, after the latest step.
    """

    def __init__(self, statement: Statement, terms: Sequence[Term]) -> None:
        self._statement = statement
        self._hard = {number: term for number, term in enumerate(terms) if term.kind is Kind.HARD}
        self._curved = np.isin(np.arange(1, len(statement.constants)), [term.account for term in terms])
        self._normals, self._offsets = np.empty((0, statement.head)), np.empty(0)
        self._origins = np.empty((0, 2), np.intp)
        self.pushes: dict[tuple[int, int], float] = {}

    def step(self, cholesky: Cholesky, here: SoftPoint, prices: Array) -> Step:
        """The step from `here`. A price that is part of the Hessian may change only threefold."""
        lowest, highest = np.where(self._curved, [prices[1:] / 3, prices[1:] * 3], [[0.0], [np.inf]])
        for looks_left in range(_LOOKS, -1, -1):
            values = self._normals @ here.head + self._offsets
            normals = np.vstack([here.gradients[1:], self._normals])
            found = _multipliers(cholesky, here.gradients[0], normals, np.append(here.values[1:], values))
            wanted, pushes = found[: len(lowest)], found[len(lowest) :]
            prices = np.append(1.0, np.clip(wanted, lowest, highest))
            if not np.array_equal(prices[1:], wanted):
                pushes = _multipliers(cholesky, prices @ here.gradients, self._normals, values)
            push = pushes @ self._normals
            change = -cholesky.solve(prices @ here.gradients + push)
            if not looks_left or not self._add_broken(here.head + change, 0.3 * here.blur.usual):
                break
        self.pushes = {(term, row): p for (term, row), p in zip(self._origins, pushes, strict=True) if p > 0}
        near = values + self._normals @ change > -3 * here.blur.usual
        self._normals, self._offsets, self._origins = (
            self._normals[near],
            self._offsets[near],
            self._origins[near],
        )
        held = (wanted > highest) | ((wanted < lowest) & (lowest > 1e-3))
        return Step(change, prices, push, looks_left > 0 and not held.any())

    def _add_broken(self, head: Array, tolerance: float) -> bool:
        """Add the rows that `head` breaks most, and say whether there were any."""
        statement, known, most = self._statement, len(self._offsets), self._statement.rank // 2 + 8
        for number, term in self._hard.items():
            line, values = term.slopes[1] @ statement.coefficients(head), term.offsets[1].copy()
            for part in chunks(len(term), 4):
                values[part] += term.data(statement.problem, part)[0] @ line
            values[self._origins[self._origins[:, 0] == number, 1]] = 0
            own = np.flatnonzero(values > tolerance)
            if len(own) > most:
                own = own[np.argpartition(-values[own], most)[:most]]
            if len(own):
                rows = term.data(statement.problem, own)[0] @ statement.axes
                self._normals = np.vstack(
                    [self._normals, np.hstack([slope * rows for slope in term.slopes[1]])]
                )
                self._offsets = np.append(self._offsets, term.offsets[1][own])
                self._origins = np.vstack([self._origins, np.column_stack([np.full_like(own, number), own])])
        return len(self._offsets) > known


def _multipliers(cholesky: Cholesky, gradient: Array, normals: Array, values: Array) -> Array:
    """The multipliers of `values + normals @ step <= 0` in Newton's quadratic program, from its dual."""
    if not len(values):
        return values
    reduced = cholesky.forward(np.vstack([gradient, normals]).T)
    products = reduced.T @ reduced
    sizes = np.sqrt(products.diagonal()[1:]) + 1e-100
    factor = np.linalg.cholesky(products[1:, 1:] / np.outer(sizes, sizes) + 1e-9 * np.eye(len(sizes)))
    target = lapack.dtrtrs(factor, (values - products[1:, 0]) / sizes, lower=True)[0]
    try:
        multipliers: Array = nnls(factor.T, target, maxiter=30 * len(sizes))[0] / sizes
    except (RuntimeError, ValueError) as error:
        raise np.linalg.LinAlgError("The multipliers were not found.") from error
    return multipliers
