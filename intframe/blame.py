"""Naming the plugin that failed, or the core, when a fit raises an unexpected exception."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from intframe.contract import IntframeError, Method, PluginError, SolveError
from intframe.registry import KINDS


@contextmanager
def blaming(providers: Mapping[str, str], method: Method | None = None) -> Iterator[None]:
    """Turn a broken contract or an unexpected exception into a message that names its source.

    `providers` gives the distribution of a "method NAME", a "basis NAME" and so on. A contract that was
    broken outside any plugin's call is put down to `method`.
    """

    def named(plugin: str) -> str:
        return f"The {plugin} from {providers[plugin]}" if plugin in providers else f"The {plugin}"

    try:
        yield
    except PluginError as error:
        plugin = _origin(error)[0] or (method and f"method {method.name}")
        if not plugin or isinstance(error.__cause__, PluginError):
            raise
        raise PluginError(f"{named(plugin)} breaks the plugin contract. {error.message}") from error
    except (IntframeError, MemoryError):
        raise
    except Exception as error:
        plugin, place, in_core = _origin(error)
        failure = f"failed at {place} with {type(error).__name__}: {error}"
        if in_core or not plugin:
            raise SolveError(f"intframe {failure}. This is a bug in its core; please report it.") from error
        raise SolveError(f"{named(plugin)} {failure}") from error


def _origin(error: Exception) -> tuple[str | None, str, bool]:
    """The last plugin in the traceback, such as "basis rbf", the last line run, and whether it is the core's.

    A call belongs to a plugin if its first argument is one. Libraries and the contract's helpers are skipped.
    """
    plugin, place, in_core = None, "", True
    for frame, line in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        kind = first if isinstance(first, type) else type(first)
        word = next((word for word, base in KINDS.values() if issubclass(kind, base)), None)
        core = module.startswith("intframe.") and not module.startswith("intframe.contract.")
        if word:
            plugin = f"{word} {getattr(first, 'name', kind.__name__)}"
        if word or core:
            place, in_core = f"{Path(code.co_filename).name}:{line}", core
    return plugin, place, in_core
