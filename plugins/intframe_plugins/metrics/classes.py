"""Metrics of a classifier of boxes."""

import numpy as np

from intframe.contract import Dataset, Mask, Metric, Predictions, Task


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


METRICS = (Accuracy, CertifiedAccuracy, MajorityShare)
