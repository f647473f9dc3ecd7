"""Everything that a plugin sees. Plugins import from here and from nowhere else in intframe."""

import pluggy

from intframe.contract.basis import Basis, BasisContext, Gradient
from intframe.contract.calibrator import Bands, Calibrator, HeldOut, Side, by_stratum
from intframe.contract.dataset import Dataset, target_scale
from intframe.contract.distributions import Distribution, DistributionName, ErrorModel
from intframe.contract.errors import (
    InfeasibleError,
    InputError,
    IntframeError,
    IntframeWarning,
    PluginError,
    SolveError,
    either,
    require_extra,
    setting,
)
from intframe.contract.likelihood import (
    ENTRIES,
    interval_loss,
    likelihood_covariance,
    loss_derivatives,
    row_counts,
    row_losses,
)
from intframe.contract.loss import Loss, LossName, MarginLossName
from intframe.contract.method import (
    SEARCH_SECONDS,
    ClassifierHooks,
    IntervalHooks,
    Method,
    Session,
    Takes,
    TargetHooks,
)
from intframe.contract.metric import Metric, Predictions
from intframe.contract.modelling import (
    add_linear,
    dot,
    mean,
    minimise,
    new_model,
    read_result,
    set_coefficients,
)
from intframe.contract.options import Option, Tunable, option
from intframe.contract.pbox import PBox
from intframe.contract.piecewise import Largest, Limit, Penalty, Piece, Piecewise
from intframe.contract.problem import (
    EDGE_TOLERANCE,
    Array,
    Indices,
    LinearConstraints,
    Mask,
    Problem,
    Task,
    as_fraction,
    covered,
)
from intframe.contract.result import Result, Status, TracePoint, constant_interval
from intframe.contract.sampling import (
    blurred_quantile,
    conformal_quantile,
    effective_rows,
    folds,
    group_codes,
    hold_out,
    independent_rows,
    rows_to_calibrate,
    sample,
    weighted_median,
    weighted_quantile,
)
from intframe.contract.solver import Job, Report, Solver

hookimpl = pluggy.HookimplMarker("intframe")
"""Marks a plugin's hook: ``intframe_methods``, ``_bases``, ``_calibrators``, ``_metrics`` or ``_solvers``."""

__all__ = [
    "EDGE_TOLERANCE",
    "ENTRIES",
    "SEARCH_SECONDS",
    "Array",
    "Bands",
    "Basis",
    "BasisContext",
    "Calibrator",
    "ClassifierHooks",
    "Dataset",
    "Distribution",
    "DistributionName",
    "ErrorModel",
    "Gradient",
    "HeldOut",
    "Indices",
    "InfeasibleError",
    "InputError",
    "IntervalHooks",
    "IntframeError",
    "IntframeWarning",
    "Job",
    "Largest",
    "Limit",
    "LinearConstraints",
    "Loss",
    "LossName",
    "MarginLossName",
    "Mask",
    "Method",
    "Metric",
    "Option",
    "PBox",
    "Penalty",
    "Piece",
    "Piecewise",
    "PluginError",
    "Predictions",
    "Problem",
    "Report",
    "Result",
    "Session",
    "Side",
    "SolveError",
    "Solver",
    "Status",
    "Takes",
    "TargetHooks",
    "Task",
    "TracePoint",
    "Tunable",
    "add_linear",
    "as_fraction",
    "blurred_quantile",
    "by_stratum",
    "conformal_quantile",
    "constant_interval",
    "covered",
    "dot",
    "effective_rows",
    "either",
    "folds",
    "group_codes",
    "hold_out",
    "hookimpl",
    "independent_rows",
    "interval_loss",
    "likelihood_covariance",
    "loss_derivatives",
    "mean",
    "minimise",
    "new_model",
    "option",
    "read_result",
    "require_extra",
    "row_counts",
    "row_losses",
    "rows_to_calibrate",
    "sample",
    "set_coefficients",
    "setting",
    "target_scale",
    "weighted_median",
    "weighted_quantile",
]
