"""The task that a table suggests, when no method is named."""

from collections.abc import Mapping
from typing import Any

from intframe.contract import Task
from intframe.contract.notes import Notes
from intframe.fitting.settings import DEFAULT_METHODS
from intframe.io.roles import Roles
from intframe.io.table import Table
from intframe.preprocessing.features import ENDS

_FEW_VALUES = 12


def usual_task(table: Table, roles: Roles, keywords: Mapping[str, Any], notes: Notes) -> Task:
    """Prediction intervals for a point target or any goal, and classification only where that is plain."""
    if keywords.get("budget") is not None or keywords.get("coverage") is not None:
        return Task.PREDICTION_INTERVALS
    if roles.target is None:
        return Task.INTERVAL_TARGETS
    if _has_boxes(table):
        values = len(set(table.text(roles.target)) - {""})
        if values == 2 or table.is_text(roles.target):
            return Task.INTERVAL_FEATURES
        if values <= _FEW_VALUES:
            notes.add(
                f"The target's {values} values are read as numbers. To classify boxes instead, name the "
                f"method {DEFAULT_METHODS[Task.INTERVAL_FEATURES]}."
            )
    return Task.PREDICTION_INTERVALS


def _has_boxes(table: Table) -> bool:
    parts = (name.rpartition("_") for name in table.columns)
    return any(end.lower() in ENDS and table.matches(f"{stem}_{ENDS[end.lower()]}") for stem, _, end in parts)
