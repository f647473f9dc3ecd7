"""Intervals from any tool, read from a table and checked, for the metrics to measure."""

from dataclasses import replace

import numpy as np

from intframe.contract import Array, Dataset, InputError, Predictions, Side, setting
from intframe.data.files.column import read_numbers
from intframe.data.files.table import Table
from intframe.tasks.intervals.goals import checked_share


def given_intervals(
    table: Table, target: str, lower: str, upper: str, coverage: object, weight: str | None = None
) -> tuple[Dataset, Predictions]:
    """The rows with their targets, and their intervals. Nothing is dropped: a gap is an error."""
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
