"""Everything that a plugin sees. Plugins use these names, and no others of intframe.

Import them from here: the modules that define them may change.
"""

from inspect import ismodule as _ismodule

from .basis import Basis, BasisContext, Gradient
from .calibrator import Bands, Calibrator, HeldOut, Side, by_stratum
from .dataset import Dataset, target_scale
from .distributions import Distribution, DistributionName, ErrorModel
from .errors import InfeasibleError, InputError, IntframeError, IntframeWarning, PluginError
from .errors import SolveError, either, require_extra, setting
from .likelihood import ENTRIES, interval_loss, likelihood_covariance
from .likelihood import loss_derivatives, row_counts, row_losses
from .loss import Loss, LossName, MarginLossName, PBox
from .method import SEARCH_SECONDS, ClassifierHooks, IntervalHooks, Method, Session, Takes, TargetHooks
from .metric import Metric, Predictions
from .modelling import add_linear, dot, mean, minimise, new_model, pyo, read_result, set_coefficients
from .options import Option, Tunable, hookimpl, option
from .piecewise import Largest, Limit, Penalty, Piece, Piecewise
from .problem import EDGE_TOLERANCE, Array, Indices, LinearConstraints, Mask
from .problem import Problem, Task, as_fraction, covered
from .result import Result, Status, TracePoint, constant_interval
from .sampling import blurred_quantile, conformal_quantile, effective_rows, folds, group_codes, hold_out
from .sampling import independent_rows, rows_to_calibrate, sample, weighted_median, weighted_quantile
from .solver import Job, Report, Solver

# Those names, without the submodules. Assigned plainly, a computed list would hide them from type checkers.
globals()["__all__"] = [name for name in dir() if name[0] != "_" and not _ismodule(globals()[name])]
