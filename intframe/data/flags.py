"""Flags of censoring and of events: what their cells say, and how their columns are recognised."""

import re
import shlex

import numpy as np

from intframe.contract import Array, InputError, Mask, either
from intframe.data.column import Column, listed, parse_numbers, quoted
from intframe.data.features import meaning
from intframe.data.notation import NO_NUMBER, is_number
from intframe.data.roles import Roles

BELOW, EXACT, ABOVE = -1.0, 0.0, 1.0
_TRUE, _FALSE = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")
_SIGNS = dict.fromkeys(("<", "<=", "≤"), BELOW) | dict.fromkeys((">", ">=", "≥"), ABOVE) | {"=": EXACT}
_SIDES = (
    _SIGNS
    | dict.fromkeys(("left", "nd", "u", "bdl", "non-detect", "nondetect", "not detected"), BELOW)
    | dict.fromkeys((*_FALSE, "uncensored", "exact", "observed", "detect", "detected"), EXACT)
    | {"right": ABOVE}
)
"""What a flag of censoring can say, but for a plain yes, whose side is a setting."""

EVENTS = dict.fromkeys(
    (*_TRUE, "event", "dead", "died", "death", "deceased", "failed"), EXACT
) | dict.fromkeys((*_FALSE, "censored", "alive", "living"), ABOVE)
_ONLY_IN_FLAGS = {*_SIGNS, "censored", "uncensored", "bdl", "non-detect", "nondetect"} - {"="}

# These match a column's name in the form that `name_words` gives it.
LEFT_NAME = re.compile(
    r"\b(non ?detect(s|ed)?|not detected|bdl|blq|below (lo[dq]|dl|limit|detection)|left cens\w*)\b|^nd$"
)
CENSORED_NAME = re.compile(
    rf"\b(cen|cens|cnsr|censor(ed|ing)?)\b|^(is )?detect(ed)?( flag)?$|{LEFT_NAME.pattern}"
)
_EVENT_NAME = re.compile(r"status|fustat|event|dead|died|death|failed|failure")
_TIME_NAME = re.compile(
    r"(?!.*\b(log|ln)\b).*\b((fu|s|surv|life)?times?|^t$|duration|survival|life|tenure|follow ?up|cycles"
    r"|hours|days|weeks?|months|years)\b"
)


def read_sides(flags: Column, roles: Roles, present: Mask) -> Array:
    """(n,) where each truth is: below its value, at it, or above it."""
    if roles.event is None:
        meanings = _SIDES | dict.fromkeys(
            (*_TRUE, "censored"), ABOVE if roles.censoring == "right" else BELOW
        )
        expected = "true or false, 1 or 0, yes or no, or a sign: <, > or ="
    else:
        meanings, expected = EVENTS, "1 or true for an event, and 0 or false for a censored time"
    words, blank = _flag_words(flags, roles.flag_value), flags.absent(NO_NUMBER)
    sides = np.array([meanings.get(word, np.nan) for word in words])[flags.codes]
    unknown = np.isnan(sides) & ~blank
    if unknown.any():
        role, marked = ("event", "an event") if roles.event else ("censored", "a limit")
        example = advice_on_flag(role, flags.name, (max if roles.event else min)(flag_values(flags)))
        raise InputError(
            f"The flag {flags.name!r} is {flags.quote(unknown)} in {flags.where(unknown)}. Write {expected}. "
            f"Or name the value that marks {marked}, as in {example}."
        )
    # Labs flag only the censored rows. But where other rows say "no", a blank is a gap.
    if (blank & present).any() and (roles.event is not None or not set(words).isdisjoint(_FALSE)):
        raise InputError(
            f"The flag {flags.name!r} is missing in {flags.where(blank & present)}. Write {expected}."
        )
    return np.where(blank, EXACT, sides)


def _flag_words(flags: Column, true: str | None) -> list[str]:
    """The different texts of a flag in one spelling, or if one value is `true`, as 1 and 0."""
    words = [meaning(word).lower() for word in flags.words]
    if true is None:
        return words
    true, values = meaning(true).lower(), flag_values(flags)
    if true not in words and len(values) > 1:
        raise InputError(
            f"The flag {flags.name!r} is never {quoted(true)}. Name one of {listed(sorted(values))}."
        )
    return ["1" if word == true else "0" if word in values else "" for word in words]


def flag_values(column: Column) -> set[str]:
    """The different texts that are not missing, in one spelling and in lower case."""
    return {meaning(word).lower() for word in column.present_words()}


def name_words(name: str) -> str:
    """A column's name as words in lower case: `TCECen` and `tce_cen` are both `tce cen`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def advice_on_flag(role: str, column: str, value: str) -> str:
    """How to say that a column is a flag which is true at one value."""
    literal, entry = value if is_number(value) else repr(value), f"{column}={value}"
    return either(
        f"as_intervals(values, {role}=flags == {literal})",
        f"--{role} {entry if entry.isprintable() and shlex.quote(entry) == entry else repr(entry)}",
    )


def is_time(name: str) -> bool:
    """Whether a column is named like a survival time."""
    return bool(_TIME_NAME.match(name_words(name)))


def apparent_role(column: Column, is_category: bool, beside_time: bool, exact: bool) -> str | None:
    """The role, "censored" or "event", that a feature's name and cells suggest, if it looks like a flag.

    Beside an `exact` target, a column that is only named like a flag must have two values.
    """
    name = name_words(column.name)
    by_name = CENSORED_NAME.search(name) or (beside_time and _EVENT_NAME.fullmatch(name))
    if not (by_name or is_category):
        return None
    values = flag_values(column)
    if (len(values) < 10 and not values.isdisjoint(_ONLY_IN_FLAGS)) or values - {"="} == {"nd"}:
        return "censored"
    if by_name and (len(values) > 1 or not exact) and (values <= {*_SIDES, *EVENTS} or values <= {*"012"}):
        return "event" if _EVENT_NAME.fullmatch(name) else "censored"
    return None


def is_status(flag: Column, time: Column, expected: bool) -> bool:
    """Whether `flag` holds the words or the few codes of a status, beside more times than brackets have."""
    codes, strays = parse_numbers(flag)
    if not np.isin(codes[~np.isnan(codes)], range(10)).all():
        return False
    values = flag_values(flag)
    if not any(map(is_number, values)):
        return bool(values) and values <= set(EVENTS)
    times = parse_numbers(time)[0]
    if strays.any() or len(values) > 4 or np.isinf(times).any():
        return False
    if expected and values <= {"0", "1"} and (times > 1).any():
        return True
    distinct, name = len(np.unique(times[~np.isnan(times)])), name_words(flag.name)
    if _EVENT_NAME.fullmatch(name) or CENSORED_NAME.search(name):
        return distinct > len(values)
    if values != {"0", "1"} and not (times > np.nanmax(codes)).any():
        return False  # The codes may be upper ends.
    if values in ({"0", "1"}, {"1", "2"}):
        # Among many rows, even a few different times show that the two columns are no brackets.
        shared = np.intersect1d(*(times[codes == int(value)] for value in values))
        return distinct > 5 or (len(times) >= 30 and len(shared) > 2)
    return len(values) > 1 and max(values) < "5" and distinct > 5 * len(values) - 5 and distinct > 10
