"""A regression's target as intervals: from limits and brackets in its cells, from two ends, or from flags."""

import re
import shlex
from dataclasses import replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.errors import issuing_warnings, note, note_rows
from intframe.data.arrays import with_arguments
from intframe.data.column import SKIP_ADVICE, Column, listed, quoted
from intframe.data.notation import Ends, canonical, interval_readings, is_number, lacks_limit
from intframe.data.table import Roles, Table

# What a flag says of the true value: that it is below the one reported (-1), equal (0) or above (1).
_TRUE, _FALSE = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")
_SIDES = (
    dict.fromkeys(("<", "<=", "≤", "left", "nd", "u", "bdl", "non-detect", "nondetect", "not detected"), -1)
    | dict.fromkeys((*_FALSE, "=", "uncensored", "exact", "observed", "detect", "detected"), 0)
    | dict.fromkeys((">", ">=", "≥", "right"), 1)
)
"""The words of a flag of censoring, but for a plain yes, whose side is a setting."""
_EVENTS = dict.fromkeys((*_TRUE, "event", "dead", "died", "death", "deceased", "failed"), 0)
_EVENTS |= dict.fromkeys((*_FALSE, "censored", "alive", "living"), 1)
_ONLY_IN_FLAGS = {*"<≤>≥", "<=", ">=", "censored", "uncensored", "bdl", "non-detect", "nondetect"}

# Patterns of the names of columns, for `_is_named`.
_LEFT_NAME = r"\b(non ?detect(s|ed)?|not detected|bdl|blq|below (lo[dq]|dl|limit|detection))\b|^nd$"
_LEFT_NAME += r"|\bleft cens"
_CENSORED_NAME = rf"\b(cen|cens|cnsr|censor(ed|ing)?)\b|^(is )?detect(ed)?( flag)?$|{_LEFT_NAME}"
_EVENT_NAME = r"^(status|fustat|event|dead|died|death|failed|failure)$"
_TIME_NAME = (
    r"^(?!.*\b(log|ln)\b).*\b((fu|s|surv|life)?times?|^t$|duration|survival|life|tenure|follow ?up|cycles"
    r"|hours|days|weeks?|months|years)\b"
)

_THOUSANDS = re.compile(r"^-?[$£¥₹]|,(000|999)$")
"""What shows that the comma in an end like 75,000 groups thousands."""


@issuing_warnings()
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
    arguments = {"values": values, "censored": censored, "event": event}
    table, roles = with_arguments(Table((), (), np.arange(len(values))), arguments)
    roles = replace(roles, censoring=None if censored is None else censoring)
    return np.column_stack(read_ends(table, survival_roles(table, roles.resolve(table))))


def has_interval_target(table: Table, roles: Roles) -> bool:
    """Whether the target is two ends, has flags or entries beside it, or has a limit or a bracket."""
    return not roles.target or bool(roles.flag or roles.entry) or _holds_limits(table.column(roles.target))


def _holds_limits(column: Column) -> bool:
    """Whether any cell is a limit or a bracket, with or without its number."""
    words = column.present_words() if column.plain is None else []
    return any(not is_number(word) and (interval_readings(word) or lacks_limit(word)) for word in words)


def read_ends(table: Table, roles: Roles) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, both NaN where there is no target. They are one array for points."""
    if roles.target is None:
        return _two_ends(table, roles)
    target = table.column(roles.target)
    lower, upper = _read_intervals(target)
    if roles.flag is None:
        return lower, upper
    flags, present = table.column(roles.flag), ~np.isnan(lower)
    sides = _read_sides(flags, roles, present)
    if (roles.event or roles.censoring == "right") and _is_named(target.name, _TIME_NAME):
        target.refuse(np.isfinite(lower) & (lower < 0), "Correct it. For negative times, give two ends")
    # A cell that gives its own side needs no flag, but must not contradict one.
    own = np.isposinf(upper).astype(float) - np.isneginf(lower)
    if (clash := present & (lower != upper) & (sides != own) & ~flags.absent()).any():
        target.refuse(clash, f"That contradicts {flags.quote(clash)} in {flags.name!r}. Correct one of them")
    if roles.censored is not None:
        target.refuse(~present & (sides != 0), f"{flags.name!r} flags it, so write its limit", "is blank")
    return np.where(present & (sides < 0), -np.inf, lower), np.where(present & (sides > 0), np.inf, upper)


def _read_intervals(column: Column) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, NaN where missing. They are one array if all cells are numbers."""
    for word in (word for word in column.notation.na if interval_readings(word) and not is_number(word)):
        found = f"{word!r} in {column.name!r} was declared missing, but leaving out censored rows biases"
        note_rows(f"{found} the fit. Undeclared, it is read as censored", int((column.texts == word).sum()))
    if column.plain is not None or not (ends := _ends_by_text(column)):
        points = column.finite(_read_end(column))
        return points, points
    # The ends are read as one column, so that they share a decimal mark with each other and the numbers.
    texts = np.array([ends.get(word, ("", "")) for word in column.words], object)[column.codes]
    split = texts[:, 0] != ""
    cells = np.where(split, texts.T, column.cells.astype(object)).ravel()
    notation = replace(column.notation, na=tuple(word for word in column.notation.na if not is_number(word)))
    if any(_THOUSANDS.search(end) for pair in ends.values() for end in pair):
        notation = replace(notation, trained=notation.trained or ".")
    values, strays = replace(column, cells=cells, places=np.tile(column.places, 2), notation=notation).parsed
    _refuse_unread(column, np.logical_or(*strays.reshape(2, -1)))
    lower, upper = (np.where(split, end, column.without_codes(end)) for end in values.reshape(2, -1))
    column.finite(np.where(lower == upper, lower, 0.0))
    column.refuse(lower > upper, "Its lower end is above its upper end. Correct it")
    return lower, upper


def _ends_by_text(column: Column) -> dict[str, Ends]:
    """The ends of those of the column's texts that are intervals. A text with two meanings is refused."""
    words = column.present_words()
    found = {word: meant for word in words if not is_number(word) and (meant := interval_readings(word))}
    for word in words if found or all(word.startswith("(") for word in words) else ():
        # An accountant's 5- and (90,100) are negative numbers, but among intervals they may be intervals.
        negative = is_number(word) and (word.endswith(("-", "\N{EN DASH}")) or interval_readings(word))
        if negative or len(found.get(word, ())) > 1:
            advice = "Write an interval like 5+, -5 to 10 or (90, 100), and a negative number like -5"
            column.refuse(column.texts == word, f"It is ambiguous. {advice}")
    return {word: meant[0] for word, meant in found.items()}


def _read_end(column: Column) -> Array:
    """(n,) the numbers of a column that is a point target, or one end of an interval target."""
    _refuse_unread(column, column.parsed[1])
    return column.parsed[0]


def _refuse_unread(column: Column, strays: Mask) -> None:
    """Refuse the marked cells of a target. Those that may be censored are never advised away as missing."""
    if not strays.any():
        return
    word = column.texts[strays.argmax()]
    if lacks_limit(word):
        column.refuse(strays, "It is censored but has no limit. Write the limit in the cell, as in <0.5")
    if interval_readings(word):
        target = either("Give it as a single y", "Name the column with --target")
        column.refuse(strays, f"A number is expected there. {target}, or check its decimal mark")
    if re.search(r"[<>≤≥\d]", word):
        advice = "Write it like <0.5, >=4, 10-20 or [10, 20), without units" + either("", SKIP_ADVICE)
        column.refuse(strays, f"It is neither a number nor an interval. {advice}")
    column.refuse_strays(strays, "a number")


def _two_ends(table: Table, roles: Roles) -> tuple[Array, Array]:
    columns, ends = list(map(table.column, roles.ends)), []
    lower, upper = map(_read_end, columns)
    for column, end, infinity in zip(columns, (lower, upper), (-np.inf, np.inf), strict=True):
        blank = np.isnan(end) & ~(np.isnan(lower) & np.isnan(upper))
        if not roles.blank_ends_open:
            remedy = f"{either('', 'pass --blank-ends open, or ')}write {infinity}"
            column.refuse(blank, f"If the interval is open there, {remedy}", "is blank")
        column.refuse(end == -infinity, f"Write an open end there as {infinity}", f"is {-infinity}")
        ends.append(np.where(blank, infinity, end))
    table.refuse_crossed(columns[0].name, columns[1].name, lower > upper)
    return ends[0], ends[1]


def _read_sides(flags: Column, roles: Roles, present: Mask) -> Array:
    """(n,) where each true value is: below the one reported (-1), equal (0) or above (1)."""
    meanings = _SIDES | dict.fromkeys((*_TRUE, "censored"), 1 if roles.censoring == "right" else -1)
    role, expected = "censored", "true or false, 1 or 0, yes or no, or a sign: <, > or ="
    if roles.event is not None:
        role, meanings, expected = "event", _EVENTS, "1 or true for an event, and 0 or false for none"
    words, values, blank = [canonical(word).lower() for word in flags.words], _values(flags), flags.absent()
    if roles.flag_value is not None:
        true = canonical(roles.flag_value).lower()
        if true not in words and len(values) > 1:
            raise InputError(f"{flags.name!r} is never {quoted(true)}. Name one of {listed(sorted(values))}.")
        words = ["1" if word == true else "0" if word in values else "" for word in words]
    sides = np.array([meanings.get(word, np.nan) for word in words])[flags.codes]
    example = _advice_on_flag(role, flags.name, (max if roles.event else min)(values, default=""))
    flags.refuse(np.isnan(sides) & ~blank, f"Write {expected}. Or name the true value, as in {example}")
    # Labs flag only the censored rows. But where other rows say "no", a blank is a gap.
    if roles.event is not None or not set(words).isdisjoint(_FALSE):
        flags.refuse(blank & present, f"Write {expected}", "is missing")
    return np.where(blank, 0.0, sides)


def survival_roles(table: Table, roles: Roles, expected: bool = False) -> Roles:
    """The roles, unless the side of a flag is in doubt, or two ends are really a status and a time.

    In Python, a plain flag of events beside its times is read as that. `expected` says that the model was
    fitted on such a pair.
    """
    if roles.target and roles.censored and roles.censoring is None:
        _refuse_doubtful_side(table, roles, roles.target, roles.censored)
    for flag, time in (roles.ends, roles.ends[::-1]) if roles.target is None else ():
        if _is_status(table.column(flag), table.column(time), expected):
            values, inverse = _values(table.column(flag)), _is_named(flag, _CENSORED_NAME)
            found = f"{flag!r} looks like the flag of an event, and {time!r} like its time"
            code = min(values) if inverse else max(values, key=lambda value: (_EVENTS.get(value) != 1, value))
            remedy = either("", f"--target {time!r} ") + _advice_on_flag("event", flag, code)
            form = "[t, t] after an event and [t, inf) without one"
            if table.from_file or inverse or not values <= set(_EVENTS):
                raise InputError(f"{found}. If {code} marks an event, give {remedy}, for {form}.")
            note(f"{found}, so each row is read as {form}. To say so, give {remedy}.")
            return replace(roles, target=time, lower=None, upper=None, event=flag)
    return roles


def roles_like_training(table: Table, roles: Roles, trained: Roles) -> Roles:
    """The roles, with the flag and the reading of blank ends that the model was `trained` with."""
    blank_ends_open = roles.blank_ends_open or trained.blank_ends_open
    roles = replace(roles.with_flag_value(table), blank_ends_open=blank_ends_open)
    if roles.target is None:
        return survival_roles(table, replace(roles, censored=None, event=None), bool(trained.event))
    if roles.flag is None:
        flags = ("censored", "censoring", "event", "flag_value")
        roles = replace(roles, **{name: getattr(trained, name) for name in flags})
    if roles.flag is None or roles.flag != trained.flag or table.matches(roles.flag):
        return roles
    if _holds_limits(table.column(roles.ends[0])):
        return replace(roles, censored=None, event=None)
    fix = either("Give y as as_intervals(y, ...)", "Add them, or name them with --censored or --event")
    exact = either("as_intervals(y)", f"--lower {roles.target!r} --upper {roles.target!r}")
    found = f"The model was fitted with the flags {roles.flag!r}, and these rows have none"
    raise InputError(f"{found}. {fix}. If every value is exact, give {exact}.")


def refuse_flag(column: Column, is_category: bool, roles: Roles, is_open: Mask, exact: bool) -> None:
    """Refuse a feature whose name or cells are those of the target's flag.

    `is_open` marks the rows whose target is censored, and `exact` says that the target is points.
    """
    is_event = _is_named(column.name, _EVENT_NAME) and (is_open.any() or _is_named(roles.ends[0], _TIME_NAME))
    by_name = is_event or _is_named(column.name, _CENSORED_NAME)
    if not (by_name or is_category):
        return
    values = _values(column)
    by_cells = (len(values) < 10 and not values.isdisjoint(_ONLY_IN_FLAGS)) or values - {"="} == {"nd"}
    fitting = (len(values) > 1 or not exact) and (values <= {*_SIDES, *_EVENTS} or values <= {*"012"})
    tells = 0 < is_open.mean() < 1 and not np.isin(column.codes[is_open], column.codes[~is_open]).any()
    if (by_cells or (by_name and fitting)) and (exact or tells):
        role = "event" if is_event and not by_cells else "censored"
        remedy = either(f"y as as_intervals(y, {role}=flags), and X without it", f"--{role} {column.name!r}")
        remedy = f"give {remedy}" if exact else f"leave it out{either('', ' with --ignore')}"
        raise InputError(
            f"Column {column.name!r} looks like a flag that tells which values of the target are censored. "
            f"If it is, {remedy}. To keep it, name it in {setting('features')} or {setting('categorical')}."
        )


def _refuse_doubtful_side(table: Table, roles: Roles, target: str, flag: str) -> None:
    """A plain yes means an upper limit only where the flagged values look like detection limits."""
    lower, upper = read_ends(table, roles)
    if_right = read_ends(table, replace(roles, censoring="right"))[1]
    limits, exact = upper[np.isneginf(lower) & np.isposinf(if_right)], np.sort(lower[lower == upper])
    if not len(limits) or _is_named(flag, _LEFT_NAME):
        return
    # How many exact values lie below a flagged one: half of them, for times that are censored at random.
    below = np.mean([np.searchsorted(exact, limits, side) for side in ("left", "right")])
    few_limits = len(np.unique(limits)) <= min(len(np.unique(exact)), len(limits)) / 2
    if _is_named(target, _TIME_NAME) or below >= (0.6 if few_limits else 0.15) * len(exact):
        raise InputError(
            f"The values of {target!r} that {flag!r} marks do not look like detection limits. Give "
            f"{setting('censoring', 'right')} if the truth is above, or else {setting('censoring', 'left')}."
        )


def _is_status(flag: Column, time: Column, expected: bool) -> bool:
    """Whether `flag` holds the words or the few codes of a status, beside more times than brackets have."""
    codes, times = flag.parsed[0], time.parsed[0]
    values = _values(flag) if np.isin(codes[~np.isnan(codes)], range(5)).all() else set()
    if not all(map(is_number, values)) or not values or np.isinf(times).any():
        return bool(values) and values <= set(_EVENTS) - {"0", "1"}
    distinct = len(np.unique(times[~np.isnan(times)]))
    if expected and values <= {"0", "1"} and (times > 1).any():
        return True
    if _is_named(flag.name, f"{_EVENT_NAME}|{_CENSORED_NAME}"):
        return distinct > len(values)
    # Among many rows, even a few times that go with each code show that the two columns are no brackets.
    shared = np.intersect1d(times[codes == np.nanmin(codes)], times[codes == np.nanmax(codes)])
    many = distinct > 5 * len(values) - 5 or (len(times) >= 30 and len(shared) > 2 == len(values))
    return len(values) > 1 and many and (values == {"0", "1"} or bool((times > np.nanmax(codes)).any()))


def _values(flags: Column) -> set[str]:
    """The different texts that are not missing, in one spelling and in lower case."""
    return {canonical(word).lower() for word in flags.present_words()}


@lru_cache(maxsize=4096)
def _is_named(name: str, pattern: str) -> bool:
    """Whether a name matches as words in lower case, where `TCECen` and `tce_cen` are both `tce cen`."""
    return bool(re.search(pattern, " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()))


def _advice_on_flag(role: str, column: str, value: str) -> str:
    """How to say that a column is a flag which is true at one value."""
    python = f"as_intervals(values, {role}=flags == {value if is_number(value) else repr(value)})"
    return either(python, f"--{role} {shlex.quote(f'{column}={value}')}")
