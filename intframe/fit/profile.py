"""Columns as plain values to compare rows by, and the summary of them that a model keeps. It holds no row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from msgspec import Struct

from intframe.contract import Array, Dataset, Indices, Mask, by_stratum, sample
from intframe.contract.sampling import effective_rows, independent_rows
from intframe.data.features import Category, Date, Feature, spans
from intframe.data.notation import MISSING, spell
from intframe.data.schema import Schema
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
            name, values = feature.names[0], rows.features[:, own.start]
            yield Variable(name, np.where(gap, np.nan, values) if len(rows.gaps) else values, (), dated)


def read_variable(table: Table, name: str) -> Variable:
    """A column that no model has learned how to read."""
    values, strays = (column := table.column(name)).parsed
    if strays.any() and column.holds_dates():
        return Variable(name, column.dates(), dated=True)
    if column.holds_words() or (strays.any() and len(column.words) <= _FEW_WORDS):
        return Variable(name, np.where(column.absent(MISSING), np.nan, column.codes), column.words)
    return Variable(name, np.where(np.isfinite(values), values, np.nan))


_MOST_ROWS = 10_000
"""A sample of this size shows any difference that is large enough to report."""
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


class Shares(Struct, frozen=True, forbid_unknown_fields=True):
    """The weighted share of some rows in each cell of one column.

    The cells of a number or a date are "at most" each of the `edges`, and those of a category are its levels.
    The last cell is "missing".

    Attributes
    ----------
    edges
        Each is the mean of five values around a quantile.
    rows
        For each share, the number of independent rows that it is worth.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    rows: tuple[int, ...]


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """A summary of the training rows.

    Attributes
    ----------
    columns
        One for each feature of the schema.
    stratum
        The commonest value of ``calibrate_by``, as in `Dataset.strata`.
    prediction
        The mean of the user's own predictions, if the intervals surround any.
    """

    columns: tuple[Shares, ...]
    stratum: str
    prediction: float


def profile_of(schema: Schema, rows: Dataset, fitted: Dataset) -> Profile:
    """That of all the `rows`. Only those that were `fitted` have the predictions of a user's estimator."""
    stratum, _ = max(by_stratum(rows.strata), key=lambda each: rows.weights[each[1]].sum())
    prediction = fitted.mean(fitted.around) if len(fitted.around) else 0
    return Profile(tuple(shares for _, shares in column_shares(schema, rows)), stratum, float(prediction))


def column_shares(
    schema: Schema, rows: Dataset, trained: Profile | None = None
) -> Iterator[tuple[Variable, Shares]]:
    """Each feature's shares: in the cells of a `trained` profile, or else in cells made for these rows."""
    rows = rows.take(sample(len(rows), _MOST_ROWS))
    weights, size = rows.weights / rows.weights.sum(), round(effective_rows(rows.weights))
    alike, grouped = rows.exchangeable, len(rows.groups) > 0
    for position, variable in enumerate(feature_variables(schema.features, rows)):
        values, ordered = variable.values, np.sort(variable.values)
        known = ordered[: ordered.searchsorted(np.nan)]
        edges = () if variable.levels else trained.columns[position].edges if trained else _edges(known)
        # A value at an edge must stay there after a trip through single precision.
        limits = np.array([edge + 1e-7 * abs(edge) for edge in edges])
        if alike and not variable.levels:  # To count is much quicker than to weigh.
            counts = np.array([*known.searchsorted(limits, "right").tolist(), len(values) - len(known)])
            shares, sizes = counts / len(values), [size] * len(counts)
        else:
            cells = _level_cells(variable, trained) if variable.levels else values <= limits[:, None]
            cells = np.vstack([cells, np.isnan(values)])
            shares = cells @ weights
            sizes = [round(independent_rows(c, weights, rows.groups)) if grouped else size for c in cells]
        yield variable, Shares(edges, tuple(shares.round(5).tolist()), tuple(sizes))


def _level_cells(variable: Variable, trained: Profile | None) -> Mask:
    """(levels, m) the rows of each level. The last stands for new ones."""
    cells = variable.values == np.arange(len(variable.levels))[:, None]
    if not trained:  # New levels are expected as often as a level has one row (Good and Turing).
        cells[-1] = cells[cells.sum(axis=1) == 1].any(axis=0)
    return np.asarray(cells)


def _edges(ordered: Array) -> tuple[float, ...]:
    return tuple(sorted(set(map(sum, (ordered[_around_quantiles(len(ordered))] / 5).tolist()))))


@lru_cache(maxsize=1)
def _around_quantiles(count: int) -> Indices:
    """(quantiles, 5) positions among so many sorted values."""
    middles = np.array([q * count for q in _QUANTILES if min(q, 1 - q) * count >= 5], np.intp)
    return middles[:, None] + np.arange(-2, 3)
