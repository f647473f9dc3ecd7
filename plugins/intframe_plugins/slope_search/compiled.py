"""Compiling the inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Without its runtime, numba allocates nothing and counts no references: quicker to run and to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def inner(function: Function) -> Function:
    """Compile a function that only other compiled ones call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def compiled(function: Function) -> Function:
    """Compile at the first call, to run without the GIL. The code is cached if any folder can be written."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))
