"""A regression's target as intervals: from limits in its cells, from flags beside it, or from two ends."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, Dataset, InputError, Mask, either, setting
from intframe.contract.notes import Notes
from intframe.io.arguments import append, with_target
from intframe.io.column import Column, listed, quoted
from intframe.io.notation import NO_NUMBER, is_number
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
_ONLY_IN_FLAGS = {*_SIGNS, "censored", "uncensored", "bdl", "non-detect", "nondetect"} - {"="}

# These match a column's name in the form that `_words` gives it.
_LEFT_NAME = re.compile(
    r"\b(non ?detect(s|ed)?|not detected|bdl|blq|below (lo[dq]|dl|limit|detection)|left cens\w*)\b|^nd$"
)
_CENSORED_NAME = re.compile(
    rf"\b(cen|cens|cnsr|censor(ed|ing)?)\b|^(is )?detect(ed)?( flag)?$|{_LEFT_NAME.pattern}"
)
_EVENT_NAME = re.compile(r"status|fustat|event|dead|died|death|failed|failure")
_TIME_NAME = re.compile(
    r"(?!.*\b(log|ln)\b).*\b((fu|s|surv|life)?times?|^t$|duration|survival|life|tenure|follow ?up|cycles"
    r"|hours|days|weeks?|months|years)\b"
)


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
    sides = _sides(flags, roles, present)
    is_time = roles.event or roles.censoring == "right"
    if (
        is_time
        and _TIME_NAME.match(_words(target.name))
        and (negative := np.isfinite(lower) & (lower < 0)).any()
    ):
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
    words, blank = _flag_words(flags, roles.flag_value), flags.absent(NO_NUMBER)
    sides = np.array([meanings.get(word, np.nan) for word in words])[flags.distinct[1]]
    unknown = np.isnan(sides) & ~blank
    if unknown.any():
        role, marked = ("event", "an event") if roles.event else ("censored", "a limit")
        example = _with_value(role, flags.name, max(_values(flags)))
        raise InputError(
            f"The flag {flags.name!r} is {flags.quote(unknown)} in {flags.where(unknown)}. Write {expected}. "
            f"Or name the value that marks {marked}, as in {example}."
        )
    # Labs flag only the censored rows. But where other rows say "no", a blank is a gap.
    if (blank & present).any() and (roles.event is not None or not set(words).isdisjoint(_FALSE)):
        raise InputError(
            f"The flag {flags.name!r} is missing in {flags.where(blank & present)}. Write {expected}."
        )
    return np.where(blank, _EXACT, sides)


def _flag_words(flags: Column, true: str | None) -> list[str]:
    """The different texts of a flag in one spelling, or if one value is `true`, as 1 and 0."""
    words = [meaning(word).lower() for word in flags.distinct[0]]
    if true is None:
        return words
    true, values = meaning(true).lower(), _values(flags)
    if true not in words and len(values) > 1:
        raise InputError(
            f"The flag {flags.name!r} is never {quoted(true)}. Name one of {listed(sorted(values))}."
        )
    return ["1" if word == true else "0" if word in values else "" for word in words]


def _values(column: Column) -> set[str]:
    """The different texts that are not missing, in one spelling and in lower case."""
    present = compress(column.distinct[0], ~column.absent_words(NO_NUMBER))
    return {meaning(word).lower() for word in present}


def _words(name: str) -> str:
    """A column's name as words in lower case: `TCECen` and `tce_cen` are both `tce cen`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _with_value(role: str, column: str, value: str) -> str:
    """How to say that a column is a flag which is true at one value."""
    literal, entry = value if is_number(value) else repr(value), f"{column}={value}"
    return either(
        f"as_intervals(values, {role}=flags == {literal})",
        f"--{role} {entry if entry.isprintable() and shlex.quote(entry) == entry else repr(entry)}",
    )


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
        if not _is_status(table.column(flag), table.column(time), expected):
            continue
        values, inverse = _values(table.column(flag)), _CENSORED_NAME.search(_words(flag))
        found = f"{flag!r} looks like the flag of an event, and {time!r} like its time"
        form, plain = "[t, t] after an event and [t, inf) without one", values <= set(_EVENTS) and not inverse
        remedy = either("as_intervals(times, event=flags)", f"--target {time!r} --event {flag!r}")
        if plain and not table.from_file:
            notes.add(f"{found}, so each row is read as {form}. To say so, give {remedy}.")
            return replace(roles, target=time, lower=None, upper=None, event=flag)
        if not plain:
            code = min(values) if inverse else max(values)
            remedy = either("", f"--target {time!r} ") + _with_value("event", flag, code)
            remedy += f" if {code} marks an event"
        raise InputError(f"{found}, not the ends of an interval. Give {remedy}, for {form}.")
    return roles


def _is_status(flag: Column, time: Column, expected: bool) -> bool:
    """Whether `flag` holds the words or the few codes of a status, beside more times than brackets have."""
    codes, strays = parse_numbers(flag)
    if not np.isin(codes[~np.isnan(codes)], range(10)).all():
        return False
    values = _values(flag)
    if not any(map(is_number, values)):
        return bool(values) and values <= set(_EVENTS)
    times = parse_numbers(time)[0]
    if strays.any() or len(values) > 4 or np.isinf(times).any():
        return False
    if expected and values <= {"0", "1"} and (times > 1).any():
        return True
    distinct, name = len(np.unique(times[~np.isnan(times)])), _words(flag.name)
    if _EVENT_NAME.fullmatch(name) or _CENSORED_NAME.search(name):
        return distinct > len(values)
    if values in ({"0", "1"}, {"1", "2"}):
        # Among many rows, even a few different times show that the two columns are no brackets.
        shared = np.intersect1d(*(times[codes == int(value)] for value in values))
        return distinct > 5 or (len(times) >= 30 and len(shared) > 2)
    return len(values) > 1 and max(values) < "5" and distinct > 5 * len(values) - 5 and distinct > 10


def _refuse_doubtful_side(table: Table, roles: Roles, target: str, flag: str) -> None:
    """A plain yes means an upper limit only where the flagged values look like detection limits."""
    lower, upper = read_ends(table, roles, Notes())
    sideless = np.isneginf(lower) & np.isposinf(
        read_ends(table, replace(roles, censoring="right"), Notes())[1]
    )
    limits, exact = upper[sideless], np.sort(lower[lower == upper])
    if not len(limits) or _LEFT_NAME.search(_words(flag)):
        return
    if len(exact) and not _TIME_NAME.match(_words(target)):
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
    is_time = is_open.any() or bool(_TIME_NAME.match(_words(roles.ends[0])))
    for feature in features:
        name = _words(feature.column)
        by_name = _CENSORED_NAME.search(name) or (is_time and _EVENT_NAME.fullmatch(name))
        if feature.column in named or not (by_name or isinstance(feature, Category)):
            continue
        column = table.column(feature.column)
        values = _values(column)
        signs = (len(values) < 10 and not values.isdisjoint(_ONLY_IN_FLAGS)) or values - {"="} == {"nd"}
        if not signs and not (by_name and (values <= {*_SIDES, *_EVENTS} or values <= {*"012"})):
            continue
        keep = f"To keep it as a feature, name it in {setting('categorical')}{either('', ' or --features')}."
        codes = column.distinct[1]
        if is_open.any() and not is_open.all() and not np.isin(codes[is_open], codes[~is_open]).any():
            raise InputError(
                f"Column {column.name!r} tells which values of {target} are censored, which new rows will "
                f"not know. Leave it out{either('', ' with --ignore')}. {keep}"
            )
        if rows.lower is rows.upper and (signs or len(values) > 1):
            role = "event" if _EVENT_NAME.fullmatch(name) and not signs else "censored"
            remedy = either(
                f"y as as_intervals(y, {role}=flags), and leave it out of X", f"--{role} {column.name!r}"
            )
            raise InputError(
                f"Column {column.name!r} looks like a flag of censoring, but the values of {target} would "
                f"count as exact. If it is such a flag, give {remedy}. {keep}"
            )
