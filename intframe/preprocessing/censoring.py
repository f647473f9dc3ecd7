"""A regression's target as intervals: from limits in its cells, from flags beside it, or from two ends."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, InputError, Mask, either
from intframe.contract.notes import Notes
from intframe.io.arguments import append, with_target
from intframe.io.column import Column, quoted
from intframe.io.notation import NO_NUMBER
from intframe.io.numerals import parse_numbers
from intframe.io.roles import Roles
from intframe.io.table import Table
from intframe.preprocessing.encoding import refuse_crossed
from intframe.preprocessing.features import Category, Single, meaning
from intframe.preprocessing.intervals import holds_intervals, read_intervals, refuse_unread

_BELOW, _EXACT, _ABOVE = -1.0, 0.0, 1.0
_TRUE, _FALSE = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")
_SIGNS = dict.fromkeys(("<", "<=", "≤"), _BELOW) | dict.fromkeys((">", ">=", "≥"), _ABOVE) | {"=": _EXACT}
_SIDES = (
    _SIGNS
    | dict.fromkeys(("left", "nd", "u", "bdl", "non-detect", "nondetect", "not detected"), _BELOW)
    | dict.fromkeys((*_FALSE, "uncensored", "exact", "observed", "detect", "detected"), _EXACT)
    | {"right": _ABOVE}
)
"""What a flag of censoring can say, but for a plain yes, whose side is a setting."""

_EVENTS = dict.fromkeys(
    (*_TRUE, "event", "dead", "died", "death", "deceased", "failed"), _EXACT
) | dict.fromkeys((*_FALSE, "censored", "alive", "living"), _ABOVE)
_FLAG_NAME = re.compile(r"cens(or|$)|non.?detect", re.IGNORECASE)


def as_intervals(
    values: Any, censored: Any = None, censoring: Literal["left", "right"] = "left", event: Any = None
) -> Array:
    """Convert censored or bracketed values to the lower and upper ends that the estimators take.

    Parameters
    ----------
    values : array-like of shape (n,) or (n, 2)
        Numbers, texts such as ``"<0.5"``, ``"65 or more"`` and ``"10-20"``, ``pd.Interval`` objects, a
        scikit-survival array, or two columns of ends.
    censored : array-like of shape (n,), optional
        True where the value is only a limit. A flag of ``"<"`` or ``">"`` gives its own side.
    censoring : {"left", "right"}, default="left"
        Whether a true flag in `censored` means that the truth is below the value, or above it.
    event : array-like of shape (n,), optional
        True where the value is the time of the event. Elsewhere the event comes later.

    Returns
    -------
    ndarray of shape (n, 2)
        The ends: equal for an exact value, infinite where open, and NaN where the value is missing.

    Raises
    ------
    InputError
        If a value or a flag is unreadable or ambiguous. The message names it.

    Examples
    --------
    >>> as_intervals(["0.8", "<0.25", "10 to 20", "75,000+"]).tolist()
    [[0.8, 0.8], [-inf, 0.25], [10.0, 20.0], [75000.0, inf]]
    >>> as_intervals([0.5, 1.2], censored=[True, False]).tolist()
    [[-inf, 0.5], [1.2, 1.2]]
    >>> as_intervals([14, 30], event=[1, 0]).tolist()
    [[14.0, 14.0], [30.0, inf]]
    """
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise InputError(f"values must be a list or an array, not {quoted(str(values))}.")
    table, notes = Table((), (), np.arange(len(values))), Notes()
    table, roles = with_target(
        table, values, Roles(censoring=None if censored is None else censoring), "values"
    )
    if censored is not None:
        table, (name,) = append(table, censored, "censored")
        roles = replace(roles, censored=name)
    if event is not None:
        table, (name,) = append(table, event, "event")
        roles = replace(roles, event=name)
    roles = survival_roles(table, roles.resolve(table), notes)
    ends = np.column_stack(read_ends(table, roles, notes))
    notes.warn()
    return ends


def has_interval_target(table: Table, roles: Roles) -> bool:
    """Whether the target is two ends, has flags beside it, or has a cell that is a limit or a bracket."""
    if roles.target is None or roles.censored is not None or roles.event is not None:
        return True
    return holds_intervals(table.column(roles.target))


def read_ends(table: Table, roles: Roles, notes: Notes) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, both NaN where there is no target. They are one array for points."""
    if roles.target is None:
        return _two_ends(table, roles)
    target, name = table.column(roles.target), roles.censored or roles.event
    lower, upper = read_intervals(target, notes)
    if name is None:
        return lower, upper
    flags, present = table.column(name), ~np.isnan(lower)
    sides = _sides(flags, roles, present)
    # A cell that gives its own side needs no flag, but must not contradict one.
    own = np.isposinf(upper).astype(float) - np.isneginf(lower)
    clash = present & (lower != upper) & (sides != own) & ~flags.absent(NO_NUMBER)
    if clash.any():
        raise InputError(
            f"{target.quote(clash)} in {target.name!r} contradicts {flags.quote(clash)} in {flags.name!r}, "
            f"in {flags.where(clash)}. Correct one of them."
        )
    limitless = ~present & (sides != _EXACT)
    if roles.censored is not None and limitless.any():
        raise InputError(
            f"{flags.name!r} marks {flags.where(limitless)} as censored, but {target.name!r} is blank there. "
            "Write the limit in it."
        )
    return np.where(present & (sides < 0), -np.inf, lower), np.where(present & (sides > 0), np.inf, upper)


def _sides(flags: Column, roles: Roles, present: Mask) -> Array:
    """(n,) where each truth is: below its value, at it, or above it."""
    if roles.event is None:
        meanings = _SIDES | dict.fromkeys(
            (*_TRUE, "censored"), _ABOVE if roles.censoring == "right" else _BELOW
        )
        expected = "true or false, 1 or 0, yes or no, or a sign: <, > or ="
    else:
        meanings, expected = _EVENTS, "1 or true for an event, and 0 or false for a censored time"
    words, codes = [meaning(word).lower() for word in flags.distinct[0]], flags.distinct[1]
    sides, blank = np.array([meanings.get(word, np.nan) for word in words])[codes], flags.absent(NO_NUMBER)
    unknown = np.isnan(sides) & ~blank
    if unknown.any():
        raise InputError(
            f"The flag {flags.name!r} is {flags.quote(unknown)} in {flags.where(unknown)}. Write {expected}."
        )
    # Labs flag only the censored rows. But where other rows say "no", a blank is a gap.
    if (blank & present).any() and (roles.event is not None or not set(words).isdisjoint(_FALSE)):
        raise InputError(
            f"The flag {flags.name!r} is missing in {flags.where(blank & present)}. Write {expected}."
        )
    return np.where(blank, _EXACT, sides)


def _two_ends(table: Table, roles: Roles) -> tuple[Array, Array]:
    columns, ends = [table.column(name) for name in roles.ends], []
    for column in columns:
        values, strays = parse_numbers(column)
        refuse_unread(column, strays)
        ends.append(values)
    lower, upper = ends
    for side, infinity in enumerate((-np.inf, np.inf)):
        column, blank = columns[side], np.isnan(ends[side]) & ~(np.isnan(lower) & np.isnan(upper))
        if blank.any() and not roles.blank_ends_open:
            raise InputError(
                f"The end {column.name!r} is blank in {column.where(blank)}. If the interval is open there, "
                f"{either('', 'pass --blank-ends open, or ')}write {infinity}."
            )
        if (ends[side] == -infinity).any():
            raise InputError(
                f"The end {column.name!r} is {-infinity} in {column.where(ends[side] == -infinity)}. "
                f"Write an open end there as {infinity}."
            )
        ends[side] = np.where(blank, infinity, ends[side])
    refuse_crossed(table, columns[0].name, columns[1].name, lower > upper)
    return ends[0], ends[1]


def survival_roles(table: Table, roles: Roles, notes: Notes, expected: bool = False) -> Roles:
    """The roles, where two ends that are really an event's flag and a time are named as that.

    Ends of 0 and 1 are taken for a flag only beside many different times, or if a flag is `expected`.
    Codes up to 2 get only a warning, since they do not say which of them is the event.
    """
    if roles.target is not None:
        return roles
    for flag, time in (roles.ends, roles.ends[::-1]):
        times = _times_beside(table.column(flag), table.column(time), expected)
        found = f"{flag!r} looks like the flag of an event, and {time!r} like its time"
        form = "[t, t] after an event and [t, inf) without one"
        remedy = either("as_intervals(times, event=flags)", f"--target {time!r} --event {flag!r}")
        if times > 5 and table.from_file:
            raise InputError(f"{found}, not the ends of an interval. Give {remedy}, for {form}.")
        if times > 5:
            notes.add(f"{found}, so each row is read as {form}. To say so, give {remedy}.")
            return replace(roles, target=time, lower=None, upper=None, event=flag)
        if times > 2:
            notes.add(f"{found}, but they are read as the ends of an interval. For {form}, give {remedy}.")
        elif _is_status(table.column(flag), table.column(time)):
            notes.add(
                f"{found}, but they are read as the ends of an interval. For {form}, make the flag 1 for an "
                f"event and else 0, and give {remedy}."
            )
    return roles


def _is_status(flag: Column, time: Column) -> bool:
    """Whether `flag` has codes as R's survival data do, 1 and 2 or 0 to 2, beside many different times."""
    codes, times = (np.unique(values[~np.isnan(values)]) for values, _ in map(parse_numbers, (flag, time)))
    return codes.tolist() in ([1, 2], [0, 1, 2]) and len(times) > 10 and bool(np.isfinite(times).all())


def _times_beside(flag: Column, time: Column, expected: bool) -> float:
    """How sure it is that `flag` is one: 0 if it is not, infinite if it is, or else the count of times."""
    values, strays = parse_numbers(flag)
    present = values[~np.isnan(values)]
    if not np.isin(present, (0, 1)).all() or not (len(present) or strays.any()):
        return 0
    words = {meaning(word).lower() for word in flag.distinct[0]} - NO_NUMBER
    if words.isdisjoint("01"):
        return np.inf if words <= set(_EVENTS) else 0
    times = parse_numbers(time)[0]
    if expected and not np.isinf(times).any() and (times > 1).any():
        return np.inf
    return len(np.unique(times[np.isfinite(times)])) if words == {"0", "1"} else 0


def note_unused_flags(features: Sequence[Single], roles: Roles, notes: Notes) -> None:
    """Warn of a feature that looks like the target's flag of censoring."""
    if roles.target is None or roles.censored is not None or roles.event is not None:
        return
    for feature in features:
        if isinstance(feature, Category):
            values = {value.lower() for value in feature.values}
            signs, binary = (
                values <= set(_SIDES) and not values.isdisjoint(set(_SIGNS) - {"="}),
                len(values) < 3,
            )
        else:
            signs, binary = False, (feature.low, feature.high) == (0, 1)
        if signs or (binary and _FLAG_NAME.search(feature.column)):
            remedy = either("y as as_intervals(y, censored=flags)", f"--censored {feature.column!r}")
            notes.add(
                f"Column {feature.column!r} looks like a flag of censoring, but is used as a feature, and "
                f"the values of {roles.target!r} count as exact. If it is such a flag, give {remedy}."
            )
