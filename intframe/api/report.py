"""Predictions against labelled rows, as a whole and group by group."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intframe.contract import (
    Array,
    Dataset,
    Indices,
    InputError,
    Metric,
    Predictions,
    Side,
    either,
    independent_rows,
    setting,
)
from intframe.contract.limits import MAX_CATEGORIES, check_categories
from intframe.data.arrays import as_cells
from intframe.data.column import Column, finite, read_numbers, spell
from intframe.data.dates import holds_dates, read_dates
from intframe.data.table import Table
from intframe.fit.linear import Predictor, measure
from intframe.fit.model import Model
from intframe.registry import Registry
from intframe.tasks import PREDICTION_INTERVALS
from intframe.tasks.intervals.goals import checked_share
from intframe.tasks.recipes import metrics_of

LEVEL = 0.95
"""The confidence of the limits on a share."""

Reporter = Callable[[Indices | slice], dict[str, Any]]
"""Gives the report of some of the rows."""


def evaluate_model(
    model: Model, table: Table, rows: Dataset, registry: Registry, by: Any, bins: int | None
) -> tuple[dict[str, Any], float | None]:
    """The report of a model on the labelled `rows` of `table`, and the coverage that the model aims at."""
    model.schema.require(rows, "weight")
    predicted = model.predictor.predict(rows)
    reporter = model_reporter(model.predictor, rows, predicted, metrics_of(registry, model.task))
    return _with_groups(reporter, table, rows, predicted, by, bins), predicted.coverage


def evaluate_intervals(
    table: Table,
    rows: Dataset,
    predicted: Predictions,
    registry: Registry,
    by: Any,
    bins: int | None,
) -> dict[str, Any]:
    """The report of the intervals that `given_intervals` read."""
    metrics = metrics_of(registry, PREDICTION_INTERVALS)
    return _with_groups(
        lambda own: _report(rows.take(own), predicted.take(own), metrics),
        table,
        rows,
        predicted,
        by,
        bins,
    )


def given_intervals(
    table: Table, target: str, lower: str, upper: str, coverage: object, weight: str | None = None
) -> tuple[Dataset, Predictions]:
    """The targets and the intervals of any tool, read from a table. A missing value is an error."""
    rows = Dataset(
        np.empty((len(table), 0)), (), np.ones(len(table)), table.places, place_word=table.place_word
    )

    def refuse(marked: np.ndarray, what: str, remedy: str) -> None:
        if marked.any():
            raise InputError(f"{what} on {rows.where(marked)}. {remedy}")

    def numbers(name: str) -> Array:
        values = read_numbers(table.column(name))
        remedy = "Leave those rows out; for a side with no bound, give -inf or inf."
        refuse(np.isnan(values), f"{table.find(name)!r} is missing", remedy)
        return values

    y, low, high = numbers(target), numbers(lower), numbers(upper)
    refuse(np.isinf(y), f"{table.find(target)!r} is infinite", "Give the value that was observed.")
    empty = (low > high) | (low == np.inf) | (high == -np.inf)
    refuse(empty, "The lower bound is above the upper, or beyond all numbers,", "Are the two swapped?")
    weights = rows.weights if weight is None else numbers(weight)
    refuse(
        ~np.isfinite(weights) | (weights < 0) | (weights.max() <= 0),
        "The weight is of no use",
        "Give finite weights of 0 or more, and not all 0.",
    )

    level = None if coverage is None else checked_share("coverage", coverage)
    if level == 1:
        raise InputError(f"The interval score needs a {setting('coverage')} below 1.")
    side: Side = "both"
    if np.isinf(low).all() and np.isfinite(high).all():
        side = "upper"
    elif np.isinf(high).all() and np.isfinite(low).all():
        side = "lower"
    with np.errstate(invalid="ignore"):
        middle = high if side == "upper" else low if side == "lower" else (low + high) / 2
    labelled = replace(rows, weights=weights, lower=y, upper=y)
    predicted = Predictions(middle, low, high, coverage=level, side=side)
    return labelled.take(weights > 0), predicted.take(weights > 0)


def _report(rows: Dataset, predicted: Predictions, metrics: Sequence[Metric]) -> dict[str, Any]:
    """`rows` and the metrics, with confidence limits on those that are shares."""
    found: dict[str, Any] = measure(rows, predicted, metrics)
    for metric in metrics:
        if metric.share and found.get(metric.name) is not None:
            right = np.asarray(metric.per_row(rows, predicted), bool)
            limits = share_limits(found[metric.name], independent_rows(right, rows.weights, rows.groups))
            found[f"{metric.name}_low"], found[f"{metric.name}_high"] = limits
    return {"rows": len(rows), **found}


def model_reporter(
    predictor: Predictor, rows: Dataset, predicted: Predictions, metrics: Sequence[Metric]
) -> Reporter:
    """Reports of a model on labelled rows, with what its task adds."""

    def of(chosen: Indices | slice) -> dict[str, Any]:
        own, predictions = rows.take(chosen), predicted.take(chosen)
        common = _report(predictor.measured(own), predictions, metrics)
        return common | predictor.report(own, predictions, metrics)

    return of


def _with_groups(
    reporter: Reporter, table: Table, rows: Dataset, predicted: Predictions, by: Any, bins: int | None
) -> dict[str, Any]:
    """The report of all the rows, with a report for each value of `by`, or for each of its `bins`."""
    whole = reporter(slice(None))
    if by is None and bins is not None:
        raise InputError(f"{setting('bins')} needs {setting('by')}, the number to cut.")
    if by is None:
        return whole
    name, values = _grouping(table, rows, predicted, by, bins)
    groups = _distinct(values) if bins is None else _binned(values, bins)
    return whole | {"by": name, "groups": [{"value": value, **reporter(chosen)} for value, chosen in groups]}


def _grouping(
    table: Table, rows: Dataset, predicted: Predictions, by: Any, bins: int | None
) -> tuple[str, NDArray[Any]]:
    """The name and the (m,) values of `by`: an array, the name of a column, or "prediction"."""
    if not isinstance(by, str):
        return "by", row_values(table, by, "by")[rows.places]
    if by == "prediction" and not table.matches(by) and len(predicted.prediction):
        named = np.array(rows.classes, object)[predicted.prediction] if rows.classes else predicted.prediction
        return by, named
    table = table.at(np.sort(rows.places))
    values = table.text(by) if bins is None else _quantities(table.column(by))
    return table.find(by), values[table.rows_at(rows.places)]


def row_values(table: Table, given: Any, what: str) -> NDArray[Any]:
    """(n,) the column that `given` names, or `given` itself."""
    if isinstance(given, str):
        return table.text(given)
    values = np.asarray(as_cells(given, what))
    if values.shape != (len(table),):
        raise InputError(
            f"X has {len(table)} rows, so {what} must have the shape ({len(table)},), not {values.shape}."
        )
    return values


def _quantities(column: Column) -> NDArray[Any]:
    """(n,) the column's dates, or else its numbers."""
    if holds_dates(column):
        return np.round(86_400 * read_dates(column)).astype("datetime64[s]")
    return finite(column, read_numbers(column))


def _distinct(values: NDArray[Any]) -> Iterable[tuple[str, Indices]]:
    """Each value with its rows, in numerical order if all are numbers, and otherwise alphabetical."""
    if values.dtype.kind == "f" and len(np.unique(values)) > MAX_CATEGORIES:
        raise InputError(f"That is a number with too many values to report each. Give {setting('bins', 5)}.")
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
