"""Columns as plain values, to compare rows by: a model's features as it read them, or any other column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Dataset
from intframe.data.column import holds_dates, parse_numbers, read_dates
from intframe.data.features import Category, Date, Feature, spans
from intframe.data.notation import MISSING, spell
from intframe.data.table import Table

_FEW_WORDS = 40
"""Numbers among words are categories too, if the column has no more different texts than this."""


@dataclass(frozen=True, eq=False)
class Variable:
    """A column's (m,) `values`, NaN where missing: numbers, days if `dated`, or positions in `levels`."""

    name: str
    values: Array
    levels: Sequence[str] = ()
    dated: bool = False

    def text(self, value: float) -> str:
        """A value as the user would write it."""
        if self.levels:
            return self.levels[int(value)]
        return spell(np.datetime64(round(86_400 * value), "s").item() if self.dated else value)


def feature_variables(features: Sequence[Feature], rows: Dataset) -> Iterator[Variable]:
    """One for each feature. A category's last level stands for all that training did not have."""
    for feature, own in spans(features):
        gap, new = (marks[:, own.start] if len(marks) else False for marks in (rows.gaps, rows.unknown))
        if isinstance(feature, Category):
            codes = np.where(gap, np.nan, rows.features[:, own].argmax(axis=1))
            levels = (*feature.values, "a new category")
            yield Variable(feature.column, np.where(new, len(feature.values), codes), levels)
        else:
            dated = isinstance(getattr(feature, "lower", feature), Date)
            values = rows.features[:, own.start]
            yield Variable(
                feature.names[0], np.where(gap, np.nan, values) if len(rows.gaps) else values, dated=dated
            )


def read_variable(table: Table, name: str) -> Variable:
    """A column that no model has learned how to read."""
    values, strays = parse_numbers(column := table.column(name))
    if strays.any() and holds_dates(column):
        return Variable(name, read_dates(column), dated=True)
    if table.is_text(name) or (strays.any() and len(column.words) <= _FEW_WORDS):
        return Variable(name, np.where(column.absent(MISSING), np.nan, column.codes), column.words)
    return Variable(name, np.where(np.isfinite(values), values, np.nan))
