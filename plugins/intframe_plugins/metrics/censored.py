"""Metrics for censored and bracketed targets."""

import numpy as np

from intframe.contract import Array, Dataset, Indices, Metric, Predictions, Task


class HeldOutMetric(Metric):
    task = Task.INTERVAL_TARGETS
    greater_is_better, in_training = True, False


class LogLikelihood(HeldOutMetric):
    """The mean log-likelihood of a row, in the target's own units."""

    name = "log_likelihood"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array | None:
        return predicted.log_likelihood if len(predicted.log_likelihood) else None


class LogLikelihoodGain(HeldOutMetric):
    """The mean log-likelihood beyond that of the same distribution fitted without features."""

    name = "log_likelihood_gain"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array | None:
        constant = predicted.constant_log_likelihood
        return predicted.log_likelihood - constant if len(constant) else None


class Concordance(HeldOutMetric):
    """The share of the pairs of rows with a known order that the predictions put in that order."""

    name = "concordance"

    def value(self, rows: Dataset, predicted: Predictions) -> float:
        return concordance(rows.lower, rows.upper, predicted.prediction, rows.weights)


METRICS = (LogLikelihood, LogLikelihoodGain, Concordance)


def concordance(lower: Array, upper: Array, prediction: Array, weights: Array) -> float:
    """Harrell's C: of the pairs of rows whose order is known, the share that the predictions put in order.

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
