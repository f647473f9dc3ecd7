"""Which rows a fit may see: those held out for calibration, the folds, and the rows that stay together.

Rows can depend on each other in a table that names no groups and no time. A random split puts such rows on
both sides, and the held-out errors are then smaller than those of new rows.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Dataset, Indices, InputError, Mask, by_stratum, folds, hold_out, setting
from intframe.contract.errors import note, note_rows
from intframe.contract.sampling import Fold, effective_groups, effective_rows
from intframe.data.features import Date, spans
from intframe.data.schema import Schema
from intframe.fit.calibration import CalibrationPlan, rows_needed
from intframe.fit.recipe import Recipe
from intframe.fit.task import Split
from intframe.settings import Settings

_LEAST_GROUPS = 20
"""Fewer groups than this cannot be split and calibrated on."""
_REPEATED_SHARE = 0.05
_ORDERED_SHARE, _LEAST_DATES = 0.98, 10
_SORTED_SHARE = 0.95
_TESTED_ROWS, _TESTED_FEATURES, _STANDARD_ERRORS, _LEAST_CORRELATION = 20_000, 50, 3.5, 0.1
_LEAST_UNITS = 32
"""A feature that cycles through fewer values, as the hour or the day does, is no sign of a panel."""


def with_dependence(rows: Dataset, schema: Schema, recipe: Recipe) -> tuple[Dataset, str, int | None]:
    """The rows with the times or groups that they show; how they are to be split; and the feature of time.

    What the user gave stays. Related rows matter only to a model that can learn rows by heart.
    """
    by_heart = recipe.settings.estimator is not None or any(basis.learns for basis in recipe.bases)
    folds, clock = _given_folds(rows, schema, recipe), None
    if recipe.calibrates and not (len(rows.times) or recipe.follows_drift):
        clock = _ordering_date(rows, schema)
    if clock is not None and folds is None and recipe.settings.calibrate_by is None:
        rows, folds = replace(rows, times=rows.features[:, clock]), f"in the order of {rows.names[clock]!r}"
        remedy = f"If the future may differ, give {setting('calibration', 'online')}"
        note(f"The rows are sorted by {rows.names[clock]!r}, so the latest ones calibrate. {remedy}.")
    if not by_heart:
        return rows, folds or "random", clock
    if folds is not None:
        return _with_copies_merged(rows), folds, clock
    rows, kept_together = with_related_rows(rows)
    return rows, kept_together or "random", clock


def with_related_rows(rows: Dataset, by_order: bool = True) -> tuple[Dataset, str | None]:
    """The rows with any groups that a split must keep together, and those groups in words.

    Unless `by_order`, the order of the rows is taken to mean nothing, and only equal rows form groups.
    """
    firsts = _first_equal_rows(rows)
    if by_order and (runs := _runs(rows)) is not None:
        return replace(rows, groups=runs[firsts]), "runs of neighbouring rows together"
    if _many_repeat(firsts):
        return replace(rows, groups=firsts), "equal rows together"
    if by_order and (units := _panel_units(rows)) is not None:
        return replace(rows, groups=units), "the rows that recur in each period together"
    return rows, None


def _given_folds(rows: Dataset, schema: Schema, recipe: Recipe) -> str | None:
    if len(rows.times):
        return f"in the order of {schema.roles.time!r}"
    if len(rows.groups):
        return f"each group of {schema.roles.group!r} together"
    return "as given" if recipe.folds else "in the order of the rows" if recipe.follows_drift else None


def _ordering_date(rows: Dataset, schema: Schema) -> int | None:
    """The first feature that is a date by which the rows are sorted, from the oldest or from the latest."""
    for position in (own.start for feature, own in spans(schema.features) if isinstance(feature, Date)):
        dates = rows.features[:, position]
        if len(np.unique(dates)) >= _LEAST_DATES and _one_way_share(dates) >= _ORDERED_SHARE:
            return int(position)
    return None


def _first_equal_rows(rows: Dataset) -> Indices:
    """(m,) for each row, the first with the same features, or the first of which it is a copy.

    Features of few values recur in new rows as well, so there only copies count.
    """
    firsts = _firsts(_row_keys(rows))
    sizes = np.bincount(firsts)[np.unique(firsts)]
    small = sizes.max() <= max(len(rows) / _LEAST_GROUPS, 2 * np.median(sizes))
    return firsts if small and _many_repeat(firsts) else _first_copies(rows)


def _first_copies(rows: Dataset) -> Indices:
    """(m,) for each row, the first with the same target and features, if far more agree than chance allows.

    A copy may differ in some columns, such as a batch or a date, so one feature in common is enough if
    its ties are mostly those of the target. A coarser feature is not: incomes in brackets, deflated by year,
    tie within a year for different people.
    """
    outcomes = rows.labels if len(rows.labels) else np.arctan(rows.lower) + np.e * np.arctan(rows.upper)
    by_target = _firsts(outcomes)
    ties, pairs = _tied_pairs(by_target), len(rows) * (len(rows) - 1) / 2
    some = rows.features[:, :_TESTED_FEATURES].T if ties < pairs / _LEAST_GROUPS else ()
    for number, key in enumerate((_row_keys(rows), *some) if ties > _REPEATED_SHARE * len(rows) else ()):
        firsts = _firsts(key + 1j * by_target)
        shared, key_ties = _tied_pairs(firsts), _tied_pairs(_firsts(key))
        # One feature must also account for most of the target's ties.
        least = max(10 * ties * key_ties / pairs, ties / 2 if number else 0)
        repeats = shared > least and _many_repeat(firsts)
        if repeats and (shared > key_ties / 2 or _are_alike(rows.features, firsts)):
            return firsts
    return np.arange(len(rows))


def _are_alike(features: Array, firsts: Indices) -> bool:
    """Whether rows differ from their firsts in at most half as many features as random rows do."""
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    others = np.random.default_rng(0).integers(len(firsts), size=len(later))
    own = features[later]
    return bool(2 * np.sum(own != features[firsts[later]]) <= np.sum(own != features[others]))


def _with_copies_merged(rows: Dataset) -> Dataset:
    """A split by time or by the user's groups cannot keep copies together, so each set becomes one row."""
    firsts = _first_copies(rows)
    kept = firsts == np.arange(len(rows))
    if kept.all() or (len(rows.groups) and np.array_equal(rows.groups[firsts], rows.groups)):
        return rows
    note_rows("Copies of earlier rows were merged into those, and add to their weights", int((~kept).sum()))
    return replace(rows.take(kept), weights=np.bincount(firsts, rows.weights)[firsts[kept]])


def _runs(rows: Dataset) -> Indices | None:
    """(m,) codes of runs of neighbouring rows, if a line's residuals are autocorrelated."""
    if len(rows.labels) or len(rows) < 2 * _LEAST_GROUPS:
        return None
    some = rows.take(slice(_TESTED_ROWS))
    target = _ranks(np.where(np.isfinite(some.lower), some.lower, some.upper))
    if _is_sorted(target):
        return None
    count = min(_TESTED_FEATURES, len(some) // 10)
    design = np.column_stack([np.ones(len(some)), *map(_ranks, some.features[:, :count].T)])
    residuals = target - design @ np.linalg.lstsq(design, target)[0]
    least = max(_STANDARD_ERRORS / math.sqrt(len(some)), _LEAST_CORRELATION) * (residuals @ residuals) + 1e-9
    lag = 1
    while lag < len(some) and residuals[lag:] @ residuals[:-lag] > least:
        lag *= 2
    if lag == 1:
        return None
    # A run is longer than the reach of the dependence, as far as that leaves enough runs.
    length = min(max(math.isqrt(len(rows)), 4 * lag), len(rows) // _LEAST_GROUPS)
    return np.asarray(_unit_starts(rows, np.abs(np.diff(residuals))) // length)


def _is_sorted(ranks: Array) -> bool:
    """Whether the file was sorted by these values, as a whole or in a few parts.

    A panel's target may rise too, but the other units' values then lie between one row's and the next.
    """
    steps = np.abs(np.diff(np.unique(ranks, return_inverse=True)[1]))
    small = not steps.any() or np.median(steps[steps > 0]) <= _LEAST_GROUPS / 2
    return bool(small) and _one_way_share(ranks) >= _SORTED_SHARE


def _unit_starts(rows: Dataset, jumps: Array) -> Indices:
    """(m,) where each row's unit, such as a person, starts: where a feature changes and residuals jump."""
    changes = rows.features[1:, :_TESTED_FEATURES] != rows.features[:-1, :_TESTED_FEATURES]
    best, starts = 2.0, np.ones(len(rows) - 1, bool)
    for column in changes.T:
        tested = column[: len(jumps)]
        if _LEAST_GROUPS / 4 <= tested.sum() <= len(tested) / 2:
            ratio = jumps[tested].mean() / (jumps[~tested].mean() + 1e-12)
            best, starts = (ratio, column) if ratio > best else (best, starts)
    return np.maximum.accumulate(np.arange(len(rows)) * np.r_[True, starts])


def _panel_units(rows: Dataset) -> Indices | None:
    """(m,) codes of the units of a panel that is sorted by period: a feature recurs at one fixed distance."""
    for column in rows.features[:, :_TESTED_FEATURES].T:
        # The first row's next appearance gives the number of units.
        for period in np.flatnonzero(column[: len(rows) // 2 + 1] == column[0])[1:4]:
            recurs = np.mean(column[period:] == column[:-period]) > 0.8
            if recurs and len(set(column[:period])) >= _LEAST_UNITS:
                return np.asarray(np.arange(len(rows)) % period)
    return None


def _row_keys(rows: Dataset) -> Array:
    """(m,) numbers that are equal for rows with equal features."""
    factors = np.random.default_rng(0).uniform(1, 2, len(rows.names))
    return np.asarray(np.einsum("md,d->m", rows.features, factors))


def _firsts(keys: np.ndarray) -> Indices:
    """(m,) the position of each key's first appearance."""
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[codes])


def _many_repeat(firsts: Indices) -> bool:
    """Whether many rows repeat an earlier one, and enough different ones are left to split."""
    return _LEAST_GROUPS <= len(np.unique(firsts)) < (1 - _REPEATED_SHARE) * len(firsts)


def _tied_pairs(firsts: Indices) -> float:
    sizes = np.bincount(firsts)
    return float(sizes @ (sizes - 1) / 2)


def _one_way_share(values: Array) -> float:
    """Of the steps between unequal neighbours, the share that goes the commoner way."""
    up, down = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return float(max(up, down) / (up + down)) if up + down else 1.0


def _ranks(values: Array) -> Array:
    """Each value's share of the values below it, with ties counted half."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes] / len(values))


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
