"""The built-in metrics."""

from intframe.contract import Basis, hookimpl


@hookimpl
def intframe_bases() -> list[type[Basis]]:
    return []
