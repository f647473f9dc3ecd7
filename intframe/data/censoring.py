"""A regression's target as intervals: from limits in its cells, from flags beside it, or from two ends."""

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.notes import issuing_warnings, note, note_rows, quietly
from intframe.data.arrays import with_roles, with_target
from intframe.data.column import Column, finite, parse_numbers, plain_numbers, quoted, without_codes
from intframe.data.flags import (
    CENSORED_NAME,
    EVENTS,
    EXACT,
    LEFT_NAME,
    advice_on_flag,
    flag_values,
    is_status,
    is_time,
    name_words,
    read_sides,
)
from intframe.data.notation import NO_NUMBER, Ends, has_dash, is_number, lacks_limit, readings
from intframe.data.roles import Roles
from intframe.data.table import Table

_DIGITS = re.compile(r"[-+]?\d+(\.\d+)?")
"""The commonest numbers, which are quick to recognise."""
_PAIR = re.compile(r"\(\d+,\d+\)")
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
    table = Table((), (), np.arange(len(values)))
    table, roles = with_target(
        table, values, Roles(censoring=None if censored is None else censoring), "values"
    )
    table, roles = with_roles(table, roles, censored=(censored, "censored"), event=(event, "event"))
    roles = survival_roles(table, roles.resolve(table))
    return np.column_stack(read_ends(table, roles))


def has_interval_target(table: Table, roles: Roles) -> bool:
    """Whether the target is two ends, has flags beside it, or has a cell that is a limit or a bracket."""
    if roles.target is None or roles.censored is not None or roles.event is not None:
        return True
    return _holds_intervals(table.column(roles.target))


def read_ends(table: Table, roles: Roles) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, both NaN where there is no target. They are one array for points."""
    if roles.target is None:
        return _two_ends(table, roles)
    target, name = table.column(roles.target), roles.censored or roles.event
    lower, upper = _read_intervals(target)
    if name is None:
        return lower, upper
    flags, present = table.column(name), ~np.isnan(lower)
    sides = read_sides(flags, roles, present)
    survival = (roles.event or roles.censoring == "right") and is_time(target.name)
    if survival and (negative := np.isfinite(lower) & (lower < 0)).any():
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
        _refuse_unread(column, strays)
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
    table.refuse_crossed(columns[0].name, columns[1].name, lower > upper)
    return ends[0], ends[1]


def survival_roles(table: Table, roles: Roles, expected: bool = False) -> Roles:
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
            note(f"{found}, so each row is read as {form}. To say so, give {remedy}.")
            return replace(roles, target=time, lower=None, upper=None, event=flag)
        if not plain:
            code = min(values) if inverse else max(values)
            remedy = either("", f"--target {time!r} ") + advice_on_flag("event", flag, code)
            remedy += f" if {code} marks an event"
        raise InputError(f"{found}, not the ends of an interval. Give {remedy}, for {form}.")
    return roles


def roles_like_training(table: Table, roles: Roles, trained: Roles) -> Roles:
    """The roles, with the flag and the reading of blank ends that the model was `trained` with."""
    stored = trained.with_flag_value(table)
    roles, flag = roles.with_flag_value(table), stored.censored or stored.event
    roles = replace(roles, blank_ends_open=roles.blank_ends_open or stored.blank_ends_open)
    if roles.target is None:
        return survival_roles(table, replace(roles, censored=None, event=None), bool(stored.event))
    if not (roles.censored or roles.event):
        flags = ("censored", "censoring", "event", "flag_value")
        roles = replace(roles, **{name: getattr(stored, name) for name in flags})
    if flag and flag == (roles.censored or roles.event) and not table.matches(flag):
        if not _holds_intervals(table.column(roles.ends[0])):
            remedy = either(
                "Give y as as_intervals(y, ...) with the flags, or without them if every value is exact.",
                "Add that column, or name another with --censored or --event. If every value is exact, "
                f"pass --lower {roles.target!r} --upper {roles.target!r}.",
            )
            raise InputError(
                f"The model was fitted with the flags {flag!r}, and these rows have none. {remedy}"
            )
        return replace(roles, censored=None, event=None)
    return roles


def _refuse_doubtful_side(table: Table, roles: Roles, target: str, flag: str) -> None:
    """A plain yes means an upper limit only where the flagged values look like detection limits."""
    lower, upper = quietly(read_ends, table, roles)
    if_right = quietly(read_ends, table, replace(roles, censoring="right"))[1]
    sideless = np.isneginf(lower) & np.isposinf(if_right)
    limits, exact = upper[sideless], np.sort(lower[lower == upper])
    if not len(limits) or LEFT_NAME.search(name_words(flag)):
        return
    if len(exact) and not is_time(target):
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


def _holds_intervals(column: Column) -> bool:
    """Whether any cell is a limit or a bracket, with or without its number."""
    if plain_numbers(column) is not None:
        return False
    words = _unread(column).values()
    return any(readings(word) or lacks_limit(word) for word in words) or _all_brackets(column)


def _read_intervals(column: Column) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, NaN where missing. They are one array if all cells are numbers."""
    for word in column.notation.na:
        if not is_number(word) and (readings(word) or lacks_limit(word)):
            note_rows(
                f"{word!r} in {column.name!r} was declared missing, but leaving out censored rows biases the "
                "fit. Undeclared, a limit such as <0.5 is read as censored",
                int((column.texts == word).sum()),
            )
    plain = plain_numbers(column)
    if plain is not None:
        points = finite(column, without_codes(column, plain))
        return points, points
    ends = _split_words(column)
    if not ends:
        points, strays = parse_numbers(column)
        _refuse_unread(column, strays)
        return finite(column, points), points

    # The ends are read as one column, so that they share a decimal mark with each other and the numbers.
    words, codes, count = column.words, column.codes, len(column.cells)
    texts = np.array([ends.get(code, ("", "")) for code in range(len(words))], dtype=object)[codes]
    split = texts[:, 0] != ""
    cells = np.where(split, texts.T, column.cells.astype(object)).ravel()
    notation = replace(column.notation, na=tuple(word for word in column.notation.na if not is_number(word)))
    if any(_THOUSANDS.search(end) for pair in ends.values() for end in pair):
        notation = replace(notation, trained=notation.trained or ".")
    values, strays = parse_numbers(
        replace(column, cells=cells, places=np.tile(column.places, 2), notation=notation)
    )
    _refuse_unread(column, strays[:count] | strays[count:])
    lower, upper = (np.where(split, end, without_codes(column, end)) for end in values.reshape(2, count))
    finite(column, np.where(lower == upper, lower, 0.0))
    column.refuse(lower > upper, "whose lower end is above its upper end. Correct it")
    return lower, upper


def _refuse_unread(column: Column, strays: Mask) -> None:
    """Refuse the marked cells of a target. Those that may be censored are never advised away as missing."""
    if not strays.any():
        return
    word = column.texts[strays.argmax()]
    if lacks_limit(word):
        column.refuse(strays, "which is censored but has no limit. Write the limit in the cell, as in <0.5")
    if readings(word):
        target = either("Give it as a single y", "Name the column with --target")
        column.refuse(strays, f"where a number is expected. {target}, or check its decimal mark")
    if re.search(r"[<>≤≥\d]", word):
        forms, layout = "<0.5, >=4, 10-20, 10 to 20 or [10, 20)", column.advice_on_layout(strays)
        advice = f"Write it like {forms}, without units{either('', f'. {layout}' if layout else '')}"
        column.refuse(strays, f"which is neither a number nor an interval. {advice}")
    column.refuse_strays(strays, "a number")


def _unread(column: Column) -> dict[int, str]:
    """By position, the different texts that are neither numbers nor missing."""
    words, absent = column.words, column.absent_words(NO_NUMBER)
    return {
        code: word
        for code, word in enumerate(words)
        if not (absent[code] or _DIGITS.fullmatch(word) or is_number(word))
    }


def _split_words(column: Column) -> dict[int, Ends]:
    """By position, the ends of those of the different texts that are intervals."""
    words, codes, ends, unread = column.words, column.codes, {}, _unread(column)
    if any(map(readings, unread.values())) or _all_brackets(column):
        # An accountant's (90,100) is a negative number, but among intervals it is one of them.
        unread |= {code: word for code, word in enumerate(words) if word.startswith("(") and is_number(word)}
    for code, word in unread.items():
        found = readings(word)
        if len(found) > 1:
            meanings = " or ".join(f"{lower} to {upper}" for lower, upper in found)
            column.refuse(codes == code, f"which is ambiguous: it could be {meanings}. Write it with 'to'")
        if found:
            ends[code] = found[0]

    dashed = any(has_dash(words[code]) and "-inf" not in pair for code, pair in ends.items())
    bracketed = _all_brackets(column) or any(
        words[code][0] in "[](" and not is_number(words[code]) for code in ends
    )
    unclear = not bracketed or column.notation.decimal == ","
    for code, word in enumerate(words if ends else ()):
        if dashed and has_dash(word[-2:]) and is_number(word):
            column.refuse(codes == code, "which is ambiguous beside ranges. Write it like 5+, or like -5")
        if code in ends and is_number(word) and (unclear or re.search(r",0\d", word)):
            advice = "Write it like (90, 100), or like -90100"
            column.refuse(codes == code, f"which could be an interval or a negative number. {advice}")
    return ends


def _all_brackets(column: Column) -> bool:
    """Whether every cell is like (90,100), and they are more plausibly brackets than negative amounts.

    They are if each shares an end with another, or if their commas neither group thousands nor can mark
    decimals.
    """
    words = column.present_words()
    if not words or not all(map(_PAIR.fullmatch, words)):
        return False
    lower, upper = np.array([re.findall(r"\d+", word) for word in words], float).T
    chained = (np.isin(lower, upper) | np.isin(upper, lower)).all()
    may_be_numbers = all(word[-5] == "," for word in words) or column.notation.separator == ";"
    return bool((lower < upper).all() and (chained or not may_be_numbers))
