"""Conformal calibration: quantiles of held-out scores, taken within each Mondrian group."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from intframe.contract import (
    Array,
    Bands,
    Calibrator,
    HeldOut,
    InputError,
    Side,
    by_stratum,
    effective_rows,
    rows_to_calibrate,
    setting,
)
from intframe_plugins.calibrators.overlap import Overlap
from intframe_plugins.calibrators.scores import Scores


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
    overlap : Overlap or None
        The groups, if they overlap. All the scores then stand under the empty name.
    assurances : dict
        The assurance of each side that has one.
    """

    name = "split"
    conformal = True

    scores: dict[str, Scores]
    pool: tuple[str, ...] = ()
    overlap: Overlap | None = None
    assurances: dict[Side, float] = field(default_factory=dict)

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        # Equal tails share the risk of falling short.
        sides = {side for _, side in rows.goals}
        assurance = 1 - (1 - rows.assurance) / len(sides) if rows.assurance else 0.0
        needed, scores, pool = rows_to_calibrate(rows.goals[-1][0], assurance), {}, []
        if rows.overlapping:
            rows = rows.take(np.argsort(rows.scores("upper"), kind="stable"))
            return cls({"": Scores.of(rows)}, overlap=Overlap.of(rows, needed))
        small = np.ones(len(rows), bool)
        for value, own in by_stratum(rows.bands.strata):
            if effective_rows(rows.weights[own]) >= needed:
                scores[value], small[own] = Scores.of(rows.take(own)), False
            else:
                pool.append(value)
        if not scores or effective_rows(rows.weights[small]) >= needed:
            scores[pool[0]] = Scores.of(rows.take(small))
        assurances = dict.fromkeys(sorted(sides), assurance) if assurance else {}
        return cls(scores, tuple(pool), assurances=assurances)

    def strata(self) -> Collection[str]:
        return self.overlap or {*self.scores, *self.pool}

    def quantile(self, bands: Bands, level: float, side: Side) -> Array | float:
        if not len(bands.strata):
            return self._widest(self.scores, level, side)
        strata, quantiles = dict(by_stratum(bands.strata)), np.empty(len(bands))
        if self.overlap:
            found = self.overlap.quantiles(self.scores[""], [*strata], self._level("", level), side)
        else:
            found = [self._widest(self._standing_for(value), level, side) for value in strata]
        for own, quantile in zip(strata.values(), found, strict=True):
            quantiles[own] = quantile
        return quantiles

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        if self.overlap:
            return super().exceedance(bands, scores)
        chances = np.empty(len(bands))
        for value, own in by_stratum(bands.strata):
            each = [self.scores[known].exceedance(scores[own]) for known in self._standing_for(value)]
            chances[own] = np.mean(each, axis=0)
        return chances

    def is_exact(self, rows: HeldOut) -> bool:
        return rows.exchangeable

    def review(self, rows: HeldOut, coverage: float) -> list[str]:
        pooling = []
        if self._small:
            together = self.pool and self.pool[0] in self.scores
            fate = "the coverage holds for them together" if together else "they get the widest of the others"
            fate = "they have no guarantee" if self.overlap else fate
            pooling.append(
                f"Too few rows have the values {', '.join(map(repr, self._small))} of "
                f"{setting('calibrate_by')} to calibrate them apart, so {fate}."
            )
        return [*pooling, *filter(None, [self._too_few_groups(rows, coverage)])]

    @property
    def _small(self) -> Collection[str]:
        return ["=".join(group) for group in self.overlap.small] if self.overlap else self.pool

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
        pooling = f" (but for the {len(self._small)} smallest)" if self._small else ""
        columns = "each column" if self.overlap else "the column"
        within = f", within each value of {columns} that it was calibrated by{pooling}"
        return within if len(rows.bands.strata) else ""

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        chance = "at least" if rows.exchangeable else "about"
        caveat = "" if rows.exchangeable else " With weights, groups or drift the guarantee is approximate."
        if self.overlap:
            caveat += " A combination of values that is too rare to bound gets the widest of the others."
        if rows.assurance:
            if len(rows.bands.strata) or len({level for level, _ in rows.goals}) > 1:
                caveat += " That probability is for each value or level on its own, not for all at once."
            return (
                f"With probability {chance} {rows.assurance:g} over the {len(rows)} calibration rows, "
                f"at least {coverage:g} of new rows from the same source are covered"
                f"{self._within(rows)}.{caveat}"
            )
        return (
            f"A new row from the same source is covered with probability {chance} {coverage:g}"
            f"{self._within(rows)}, on average over the {len(rows)} calibration rows.{caveat}"
        )

    def _standing_for(self, value: str) -> Collection[str]:
        """A value that was not calibrated borrows from all that were."""
        value = self.pool[0] if value in self.pool else value
        return [value] if value in self.scores else self.scores.keys()

    def _level(self, value: str, level: float) -> float:
        """The level at which a stratum's scores are read."""
        return level

    def _widest(self, values: Collection[str], level: float, side: Side) -> float:
        """The largest quantile of these strata."""
        quantiles, assurance = [], self.assurances.get(side, 0.0)
        try:
            for value in values:
                quantiles.append(self.scores[value].quantile(self._level(value, level), side, assurance))
        except InputError as error:
            place = f"For the value {value!r} of {setting('calibrate_by')}: " if value else ""
            raise InputError(place + error.message) from None
        return max(quantiles)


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

    def _level(self, value: str, level: float) -> float:
        if not self.cautious or level <= 0.5:
            return level
        count = effective_rows(self.scores[value].row_weights())
        fewest = self.overlap.fewest(self.scores[value]) if self.overlap else count
        raised = level + min((level * (1 - level) / count) ** 0.5, (1 - level) / 10)
        # No level is raised past the highest that so many rows support.
        return max(min(raised, 1 - 1.001 / fewest), level)

    def is_exact(self, rows: HeldOut) -> bool:
        return False

    def _promise(self, rows: HeldOut, coverage: float) -> str:
        return (
            f"A new row from the same source is covered with probability about {coverage:g}"
            f"{self._within(rows)}. There is no finite-sample guarantee: the {len(rows)} scores are pooled "
            "from fits that each left one fold out, and the final model is fitted to all the rows."
        )
