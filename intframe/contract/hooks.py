"""The two hooks. A plugin is a module that implements either, named in the `intframe` entry-point group."""

from collections.abc import Iterable

import pluggy

from intframe.contract.basis import Basis
from intframe.contract.method import Method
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
