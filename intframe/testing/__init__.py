"""Conformance checks for plugin authors. In a test suite: ``check_method(MyMethod)``."""

from intframe.testing.methods import check_method, run_checks
from intframe.testing.outcomes import Check
from intframe.testing.solvers import check_solver

__all__ = ["Check", "check_method", "check_solver", "run_checks"]
