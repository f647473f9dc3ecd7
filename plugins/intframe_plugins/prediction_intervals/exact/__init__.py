"""The interval 0/1 loss, minimised with a proof where the problem is small enough for one."""

from intframe_plugins.prediction_intervals.exact.method import Exact

__all__ = ["Exact"]
