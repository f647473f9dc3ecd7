"""Compiling inner loops with numba. Importing this module loads numba."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
from numba.core import caching, event, serialize

from intframe.contract.problem import Array, Indices
from intframe.contract.solver import COMPILE_REPORT

Function = TypeVar("Function", bound=Callable[..., Any])
Vector = Annotated[Array, numba.float64[::1]]
Table = Annotated[Array, numba.float64[:, ::1]]
Positions = Annotated[Indices, numba.intp[::1]]


class _Checksummed(caching.CompileResultCacheImpl):
    """Compress the machine code, so that zlib's checksum finds damage before the code runs."""

    def reduce(self, result: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)))

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class _OptionalCache(caching.FunctionCache):
    """A cache whose failures only cost the time to compile again. Numba's own raises them."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class _Announcer(event.Listener):
    """Say why nothing else is happening. Loading code from the cache is not a compilation."""

    def on_start(self, _: event.Event) -> None:
        COMPILE_REPORT.get()("compiling code for its first use")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(function: Function, **options: Any) -> Function:
    """Compile at the first call, to run without the GIL. The code is cached if any folder can be written.

    Division by zero gives infinity or NaN, as in numpy. `options` go to `numba.njit`.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # Numba found no folder for the cache.
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)


def in_place(function: Function) -> Function:
    """Compile a function that allocates no array. Without reference counts it compiles and runs faster."""
    return compiled(function, _nrt=False)


def inner(function: Function, **options: Any) -> Function:
    """Compile a function that allocates no array and that only compiled code calls. Its caller caches it."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def kernel(function: Function) -> Function:
    """As `in_place`, but at import, for the types of the annotations. Sums may be reordered into vectors.

    An array's annotation names its numba type, as `Vector` does. A named tuple may hold such arrays.
    """
    dispatcher: Any = compiled(function, _nrt=False, fastmath={"reassoc", "contract"})
    dispatcher.compile(tuple(_argument_types(function)))
    dispatcher.disable_compile()
    return cast(Function, dispatcher)


def _argument_types(owner: Any) -> Iterator[Any]:
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if hasattr(hint, "_fields"):
            yield numba.types.BaseTuple.from_types(list(_argument_types(hint)), hint)
        elif name != "return":
            yield hint.__metadata__[0] if hasattr(hint, "__metadata__") else numba.typeof(hint())
