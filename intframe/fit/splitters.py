"""Which rows a fit may see: the rows held out for calibration, and the folds of cross-validation."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Dataset, InputError, Mask, by_stratum, folds, hold_out, setting
from intframe.contract.errors import note
from intframe.contract.sampling import Fold, effective_groups, effective_rows
from intframe.data.schema import Schema
from intframe.fit.calibration import CalibrationPlan, rows_needed
from intframe.fit.dependence import with_dependence
from intframe.fit.recipe import Recipe
from intframe.fit.task import Split
from intframe.settings import Settings

_CROSS_ROWS = 10_000
"""Up to here `auto` fits on every row. Beyond, a split's guarantee costs a tenth of them or less."""


def random_folds(rows: Dataset, count: int, seed: int) -> list[Fold]:
    """Up to `count` folds of random rows or whole groups; none if the rows cannot be split."""
    return [(~test, test) for test in folds(len(rows), count, rows.groups, rows.labels, seed)]


def folds_in_time(rows: Dataset, count: int) -> list[Fold]:
    """An expanding window: each of up to `count` stretches of time follows all that came before it."""
    starts = np.unique(np.sort(rows.times)[np.arange(1, count + 1) * len(rows) // (count + 1)])
    stretch = np.searchsorted(starts[starts > rows.times.min()], rows.times, "right")
    return [(stretch < fold, stretch == fold) for fold in range(1, stretch.max() + 1)]


def folds_of(rows: Dataset, recipe: Recipe, usual: int) -> list[Fold]:
    """The folds of cross-validation: those of `cv`, or else the `usual` number."""
    if not recipe.folds:
        count = recipe.settings.cv or usual
        return folds_in_time(rows, count) if len(rows.times) else random_folds(rows, count, recipe.seed)
    given = [(np.isin(rows.places, train), np.isin(rows.places, test)) for train, test in recipe.folds]
    given = [(train, test) for train, test in given if train.any() and test.any()]
    for train, test in given:
        if len(rows.groups):
            divided = test & np.isin(rows.groups, rows.groups[train])
            if divided.any():
                raise InputError(f"cv divides a group, on {rows.where(divided)}. Give a splitter of groups.")
        if recipe.settings.time is not None and rows.times[train].max() > rows.times[test].min():
            raise InputError(
                f"cv tests rows on a fit to later ones, against the order of {recipe.settings.time!r}. Give "
                "a number of folds; or sort the rows, and give a splitter such as TimeSeriesSplit."
            )
    return given


def split_rows(schema: Schema, rows: Dataset, recipe: Recipe) -> Split:
    """Check the targets, find the rows that belong together, and hold out what the calibrator asks for."""
    if len(rows.entries) and not recipe.task.takes_entry:
        raise InputError(
            f"Only a likelihood can allow for {setting('entry')}, and the methods for {recipe.task.kind} "
            f"have none. Give {setting('method', 'tobit')}, and ask for its intervals when you predict."
        )
    recipe.task.targets(rows, recipe.target, recipe.method, recipe.settings)
    as_read = rows
    rows, kept_together, clock = with_dependence(rows, schema, recipe)
    if recipe.follows_drift and not len(rows.times):
        rows = replace(rows, times=np.arange(len(rows), dtype=float))
    if len(rows.times) and len(rows.groups):
        raise InputError(
            f"A split cannot keep both the order of time and whole groups. Leave out {setting('groups')}; "
            f"for many series, give {setting('calibrate_by')}."
        )
    # In time, the latest rows say most about the next ones, and folds would pool the errors of early fits.
    for_large, for_small = recipe.calibrators[0], recipe.calibrators[-1]
    calibrator = for_large if len(rows) > _CROSS_ROWS or len(rows.times) else for_small
    cross, held = recipe.calibrates and calibrator.holds_out == "folds", None
    exchangeable, selected = rows.exchangeable and not len(rows.times), recipe.settings.is_auto and cross
    plan = CalibrationPlan(calibrator, recipe.options, recipe.settings, exchangeable, selected)
    rows = rows.in_time_order()
    if recipe.calibrates:
        _check_enough(rows, recipe.settings)
        if not cross:
            rows, held = _held_out(rows, recipe)
    return Split(schema, as_read, rows, held, plan, cross, kept_together, clock)


def _held_out(rows: Dataset, recipe: Recipe) -> tuple[Dataset, Dataset]:
    """The rows to fit, and those to calibrate on."""
    needed = rows_needed(recipe.settings)
    # Overlapping groups keep their guarantee only if every row has the same chance of being held out, and a
    # calibrator that follows drift starts a rare series from what the others have shown.
    pooled = recipe.settings.overlapping and not recipe.follows_drift
    drawn = replace(rows, strata=rows.strata[:0]) if pooled else rows
    if len(rows.times):
        held = _latest_rows(drawn, needed, each_stratum=not recipe.follows_drift)
    else:
        held = random_rows(drawn, needed, recipe.seed)
    if held.all():
        raise InputError(
            "Calibration would take every row and leave none to fit on. Give more rows or groups, a lower "
            f"coverage, {setting('calibration', 'cross')} or {setting('calibrate', False)}."
        )
    if 2 * held.sum() > len(rows):
        remedy = f"More rows would give a better fit, and so would {setting('calibration', 'cross')}."
        note(f"Calibration takes {held.sum()} of the {len(rows)} rows. {remedy}")
    return rows.take(~held), rows.take(held)


def random_rows(rows: Dataset, needed: int, seed: int) -> Mask:
    """At least the `needed` rows of each stratum, in whole groups."""
    held = np.zeros(len(rows), bool)
    for members in _strata(rows, needed):
        weights = rows.weights[members]
        share = max(_usual_share(effective_rows(weights)), needed / effective_rows(weights))
        if len(rows.groups):
            groups = effective_groups(weights, rows.groups[members])
            share = max(share, _usual_share(groups), min(needed / groups, 0.5))

        count = round(share * len(weights)) - int((members & held).sum())
        # Weights may make the drawn rows count as too few, and then more are drawn.
        while count > 0 or effective_rows(rows.weights[members & held]) < needed:
            free = np.flatnonzero(members & ~held)
            more = count if count > 0 else 1 + int((members & held).sum()) // 8
            free_groups = rows.groups[free] if len(rows.groups) else rows.groups
            held[free[hold_out(len(free), more, free_groups, seed)]] = True
            if len(rows.groups):
                held = np.isin(rows.groups, rows.groups[held])
            count = 0
    return held


def _latest_rows(rows: Dataset, needed: int, each_stratum: bool) -> Mask:
    """The last rows, which are in order, from early enough that there are as many as `needed`."""
    first = len(rows) - round(_usual_share(len(rows)) * len(rows))
    # A tracker needs several rows of each series.
    first = min(first, len(rows) - min(6 * len(set(rows.strata.tolist())), len(rows) // 3))
    for members in _strata(rows, needed) if each_stratum else [np.ones(len(rows), bool)]:
        own, count = np.flatnonzero(members), needed
        while count < len(own) and effective_rows(rows.weights[own[-count:]]) < needed:
            count += 1 + count // 8
        first = min(first, own[-count:][0])
    return np.asarray(rows.times >= rows.times[first])


def _check_enough(rows: Dataset, settings: Settings) -> None:
    needed, effective = rows_needed(settings), effective_rows(rows.weights)
    assured = f" with {setting('assurance', settings.assurance)}" * bool(settings.assurance)
    if effective < needed or len(rows) <= needed:
        found = "only one sample" if len(rows) == 1 else len(rows)
        counted = f", which count as {effective:.1f} with their weights" if np.ptp(rows.weights) else ""
        raise InputError(
            f"A coverage of {max(settings.levels):g}{assured} needs at least {needed} calibration rows, and "
            f"more to fit on, but the data has {found}{counted}. Give more rows, a lower coverage or "
            f"{setting('calibrate', False)}."
        )


def _strata(rows: Dataset, needed: int) -> Iterator[Mask]:
    """The rows of each stratum that can spare those which calibration needs, and then all the others.

    If the others are too few even together, calibration borrows for them, and they all stay in the fit.
    """
    small = np.ones(len(rows), bool)
    for _, own in by_stratum(rows.strata):
        if effective_rows(rows.weights[own]) >= 2 * needed:
            members = np.zeros(len(rows), bool)
            members[own], small[own] = True, False
            yield members
    if small.all() or effective_rows(rows.weights[small]) >= 2 * needed:
        yield small


def _usual_share(count: float) -> float:
    """A fifth, and less of many."""
    return min(0.2, 10 / math.sqrt(count))
