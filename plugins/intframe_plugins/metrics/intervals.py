"""Metrics of prediction intervals. They count the edges as they are written, with no tolerance."""

import numpy as np

from intframe.contract import Array, Dataset, Mask, Metric, Predictions, Task

_USUAL_LEVEL = 0.9
"""The level at which intervals are scored if they aim at none below 1."""


class IntervalMetric(Metric):
    task = Task.PREDICTION_INTERVALS


class Coverage(IntervalMetric):
    """The share of targets that lie wholly inside their intervals."""

    name = "coverage"
    share = greater_is_better = True

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return predicted.covers(rows)


class MeanWidth(IntervalMetric):
    """The mean distance between the edges."""

    name = "mean_width"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array:
        return predicted.upper - predicted.lower


class IntervalScore(IntervalMetric):
    """Winkler's score: the width, plus 2 / (1 - coverage) times the distance of a miss."""

    name = "interval_score"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array:
        outside = _excess(predicted.lower, rows.lower) + _excess(rows.upper, predicted.upper)
        return predicted.upper - predicted.lower + 2 / (1 - _level(predicted)) * outside


class MissedBelow(IntervalMetric):
    """The share of targets that reach below their intervals."""

    name = "missed_below"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return rows.lower < predicted.lower


class MissedAbove(IntervalMetric):
    """The share of targets that reach above their intervals."""

    name = "missed_above"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return rows.upper > predicted.upper


class PinballLoss(IntervalMetric):
    """The quantile loss of a one-sided bound, whose width and interval score may be infinite."""

    name = "pinball_loss"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array | None:
        if predicted.side == "both":
            return None
        beyond = rows.upper - predicted.upper if predicted.side == "upper" else predicted.lower - rows.lower
        return np.maximum(_level(predicted) * beyond, (_level(predicted) - 1) * beyond)


def _level(predicted: Predictions) -> float:
    return predicted.coverage if predicted.coverage and predicted.coverage < 1 else _USUAL_LEVEL


def _excess(first: Array, second: Array) -> Array:
    """`max(first - second, 0)`, which is 0 where both are the same infinity."""
    return np.subtract(first, second, out=np.zeros(len(first)), where=first > second)


METRICS = (Coverage, MeanWidth, IntervalScore, MissedBelow, MissedAbove, PinballLoss)
