"""How much to blur each row's kink.

A row's *doubt* is how far its pieces move when it pulls on the model with its own cost. Blurring every row
by its doubt leaves about one blurred row for each unknown, which is as sharp as Newton's method can bear.
A blur's *level* is the multiple of that. Rare categories and noisy regions get more doubt by themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.passes import Singles, mean_squares
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Term


def probe_count(statement: Statement) -> int:
    """The number of random directions from which a variance is estimated. Wide designs can afford more."""
    return 8 + statement.rank // 5


@dataclass(frozen=True, eq=False)
class Blur:
    """Terms, with (n,) widths for the rows of each."""

    terms: Sequence[Term]
    widths: Sequence[Singles]

    @classmethod
    def even(cls, terms: Sequence[Term], width: float) -> Self:
        """The same width for every row."""
        return cls(terms, [np.broadcast_to(np.float32(width), len(term)) for term in terms])

    @classmethod
    def of_variances(cls, statement: Statement, terms: Sequence[Term], probes: Array) -> Self:
        """The mean square by which (probes, head) moves of the head shift each row's kinks."""
        moves, widths = probes.reshape(len(probes), statement.outputs, -1) @ statement.axes.T, []
        for term in terms:
            kinks = np.resize(term.slopes[1:] - term.slopes[0], moves.shape[:2])
            lines = np.einsum("pk,pkc->pc", kinks, moves)
            widths.append(mean_squares(statement.problem.design, lines, term.rows) + np.float32(1e-12))
        return cls(terms, widths)

    @cached_property
    def usual(self) -> float:
        """The geometric mean of the widths."""
        some = [
            widths[:: len(widths) // 256 + 1]
            for t, widths in zip(self.terms, self.widths, strict=True)
            if t.kinked
        ]
        return float(np.exp(np.log(np.concatenate(some)).mean()))

    def at_level(self, level: float) -> Self:
        """These doubts as a blur, with a cap: a wide blur on a row with leverage biases all the others.

        A narrow one hides the row from the Hessian, and each step stops short at its kink. The level is
        high where steps are dear, so the cap rises with it.
        """
        usual = level * self.usual
        cap = (6 + level) * usual
        scaled = (np.maximum(np.sqrt(doubts * (level * usual)), doubts) for doubts in self.widths)
        return type(self)(self.terms, [np.minimum(widths, cap, out=widths) for widths in scaled])
