"""Conformal calibration: quantiles of held-out scores, taken within each Mondrian group."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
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
    effective_rows,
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
    def _quantiles(self) -> dict[tuple[float, Side], float]:
        """Those that were asked for, so that a server does not sort the scores for every row."""
        return {}

    def quantile(self, level: float, side: Side) -> float:
        """The conformal quantile, raised as far as the rows of one group are missed together."""
        if (level, side) not in self._quantiles:
            self._quantiles[level, side] = self._quantile(level, side)
        return self._quantiles[level, side]

    def _quantile(self, level: float, side: Side) -> float:
        scores, weights = self._side(side), self.row_weights()
        quantile = conformal_quantile(scores, weights, level)
        if not len(self.groups):
            return quantile
        # Misses at a high level are too few to show how they cluster, so those at 80% stand in.
        missed = scores > weighted_quantile(scores, weights, min(level, 0.8))
        count = independent_rows(missed, weights, self.groups)
        return max(quantile, weighted_quantile(scores, weights, min(level * (count + 1) / count, 1.0)))

    def exceedance(self, scores: Array) -> Array:
        """The conformal predictive distribution: the new row counts half on each side of itself."""
        order, weights = np.argsort(self.upper), self.row_weights()
        above = np.append(np.cumsum(weights[order][::-1])[::-1], 0.0) / weights.mean()
        return np.asarray(
            (above[np.searchsorted(self.upper[order], scores, "right")] + 0.5) / (len(order) + 1)
        )

    def _side(self, side: Side) -> Array:
        lower = self.lower if len(self.lower) else -self.upper
        if side == "both":
            return np.maximum(np.maximum(lower, self.upper), 0) if self.both is None else self.both
        return lower if side == "lower" else self.upper

    def row_weights(self) -> Array:
        """(n,) the weights, also where they are not stored."""
        return self.weights if len(self.weights) else np.ones(len(self.upper))


@dataclass(frozen=True, eq=False)
class Split(Calibrator):
    """Split conformal calibration, on rows that are held out of the fit.

    Attributes
    ----------
    scores : dict
        Those of each stratum.
    pool : tuple of str
        Strata with too few rows to calibrate apart. Their scores stand together under the first of them,
        unless they are too few even so.
    """

    name = "split"

    scores: dict[str, Scores]
    pool: tuple[str, ...] = ()

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        needed, scores, pool = rows_to_calibrate(rows.goals[-1][0]), {}, []
        small = np.ones(len(rows), bool)
        for value, own in by_stratum(rows.bands.strata):
            if effective_rows(rows.weights[own]) >= needed:
                scores[value], small[own] = Scores.of(rows.take(own)), False
            else:
                pool.append(value)
        if not scores or effective_rows(rows.weights[small]) >= needed:
            scores[pool[0]] = Scores.of(rows.take(small))
        return cls(scores, tuple(pool))

    def strata(self) -> Collection[str]:
        return {*self.scores, *self.pool}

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
        pooling = []
        if self.pool:
            together = self.pool[0] in self.scores
            fate = "the coverage holds for them together" if together else "they get the widest of the others"
            pooling.append(
                f"Too few rows have the values {', '.join(map(repr, self.pool))} of "
                f"{setting('calibrate_by')} to calibrate them apart, so {fate}."
            )
        return [*pooling, *filter(None, [self._too_few_groups(rows, coverage)])]

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        return self._too_few_groups(rows, coverage) or self._promise(rows, coverage)

    def _too_few_groups(self, rows: HeldOut, coverage: float) -> str | None:
        needed = rows_to_calibrate(rows.goals[-1][0])
        fewest = min(len(np.unique(each.groups)) or len(each.upper) for each in self.scores.values())
        if fewest >= needed:
            return None
        return (
            f"A coverage of {coverage:g} on new groups is not guaranteed: that takes {needed} groups to "
            f"calibrate on, and there were {fewest}."
        )

    def _within(self, rows: HeldOut) -> str:
        pooling = f" (but for the {len(self.pool)} smallest)" * bool(self.pool)
        return f", within each value of the column that it was calibrated by{pooling}" * bool(
            len(rows.bands.strata)
        )

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        chance = "at least" if rows.exchangeable else "about"
        caveat = "" if rows.exchangeable else " With weights, groups or drift the guarantee is approximate."
        return (
            f"A new row from the same source is covered with probability {chance} {coverage:g}"
            f"{self._within(rows)}, on average over the {len(rows)} calibration rows.{caveat}"
        )

    def _standing_for(self, value: str) -> Collection[str]:
        """A value that was not calibrated borrows from all that were."""
        value = self.pool[0] if value in self.pool else value
        return [value] if value in self.scores else self.scores.keys()

    def _quantile(self, value: str, level: float, side: Side) -> float:
        try:
            return self.scores[value].quantile(level, side)
        except InputError as error:
            place = f"For the value {value!r} of {setting('calibrate_by')}: " if value else ""
            raise InputError(place + error.message) from None


@dataclass(frozen=True, eq=False)
class Cross(Split):
    """Pooled out-of-fold scores around one model that is fitted to all the rows.

    Attributes
    ----------
    cautious : bool
        Whether the same scores chose the model. A level above 0.5 is then raised by one standard error of a
        share, but by no more than a tenth of its misses.
    """

    name = "cross"
    holds_out = "folds"
    successor = Split.name  # Further rows are held out already.

    cautious: bool = False

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        return replace(super().fit(rows), cautious=rows.selected)

    def _quantile(self, value: str, level: float, side: Side) -> float:
        count = effective_rows(self.scores[value].row_weights())
        raised = level + min((level * (1 - level) / count) ** 0.5, (1 - level) / 10)
        # No level is raised past the highest that so many rows support.
        raised = max(min(raised, 1 - 1.001 / count), level)
        return super()._quantile(value, raised if self.cautious and level > 0.5 else level, side)

    def is_exact(self, rows: HeldOut) -> bool:
        return False

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        return (
            f"A new row from the same source is covered with probability about {coverage:g}"
            f"{self._within(rows)}. There is no finite-sample guarantee: the {len(rows)} scores are pooled "
            "from fits that each left one fold out, and the final model is fitted to all the rows."
        )
