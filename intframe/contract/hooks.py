"""The hooks. A plugin is a module that implements any of them, named in the `intframe` entry-point group."""

from collections.abc import Iterable

import pluggy

from intframe.contract.basis import Basis
from intframe.contract.calibrator import Calibrator
from intframe.contract.method import Method
from intframe.contract.metric import Metric
from intframe.contract.solver import Solver

hookspec = pluggy.HookspecMarker("intframe")
hookimpl = pluggy.HookimplMarker("intframe")


@hookspec
def intframe_methods() -> Iterable[type[Method]]:
    """The plugin's method classes."""
    return ()


@hookspec
def intframe_bases() -> Iterable[type[Basis]]:
    """The plugin's basis classes."""
    return ()


@hookspec
def intframe_solvers() -> Iterable[Solver]:
    """The plugin's solvers."""
    return ()


@hookspec
def intframe_calibrators() -> Iterable[type[Calibrator]]:
    """The plugin's calibrator classes."""
    return ()


@hookspec
def intframe_metrics() -> Iterable[type[Metric]]:
    """The plugin's metric classes."""
    return ()
