"""The methods that the paper compares with (section 6), and the normal-theory interval (Eq. 1)."""

from intframe_plugins.prediction_intervals.baselines.bands import AbsReg, LinReg, Svr
from intframe_plugins.prediction_intervals.baselines.conformal import AbsConf, SqrConf
from intframe_plugins.prediction_intervals.baselines.gaussian import Gaussian
from intframe_plugins.prediction_intervals.baselines.quantile import Quantile

__all__ = ["BASELINES", "AbsConf", "AbsReg", "Gaussian", "LinReg", "Quantile", "SqrConf", "Svr"]

BASELINES = (Svr, AbsReg, LinReg, Quantile, AbsConf, SqrConf, Gaussian)
