"""The built-in calibrators."""

from intframe.contract import Calibrator, hookimpl
from intframe_plugins.calibrators.conformal import Cross, Split
from intframe_plugins.calibrators.online import Online


@hookimpl
def intframe_calibrators() -> list[type[Calibrator]]:
    return [Split, Cross, Online]
