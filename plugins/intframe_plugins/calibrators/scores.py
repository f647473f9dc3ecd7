"""Held-out scores as a model stores them, and their conformal quantiles."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from intframe.contract import (
    Array,
    HeldOut,
    Indices,
    InputError,
    Side,
    conformal_quantile,
    group_codes,
    independent_rows,
    rows_to_calibrate,
    setting,
    weighted_quantile,
)


@dataclass(frozen=True, eq=False)
class Scores:
    """One stratum's signed scores, sorted so that none can be traced to its row.

    To keep files small, what can be derived is left empty.

    Attributes
    ----------
    upper, lower : ndarray of shape (n,)
        For point targets, one is minus the other.
    weights, groups : ndarray of shape (n,)
        Empty where all rows count alike, and stand alone.
    both : ndarray of shape (n,) or None
        The two-sided scores, where they are not simply the larger of the others.
    """

    upper: Array
    lower: Array
    weights: Array
    groups: Indices
    both: Array | None = None

    @classmethod
    def of(cls, rows: HeldOut) -> Self:
        rows = rows.take(np.argsort(rows.scores("upper"), kind="stable"))
        upper, lower = rows.scores("upper"), rows.scores("lower")
        groups = group_codes(len(rows), rows.groups)
        # Groups are numbered anew, in the order of their least scores.
        groups = np.argsort(np.argsort(np.unique(groups, return_index=True)[1]))[groups]
        return cls(
            upper,
            lower[:0] if np.array_equal(lower, -upper) else lower,
            rows.weights if np.ptp(rows.weights) else rows.weights[:0],
            groups if groups.max() + 1 < len(rows) else groups[:0],
            rows.scores() if rows.bands.fixed.any() else None,
        )

    @cached_property
    def _quantiles(self) -> dict[tuple[float, Side, float], float]:
        """Those that were asked for, so that a server does not sort the scores for every row."""
        return {}

    def quantile(self, level: float, side: Side, assurance: float = 0.0) -> float:
        """The conformal quantile, raised as far as the rows of one group are missed together."""
        if (level, side, assurance) not in self._quantiles:
            self._quantiles[level, side, assurance] = self._quantile(level, side, assurance)
        return self._quantiles[level, side, assurance]

    def independent(self, level: float, side: Side) -> float:
        """How many independent rows of equal weight these count as."""
        scores, weights = self.side(side), self.row_weights()
        # Misses at a high level are too few to show how they cluster, so those at 80% stand in.
        return independent_rows(
            scores > weighted_quantile(scores, weights, min(level, 0.8)), weights, self.groups
        )

    def _quantile(self, level: float, side: Side, assurance: float) -> float:
        scores, weights = self.side(side), self.row_weights()
        quantile = conformal_quantile(scores, weights, level)
        if not (len(self.groups) or assurance):
            return quantile
        count = self.independent(level, side)
        share = _assured_share(int(count), level, assurance) if assurance else level * (count + 1) / count
        return max(quantile, weighted_quantile(scores, weights, min(share, 1.0)))

    def exceedance(self, scores: Array) -> Array:
        """The conformal predictive distribution: the new row counts half on each side of itself."""
        order, weights = np.argsort(self.upper), self.row_weights()
        above = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0) / weights.mean()
        return np.asarray(
            (above[np.searchsorted(self.upper[order], scores, "right")] + 0.5) / (len(order) + 1)
        )

    def side(self, side: Side) -> Array:
        """(n,) the scores of these edges."""
        lower = self.lower if len(self.lower) else -self.upper
        if side == "both":
            return np.maximum(np.maximum(lower, self.upper), 0) if self.both is None else self.both
        return lower if side == "lower" else self.upper

    def row_weights(self) -> Array:
        """(n,) the weights, also where they are not stored."""
        return self.weights if len(self.weights) else np.ones(len(self.upper))


def _assured_share(count: int, level: float, assurance: float) -> float:
    """The least k / n at which the score of rank k covers `level` with probability `assurance` (Vovk 2012).

    That score's coverage is Beta(k, n + 1 - k), which reaches the level if a Binomial(n, level) is below k.
    """
    from scipy.special import bdtr

    if count < (needed := rows_to_calibrate(level, assurance)):
        raise InputError(
            f"With this {setting('assurance')}, a coverage of {level:g} needs at least {needed} independent "
            f"calibration rows, but there are {count}. Give more rows, or ask for less."
        )
    return (1 + bisect_left(range(count - 1), assurance, key=lambda k: bdtr(k, count, level))) / count
