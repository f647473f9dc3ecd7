"""Labelled rows, checked and put on the fitted scale."""

import numpy as np

from intframe.contract import Dataset, InputError, Side, setting
from intframe.fit.target import TargetScale
from intframe.tasks.intervals.one_sided import one_end


def fitted_targets(rows: Dataset, target: TargetScale, side: Side, integer: bool) -> Dataset:
    """The rows with the ends that this side must cover, unless the settings rule some target out."""
    if integer:
        odd = (rows.lower != np.round(rows.lower)) | (rows.upper != np.round(rows.upper))
        negative = (rows.upper < 0) & (target.min == 0)
        if (odd | negative).any():
            raise InputError(
                f"{setting('integer')} needs whole numbers, from 0 unless {setting('min')} says otherwise, "
                f"and the target is none on {rows.where(odd | negative)}."
            )
    target.check(rows)
    check_anchors(rows, target)
    return target.fitted(one_end(target.closed(rows), side))


def check_anchors(rows: Dataset, target: TargetScale) -> None:
    """Refuse predictions of the user's that have no place on the fitted scale."""
    impossible = ~np.isfinite(target.forward(rows.around))
    if impossible.any():
        raise InputError(
            f"Under {setting('log_target')}, your own prediction must be above 0, which it is not on "
            f"{rows.where(impossible)}."
        )
