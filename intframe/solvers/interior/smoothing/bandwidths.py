"""The bandwidth with which each row's kink is smoothed.

A row's *self-influence* is how far its own gradient moves its pieces: `cost * a' H^-1 a`, where `a` is the
normal of its kink and `H` the Hessian. Bandwidths of that size leave about one row inside them for each
unknown, which is as sharp as Newton's method can bear. A *level* is a multiple of that size. Rare
categories and noisy regions have more influence, and so get more smoothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import Array
from intframe.solvers.interior.chunked import Float32Array, mean_squares
from intframe.solvers.interior.statement import Statement
from intframe.solvers.interior.terms import Term


def probe_count(statement: Statement) -> int:
    """The number of random directions from which a variance is estimated. Wide designs can afford more."""
    return 8 + statement.rank // 5


@dataclass(frozen=True, eq=False)
class Bandwidths:
    """For each term, (n,) a bandwidth for each of its rows."""

    terms: Sequence[Term]
    values: Sequence[Float32Array]

    @classmethod
    def constant(cls, terms: Sequence[Term], bandwidth: float) -> Self:
        """The same bandwidth for every row."""
        return cls(terms, [np.broadcast_to(np.float32(bandwidth), len(term)) for term in terms])

    @classmethod
    def of_variances(cls, statement: Statement, terms: Sequence[Term], probes: Array) -> Self:
        """The mean square by which (probes, head) moves of the head shift each row's kinks."""
        moves, values = probes.reshape(len(probes), statement.outputs, -1) @ statement.axes.T, []
        for term in terms:
            kinks = np.resize(term.slopes[1:] - term.slopes[0], moves.shape[:2])
            lines = np.einsum("pk,pkc->pc", kinks, moves)
            values.append(mean_squares(statement.problem.design, lines, term.rows) + np.float32(1e-12))
        return cls(terms, values)

    @cached_property
    def typical(self) -> float:
        """The geometric mean, over a few hundred rows of each term that has kinks."""
        some = [h[:: len(h) // 256 + 1] for t, h in zip(self.terms, self.values, strict=True) if t.kinked]
        return float(np.exp(np.log(np.concatenate(some)).mean()))

    def at_level(self, level: float) -> Self:
        """Bandwidths from these influences, capped: a wide one on a row with leverage biases all the others.

        A narrow one hides the row from the Hessian, and each step stops short at its kink. The level is
        high where steps are dear, so the cap rises with it.
        """
        typical = level * self.typical
        cap = (6 + level) * typical
        scaled = (np.maximum(np.sqrt(influence * (level * typical)), influence) for influence in self.values)
        return type(self)(self.terms, [np.minimum(values, cap, out=values) for values in scaled])
