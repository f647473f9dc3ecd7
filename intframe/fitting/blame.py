"""Errors from a plugin's code name the plugin."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from intframe.contract import IntframeError, PluginError, SolveError
from intframe.fitting.settings import Settings


@contextmanager
def blaming(settings: Settings) -> Iterator[None]:
    """Turn a broken contract, or an exception that no one meant, into a message with the distribution."""
    culprit = f"The method {settings.method.name} from {settings.distribution}"
    if settings.solver:
        culprit += f", with the solver {settings.solver.name},"
    try:
        yield
    except PluginError as error:
        raise PluginError(f"{culprit} breaks the plugin contract. {error}") from error
    except (IntframeError, MemoryError):
        raise
    except Exception as error:
        raise SolveError(f"{culprit} failed{_place(error)} with {type(error).__name__}: {error}") from error


def _place(error: Exception) -> str:
    """The last line that ran in the code that the core called."""
    frames, core = traceback.extract_tb(error.__traceback__), Path(__file__).parents[1]
    own = [Path(frame.filename).is_relative_to(core) for frame in frames]
    called = frames[len(own) - own[::-1].index(True) :] or frames[-1:]
    frame = [frame for frame in called if frame.filename == called[0].filename][-1]
    return f" at {Path(frame.filename).name}:{frame.lineno}"
