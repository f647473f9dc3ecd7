"""Metrics of point predictions for interval targets."""

from intframe.contract import Array, Dataset, Loss, Mask, Metric, PBox, Predictions, Task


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


METRICS = (Inside, IntervalMse, LowerRisk, UpperRisk, PBoxLowerRisk, PBoxUpperRisk)
