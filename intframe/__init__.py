"""Learning with intervals: prediction intervals, interval targets and interval features.

Names load on first use, so that the command line starts without scikit-learn, pandas or Pyomo.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from intframe import metrics
    from intframe.api.backtest import backtest
    from intframe.api.coefficient_bounds import coefficient_bounds
    from intframe.api.estimators.classifier import IntervalFeatureClassifier
    from intframe.api.estimators.loading import load
    from intframe.api.estimators.nested import predict_interval
    from intframe.api.estimators.predictor import IntervalPredictor
    from intframe.api.estimators.regressor import IntervalTargetRegressor
    from intframe.api.frames import compare, curve, evaluate
    from intframe.contract import InputError, IntframeError, IntframeWarning, PBox, SolveError
    from intframe.contract.pbox import ClassPBox
    from intframe.data.censoring import as_intervals
    from intframe.tasks.intervals.guarantees import (
        crossing_bound,
        error_bound,
        sample_size,
        vc_dimension,
        width_bound,
    )

_HOMES = {
    "contract": ("InputError", "IntframeError", "IntframeWarning", "PBox", "SolveError"),
    "contract.pbox": ("ClassPBox",),
    "api.estimators.classifier": ("IntervalFeatureClassifier",),
    "api.estimators.loading": ("load",),
    "api.estimators.nested": ("predict_interval",),
    "api.backtest": ("backtest",),
    "api.estimators.predictor": ("IntervalPredictor",),
    "api.estimators.regressor": ("IntervalTargetRegressor",),
    "api.coefficient_bounds": ("coefficient_bounds",),
    "api.frames": ("compare", "curve", "evaluate"),
    "data.censoring": ("as_intervals",),
    "tasks.intervals.guarantees": (
        "crossing_bound",
        "error_bound",
        "sample_size",
        "vc_dimension",
        "width_bound",
    ),
}

__all__ = [
    "ClassPBox",
    "InputError",
    "IntervalFeatureClassifier",
    "IntervalPredictor",
    "IntervalTargetRegressor",
    "IntframeError",
    "IntframeWarning",
    "PBox",
    "SolveError",
    "as_intervals",
    "backtest",
    "coefficient_bounds",
    "compare",
    "crossing_bound",
    "curve",
    "error_bound",
    "evaluate",
    "load",
    "metrics",
    "predict_interval",
    "sample_size",
    "vc_dimension",
    "width_bound",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("intframe")
    if name == "metrics":
        return import_module("intframe.metrics")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"intframe.{module}"), name)
    raise AttributeError(f"module 'intframe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
