"""The built-in metrics of each task. They count an interval's edges as they are, with no tolerance."""

import numpy as np

from intframe.contract import Array, Dataset, Indices, Loss, Mask, Metric, PBox, Predictions, Task, hookimpl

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


class RiskMetric(Metric):
    task = Task.INTERVAL_TARGETS


class Inside(RiskMetric):
    """The share of predictions that lie inside their targets."""

    name = "inside"
    share = greater_is_better = True

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return (rows.lower <= predicted.prediction) & (predicted.prediction <= rows.upper)


class IntervalMse(RiskMetric):
    """The mean squared distance from the prediction to the target."""

    name = "interval_mse"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array:
        return Loss("squared").least(rows.lower - predicted.prediction, rows.upper - predicted.prediction)


class LowerRisk(RiskMetric):
    """The mean of each row's least loss."""

    name = "lower_risk"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array:
        return predicted.loss.least(*predicted.residuals(rows))


class UpperRisk(RiskMetric):
    """The mean of each row's greatest loss."""

    name = "upper_risk"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Array:
        return predicted.loss.greatest(*predicted.residuals(rows))


class PBoxLowerRisk(LowerRisk):
    """The least risk over the residuals' p-box, which always equals the lower risk."""

    name, in_training = "pbox_lower_risk", False


class PBoxUpperRisk(RiskMetric):
    """The greatest risk over the residuals' p-box."""

    name, in_training = "pbox_upper_risk", False

    def value(self, rows: Dataset, predicted: Predictions) -> float:
        return PBox(*predicted.residuals(rows), rows.weights).upper_risk(predicted.loss)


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


class ClassMetric(Metric):
    task = Task.INTERVAL_FEATURES


class Accuracy(ClassMetric):
    """The share of boxes whose centre gets the right class."""

    name = "accuracy"
    share = greater_is_better = True

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return np.asarray(predicted.prediction == rows.labels)


class CertifiedAccuracy(ClassMetric):
    """The share of boxes whose every point gets the right class."""

    name = "certified_accuracy"
    greater_is_better = True

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        return np.asarray((predicted.prediction == rows.labels) & predicted.certain)


class MajorityShare(ClassMetric):
    """The accuracy of always naming the commonest class."""

    name = "majority_share"

    def per_row(self, rows: Dataset, predicted: Predictions) -> Mask:
        # The label -1 stands for all the classes that the model has not seen, so it cannot be the majority.
        majority = np.bincount(rows.labels + 1, rows.weights, minlength=2)[1:].argmax()
        return np.asarray(rows.labels == majority)


@hookimpl
def intframe_metrics() -> list[type[Metric]]:
    """The metrics, in the order in which reports show them."""
    return [
        Coverage,
        MeanWidth,
        IntervalScore,
        MissedBelow,
        MissedAbove,
        PinballLoss,
        Inside,
        IntervalMse,
        LowerRisk,
        UpperRisk,
        PBoxLowerRisk,
        PBoxUpperRisk,
        LogLikelihood,
        LogLikelihoodGain,
        Concordance,
        Accuracy,
        CertifiedAccuracy,
        MajorityShare,
    ]
