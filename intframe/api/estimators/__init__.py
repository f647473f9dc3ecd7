"""The scikit-learn estimators, one for each task, and `load`, which makes one from a model file."""

from pathlib import Path
from typing import Any, cast, get_args

from sklearn.base import clone

from intframe.api.estimators.classifier import IntervalFeatureClassifier
from intframe.api.estimators.predictor import IntervalPredictor, JointIntervalPredictor
from intframe.api.estimators.regressor import IntervalTargetRegressor
from intframe.fit.model import Model
from intframe.modelfile import Plugins, load_models
from intframe.settings import DEFAULT_BASIS, DEFAULT_CALIBRATION

AnyEstimator = IntervalPredictor | IntervalTargetRegressor | IntervalFeatureClassifier


def load(path: str | Path, plugins: Plugins = ()) -> AnyEstimator | JointIntervalPredictor:
    """Open a model that `save` or ``intframe fit -o`` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or Path
    plugins : list, optional
        The classes or the files of a basis or a calibrator that is not installed. The method's own plugin is
        never needed.

    Returns
    -------
    IntervalPredictor, IntervalTargetRegressor, IntervalFeatureClassifier or JointIntervalPredictor
        The fitted estimator.
    """
    plugins = list(plugins)
    estimators = [_estimator_of(model, plugins) for model in load_models(path, plugins)]
    if len(estimators) == 1:
        return cast(AnyEstimator, estimators[0])
    joint = JointIntervalPredictor(clone(estimators[0]))
    joint.estimators_ = {each.model_.schema.roles.ends[0]: each for each in estimators}
    return joint


def _estimator_of(model: Model, plugins: Plugins) -> Any:
    estimator: AnyEstimator = next(kind() for kind in get_args(AnyEstimator) if kind.task is model.task)
    keywords = {name: getattr(model.settings, name) for name in estimator.get_params(deep=False)}
    parts = {"basis": model.basis, "calibration": model.predictor.calibrator}
    if model.choices:  # A refit is to choose afresh.
        fixed = model.choices.get("fixed", "")
        theirs = {option.name for part in parts.values() if part for option in part.options()}
        options = {key: value for key, value in (keywords["options"] or {}).items() if key in theirs}
        keywords |= {"method": "auto", "options": (options | {"fixed": fixed} if fixed else options) or None}
        keywords |= {name: None for name in parts if name in model.choices and name not in fixed}
    for name, part in parts.items() if plugins else ():  # A refit would not find these by name.
        if part and keywords.get(name) == part.name not in (DEFAULT_BASIS, DEFAULT_CALIBRATION):
            keywords[name] = type(part)
    estimator.set_params(**keywords).model_ = model
    return estimator
