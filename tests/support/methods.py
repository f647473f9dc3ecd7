"""The built-in methods, and estimators of them that fit quickly."""

from intframe import IntervalPredictor
from intframe.contract import Task
from intframe.registry import Registry

_registry = Registry.installed()
BUILT_IN = {name: m for name, m in _registry.methods.items() if _registry.distribution(m) == "intframe"}
INTERVAL_METHODS = [name for name, method in BUILT_IN.items() if method.task is Task.PREDICTION_INTERVALS]
TARGET_METHODS = [name for name, method in BUILT_IN.items() if method.task is Task.INTERVAL_TARGETS]
REPEATABLE = [name for name in INTERVAL_METHODS if name != "exact"]
"""Those that do not run against the clock on more than a few dozen rows."""


def quick(method, **keywords):
    """A predictor that tunes nothing, and does not search for long."""
    if method == "direct":
        keywords = {"options": {"temperature": 0.04}, **keywords}
    if method == "exact":
        keywords = {"time_limit": 0.5, **keywords}
    return IntervalPredictor(method, **{"l2": 0, **keywords})
