"""Everything that a plugin sees. Plugins import from here and from nowhere else in intframe."""

from intframe.contract.basis import Basis, BasisContext, Gradient
from intframe.contract.constraints import LinearConstraints
from intframe.contract.dataset import Dataset, target_scale
from intframe.contract.edges import constant_interval
from intframe.contract.errors import (
    InfeasibleError,
    InputError,
    IntframeError,
    IntframeWarning,
    PluginError,
    SolveError,
)
from intframe.contract.extras import require_extra
from intframe.contract.hooks import hookimpl
from intframe.contract.loss import Loss, LossName
from intframe.contract.method import Method, Takes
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
from intframe.contract.piecewise import Largest, Limit, Piece, Piecewise
from intframe.contract.problem import (
    EDGE_TOLERANCE,
    Array,
    Indices,
    Mask,
    Problem,
    Task,
    as_fraction,
    covered,
)
from intframe.contract.result import Result, Status, TracePoint
from intframe.contract.sampling import (
    conformal_quantile,
    folds,
    hold_out,
    sample,
    weighted_median,
    weighted_quantile,
)
from intframe.contract.session import SEARCH_SECONDS, Session
from intframe.contract.solver import Job, Report, Solver
from intframe.contract.wording import either, setting

__all__ = [
    "EDGE_TOLERANCE",
    "SEARCH_SECONDS",
    "Array",
    "Basis",
    "BasisContext",
    "Dataset",
    "Gradient",
    "Indices",
    "InfeasibleError",
    "InputError",
    "IntframeError",
    "IntframeWarning",
    "Job",
    "Largest",
    "Limit",
    "LinearConstraints",
    "Loss",
    "LossName",
    "Mask",
    "Method",
    "Option",
    "Piece",
    "Piecewise",
    "PluginError",
    "Problem",
    "Report",
    "Result",
    "Session",
    "SolveError",
    "Solver",
    "Status",
    "Takes",
    "Task",
    "TracePoint",
    "Tunable",
    "add_linear",
    "as_fraction",
    "conformal_quantile",
    "constant_interval",
    "covered",
    "dot",
    "either",
    "folds",
    "hold_out",
    "hookimpl",
    "mean",
    "minimise",
    "new_model",
    "option",
    "read_result",
    "require_extra",
    "sample",
    "set_coefficients",
    "setting",
    "target_scale",
    "weighted_median",
    "weighted_quantile",
]
