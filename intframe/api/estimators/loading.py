"""From a model file to an estimator."""

from pathlib import Path

from intframe.api.estimators.classifier import IntervalFeatureClassifier
from intframe.api.estimators.predictor import IntervalPredictor
from intframe.api.estimators.regressor import IntervalTargetRegressor
from intframe.modelfile import load_model
from intframe.modelfile.mapping import Plugins
from intframe.settings import DEFAULT_BASIS, DEFAULT_CALIBRATION

AnyEstimator = IntervalPredictor | IntervalTargetRegressor | IntervalFeatureClassifier


def load(path: str | Path, plugins: Plugins = ()) -> AnyEstimator:
    """Open a model that `save` or ``intframe fit -o`` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or Path
    plugins : list, optional
        The classes or the files of a basis or a calibrator that is not installed. The method's own plugin is
        never needed.

    Returns
    -------
    IntervalPredictor, IntervalTargetRegressor or IntervalFeatureClassifier
        The fitted estimator.
    """
    plugins = list(plugins)
    model = load_model(path, plugins)
    estimators: list[AnyEstimator] = [
        IntervalPredictor(),
        IntervalTargetRegressor(),
        IntervalFeatureClassifier(),
    ]
    estimator = next(estimator for estimator in estimators if estimator.task is model.task.kind)
    estimator.set_params(**{name: getattr(model.settings, name) for name in estimator.get_params(deep=False)})
    if model.choices:  # so that a refit chooses afresh
        fixed = model.choices.get("fixed", "")
        free = [name for name in ("basis", "calibration") if name in model.choices and name not in fixed]
        theirs = {
            each.name for own in (model.basis, model.predictor.calibrator) if own for each in own.options()
        }
        options = {key: value for key, value in (model.settings.options or {}).items() if key in theirs}
        options |= {"fixed": fixed} if fixed else {}
        estimator.set_params(method="auto", options=options or None, **dict.fromkeys(free))
    if plugins:  # a refit would not find these by name
        for name, fitted in (("basis", model.basis), ("calibration", model.predictor.calibrator)):
            if fitted is not None and getattr(estimator, name, None) == fitted.name not in (
                DEFAULT_BASIS,
                DEFAULT_CALIBRATION,
            ):
                estimator.set_params(**{name: type(fitted)})
    estimator.model_ = model
    return estimator
