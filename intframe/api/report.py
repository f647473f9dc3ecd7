"""Predictions against labelled rows, as a whole and group by group."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import (
    Dataset,
    Indices,
    InputError,
    Metric,
    Predictions,
    either,
    independent_rows,
    setting,
)
from intframe.contract.limits import MAX_CATEGORIES, check_categories
from intframe.contract.notes import Notes
from intframe.data.files.column import Column, finite, read_numbers, spell
from intframe.data.files.dates import holds_dates, read_dates
from intframe.data.files.table import Table
from intframe.fit.linear import Predictor, measure

LEVEL = 0.95
"""The confidence of the limits on a share."""

Reporter = Callable[[Indices | slice], dict[str, Any]]
"""Gives the report of some of the rows."""


def report(rows: Dataset, predicted: Predictions, metrics: Sequence[Metric], notes: Notes) -> dict[str, Any]:
    """`rows` and the metrics, with confidence limits on those that are shares."""
    found: dict[str, Any] = measure(rows, predicted, metrics, notes)
    for metric in metrics:
        if metric.share and found.get(metric.name) is not None:
            right = np.asarray(metric.per_row(rows, predicted), bool)
            limits = share_limits(found[metric.name], independent_rows(right, rows.weights, rows.groups))
            found[f"{metric.name}_low"], found[f"{metric.name}_high"] = limits
    return {"rows": len(rows), **found}


def model_reporter(
    predictor: Predictor, rows: Dataset, predicted: Predictions, metrics: Sequence[Metric], notes: Notes
) -> Reporter:
    """Reports of a model on labelled rows, with what its task adds."""

    def of(chosen: Indices | slice) -> dict[str, Any]:
        own, predictions = rows.take(chosen), predicted.take(chosen)
        common = report(predictor.measured(own), predictions, metrics, notes)
        return common | predictor.report(own, predictions, metrics)

    return of


def grouping(
    table: Table, rows: Dataset, predicted: Predictions, by: str, bins: int | None
) -> tuple[str, NDArray[Any]]:
    """The name and the (m,) values of what `by` names: a column, or else the prediction."""
    if by == "prediction" and not table.matches(by) and len(predicted.prediction):
        named = np.array(rows.classes, object)[predicted.prediction] if rows.classes else predicted.prediction
        return by, named
    table = table.at(np.sort(rows.places))
    values = table.text(by) if bins is None else _quantities(table.column(by))
    return table.find(by), values[table.rows_at(rows.places)]


def _quantities(column: Column) -> NDArray[Any]:
    """(n,) the column's dates, or else its numbers."""
    if holds_dates(column):
        return np.round(86_400 * read_dates(column)).astype("datetime64[s]")
    return finite(column, read_numbers(column))


def report_by(reporter: Reporter, values: NDArray[Any], bins: int | None = None) -> list[dict[str, Any]]:
    """A report for each `value` among the (m,) `values`, or for each of `bins` equal shares of the rows."""
    if bins is None and values.dtype.kind == "f" and len(np.unique(values)) > MAX_CATEGORIES:
        raise InputError(f"That is a number with too many values to report each. Give {setting('bins', 5)}.")
    groups = _distinct(values) if bins is None else _binned(values, bins)
    return [{"value": value, **reporter(chosen)} for value, chosen in groups]


def _distinct(values: NDArray[Any]) -> Iterable[tuple[str, Indices]]:
    """Numbers in their order, and text in its own."""
    members: dict[str, list[int]] = {}
    for row, value in enumerate(values.tolist()):
        members.setdefault(str(value), []).append(row)
    check_categories(either("by", "--by"), len(members), f"Give a column with fewer, or {setting('bins')}.")
    try:
        order = sorted(members, key=float)
    except ValueError:
        order = sorted(members)
    return ((value, np.array(members[value])) for value in order)


def _binned(values: NDArray[Any], bins: int) -> Iterator[tuple[str, Indices]]:
    """Equal values share a bin, so there may be fewer. Rows without a number come last."""
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= MAX_CATEGORIES:
        raise InputError(
            f"{setting('bins')} must be a whole number from 1 to {MAX_CATEGORIES}, not {bins!r}."
        )
    dated = values.dtype.kind == "M"
    try:
        numbers = np.where(np.isnat(values), np.nan, values.astype(float)) if dated else values.astype(float)
    except (TypeError, ValueError):
        raise InputError(
            f"{setting('bins')} cuts numbers or dates, and {setting('by')} gives text."
        ) from None
    known = np.sort(numbers[~np.isnan(numbers)])
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(known, numbers) * bins // max(len(known), 1))
    for code in np.unique(codes[codes >= 0]):
        chosen = np.flatnonzero(codes == code)
        ends = np.sort(values[chosen].astype("datetime64[s]") if dated else numbers[chosen])[[0, -1]].tolist()
        yield " to ".join(spell(end) if dated else f"{end:.6g}" for end in ends), chosen
    if len(known) < len(numbers):
        yield "", np.flatnonzero(codes < 0)


def share_limits(share: float, rows: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share of independent rows."""
    from scipy.special import betaincinv

    hits, tail = share * rows, (1 - LEVEL) / 2
    low = betaincinv(hits, rows - hits + 1, tail) if share > 1e-12 else 0
    high = betaincinv(hits + 1, rows - hits, 1 - tail) if share < 1 - 1e-12 else 1
    return float(low), float(high)
