"""Predictions as tables, batch by batch."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from intframe.contract import Report
from intframe.contract.notes import Notes
from intframe.io.table import Table
from intframe.model import Model
from intframe.tasks.base import Query


def predicted_frames(
    model: Model, tables: Iterable[Table], query: Query, keep: Sequence[str], notes: Notes, report: Report
) -> Iterator[pd.DataFrame]:
    """For each table, its kept columns and then its predictions."""
    done = 0
    for table in tables:
        rows = model.encode(table, notes)
        if query.impute and not model.schema.classes:
            rows = model.schema.with_targets(rows, table, notes)
        own, kept = model.predictor.columns(rows, query, notes), {}
        for column in dict.fromkeys(map(table.find, keep)):
            name = column
            while name in own or (name != column and name in table.columns):
                name += "_input"
            if name != column:
                notes.add(
                    f"The kept column {column!r} is written as {name!r}, since a prediction has its name."
                )
            kept[name] = table.copied(column)
        yield pd.DataFrame(kept | own)
        done += len(table)
        report(f"{done:,} rows predicted")
