"""Which rows to hold out for calibration."""

import math
from collections.abc import Iterator

import numpy as np

from intframe.contract import InputError, Mask, hold_out
from intframe.contract.dataset import Dataset
from intframe.contract.limits import check_categories
from intframe.contract.sampling import effective_groups, effective_rows, rows_to_calibrate


def calibration_rows(rows: Dataset, coverage: float, seed: int) -> Mask:
    """Mark the rows to hold out: enough of each stratum, and whole groups."""
    held, needed = np.zeros(len(rows), bool), rows_to_calibrate(coverage)
    for value, members in strata(rows):
        weights = rows.weights[members]
        if (effective := effective_rows(weights)) < needed or len(rows) <= needed:
            place = f"the value {value!r} of --calibrate-by has" if value else "the data has"
            found = "only one sample" if len(weights) == 1 else len(weights)
            counted = f", which count as {effective:.1f} with their weights" if np.ptp(weights) else ""
            raise InputError(
                f"A coverage of {coverage:g} needs at least {needed} calibration rows, and more to fit on, "
                f"but {place} {found}{counted}. Give more rows, a lower coverage or --no-calibrate."
            )
        share = max(_usual_share(effective), needed / effective)
        if len(rows.groups):
            groups = effective_groups(weights, rows.groups[members])
            share = max(share, _usual_share(groups), min(needed / groups, 0.5))

        count = round(share * len(weights)) - int((members & held).sum())
        while count > 0 or effective_rows(rows.weights[members & held]) < needed:
            free = np.flatnonzero(members & ~held)
            more = count if count > 0 else 1 + int((members & held).sum()) // 8
            held[
                free[hold_out(len(free), more, rows.groups[free] if len(rows.groups) else rows.groups, seed)]
            ] = True
            if len(rows.groups):
                held = np.isin(rows.groups, rows.groups[held])
            count = 0
    if held.all():
        raise InputError(
            "Calibration would take every row and leave none to fit on. Give more rows or groups, "
            "a lower coverage, or --no-calibrate."
        )
    return held


def _usual_share(count: float) -> float:
    """A fifth, and less of many."""
    return min(0.2, 10 / math.sqrt(count))


def strata(rows: Dataset) -> Iterator[tuple[str, Mask]]:
    """Each value that coverage is held within, and its rows. Without a column, all rows under no name."""
    if not len(rows.strata):
        yield "", np.ones(len(rows), bool)
        return
    values, codes = np.unique(rows.strata.astype(str), return_inverse=True)
    check_categories("--calibrate-by", len(values), "Give a column with a few values.")
    for code, value in enumerate(values):
        yield str(value), codes == code
