"""The scales that `auto` fits a target on: whether it is a count, and which transforms may suit it."""

from dataclasses import replace

import numpy as np

from intframe.contract import Dataset, blurred_quantile, weighted_quantile
from intframe.fit.target import TargetScale
from intframe.settings import Settings

_SKEWED = 0.2
_KNEE = 1.5
"""A transform turns straight at this multiple of the mean of the five largest targets."""
_GRADES = 10
"""A target with no more whole values than this, none of them 0, is a rating and not a count."""


def observed_scale(rows: Dataset, target: TargetScale, settings: Settings) -> TargetScale:
    """The scale with what the targets show: that they are never negative, and that they are counts."""
    if (rows.lower < 0).any() or not (rows.lower > 0).any():
        return target
    ends = np.r_[rows.lower, rows.upper]
    # Rounding could leave out the user's own prediction.
    counts = settings.integer is None and not len(rows.around)
    counts &= settings.constraints is None and bool((ends == np.round(ends)).all())
    counts = counts and bool(ends.min() == 0 or len(np.unique(ends)) > _GRADES)
    return replace(target, nonnegative=target.min is None, counts=counts)


def transforms(rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
    """For a target that is skewed to the right, a square root and a logarithm."""
    low, median, high = (weighted_quantile(rows.lower, rows.weights, share) for share in (0.05, 0.5, 0.95))
    skewed = np.isfinite(high - low) and high + low - 2 * median > (_SKEWED + 1e-6) * (high - low)
    # A budget and the user's own predictions are in the target's units, which a transform would not keep.
    if not skewed or settings.budget is not None or len(rows.around):
        return []
    # The transform is straight within the shift of 0, so a target of both signs needs a wider one.
    apart = rows.lower != 0
    share = 0.25 if (rows.lower < 0).any() else 0.05
    shift = blurred_quantile(np.abs(rows.lower[apart]), rows.weights[apart], share)
    knee = _KNEE * blurred_quantile(np.abs(rows.lower), rows.weights, 1.0)
    return [replace(target, power=power, shift=shift, knee=knee) for power in (0.5, 0.0)]
