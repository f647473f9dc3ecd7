"""Split conformal calibration: the stretch of the widths that held-out rows call for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, Indices, InputError, conformal_quantile, weighted_quantile
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.sampling import group_codes, independent_rows, rows_to_calibrate
from intframe.fitting.holding import strata
from intframe.preprocessing.target import TargetScale


@dataclass(frozen=True)
class Calibration:
    """What the floored half-widths are multiplied by.

    Attributes:
        factor: the factor of all rows; with `factors`, the largest, which serves unknown values.
        factors: the factor for each value of the column that coverage is held within.
        rows, mean_width: the number of calibration rows, and their mean width in the target's units.
        groups: the fewest groups behind any factor. A row without a group is one.
        exact: whether the data had no unequal weights and no groups, so that the guarantee is exact.
    """

    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    groups: int
    exact: bool
    mean_width: float = 0.0

    @classmethod
    def learn(cls, rows: Dataset, scores: Array, coverage: float) -> Self:
        """From each calibration row's score, the factor that would just cover it."""
        factors, fewest = {}, len(rows)
        codes = group_codes(len(rows), rows.groups)
        for value, members in strata(rows):
            try:
                factors[value] = _factor(scores[members], rows.weights[members], codes[members], coverage)
            except InputError as error:
                raise InputError(
                    f"For the value {value!r} of --calibrate-by: {error}" if value else str(error)
                ) from None
            fewest = min(fewest, len(np.unique(codes[members])))
        by_value = factors if len(rows.strata) else {}
        return cls(coverage, max(factors.values()), by_value, len(rows), fewest, rows.exchangeable)

    @property
    def too_few_groups(self) -> bool:
        """Whether there were fewer groups than the rank needs of independent rows."""
        return self.groups < rows_to_calibrate(self.coverage)

    def factors_of(self, rows: Dataset, notes: Notes) -> Array | float:
        """Each row's factor."""
        if not self.factors:
            return self.factor
        factors = np.full(len(rows), self.factor)
        for value, members in strata(rows):
            factors[members] = self.factors.get(value, self.factor)
            if value not in self.factors:
                text = (
                    f"The value {value!r} of --calibrate-by was not calibrated, so it gets the widest factor"
                )
                notes.count(f"{text} and no guarantee", int(members.sum()))
        return factors

    @property
    def guarantee(self) -> str:
        """What calibration promises, in words."""
        if self.too_few_groups:
            return (
                f"A coverage of {self.coverage:g} on new groups is not guaranteed: that takes "
                f"{rows_to_calibrate(self.coverage)} groups to calibrate on, and there were {self.groups}."
            )
        within = ", within each value of the column that it was calibrated by" if self.factors else ""
        chance = "at least" if self.exact else "about"
        caveat = "" if self.exact else " With weights or groups the guarantee is approximate."
        return (
            f"A new row from the same source is covered with probability {chance} {self.coverage:g}{within}, "
            f"on average over the {self.rows} calibration rows.{caveat}"
        )


def _factor(scores: Array, weights: Array, groups: Indices, coverage: float) -> float:
    """The conformal quantile, raised as far as rows of one group are missed together."""
    factor = conformal_quantile(scores, weights, coverage)
    if len(np.unique(groups)) == len(groups):
        return factor
    count = independent_rows(scores > weighted_quantile(scores, weights, min(coverage, 0.8)), weights, groups)
    return max(factor, weighted_quantile(scores, weights, min(coverage * (count + 1) / count, 1.0)))


def scores(rows: Dataset, centre: Array, half: Array, target: TargetScale) -> Array:
    """The least multiple of each half-width that covers its row, on the fitted scale.

    Edges are cut to the target's limits, so a target at a limit is never missed on its inner side.
    """
    least, greatest = target.forward(np.array(target.limits))
    below = np.where(rows.lower >= greatest, 0, centre - rows.lower)
    above = np.where(rows.upper <= least, 0, rows.upper - centre)
    return np.asarray(np.maximum(np.maximum(below, above), 0) / half)
