"""Conformance checks for plugin authors. In a test suite: ``check_method(MyMethod)``."""

from intframe.contract import Basis, Calibrator, Method, Metric, Solver
from intframe.testing.suites import BasisSuite, CalibratorSuite, Check, MethodSuite, MetricSuite, SolverSuite

__all__ = ["Check", "check_basis", "check_calibrator", "check_method", "check_metric", "check_solver"]
__all__ += ["run_checks"]

SUITES = {suite.kind: suite for suite in (MethodSuite, SolverSuite, BasisSuite, CalibratorSuite, MetricSuite)}


def check_method(method: Method | type[Method]) -> None:
    """Assert that a method conforms.

    Parameters
    ----------
    method : Method or its class

    Raises
    ------
    AssertionError
        With every failure of `run_checks`.

    Examples
    --------
    >>> from intframe_plugins.prediction_intervals.baselines import Svr
    >>> check_method(Svr)
    """
    MethodSuite.require(method)


def run_checks(method: Method | type[Method]) -> list[Check]:
    """Try a method on small seeded problems, with features x1 and x2, for each goal that it takes.

    Each of its side columns holds 0 and 1 in turn.

    Parameters
    ----------
    method : Method or its class

    Returns
    -------
    list of Check
    """
    return MethodSuite.run(method)


def check_solver(solver: Solver | str) -> None:
    """Assert that a solver conforms.

    Parameters
    ----------
    solver : Solver or str
        An instance, or the name of a built-in or Pyomo solver.

    Raises
    ------
    AssertionError
        With every failure. A kind of problem that the solver refuses is no failure.

    Examples
    --------
    >>> check_solver("highs")
    """
    SolverSuite.require(solver)


def check_basis(basis: type[Basis]) -> None:
    """Assert that a basis conforms, on seeded rows with the features x1 and x2.

    Parameters
    ----------
    basis : subclass of Basis

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe_plugins.bases.expansions import Pairwise
    >>> check_basis(Pairwise)
    """
    BasisSuite.require(basis)


def check_calibrator(calibrator: type[Calibrator]) -> None:
    """Assert that a calibrator conforms, on seeded intervals that are too narrow.

    Parameters
    ----------
    calibrator : subclass of Calibrator

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe.registry import Registry
    >>> check_calibrator(Registry.installed().calibrators["split"])
    """
    CalibratorSuite.require(calibrator)


def check_metric(metric: Metric | type[Metric]) -> None:
    """Assert that a metric conforms, on seeded rows and predictions of its task.

    Parameters
    ----------
    metric : Metric or its class

    Raises
    ------
    AssertionError
        With every failure.

    Examples
    --------
    >>> from intframe.registry import Registry
    >>> check_metric(Registry.installed().metrics["coverage"])
    """
    MetricSuite.require(metric)
