"""What `auto` needs to know of prediction intervals: transforms to try, and a held-out score."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Dataset, Mask, weighted_quantile
from intframe.contract.sampling import effective_rows
from intframe.preprocessing.target import TargetScale
from intframe.settings import Settings
from intframe.tasks.base import Score, Unseen
from intframe.tasks.prediction_intervals.band import FLOOR
from intframe.tasks.prediction_intervals.one_sided import one_end

_SKEWED = 0.2
_SLICES, _SLICE_ROWS = 5, 40
_TOLERANCE = 0.4
"""A slice may have this share more misses than the coverage allows, beyond two standard errors."""


def target_scales(rows: Dataset, target: TargetScale, settings: Settings) -> list[TargetScale]:
    """For a target that is never negative: a cut at 0, and after it a transform if the target is skewed."""
    positive = rows.lower > 0
    if (rows.lower < 0).any() or not positive.any():
        return [target]
    target = replace(target, nonnegative=target.min is None)
    quantiles = np.array([weighted_quantile(rows.lower, rows.weights, share) for share in (0.05, 0.5, 0.95)])

    def skewness(candidate: TargetScale) -> float:
        low, median, high = candidate.forward(quantiles)
        return round(float((high + low - 2 * median) / (high - low)), 6) if high > low else 0.0

    # A budget and the user's own predictions are in the target's units, which a transform would not keep.
    if settings.budget is not None or len(rows.around) or skewness(target) <= _SKEWED:
        return [target]
    # Scores of a heavy tail are too noisy to tell two powers apart, so the more symmetric one is tried.
    shift = weighted_quantile(rows.lower[positive], rows.weights[positive], 0.05)
    powers = [replace(target, power=power, shift=shift) for power in (0.5, 0.0)]
    return [target, min(powers, key=lambda candidate: abs(skewness(candidate)))]


def interval_score(
    unseen: Unseen, target: TargetScale, settings: Settings, unit: float, judged_on: TargetScale
) -> Score:
    """The interval score on the scale `judged_on`, once the widths are stretched to the coverage.

    The outputs and their `unit` are on the fitted scale of `target`.
    """
    side, coverage = settings.side, max(settings.levels)
    rows = one_end(target.closed(unseen.rows), side)
    centre = unseen.outputs[0] + (target.forward(rows.around) if len(rows.around) else 0)
    half = np.maximum(unseen.outputs[1], 0) / 2
    half = np.maximum(half, FLOOR * np.median(half) or unit)
    bounded = {"lower": (-1, rows.lower), "upper": (1, rows.upper)}
    sides = bounded.values() if side == "both" else [bounded[side]]
    scores = np.max([sign * (target.forward(end) - centre) / half for sign, end in sides], axis=0)
    quantile = weighted_quantile(scores, rows.weights, coverage)

    # Each edge's pinball loss at its share of the misses. Their sum is proportional to the interval score.
    tail, losses, missed = (1 - coverage) / len(sides), np.zeros(len(rows)), np.zeros(len(rows), bool)
    for sign, end in sides:
        edge = target.restore(centre + sign * quantile * half)
        beyond = sign * (judged_on.forward(end) - judged_on.forward(edge))
        losses += np.maximum(beyond, 0) - tail * beyond
        missed |= sign * (end - edge) > 1e-6 * unit
    loss = float(np.average(losses, weights=rows.weights))
    return Score(loss, _even(missed, centre, rows.weights, coverage))


def _even(missed: Mask, centre: Array, weights: Array, coverage: float) -> bool:
    """Whether no slice of the rows, in the order of their predictions, is clearly missed too often."""
    for rows in np.array_split(
        np.argsort(centre, kind="stable"), np.clip(len(centre) // _SLICE_ROWS, 1, _SLICES)
    ):
        error = np.sqrt(coverage * (1 - coverage) / effective_rows(weights[rows]))
        if np.average(missed[rows], weights=weights[rows]) > (1 + _TOLERANCE) * (1 - coverage) + 2 * error:
            return False
    return True
