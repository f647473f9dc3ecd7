"""Newton's method on the blurred statement, with the blur shrinking as the steps do."""

from collections.abc import Sequence

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.arrow import Cholesky
from intframe.solvers.interior.clock import Clock
from intframe.solvers.interior.guessing.blur import Blur, probe_count
from intframe.solvers.interior.guessing.soft_point import SoftPoint
from intframe.solvers.interior.guessing.walls import Step, Walls
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Term

_STEPS = 40
_SHRINK = 3.0
_LEAST_WIDTH = 1e-6
_DAMPING = 0.03
"""The curvature added in every direction, as a share of what one blurred row would give."""

# A step's *move* is the mean square shift of the blurred rows, in blur widths.
_LONGEST_MOVE = 15.0
_SHORT_MOVE = 1.5
_LAST_MOVE = 0.6


class Descent:
    """A point that improves, first on samples of the rows and then on all of them.

    Attributes:
        head, prices: the point, as in `Statement` and `Guess`.
        rounding: as in `Guess`.
    """

    def __init__(
        self, statement: Statement, head: Array, generator: np.random.Generator, clock: Clock
    ) -> None:
        self._statement, self._generator, self._clock = statement, generator, clock
        self.head, self.prices, self.rounding = head, np.ones(len(statement.constants)), 0.0
        self._cholesky: Cholesky

    def doubts(self, terms: Sequence[Term], rows: int) -> Blur:
        """The doubts by the latest Hessian, in a sample of so many rows."""
        probes = self._cholesky.backward(
            self._generator.standard_normal((self._statement.head, probe_count(self._statement)))
        )
        return Blur.of_variances(self._statement, terms, probes.T * np.sqrt(self._pull(rows)))

    def run(self, blur: Blur, walls: Walls, rows: int, level: float) -> tuple[Blur, Blur]:
        """Descend until the blur is down to `level` and the steps are short. Return it, and the doubts."""
        statement = self._statement
        last_move = _LAST_MOVE if rows == len(statement.problem) else _SHORT_MOVE
        here = SoftPoint(statement, blur, self.head)
        corners, longest, sharp = here.corners, _LONGEST_MOVE, False
        for _ in range(_STEPS):
            self._clock.tick(f"finding a start on {rows:,} rows", here.coefficients)
            width, self.rounding = blur.usual, here.rounding
            matrix, curvature = here.hessian(self.prices, corners)
            least_curvature = self._pull(rows) * statement.head / width
            matrix.head.ravel()[:: statement.head + 1] += _DAMPING * least_curvature
            self._cholesky, corners = Cholesky(matrix), here.corners
            step = walls.step(self._cholesky, here, self.prices)
            self.prices, decrement = step.prices, -step.slope(here)
            move = decrement / (curvature + least_curvature / 2) / width**2
            if not np.isfinite(move):
                raise np.linalg.LinAlgError("The step is not finite.")

            # Doubts cost a pass, so a rough count of the blurred rows says first whether they are of use.
            sharp = sharp or curvature < 2 * level * least_curvature
            if step.settled and move <= (last_move if sharp else _SHORT_MOVE):
                self.head, doubts = here.head + step.change, self.doubts(blur.terms, rows)
                sharp = width < max(1.6 * level * doubts.usual, _LEAST_WIDTH)
                if sharp and move <= last_move:
                    return blur, doubts
                if not sharp:
                    blur = doubts.at_level(max(level, width / doubts.usual / _SHRINK))
                    here = SoftPoint(statement, blur, self.head)
                    continue
            first_length = 1.0 if statement.squared else np.sqrt(longest / max(move, longest))
            here, length = self._search(here, step, decrement, first_length)
            if not length:
                break
            self.head, longest = here.head, 4 * longest if length == first_length else _LONGEST_MOVE
        return blur, self.doubts(blur.terms, rows)

    def _pull(self, rows: int) -> float:
        """The cost of a usual row, in a sample of so many rows."""
        terms = [term for term in self._statement.terms if term.kinked]
        usual = max(self.prices[t.account] * t.costs[:: len(t) // 256 + 1].mean() for t in terms)
        return float(usual * len(self._statement.problem) / rows)

    def _search(
        self, here: SoftPoint, step: Step, decrement: float, length: float
    ) -> tuple[SoftPoint, float]:
        """A point along the step where the Lagrangian has fallen by enough, and the length to it, or 0.

        Once a trial has gone too far, the next is where the tangents on either side of the minimum cross.
        That lands on the kink that was in the way, so the next Hessian knows of it.
        """
        short, long = (0.0, 0.0, -decrement), None
        for _ in range(8):
            trial = SoftPoint(self._statement, here.blur, here.head + length * step.change)
            rise = step.prices @ (trial.values - here.values) + length * step.push @ step.change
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
