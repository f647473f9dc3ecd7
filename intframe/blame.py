"""An exception that no one meant is put down to the code that raised it: a plugin, or the core."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from intframe.contract import Basis, IntframeError, Method, PluginError, SolveError
from intframe.registry import KINDS

_CORE = Path(__file__).parent


@contextmanager
def blaming(providers: Mapping[str, str], method: Method | None = None) -> Iterator[None]:
    """Turn a broken contract or a stray exception into a message that names its source.

    `providers` gives the distribution of a "method NAME", a "basis NAME" and so on. A broken contract that
    shows no other source is that of `method`.
    """
    try:
        yield
    except PluginError as error:
        seen = [_plugin(frame) for frame, _ in traceback.walk_tb(error.__traceback__)]
        culprit = next(filter(None, reversed(seen)), None if method is None else f"method {method.name}")
        if culprit is None or isinstance(error.__cause__, PluginError):
            raise
        raise PluginError(
            f"{_named(culprit, providers)} breaks the plugin contract. {error.message}"
        ) from error
    except (IntframeError, MemoryError):
        raise
    except Exception as error:
        culprit, place = _running(error)
        failure = f"failed at {place} with {type(error).__name__}: {error}"
        if culprit is None:
            raise SolveError(f"intframe {failure}. This is a bug in its core; please report it.") from error
        raise SolveError(f"{_named(culprit, providers)} {failure}") from error


def _named(culprit: str, providers: Mapping[str, str]) -> str:
    return f"The {culprit} from {providers[culprit]}" if culprit in providers else f"The {culprit}"


def _running(error: Exception) -> tuple[str | None, str]:
    """The plugin whose code was running, or None for the core, and the last line that it ran.

    A library or a helper of the contract acts for whoever called it.
    """
    culprit, file, place = None, _CORE, ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_code.co_filename)
        in_core = path.is_relative_to(_CORE) and not isinstance(_first_argument(frame), Basis)
        if in_core and not path.is_relative_to(_CORE / "contract"):
            culprit, file = None, path
        elif not in_core and _plugin(frame):
            culprit, file = _plugin(frame), path
        if path == file:
            place = f"{path.name}:{line}"
    return culprit, place


def _plugin(frame: FrameType) -> str | None:
    """Such as "basis rbf", if the frame's first argument is a plugin or its class."""
    first = _first_argument(frame)
    kind = first if isinstance(first, type) else type(first)
    words = [word for word, base in KINDS.values() if issubclass(kind, base)]
    return f"{words[0]} {getattr(first, 'name', kind.__name__)}" if words else None


def _first_argument(frame: FrameType) -> object:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
