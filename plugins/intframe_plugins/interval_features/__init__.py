"""Utkin and Coolen, "Interval-valued regression and classification models": features that are boxes."""

from intframe.contract import Method, hookimpl
from intframe_plugins.interval_features.classifier import MinimaxClassifier


@hookimpl
def intframe_methods() -> list[type[Method]]:
    return [MinimaxClassifier]
