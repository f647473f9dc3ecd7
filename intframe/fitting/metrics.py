"""How good predictions are, in the target's own units."""

import math

import numpy as np

from intframe.contract import Array, Loss, Mask, Task, covered
from intframe.contract.dataset import Dataset
from intframe.fitting.model import Model, Predictions
from intframe.fitting.pbox import PBox
from intframe.fitting.settings import DEFAULT_COVERAGE

Metrics = dict[str, float | None]
"""An infinite or unknown value is None."""


def metrics(model: Model, rows: Dataset, predicted: Predictions) -> Metrics:
    """The weighted mean of each of `row_metrics`."""
    total = rows.weights.sum()
    return {
        name: finite((rows.weights * each).sum() / total)
        for name, each in row_metrics(model, rows, predicted).items()
    }


def row_metrics(model: Model, rows: Dataset, predicted: Predictions) -> dict[str, Array | Mask]:
    """Each metric of the model's task on each row. The first is the share that it gets right."""
    if model.task is Task.INTERVAL_FEATURES:
        right = predicted.prediction == rows.labels
        majority = np.bincount(rows.labels + 1, rows.weights, minlength=2)[1:].argmax()  # -1 is many classes
        return {
            "accuracy": right,
            "certified_accuracy": right & predicted.certain,
            "majority_share": rows.labels == majority,
        }

    rows = model.target.closed(rows)
    if model.task is Task.INTERVAL_TARGETS:
        point = np.asarray(predicted.prediction, float)
        residuals = rows.lower - point, rows.upper - point
        with np.errstate(invalid="ignore"):
            return {
                "inside": covered(rows.lower, rows.upper, point, point, model.unit),
                "interval_mse": Loss("squared").least(*residuals),
                "lower_risk": model.loss.least(*residuals),
                "upper_risk": model.loss.greatest(*residuals),
            }

    width = predicted.upper - predicted.lower
    outside = np.maximum(predicted.lower - rows.lower, 0) + np.maximum(rows.upper - predicted.upper, 0)
    level = model.coverage if model.coverage is not None and model.coverage < 1 else DEFAULT_COVERAGE
    return {
        "coverage": covered(predicted.lower, predicted.upper, rows.lower, rows.upper, model.unit),
        "mean_width": width,
        "interval_score": width + 2 / (1 - level) * outside,
    }


def residual_pbox(model: Model, rows: Dataset, predicted: Predictions) -> PBox:
    """The p-box of the residuals `y - prediction`."""
    rows = model.target.closed(rows)
    return PBox(rows.lower - predicted.prediction, rows.upper - predicted.prediction, rows.weights)


def finite(value: float | np.floating | None) -> float | None:
    """The value as strict JSON can hold it."""
    return float(value) if value is not None and math.isfinite(value) else None
