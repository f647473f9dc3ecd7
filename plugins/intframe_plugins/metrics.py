"""The built-in metrics of each task, in the order in which reports show them.

They count an interval's edges as they are, with no tolerance.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from intframe.contract import Array, Dataset, Indices, Loss, Mask, Metric, PBox, Predictions, Task, hookimpl

Measure = TypeVar("Measure", bound=Callable[[Dataset, Predictions], Any])

_BANDS, _TARGETS, _BOXES = Task.PREDICTION_INTERVALS, Task.INTERVAL_TARGETS, Task.INTERVAL_FEATURES
_USUAL_LEVEL = 0.9
"""The level at which intervals are scored if they aim at none below 1."""
_METRICS: list[Metric] = []


@hookimpl
def intframe_metrics() -> list[Metric]:
    return _METRICS


def _metric(task: Task, method: str = "per_row", **traits: bool) -> Callable[[Measure], Measure]:
    """Add a `Metric` with these attributes, whose `method` is the function and whose name is its name."""

    def add(function: Measure) -> Measure:
        _METRICS.append(metric := Metric())
        own = {method: function, "name": function.__name__, "__doc__": function.__doc__}
        vars(metric).update(own, task=task, **traits)
        return function

    return add


@_metric(_BANDS, share=True, greater_is_better=True)
def coverage(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of targets that lie wholly inside their intervals."""
    return predicted.covers(rows)


@_metric(_BANDS)
def mean_width(rows: Dataset, predicted: Predictions) -> Array:
    """The mean distance between the edges."""
    return predicted.upper - predicted.lower


@_metric(_BANDS)
def interval_score(rows: Dataset, predicted: Predictions) -> Array:
    """Winkler's score: the width, plus 2 / (1 - coverage) times the distance of a miss."""
    outside = _excess(predicted.lower, rows.lower) + _excess(rows.upper, predicted.upper)
    return predicted.upper - predicted.lower + 2 / (1 - _level(predicted)) * outside


@_metric(_BANDS)
def missed_below(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of targets that reach below their intervals."""
    return rows.lower < predicted.lower


@_metric(_BANDS)
def missed_above(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of targets that reach above their intervals."""
    return rows.upper > predicted.upper


@_metric(_BANDS)
def pinball_loss(rows: Dataset, predicted: Predictions) -> Array | None:
    """The quantile loss of a one-sided bound, whose width and interval score may be infinite."""
    if predicted.side == "both":
        return None
    beyond = rows.upper - predicted.upper if predicted.side == "upper" else predicted.lower - rows.lower
    return np.maximum(_level(predicted) * beyond, (_level(predicted) - 1) * beyond)


def _level(predicted: Predictions) -> float:
    return predicted.coverage if predicted.coverage and predicted.coverage < 1 else _USUAL_LEVEL


def _excess(first: Array, second: Array) -> Array:
    """`max(first - second, 0)`, which is 0 where both are the same infinity."""
    return np.subtract(first, second, out=np.zeros(len(first)), where=first > second)


@_metric(_TARGETS, share=True, greater_is_better=True)
def inside(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of predictions that lie inside their targets."""
    return (rows.lower <= predicted.prediction) & (predicted.prediction <= rows.upper)


@_metric(_TARGETS)
def interval_mse(rows: Dataset, predicted: Predictions) -> Array:
    """The mean squared distance from the prediction to the target."""
    return Loss("squared").least(rows.lower - predicted.prediction, rows.upper - predicted.prediction)


@_metric(_TARGETS)
def lower_risk(rows: Dataset, predicted: Predictions) -> Array:
    """The mean of each row's least loss."""
    return predicted.loss.least(*predicted.residuals(rows))


@_metric(_TARGETS)
def upper_risk(rows: Dataset, predicted: Predictions) -> Array:
    """The mean of each row's greatest loss."""
    return predicted.loss.greatest(*predicted.residuals(rows))


@_metric(_TARGETS, in_training=False)
def pbox_lower_risk(rows: Dataset, predicted: Predictions) -> Array:
    """The least risk over the residuals' p-box, which always equals the lower risk."""
    return lower_risk(rows, predicted)


@_metric(_TARGETS, "value", in_training=False)
def pbox_upper_risk(rows: Dataset, predicted: Predictions) -> float:
    """The greatest risk over the residuals' p-box."""
    return PBox(*predicted.residuals(rows), rows.weights).upper_risk(predicted.loss)


@_metric(_TARGETS, greater_is_better=True, in_training=False, takes_entry=True)
def log_likelihood(rows: Dataset, predicted: Predictions) -> Array | None:
    """The mean log-likelihood of a row, in the target's own units."""
    return predicted.log_likelihood if len(predicted.log_likelihood) else None


@_metric(_TARGETS, greater_is_better=True, in_training=False, takes_entry=True)
def log_likelihood_gain(rows: Dataset, predicted: Predictions) -> Array | None:
    """The mean log-likelihood beyond that of the same distribution fitted without features."""
    constant = predicted.constant_log_likelihood
    return predicted.log_likelihood - constant if len(constant) else None


@_metric(_TARGETS, "value", greater_is_better=True, in_training=False)
def concordance(rows: Dataset, predicted: Predictions) -> float:
    """The share of the pairs of rows with a known order that the predictions put in that order."""
    return harrells_c(rows.lower, rows.upper, predicted.prediction, rows.weights)


def harrells_c(lower: Array, upper: Array, prediction: Array, weights: Array) -> float:
    """The concordance, counted by sorting and not pair by pair.

    A pair's order is known if one interval ends where the other begins, or before, unless both are the same
    exact value. Equal predictions count as a half. It is NaN if no order is known.
    """
    ranks, inexact = np.unique(np.append(lower, upper), return_inverse=True)[1], lower != upper
    starts, ends = 2 * ranks[: len(lower)] + inexact, 2 * ranks[len(lower) :] - inexact
    # In one sequence of starts and ends, a known order is an end that comes before a start.
    order = np.argsort(np.append(2 * starts, 2 * ends + 1))
    is_end, rows = np.divmod(order, len(lower))
    ended, started = weights[rows] * is_end, weights[rows] * (1 - is_end)
    known = started @ np.cumsum(ended)
    if not known:
        return np.nan
    levels = np.unique(prediction, return_inverse=True)[1][rows]
    agreed = _pairs(levels, ended, started) / 2
    for bit in range(int(levels.max()).bit_length()):  # two levels first differ in exactly one bit
        high = (levels >> bit) & 1
        agreed += _pairs(levels >> (bit + 1), ended * (1 - high), started * high)
    return float(agreed / known)


def _pairs(keys: Indices, earlier: Array, later: Array) -> float:
    """The sum of ``earlier[i] * later[j]`` over all i <= j with the same key."""
    order = np.argsort(keys, kind="stable")
    totals = np.bincount(keys, earlier)
    before_key = (np.cumsum(totals) - totals)[keys[order]]
    return float(later[order] @ (np.cumsum(earlier[order]) - before_key))


@_metric(_BOXES, share=True, greater_is_better=True)
def accuracy(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of boxes whose centre gets the right class."""
    return np.asarray(predicted.prediction == rows.labels)


@_metric(_BOXES, greater_is_better=True)
def certified_accuracy(rows: Dataset, predicted: Predictions) -> Mask:
    """The share of boxes whose every point gets the right class."""
    return np.asarray((predicted.prediction == rows.labels) & predicted.certain)


@_metric(_BOXES)
def majority_share(rows: Dataset, predicted: Predictions) -> Mask:
    """The accuracy of always naming the commonest class."""
    # The label -1 stands for all the classes that the model has not seen, so it cannot be the majority.
    majority = np.bincount(rows.labels + 1, rows.weights, minlength=2)[1:].argmax()
    return np.asarray(rows.labels == majority)
