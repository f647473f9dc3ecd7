"""Utkin and Coolen, "Interval-valued regression and classification models": targets that are intervals."""

from intframe.contract import Method, hookimpl
from intframe_plugins.interval_targets.strategies import Minimax, Minimin
from intframe_plugins.interval_targets.tobit import Tobit


@hookimpl
def intframe_methods() -> list[type[Method]]:
    return [Minimin, Minimax, Tobit]
