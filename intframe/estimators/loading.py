"""From a model file to an estimator."""

from dataclasses import asdict
from pathlib import Path

from intframe.estimators.classifier import IntervalFeatureClassifier
from intframe.estimators.model_file import load_model
from intframe.estimators.predictor import IntervalPredictor
from intframe.estimators.regressor import IntervalTargetRegressor

AnyEstimator = IntervalPredictor | IntervalTargetRegressor | IntervalFeatureClassifier


def load(path: str | Path) -> AnyEstimator:
    """The fitted estimator that `save` or `intframe fit -o` wrote. It does not need the method's plugin."""
    model = load_model(path)
    estimators: list[AnyEstimator] = [
        IntervalPredictor(),
        IntervalTargetRegressor(),
        IntervalFeatureClassifier(),
    ]
    estimator = next(estimator for estimator in estimators if estimator.task is model.task)
    keywords = asdict(model.request) | {
        "min": model.target.min,
        "max": model.target.max,
        "log_target": model.target.log,
        "calibrate_by": model.schema.roles.calibrate_by,
        "missing": model.schema.roles.missing,
    }
    estimator.set_params(**{name: keywords[name] for name in estimator.get_params(deep=False)})
    estimator.model_ = model
    return estimator
