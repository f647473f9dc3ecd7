"""Rosenfeld, Mansour and Yom-Tov, "Discriminative Learning of Prediction Intervals", and its baselines."""

from intframe.contract import Method, hookimpl
from intframe_plugins.prediction_intervals.baselines import BASELINES
from intframe_plugins.prediction_intervals.direct import Direct
from intframe_plugins.prediction_intervals.exact import Exact
from intframe_plugins.prediction_intervals.surrogate import Surrogate


@hookimpl
def intframe_methods() -> list[type[Method]]:
    return [Exact, Surrogate, Direct, *BASELINES]
