"""A regression's target as intervals: from limits in its cells, from flags beside it, or from two ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, Dataset, InputError, either, setting
from intframe.contract.notes import Notes
from intframe.data.encoding import refuse_crossed
from intframe.data.features import Category, Single
from intframe.data.files.arguments import append, with_target
from intframe.data.files.column import parse_numbers, quoted
from intframe.data.files.notation import NO_NUMBER
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table
from intframe.data.flags import (
    CENSORED_NAME,
    EVENT_NAME,
    EVENTS,
    EXACT,
    LEFT_NAME,
    ONLY_IN_FLAGS,
    SIDES,
    TIME_NAME,
    advice_on_flag,
    flag_values,
    is_status,
    name_words,
    read_sides,
)
from intframe.data.intervals import holds_intervals, read_intervals, refuse_unread


def as_intervals(
    values: Any, censored: Any = None, censoring: Literal["left", "right"] | None = None, event: Any = None
) -> Array:
    """Convert censored or bracketed values to the lower and upper ends that the estimators take.

    Parameters
    ----------
    values : array-like of shape (n,) or (n, 2)
        Numbers, texts such as ``"<0.5"``, ``"65 or more"`` and ``"10-20"``, ``pd.Interval`` objects, a
        scikit-survival array, or two columns of ends.
    censored : array-like of shape (n,), optional
        True where the value is only a limit. A flag of ``"<"`` or ``">"`` gives its own side.
    censoring : {"left", "right"}, optional
        Whether a true flag in `censored` means that the truth is below the value, or above it. It may be
        left out where the flagged values are plainly detection limits.
    event : array-like of shape (n,), optional
        True where the value is the time of the event. Elsewhere the event comes later. For codes, give a
        comparison such as ``status == 2``.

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
    sides = read_sides(flags, roles, present)
    is_time = (roles.event or roles.censoring == "right") and TIME_NAME.match(name_words(target.name))
    if is_time and (negative := np.isfinite(lower) & (lower < 0)).any():
        raise InputError(
            f"The time {target.name!r} is {target.quote(negative)} in {target.where(negative)}. Correct it. "
            "If these times can be negative, give their lower and upper ends instead of a flag."
        )
    # A cell that gives its own side needs no flag, but must not contradict one.
    own = np.isposinf(upper).astype(float) - np.isneginf(lower)
    clash = present & (lower != upper) & (sides != own) & ~flags.absent(NO_NUMBER)
    if clash.any():
        raise InputError(
            f"{target.quote(clash)} in {target.name!r} contradicts {flags.quote(clash)} in {flags.name!r}, "
            f"in {flags.where(clash)}. Correct one of them."
        )
    limitless = ~present & (sides != EXACT)
    if roles.censored is not None and limitless.any():
        raise InputError(
            f"{flags.name!r} marks {flags.where(limitless)} as censored, but {target.name!r} is blank there. "
            "Write the limit in it."
        )
    return np.where(present & (sides < 0), -np.inf, lower), np.where(present & (sides > 0), np.inf, upper)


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
    """The roles, unless the side of a flag is in doubt, or two ends are really a status and a time.

    In Python, a plain flag of events beside its times is read as that. `expected` says that the model was
    fitted on such a pair.
    """
    if roles.target is not None:
        if roles.censored is not None and roles.censoring is None:
            _refuse_doubtful_side(table, roles, roles.target, roles.censored)
        return roles
    for flag, time in (roles.ends, roles.ends[::-1]):
        if not is_status(table.column(flag), table.column(time), expected):
            continue
        values, inverse = flag_values(table.column(flag)), CENSORED_NAME.search(name_words(flag))
        found = f"{flag!r} looks like the flag of an event, and {time!r} like its time"
        form, plain = "[t, t] after an event and [t, inf) without one", values <= set(EVENTS) and not inverse
        remedy = either("as_intervals(times, event=flags)", f"--target {time!r} --event {flag!r}")
        if plain and not table.from_file:
            notes.add(f"{found}, so each row is read as {form}. To say so, give {remedy}.")
            return replace(roles, target=time, lower=None, upper=None, event=flag)
        if not plain:
            code = min(values) if inverse else max(values)
            remedy = either("", f"--target {time!r} ") + advice_on_flag("event", flag, code)
            remedy += f" if {code} marks an event"
        raise InputError(f"{found}, not the ends of an interval. Give {remedy}, for {form}.")
    return roles


def _refuse_doubtful_side(table: Table, roles: Roles, target: str, flag: str) -> None:
    """A plain yes means an upper limit only where the flagged values look like detection limits."""
    lower, upper = read_ends(table, roles, Notes())
    if_right = read_ends(table, replace(roles, censoring="right"), Notes())[1]
    sideless = np.isneginf(lower) & np.isposinf(if_right)
    limits, exact = upper[sideless], np.sort(lower[lower == upper])
    if not len(limits) or LEFT_NAME.search(name_words(flag)):
        return
    if len(exact) and not TIME_NAME.match(name_words(target)):
        # The chance that a flagged value exceeds an exact one. It is a half for times censored at random.
        higher = np.mean([np.searchsorted(exact, limits, side) for side in ("left", "right")]) / len(exact)
        few_limits = len(np.unique(limits)) <= min(len(np.unique(exact)), len(limits)) / 2
        if higher < (0.6 if few_limits else 0.15):
            return
    raise InputError(
        f"{flag!r} does not say on which side the values of {target!r} are censored, and they do "
        f"not look like detection limits. Give {setting('censoring', 'right')} if the truth is above a "
        f"flagged value, as for a time, or {setting('censoring', 'left')} if it is below."
    )


def refuse_unused_flags(features: Sequence[Single], rows: Dataset, table: Table, roles: Roles) -> None:
    """Refuse a feature that looks like the target's flag of censoring, unless the user named it."""
    named = {*roles.features, *roles.references(table), roles.calibrate_by}
    is_open, target = np.isinf(rows.upper - rows.lower), " and ".join(map(repr, roles.ends))
    is_time = is_open.any() or bool(TIME_NAME.match(name_words(roles.ends[0])))
    for feature in features:
        name = name_words(feature.column)
        by_name = CENSORED_NAME.search(name) or (is_time and EVENT_NAME.fullmatch(name))
        if feature.column in named or not (by_name or isinstance(feature, Category)):
            continue
        column = table.column(feature.column)
        values = flag_values(column)
        signs = (len(values) < 10 and not values.isdisjoint(ONLY_IN_FLAGS)) or values - {"="} == {"nd"}
        if not signs and not (by_name and (values <= {*SIDES, *EVENTS} or values <= {*"012"})):
            continue
        keep = f"To keep it as a feature, name it in {setting('features')} or {setting('categorical')}."
        codes = column.distinct[1]
        if is_open.any() and not is_open.all() and not np.isin(codes[is_open], codes[~is_open]).any():
            raise InputError(
                f"Column {column.name!r} tells which values of {target} are censored, which new rows will "
                f"not know. Leave it out{either('', ' with --ignore')}. {keep}"
            )
        if rows.lower is rows.upper and (signs or len(values) > 1):
            role = "event" if EVENT_NAME.fullmatch(name) and not signs else "censored"
            remedy = either(
                f"y as as_intervals(y, {role}=flags), and leave it out of X", f"--{role} {column.name!r}"
            )
            raise InputError(
                f"Column {column.name!r} looks like a flag of censoring, but the values of {target} would "
                f"count as exact. If it is such a flag, give {remedy}. {keep}"
            )
