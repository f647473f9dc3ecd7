"""Rows that are not independent of each other, found in a table that names no groups and no time.

A random split puts such rows on both sides, and the held-out errors are then smaller than those of new rows.
"""

import math
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Dataset, Indices, setting
from intframe.contract.notes import Notes
from intframe.data.features import Date
from intframe.data.schema import Schema
from intframe.fit.recipe import Recipe

RANDOM = "random"

_LEAST_GROUPS = 20
"""Fewer groups than this cannot be split and calibrated on."""
_REPEATED_SHARE = 0.05
_ORDERED_SHARE, _LEAST_DATES = 0.98, 10
_SORTED_SHARE = 0.9
"""A target that moves one way in this share of its steps is what the file was sorted by."""
_TESTED_ROWS, _TESTED_FEATURES, _STANDARD_ERRORS, _LEAST_CORRELATION = 20_000, 50, 3.5, 0.1


def with_dependence(
    rows: Dataset, schema: Schema, recipe: Recipe, notes: Notes
) -> tuple[Dataset, str, int | None]:
    """The rows with the times or groups that they show; how they are to be split; and the feature of time.

    What the user gave stays. Groups matter only to a model that can learn rows by heart.
    """
    settings = recipe.settings
    if len(rows.times):
        return rows, f"in the order of {schema.roles.time!r}", None
    if len(rows.groups):
        return rows, f"each group of {schema.roles.group!r} together", None
    if recipe.folds or recipe.follows_drift:
        return rows, "as given" if recipe.folds else "in the order of the rows", None
    clock = _ordering_date(rows, schema) if recipe.calibrates and settings.calibrate_by is None else None
    if clock is not None:
        notes.add(
            f"The rows are sorted by {rows.names[clock]!r}, so every split keeps that order, and the latest "
            f"rows calibrate. If the future may differ, give {setting('calibration', 'online')}."
        )
        return replace(rows, times=rows.features[:, clock]), f"in the order of {rows.names[clock]!r}", clock
    if not (settings.estimator is not None or any(basis.learns for basis in recipe.bases)):
        return rows, RANDOM, None
    firsts, run = _first_equal_rows(rows), _run_length(rows)
    if run > 1:
        return replace(rows, groups=firsts // run), f"runs of {run} neighbouring rows together", None
    if np.mean(firsts != np.arange(len(rows))) > _REPEATED_SHARE:
        return replace(rows, groups=firsts), "equal rows together", None
    return rows, RANDOM, None


def _ordering_date(rows: Dataset, schema: Schema) -> int | None:
    """The first feature that is a date by which the rows are sorted, from the oldest or from the latest."""
    position = 0
    for feature in schema.features:
        if isinstance(feature, Date):
            dates = rows.features[:, position]
            if len(np.unique(dates)) >= _LEAST_DATES and _one_way_share(dates) >= _ORDERED_SHARE:
                return position
        position += len(feature.names)
    return None


def _first_equal_rows(rows: Dataset) -> Indices:
    """(m,) for each row, the first with the same features.

    Features of few values recur in new rows as well. There the target must be the same too, and where even
    that leaves few kinds of row, each stands alone.
    """
    generator = np.random.default_rng(0)
    keys = np.einsum("md,d->m", rows.features, generator.uniform(1, 2, len(rows.names)))
    outcomes = rows.labels if len(rows.labels) else np.arctan(rows.lower) + np.e * np.arctan(rows.upper)
    for key in (keys, keys + 1j * outcomes):
        _, firsts, codes, sizes = np.unique(key, return_index=True, return_inverse=True, return_counts=True)
        if len(sizes) >= _LEAST_GROUPS and sizes.max() <= max(
            len(rows) / _LEAST_GROUPS, 2 * np.median(sizes)
        ):
            return np.asarray(firsts[codes])
    return np.arange(len(rows))


def _run_length(rows: Dataset) -> int:
    """How many neighbouring rows to keep together: 1, unless a line's residuals are autocorrelated."""
    if len(rows.labels) or len(rows) < 2 * _LEAST_GROUPS:
        return 1
    some = rows.take(slice(_TESTED_ROWS))
    target = np.where(np.isfinite(some.lower), some.lower, some.upper)
    if _one_way_share(target[np.isfinite(target)]) >= _SORTED_SHARE:
        return 1
    count = min(_TESTED_FEATURES, len(some) // 10)
    design = np.column_stack([np.ones(len(some)), *map(_ranks, some.features[:, :count].T)])
    residuals = _ranks(target) - design @ np.linalg.lstsq(design, _ranks(target))[0]
    least = max(_STANDARD_ERRORS / math.sqrt(len(some)), _LEAST_CORRELATION) * (residuals @ residuals) + 1e-9
    lag = 1
    while lag < len(some) and residuals[lag:] @ residuals[:-lag] > least:
        lag *= 2
    # A run is longer than the reach of the dependence, as far as that leaves enough runs.
    return 1 if lag == 1 else min(max(math.isqrt(len(rows)), 4 * lag), len(rows) // _LEAST_GROUPS)


def _one_way_share(values: Array) -> float:
    """Of the steps between unequal neighbours, the share that goes the commoner way."""
    up, down = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return float(max(up, down) / max(up + down, 1))


def _ranks(values: Array) -> Array:
    """Each value's share of the values below it, with ties counted half."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(values))
