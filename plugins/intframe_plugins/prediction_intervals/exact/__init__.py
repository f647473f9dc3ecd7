"""The interval 0/1 loss, minimised with a proof where there are few enough features for one."""

from intframe_plugins.prediction_intervals.exact.method import Exact

__all__ = ["Exact"]
