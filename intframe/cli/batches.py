"""Predictions as tables, batch by batch."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from intframe.contract import Report
from intframe.contract.notes import Notes
from intframe.data.files.table import Table
from intframe.data.files.writing import beside
from intframe.fit.linear import Query
from intframe.fit.model import Model


def predicted_frames(
    model: Model, tables: Iterable[Table], query: Query, keep: Sequence[str], notes: Notes, report: Report
) -> Iterator[pd.DataFrame]:
    """For each table, its kept columns and then its predictions."""
    done = 0
    for table in tables:
        rows = model.encode(table, notes)
        if query.impute and not model.schema.classes:
            rows = model.schema.with_targets(rows, table, notes)
        own = model.predictor.columns(rows, query, notes)
        yield beside({name: table.copied(name) for name in map(table.find, keep)}, own, table.columns, notes)
        done += len(table)
        report(f"{done:,} rows predicted")
