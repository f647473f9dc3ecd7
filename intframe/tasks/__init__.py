"""The three kinds of learning. Each is an object that owns what is particular to it."""

from intframe.contract.errors import note
from intframe.data import censoring, inference
from intframe.data.table import Roles, Table
from intframe.fit.task import LearningTask
from intframe.settings import ABOUT, INTERVALS, Settings
from intframe.tasks.boxes import IntervalFeatures
from intframe.tasks.intervals import PredictionIntervals
from intframe.tasks.targets import IntervalTargets

PREDICTION_INTERVALS = PredictionIntervals()
INTERVAL_TARGETS = IntervalTargets()
INTERVAL_FEATURES = IntervalFeatures()

TASKS = {task.kind: task for task in (PREDICTION_INTERVALS, INTERVAL_TARGETS, INTERVAL_FEATURES)}

_FEW_VALUES = 12


def usual_task(table: Table, roles: Roles, settings: Settings) -> LearningTask:
    """The task that a table suggests when no method is named: classification only where that is plain."""
    if any(
        ABOUT[name].tasks == INTERVALS or name in ("coverage", "side", "assurance")
        for name in settings.demands()
    ):
        return PREDICTION_INTERVALS
    if roles.target is None or settings.boxes:
        return INTERVAL_TARGETS
    intervals = censoring.has_interval_target(table, roles)
    if inference.box_pairs(table) and not (roles.censored or roles.event):
        values = len(set(table.text(roles.target)) - {""})
        if values == 2 or table.column(roles.target).holds_words():
            return INTERVAL_FEATURES
        if values <= _FEW_VALUES and not intervals:
            note(
                f"The target's {values} values are read as numbers. To classify boxes instead, write the "
                f"labels as words, or name the method {INTERVAL_FEATURES.model_method}."
            )
    return INTERVAL_TARGETS if intervals else PREDICTION_INTERVALS
