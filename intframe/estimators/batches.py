"""Predictions as tables, batch by batch."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from intframe.contract import Task
from intframe.contract.notes import Notes
from intframe.contract.solver import Report
from intframe.fitting.model import Model
from intframe.io.table import Table

_COLUMNS = {
    Task.PREDICTION_INTERVALS: ("prediction", "lower", "upper"),
    Task.INTERVAL_TARGETS: ("prediction",),
    Task.INTERVAL_FEATURES: ("prediction", "certain"),
}


def predicted_frames(
    model: Model,
    tables: Iterable[Table],
    notes: Notes,
    report: Report,
    keep: Sequence[str],
    budget: float | None,
    confidence: bool,
) -> Iterator[pd.DataFrame]:
    """For each table, its kept columns and then its predictions."""
    done, names = 0, (*_COLUMNS[model.task], *["confidence"] * confidence)
    for table in tables:
        predicted = model.predict(
            model.schema.encode(table, notes), notes, budget=budget, confidence=confidence
        )
        own: dict[str, Any] = {name: getattr(predicted, name) for name in names}
        if model.task is Task.INTERVAL_FEATURES:
            own["prediction"] = np.array(model.schema.classes, object)[own["prediction"]]
        kept = {}
        for column in dict.fromkeys(map(table.find, keep)):
            name = column
            while name in own or (name != column and name in table.columns):
                name += "_input"
            if name != column:
                notes.add(
                    f"The kept column {column!r} is written as {name!r}, since a prediction has its name."
                )
            kept[name] = table.text(column)
        yield pd.DataFrame(kept | own)
        done += len(table)
        report(f"{done:,} rows predicted")
