"""The built-in metrics, in the order in which reports show them."""

from intframe.contract import Metric, hookimpl
from intframe_plugins.metrics import censored, classes, intervals, risks


@hookimpl
def intframe_metrics() -> list[type[Metric]]:
    return [*intervals.METRICS, *risks.METRICS, *censored.METRICS, *classes.METRICS]
