"""Errors from a plugin's code name the plugin."""

from collections.abc import Iterator
from contextlib import contextmanager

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
        raise SolveError(f"{culprit} failed with {type(error).__name__}: {error}") from error
