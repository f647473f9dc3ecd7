"""Newton's method on the smoothed loss, with the bandwidths shrinking as the steps do (continuation)."""

from collections.abc import Sequence

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.clock import record
from intframe.solvers.interior.smoothing.active_set import ActiveSet, Step
from intframe.solvers.interior.smoothing.bandwidths import Bandwidths, probe_count
from intframe.solvers.interior.smoothing.smoothed_loss import SmoothedLoss
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Term

_STEPS = 40
_SHRINK = 3.0
_LEAST_BANDWIDTH = 1e-6
_DAMPING = 0.03
"""The curvature added in every direction, as a share of what one row on its kink would give."""

# A step's *move* is the mean square shift of the rows near a kink, in bandwidths.
_LONGEST_MOVE = 15.0
_SHORT_MOVE = 1.5
_LAST_MOVE = 0.6


class Descent:
    """A point that improves, first on samples of the rows and then on all of them.

    Attributes
    ----------
    head, duals
        The point, as in `Statement` and `WarmStart`.
    epsilon
        As in `WarmStart`.
    """

    _cholesky: Cholesky

    def __init__(self, statement: Statement, head: Array, generator: np.random.Generator) -> None:
        self._statement, self._generator = statement, generator
        self.head, self.duals, self.epsilon = head, np.ones(len(statement.constants)), 0.0

    def influences(self, terms: Sequence[Term], rows: int) -> Bandwidths:
        """The rows' self-influences by the latest Hessian, in a sample of so many rows."""
        # With H = L L' and z standard normal, the mean of (a' L'^-1 z)^2 is a' H^-1 a.
        normals = self._generator.standard_normal((self._statement.head, probe_count(self._statement)))
        probes = self._cholesky.half_solve(normals, transposed=True)
        return Bandwidths.of_variances(self._statement, terms, probes.T * np.sqrt(self._row_cost(rows)))

    def run(
        self, bandwidths: Bandwidths, active_set: ActiveSet, rows: int, level: float
    ) -> tuple[Bandwidths, Bandwidths]:
        """Go on until the bandwidths are at `level` and steps are short. Return them and the influences."""
        statement = self._statement
        last_move = _LAST_MOVE if rows == len(statement.problem) else _SHORT_MOVE
        here = SmoothedLoss(statement, bandwidths, self.head)
        abs_terms, longest, sharp = here.abs_terms, _LONGEST_MOVE, False
        for _ in range(_STEPS):
            record(f"finding a start on {rows:,} rows", here.coefficients)
            bandwidth, self.epsilon = bandwidths.typical, here.epsilon
            matrix, curvature = here.hessian(self.duals, abs_terms)
            least_curvature = self._row_cost(rows) * statement.head / bandwidth
            self._cholesky = matrix.factorise(statement.shift(_DAMPING * least_curvature))
            abs_terms = here.abs_terms
            step = active_set.step(self._cholesky, here, self.duals)
            self.duals, decrement = step.duals, -step.slope(here)
            move = decrement / (curvature + least_curvature / 2) / bandwidth**2
            if not np.isfinite(move):
                raise np.linalg.LinAlgError("The step is not finite.")

            # Influences cost a pass, so a rough count of the rows near a kink says first if they are needed.
            sharp = sharp or curvature < 2 * level * least_curvature
            if step.settled and move <= (last_move if sharp else _SHORT_MOVE):
                self.head, influences = here.head + step.change, self.influences(bandwidths.terms, rows)
                sharp = bandwidth < max(1.6 * level * influences.typical, _LEAST_BANDWIDTH)
                if sharp and move <= last_move:
                    return bandwidths, influences
                if not sharp:
                    bandwidths = influences.at_level(max(level, bandwidth / influences.typical / _SHRINK))
                    here = SmoothedLoss(statement, bandwidths, self.head)
                    continue
            first_length = 1.0 if statement.squared else np.sqrt(longest / max(move, longest))
            here, length = self._search(here, step, decrement, first_length)
            if not length:
                break
            self.head, longest = here.head, 4 * longest if length == first_length else _LONGEST_MOVE
        return bandwidths, self.influences(bandwidths.terms, rows)

    def _row_cost(self, rows: int) -> float:
        """The cost of a typical row, in a sample of so many rows."""
        terms = [term for term in self._statement.terms if term.kinked]
        typical = max(self.duals[t.function] * t.costs[:: len(t) // 256 + 1].mean() for t in terms)
        return float(typical * len(self._statement.problem) / rows)

    def _search(
        self, here: SmoothedLoss, step: Step, decrement: float, length: float
    ) -> tuple[SmoothedLoss, float]:
        """A point along the step where the Lagrangian has fallen by enough, and the length to it, or 0.

        Once a trial has gone too far, the next is where the tangents on either side of the minimum cross.
        That lands on the kink that was in the way, so the next Hessian knows of it.
        """
        short, long = (0.0, 0.0, -decrement), None
        for _ in range(8):
            trial = SmoothedLoss(self._statement, here.bandwidths, here.head + length * step.change)
            rise = step.duals @ (trial.values - here.values) + length * step.row_gradient @ step.change
            slope = step.slope(trial)
            if rise > -0.1 * length * decrement:
                long = (length, rise, slope)
            elif long and slope < -0.6 * decrement:
                short = (length, rise, slope)
            else:
                return trial, length
            length = _crossing(short, long)
        return (trial, length) if short[0] else (here, 0.0)


def _crossing(short: tuple[float, float, float], long: tuple[float, float, float]) -> float:
    """Where two tangents cross, each given as a length, a value and a slope. It is kept well between them."""
    span = long[0] - short[0]
    share = (long[2] - (long[1] - short[1]) / span) / np.subtract(long[2], short[2])
    return short[0] + span * float(np.clip(np.nan_to_num(share), 0.05, 0.9))
