"""Conformal calibration: quantiles of held-out scores, taken within each Mondrian group."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import (
    Array,
    Bands,
    Calibrator,
    HeldOut,
    Indices,
    InputError,
    Side,
    by_stratum,
    conformal_quantile,
    group_codes,
    independent_rows,
    rows_to_calibrate,
    setting,
    weighted_quantile,
)


@dataclass(frozen=True, eq=False)
class Scores:
    """One stratum's signed scores. To keep files small, what can be derived is left empty.

    Attributes
    ----------
    upper, lower : ndarray of shape (n,)
        For point targets, one is minus the other.
    weights, groups : ndarray of shape (n,)
        Empty where all rows count alike, and stand alone.
    """

    upper: Array
    lower: Array
    weights: Array
    groups: Indices

    @classmethod
    def of(cls, rows: HeldOut) -> Self:
        upper, lower = rows.scores("upper"), rows.scores("lower")
        groups = group_codes(len(rows), rows.groups)
        return cls(
            upper,
            lower[:0] if np.array_equal(lower, -upper) else lower,
            rows.weights if np.ptp(rows.weights) else rows.weights[:0],
            groups if groups.max() + 1 < len(rows) else groups[:0],
        )

    def quantile(self, level: float, side: Side) -> float:
        """The conformal quantile, raised as far as the rows of one group are missed together."""
        scores, weights = self._side(side), self._weights()
        quantile = conformal_quantile(scores, weights, level)
        if not len(self.groups):
            return quantile
        # Misses at a high level are too few to show how they cluster, so those at 80% stand in.
        missed = scores > weighted_quantile(scores, weights, min(level, 0.8))
        count = independent_rows(missed, weights, self.groups)
        return max(quantile, weighted_quantile(scores, weights, min(level * (count + 1) / count, 1.0)))

    def exceedance(self, scores: Array) -> Array:
        """The conformal predictive distribution: the new row counts half on each side of itself."""
        order, weights = np.argsort(self.upper), self._weights()
        above = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0) / weights.mean()
        return np.asarray(
            (above[np.searchsorted(self.upper[order], scores, "right")] + 0.5) / (len(order) + 1)
        )

    def _side(self, side: Side) -> Array:
        lower = self.lower if len(self.lower) else -self.upper
        if side == "both":
            return np.maximum(np.maximum(lower, self.upper), 0)
        return lower if side == "lower" else self.upper

    def _weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(len(self.upper))


@dataclass(frozen=True, eq=False)
class Split(Calibrator):
    """Split conformal calibration, on rows that are held out of the fit."""

    name = "split"

    scores: dict[str, Scores]

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        return cls({value: Scores.of(rows.take(own)) for value, own in by_stratum(rows.bands.strata)})

    def strata(self) -> Collection[str]:
        return self.scores.keys()

    def quantile(self, bands: Bands, level: float, side: Side) -> Array | float:
        if not len(bands.strata):
            return max(self._quantile(value, level, side) for value in self.scores)
        quantiles = np.empty(len(bands))
        for value, own in by_stratum(bands.strata):
            quantiles[own] = max(self._quantile(known, level, side) for known in self._standing_for(value))
        return quantiles

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        chances = np.empty(len(bands))
        for value, own in by_stratum(bands.strata):
            each = [self.scores[known].exceedance(scores[own]) for known in self._standing_for(value)]
            chances[own] = np.mean(each, axis=0)
        return chances

    def is_exact(self, rows: HeldOut) -> bool:
        return rows.exchangeable

    def review(self, rows: HeldOut, coverage: float) -> list[str]:
        needed = rows_to_calibrate(rows.goals[-1][0])
        fewest = min(len(np.unique(each.groups)) or len(each.upper) for each in self.scores.values())
        if fewest >= needed:
            return []
        return [
            f"A coverage of {coverage:g} on new groups is not guaranteed: that takes {needed} groups to "
            f"calibrate on, and there were {fewest}."
        ]

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        too_few_groups = self.review(rows, coverage)
        return too_few_groups[0] if too_few_groups else self._promise(rows, coverage)

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        chance = "at least" if rows.exchangeable else "about"
        caveat = "" if rows.exchangeable else " With weights, groups or drift the guarantee is approximate."
        return (
            f"A new row from the same source is covered with probability {chance} {coverage:g}"
            f"{_within(rows)}, on average over the {len(rows)} calibration rows.{caveat}"
        )

    def _standing_for(self, value: str) -> Collection[str]:
        """A value that was not calibrated borrows from all that were."""
        return [value] if value in self.scores else self.scores.keys()

    def _quantile(self, value: str, level: float, side: Side) -> float:
        try:
            return self.scores[value].quantile(level, side)
        except InputError as error:
            place = f"For the value {value!r} of {setting('calibrate_by')}: " if value else ""
            raise InputError(place + error.message) from None


@dataclass(frozen=True, eq=False)
class Cross(Split):
    """Pooled out-of-fold scores around one model that is fitted to all the rows."""

    name = "cross"
    holds_out = "folds"

    def is_exact(self, rows: HeldOut) -> bool:
        return False

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        return (
            f"A new row from the same source is covered with probability about {coverage:g}{_within(rows)}. "
            f"There is no finite-sample guarantee: the {len(rows)} scores are pooled from fits that each "
            "left one fold out, and the final model is fitted to all the rows."
        )


def _within(rows: HeldOut) -> str:
    return ", within each value of the column that it was calibrated by" if len(rows.bands.strata) else ""
