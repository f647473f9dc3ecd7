"""A warm start, from Newton's method on the smoothed loss. Only the speed depends on it, never the answer.

It runs on ever larger samples of the rows, and the bandwidths shrink as the steps do (continuation). Each
step keeps the constraints, by sequential quadratic programming on an active set.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunks import chunks, mean_squares, record_progress
from intframe.solvers.interior.matrices import Cholesky
from intframe.solvers.interior.smoothing import Bandwidths, SmoothedLoss, probe_count
from intframe.solvers.interior.standard_form import StandardForm, solve_dual
from intframe.solvers.interior.start import WarmStart
from intframe.solvers.interior.terms import Term, TermKind

_SAMPLE_GROWTH = 8
_COLD_BANDWIDTH, _WARM_BANDWIDTH = 0.5, 0.1

_MAX_STEPS = 40
_BANDWIDTH_SHRINKAGE = 3.0
_MIN_BANDWIDTH = 1e-6
_DAMPING = 0.03
"""The curvature added in every direction, as a share of what one row on its kink would give."""

# A step's *move* is the mean square shift of the rows near a kink, in bandwidths.
_LONGEST_MOVE = 15.0
_SHORT_MOVE = 1.5
_LAST_MOVE = 0.6

_MAX_PASSES = 6
"""The most passes over the constraint rows for one step."""


def smoothed_optimum(form: StandardForm) -> WarmStart:
    """The smoothed loss's optimum, from the problem's `start` if it has one. It may raise `LinAlgError`."""
    generator, start = np.random.default_rng(0), form.start
    head = np.zeros(form.head) if start is None else form.unknowns(start, 0.0)[: form.head]
    descent = SmoothedNewton(form, head, generator)
    samples = _samples(form, generator) if start is None else [(len(form.problem), form.terms)]
    for number, (rows, terms) in enumerate(samples):
        costs = [term for term in terms if term.kind is not TermKind.CONSTRAINT]
        active_set, rows_each = ActiveSet(form, terms), rows / form.head
        # With more rows a step costs more, and leaving more of them to the interior point is cheaper.
        level = max(1.0, rows_each**0.75 / 30)
        if number:
            bandwidths = descent.influences(costs, rows).at_level(max(level, 0.4 * rows_each**0.5))
        else:
            first = _COLD_BANDWIDTH if start is None else _WARM_BANDWIDTH
            violation = form.side.violation(form.coefficients(head))
            bandwidths = Bandwidths.constant(costs, first * max(1.0, violation))
        bandwidths, influences = descent.run(bandwidths, active_set, rows, level)

    # The smoothing's noise averages out over the rows near a kink: error = sqrt(influence * bandwidth).
    triples = zip(costs, influences.values, bandwidths.values, strict=True)
    errors = {term: np.sqrt(influence * np.maximum(influence, h)) for term, influence, h in triples}
    # A constraint row has the same error as that row has in a loss.
    shared = next((errors[term] for term in costs if term.kinked and term.rows is None), None)
    in_order = [
        errors.get(term, np.full(len(term), bandwidths.typical, np.float32) if shared is None else shared)
        for term in form.terms
    ]
    coefficients = form.coefficients(descent.head)
    return WarmStart(coefficients, in_order, descent.epsilon, descent.duals, active_set.row_duals)


def _samples(form: StandardForm, generator: np.random.Generator) -> Iterator[tuple[int, Sequence[Term]]]:
    """Nested samples of the terms with their sizes, ending with all rows.

    Heavy rows are likelier to be drawn, and so are rows with leverage, such as those of rare categories.
    """
    everything, terms = len(form.problem), form.terms
    sizes, least = [everything], 25 * form.head + 1000
    while sizes[0] > 2.5 * least:
        sizes.insert(0, max(least, sizes[0] // _SAMPLE_GROWTH))
    if len(sizes) > 1:
        # The axes are orthonormal, so a row's length along random mixes of them measures its leverage.
        lines = generator.standard_normal((probe_count(form), form.rank)) @ form.axes.T
        leverage = mean_squares(form.problem.design, lines)
        leverage += leverage.mean()
        draws = generator.random(everything, dtype=np.float32)
        for size in sizes[:-1]:
            counts = [max(len(term) * size // everything, 10 * form.rank) for term in terms]
            yield size, [term.sample(n, leverage, draws) for term, n in zip(terms, counts, strict=True)]
        del leverage, draws
    yield everything, terms


class SmoothedNewton:
    """Newton's method on the smoothed loss, first on samples of the rows and then on all of them.

    Attributes
    ----------
    head, duals
        The point, as in `StandardForm` and `WarmStart`.
    epsilon
        As in `WarmStart`.
    """

    _cholesky: Cholesky

    def __init__(self, form: StandardForm, head: Array, generator: np.random.Generator) -> None:
        self._form, self._generator = form, generator
        self.head, self.duals, self.epsilon = head, np.ones(len(form.constants)), 0.0

    def influences(self, terms: Sequence[Term], rows: int) -> Bandwidths:
        """The rows' self-influences by the latest Hessian, in a sample of so many rows."""
        # With H = L L' and z standard normal, the mean of (a' L'^-1 z)^2 is a' H^-1 a.
        normals = self._generator.standard_normal((self._form.head, probe_count(self._form)))
        probes = self._cholesky.half_solve(normals, transposed=True)
        return Bandwidths.of_variances(self._form, terms, probes.T * np.sqrt(self._row_cost(rows)))

    def run(
        self, bandwidths: Bandwidths, active_set: ActiveSet, rows: int, level: float
    ) -> tuple[Bandwidths, Bandwidths]:
        """Go on until the bandwidths are at `level` and steps are short. Return them and the influences."""
        form = self._form
        last_move = _LAST_MOVE if rows == len(form.problem) else _SHORT_MOVE
        here = SmoothedLoss(form, bandwidths, self.head)
        earlier, longest, sharp = here, _LONGEST_MOVE, False
        for _ in range(_MAX_STEPS):
            record_progress(f"finding a start on {rows:,} rows", here.coefficients)
            bandwidth, self.epsilon = bandwidths.typical, here.epsilon
            (matrix, curvature), earlier = here.hessian(self.duals, earlier), here
            least_curvature = self._row_cost(rows) * form.head / bandwidth
            self._cholesky = matrix.factorise(form.shift(_DAMPING * least_curvature))
            step = active_set.step(self._cholesky, here, self.duals)
            self.duals, move = step.duals, step.decrement / (curvature + least_curvature / 2) / bandwidth**2
            if not np.isfinite(move):
                raise np.linalg.LinAlgError("The step is not finite.")

            # Influences cost a pass, so a rough count of the rows near a kink says first if they are needed.
            sharp = sharp or curvature < 2 * level * least_curvature
            if step.settled and move <= (last_move if sharp else _SHORT_MOVE):
                self.head, influences = here.head + step.change, self.influences(bandwidths.terms, rows)
                sharp = bandwidth < max(1.6 * level * influences.typical, _MIN_BANDWIDTH)
                if sharp and move <= last_move:
                    return bandwidths, influences
                if not sharp:
                    narrower = bandwidth / influences.typical / _BANDWIDTH_SHRINKAGE
                    bandwidths = influences.at_level(max(level, narrower))
                    here = SmoothedLoss(form, bandwidths, self.head)
                    continue
            first_length = 1.0 if form.squared else np.sqrt(longest / max(move, longest))
            here, length = self._search(here, step, first_length)
            if not length:
                break
            self.head, longest = here.head, 4 * longest if length == first_length else _LONGEST_MOVE
        return bandwidths, self.influences(bandwidths.terms, rows)

    def _row_cost(self, rows: int) -> float:
        """The cost of a typical row, in a sample of so many rows."""
        terms = [term for term in self._form.terms if term.kinked]
        typical = max(self.duals[t.function] * t.costs[:: len(t) // 256 + 1].mean() for t in terms)
        return float(typical * len(self._form.problem) / rows)

    def _search(self, here: SmoothedLoss, step: SqpStep, length: float) -> tuple[SmoothedLoss, float]:
        """A point along the step where the Lagrangian has fallen by enough, and the length to it, or 0."""
        for _ in range(8):
            trial = SmoothedLoss(self._form, here.bandwidths, here.head + length * step.change)
            rise = step.duals @ (trial.values - here.values) + length * step.row_gradient @ step.change
            if rise <= -0.1 * length * step.decrement:
                return trial, length
            length *= 0.4
        return here, 0.0


@dataclass(frozen=True, eq=False)
class SqpStep:
    """Newton's step for the Lagrangian.

    Attributes
    ----------
    duals : ndarray of shape (functions,)
        As in `WarmStart`.
    row_gradient : ndarray of shape (head,)
        The constraint rows' part of the Lagrangian's gradient.
    decrement
        The rate at which the Lagrangian falls along the step.
    settled
        Whether the step keeps every constraint, to first order.
    """

    change: Array
    duals: Array
    row_gradient: Array
    decrement: float
    settled: bool


class ActiveSet:
    """The few constraint rows that a step has broken, as `normals @ head + offsets <= 0`.

    Attributes
    ----------
    row_duals
        As in `WarmStart`, after the latest step.
    """

    def __init__(self, form: StandardForm, terms: Sequence[Term]) -> None:
        self._form = form
        self._row_constraints = {
            number: term for number, term in enumerate(terms) if term.kind is TermKind.CONSTRAINT
        }
        self._curved = np.isin(np.arange(1, len(form.constants)), [term.function for term in terms])
        self._normals, self._offsets = np.empty((0, form.head)), np.empty(0)
        self._origins = np.empty((0, 2), np.intp)
        self.row_duals: dict[tuple[int, int], float] = {}

    def step(self, cholesky: Cholesky, here: SmoothedLoss, duals: Array) -> SqpStep:
        """The step from `here`. A multiplier that is part of the Hessian may change only threefold."""
        lowest, highest = np.where(self._curved, [duals[1:] / 3, duals[1:] * 3], [[0.0], [np.inf]])
        equations = self._form.side.equations
        lowest[len(lowest) - equations :] = -np.inf
        for passes_left in range(_MAX_PASSES, -1, -1):
            values = self._normals @ here.head + self._offsets
            normals = np.vstack([self._normals, here.gradients[1:]])
            excess = np.append(values, here.values[1:])
            found = _multipliers(cholesky, here.gradients[0], normals, excess, equations)
            row_duals, wanted = found[: len(values)], found[len(values) :]
            duals = np.append(1.0, np.clip(wanted, lowest, highest))
            if not np.array_equal(duals[1:], wanted):
                row_duals = _multipliers(cholesky, duals @ here.gradients, self._normals, values)
            row_gradient = row_duals @ self._normals
            change = -cholesky.solve(gradient := duals @ here.gradients + row_gradient)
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
        settled = passes_left > 0 and not held.any()
        return SqpStep(change, duals, row_gradient, -float(gradient @ change), settled)

    def _add_broken(self, head: Array, tolerance: float) -> bool:
        """Add the rows that `head` breaks most, and say whether there were any."""
        form, known, most = self._form, len(self._offsets), self._form.rank // 2 + 8
        for number, term in self._row_constraints.items():
            line, values = term.slopes[1] @ form.coefficients(head), term.offsets[1].copy()
            for part in chunks(len(term), 4):
                values[part] += term.data(form.problem, part)[0] @ line
            values[self._origins[self._origins[:, 0] == number, 1]] = 0
            own = np.flatnonzero(values > tolerance)
            if len(own) > most:
                own = own[np.argpartition(-values[own], most)[:most]]
            if len(own):
                rows = term.data(form.problem, own)[0] @ form.axes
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
