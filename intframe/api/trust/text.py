"""What was found, in sentences that the terminal and the report share."""

from collections.abc import Iterator, Mapping
from typing import Any

from intframe.api.trust.slices import TOLERATED_MISSES
from intframe.contract import setting
from intframe.data.column import listed

Record = Mapping[str, Any]


def verdict(whole: Record, others: Record, level: float | None, slices: int) -> str:
    """Whether the promise was kept, by the metrics of all the rows and of those outside the weak slices."""
    kinds = "one kind of row" if slices == 1 else f"{slices} kinds of row"
    worse = f"It is clearly lower for {kinds}." if slices else "No kind of row stands out."
    if level is None:
        return f"This model was fitted for a width, and promises no coverage. {worse}"
    if others["coverage_high"] < level and 1 - others["coverage"] > TOLERATED_MISSES * (1 - level):
        return f"The intervals fall short: coverage is low throughout the table. {worse}"
    if whole["coverage_high"] < level:
        if slices:
            return f"The intervals fall short for {kinds}. They cover {others['coverage']:.1%} of the rest."
        return f"The intervals fall slightly short of their level. {worse}"
    if slices:
        return f"The intervals keep their promise on average, but fall short for {kinds}."
    if whole["coverage_low"] < 1 - 2.5 * (1 - level) and level < 1:
        return "These rows are too few to tell whether the intervals keep their promise."
    return f"The intervals keep their promise on these rows. {worse}"


def slice_lines(document: Record) -> Iterator[str]:
    """A line for each weak slice, and for a model, what to do about them."""
    for each in (found := document.get("weak_slices", ())):
        covered = f"{each['coverage']:.1%} of {each['rows']:,} rows are covered"
        sides = f"{each['missed_below']:.0%} fall below their intervals and {each['missed_above']:.0%} above"
        yield f"Where {each['description']}, {covered}: {sides}."
    if found and "drift" in document:
        (name, *second), first = found[0]["columns"], found[0]["description"]
        how = f"a column that marks them in {setting('calibrate_by')}"
        if not second and first.startswith(f"{name} = "):
            how = setting("calibrate_by", name)
        yield f"To cover the rows where {first}, fit again with {how}."


def drift_lines(drift: Record, most: int) -> Iterator[str]:
    """A line for each of the `most` changed columns, and one if the misses have changed too."""
    if not drift["compared"]:
        yield "This model's file is too old to hold a summary of its columns. To see drift, fit it again."
    for each in drift["changes"][:most]:
        shares = f"{each['now']:.1%} of these rows, against {each['training']:.1%} in training"
        yield f"Drift: {each['description']} in {shares}."
    if drift["columns"][most:]:
        yield f"There is also drift in {listed(drift['columns'][most:])}."
    if drift["misses"]:
        yield "Misses are more frequent than the calibration explains. Calibrate again on recent rows."
