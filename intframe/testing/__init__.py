"""Conformance checks for plugin authors. In a test suite: ``check_method(MyMethod)``."""

from intframe.testing.methods import check_method, run_checks
from intframe.testing.metrics import check_metric
from intframe.testing.outcomes import Check
from intframe.testing.solvers import check_solver
from intframe.testing.stateful import check_basis, check_calibrator

__all__ = [
    "Check",
    "check_basis",
    "check_calibrator",
    "check_method",
    "check_metric",
    "check_solver",
    "run_checks",
]
