"""Split conformal calibration: which rows to hold out, and the stretch that they call for."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from intframe.contract import Array, InputError, Mask, conformal_quantile, hold_out
from intframe.contract.notes import Notes
from intframe.contract.sampling import effective_rows, rows_to_calibrate
from intframe.data.dataset import Dataset
from intframe.data.target import TargetScale


@dataclass(frozen=True)
class Calibration:
    """What the floored half-widths are multiplied by.

    Attributes:
        factor: the factor of all rows; with `factors`, the largest, which serves unknown values.
        factors: the factor for each value of the column that coverage is held within.
        rows, mean_width: the number of calibration rows, and their mean width in the target's units.
        exact: whether the rows had no unequal weights and no groups, so that the guarantee is exact.
    """

    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    exact: bool
    mean_width: float = 0.0

    @classmethod
    def learn(cls, rows: Dataset, scores: Array, coverage: float) -> Self:
        """From each calibration row's score, the factor that would just cover it."""
        factors = {}
        for value, members in _strata(rows).items():
            try:
                factors[value] = conformal_quantile(scores[members], rows.weights[members], coverage)
            except InputError as error:
                raise InputError(
                    f"For the value {value!r} of --calibrate-by: {error}" if value else str(error)
                ) from None
        exact = np.ptp(rows.weights) == 0 and len(np.unique(rows.groups)) == len(rows.groups)
        return cls(
            coverage, max(factors.values()), factors if len(rows.strata) else {}, len(rows), bool(exact)
        )

    def factors_of(self, rows: Dataset, notes: Notes) -> Array | float:
        """Each row's factor."""
        if not self.factors:
            return self.factor
        factors = np.full(len(rows), self.factor)
        for value, members in _strata(rows).items():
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
        within = ", within each value of the column that it was calibrated by" if self.factors else ""
        chance = "at least" if self.exact else "about"
        caveat = "" if self.exact else " With weights or groups the guarantee is approximate."
        return (
            f"A new row from the same source is covered with probability {chance} {self.coverage:g}{within}, "
            f"on average over the {self.rows} calibration rows.{caveat}"
        )


def scores(rows: Dataset, centre: Array, half: Array, target: TargetScale) -> Array:
    """The least multiple of each half-width that covers its row, on the fitted scale.

    Edges are cut to the target's limits, so a target at a limit is never missed on its inner side.
    """
    least, greatest = target.forward(np.array(target.limits))
    below = np.where(rows.lower >= greatest, 0, centre - rows.lower)
    above = np.where(rows.upper <= least, 0, rows.upper - centre)
    return np.asarray(np.maximum(np.maximum(below, above), 0) / half)


def calibration_rows(rows: Dataset, coverage: float, seed: int) -> Mask:
    """Mark the rows to hold out: enough of each stratum, and whole groups."""
    held = np.zeros(len(rows), bool)
    for value, members in _strata(rows).items():
        weights, free = rows.weights[members], np.flatnonzero(members & ~held)
        needed = rows_to_calibrate(coverage)
        if effective_rows(weights) < needed or len(rows) <= needed:
            place = f"the value {value!r} of --calibrate-by has" if value else "the data has"
            found = "only one sample" if len(weights) == 1 else len(weights)
            counted = (
                f", which count as {effective_rows(weights):.1f} with their weights"
                if np.ptp(weights)
                else ""
            )
            raise InputError(
                f"A coverage of {coverage:g} needs at least {needed} calibration rows, and more to fit on, "
                f"but {place} {found}{counted}. Give more rows, a lower coverage or --no-calibrate."
            )
        count = _count(len(weights), coverage) - int((members & held).sum())
        while count > 0 or effective_rows(rows.weights[members & held]) < needed:
            groups = rows.groups[free] if len(rows.groups) else rows.groups
            held[free[hold_out(len(free), count if count > 0 else 1 + needed // 4, groups, seed)]] = True
            if len(rows.groups):
                held = np.isin(rows.groups, rows.groups[held])
            count, free = 0, np.flatnonzero(members & ~held)
    if held.all():
        raise InputError(
            "Calibration would take every row and leave none to fit on. Give more rows or groups, "
            "a lower coverage, or --no-calibrate."
        )
    return held


def _count(rows: int, coverage: float) -> int:
    """A fifth of the rows, and a smaller share of many."""
    return max(round(min(rows / 5, 10 * math.sqrt(rows))), rows_to_calibrate(coverage))


def _strata(rows: Dataset) -> dict[str, Mask]:
    if not len(rows.strata):
        return {"": np.ones(len(rows), bool)}
    values, codes = np.unique(rows.strata.astype(str), return_inverse=True)
    return {str(value): codes == code for code, value in enumerate(values)}
