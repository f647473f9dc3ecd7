"""Newton steps that keep the constraints: sequential quadratic programming on an active set of hard rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.chunked import chunks
from intframe.solvers.interior.side_constraints import solve_dual
from intframe.solvers.interior.smoothing.smoothed_loss import SmoothedLoss
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Kind, Term

_PASSES = 6
"""The most passes over the hard rows for one step."""


@dataclass(frozen=True, eq=False)
class Step:
    """Newton's step for the Lagrangian.

    Attributes
    ----------
    duals : ndarray of shape (functions,)
        As in `WarmStart`.
    row_gradient : ndarray of shape (head,)
        The hard rows' part of the Lagrangian's gradient.
    settled
        Whether the step keeps every constraint, to first order.
    """

    change: Array
    duals: Array
    row_gradient: Array
    settled: bool

    def slope(self, point: SmoothedLoss) -> float:
        """The Lagrangian's derivative along the step, at a point."""
        return float((self.duals @ point.gradients + self.row_gradient) @ self.change)


class ActiveSet:
    """The few hard rows that have been in the way, as `normals @ head + offsets <= 0`.

    Attributes
    ----------
    row_duals
        As in `WarmStart`, after the latest step.
    """

    def __init__(self, statement: Statement, terms: Sequence[Term]) -> None:
        self._statement = statement
        self._hard = {number: term for number, term in enumerate(terms) if term.kind is Kind.HARD}
        self._curved = np.isin(np.arange(1, len(statement.constants)), [term.function for term in terms])
        self._normals, self._offsets = np.empty((0, statement.head)), np.empty(0)
        self._origins = np.empty((0, 2), np.intp)
        self.row_duals: dict[tuple[int, int], float] = {}

    def step(self, cholesky: Cholesky, here: SmoothedLoss, duals: Array) -> Step:
        """The step from `here`. A multiplier that is part of the Hessian may change only threefold."""
        lowest, highest = np.where(self._curved, [duals[1:] / 3, duals[1:] * 3], [[0.0], [np.inf]])
        equations = self._statement.side.equations
        lowest[len(lowest) - equations :] = -np.inf
        for passes_left in range(_PASSES, -1, -1):
            values = self._normals @ here.head + self._offsets
            normals = np.vstack([self._normals, here.gradients[1:]])
            excess = np.append(values, here.values[1:])
            found = _multipliers(cholesky, here.gradients[0], normals, excess, equations)
            row_duals, wanted = found[: len(values)], found[len(values) :]
            duals = np.append(1.0, np.clip(wanted, lowest, highest))
            if not np.array_equal(duals[1:], wanted):
                row_duals = _multipliers(cholesky, duals @ here.gradients, self._normals, values)
            row_gradient = row_duals @ self._normals
            change = -cholesky.solve(duals @ here.gradients + row_gradient)
            tolerance = 0.3 * here.bandwidths.typical
            if np.any(values + self._normals @ change > tolerance):  # The set would grow to all the rows.
                raise np.linalg.LinAlgError("No step keeps the constraints.")
            if not passes_left or not self._add_broken(here.head + change, tolerance):
                break
        self.row_duals = {(t, row): u for (t, row), u in zip(self._origins, row_duals, strict=True) if u > 0}
        near = values + self._normals @ change > -3 * here.bandwidths.typical
        self._normals, self._offsets = self._normals[near], self._offsets[near]
        self._origins = self._origins[near]
        held = (wanted > highest) | ((wanted < lowest) & (lowest > 1e-3))
        return Step(change, duals, row_gradient, passes_left > 0 and not held.any())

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
                self._normals = np.vstack([self._normals, np.kron(term.slopes[1], rows)])
                self._offsets = np.append(self._offsets, term.offsets[1][own])
                self._origins = np.vstack([self._origins, np.column_stack([np.full_like(own, number), own])])
        return len(self._offsets) > known


def _multipliers(
    cholesky: Cholesky, gradient: Array, normals: Array, values: Array, equations: int = 0
) -> Array:
    """The multipliers of `values + normals @ step <= 0` in Newton's quadratic program."""
    # With the Hessian L L', the program in x = L' step has the identity in its place.
    reduced = cholesky.half_solve(np.vstack([gradient, normals]).T)
    return solve_dual(reduced[:, 0], reduced[:, 1:], values, equations)
