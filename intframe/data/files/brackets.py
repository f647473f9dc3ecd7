"""How people write an interval in one cell: `<0.5`, `65 or more`, `$10,000 to $19,999`, `[10, 20)`."""

import re
from collections.abc import Iterator

from intframe.data.files.notation import is_number

Ends = tuple[str, str]
"""The texts of a lower and an upper end, which are numbers with either decimal mark."""

_LONGEST = 100
_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\ufe63\uff0d", "-")  # Hyphens, dashes and minus.
    | dict.fromkeys("\u2264\u2266\u2a7d\uff1c", "<")
    | dict.fromkeys("\u2265\u2267\u2a7e\uff1e", ">")
)

_NON_DETECT = (
    r"(?:n[./]?d\.?|b[dq]l|blo?q|l?lo[dqr]|m?[dr]l"
    r"|no[nt][- ]?detect(?:s|ed)?|(?:below )?detection(?: limit)?)"
)
_BELOW = (
    r"(?:<=?|=<|(?:less|fewer|lower|younger) than(?: or equal to)?|under|below|up to(?: and including)?"
    r"|at most|not? more than)"
)
_ABOVE = r"(?:>=?|=>|(?:more|greater|higher|older) than(?: or equal to)?|over|above|at least|not? less than)"
_OPEN_BELOW = [
    re.compile(rf"{_BELOW} ?(.+?)(?: ?\(?(?:{_NON_DETECT}|u)\)?)?"),
    re.compile(rf"(?:{_BELOW} ?)?{_NON_DETECT}[ :,]*(?:{_BELOW}|at|@|=)? ?([^-(].*)"),
    re.compile(rf"(?:{_BELOW} ?)?{_NON_DETECT} ?\( ?{_BELOW}? ?(.+?) ?\)"),
    re.compile(r"(.+?) (?:or|and|&) (?:less|fewer|lower|younger|under|below)"),
]
_OPEN_ABOVE = [
    re.compile(rf"{_ABOVE} ?(.+)"),
    re.compile(r"(.+?) ?(?:\+|plus|(?:or|and|&) (?:more|greater|higher|older|over|above|up))"),
]
_BRACKETS = re.compile(r"[][(](.+)[][)]")
_FROM = re.compile(rf"(?:between|from|{_ABOVE}) ?")
_TO = re.compile(rf"(?:-|~|to|through|<=? ?[a-z]+ ?(?=<))(?: ?{_BELOW})?|\.\.|up to")
_AND = re.compile(rf"{_TO.pattern}|(?:and|but|&)(?: ?{_BELOW})?|, ?{_BELOW}")
_LIMITLESS = re.compile(rf"(?:{_BELOW}|{_ABOVE})? ?(?:{_NON_DETECT}|u?loq|tntc|trace)|[<>]=?")


def readings(text: str) -> list[Ends]:
    """The intervals that a cell can mean: none if it is no interval, and several if it is ambiguous.

    Whether an end is included makes no difference to a continuous target, and is not kept.
    """
    if len(text) > _LONGEST:
        return []
    found = (ends for ends in _candidates(_plain(text)) if all(map(_is_end, ends)))
    return list(dict.fromkeys(found))


def lacks_limit(text: str) -> bool:
    """Whether a cell says that a value is censored, but not where, as `ND` and `<LOD` do."""
    return len(text) <= _LONGEST and _LIMITLESS.fullmatch(_plain(text)) is not None


def has_dash(text: str) -> bool:
    """Whether there is a dash of any kind after the first character."""
    return "-" in _plain(text)[1:]


def _plain(text: str) -> str:
    return " ".join(text.translate(_PLAIN).lower().split())


def _is_end(text: str) -> bool:
    """Whether `text` is a number, other than an accountant's negative, which would be ambiguous here."""
    return is_number(text) and not text.endswith(("-", ")"))


def _candidates(text: str) -> Iterator[Ends]:
    yield from (("-inf", match[1]) for match in (form.fullmatch(text) for form in _OPEN_BELOW) if match)
    yield from ((match[1], "inf") for match in (form.fullmatch(text) for form in _OPEN_ABOVE) if match)
    if text.startswith("="):
        yield text[1:].strip(), text[1:].strip()
    bracketed, opening = _BRACKETS.fullmatch(text), _FROM.match(text)
    if bracketed:
        # A comma may also group thousands or mark decimals, so a clearer separator goes first.
        text = bracketed[1]
        yield from _cuts(text, re.compile(next((mark for mark in (";", ", ") if mark in text), ",")))
    yield from _cuts(text[opening.end() :], _AND) if opening else _cuts(text, _TO)


def _cuts(text: str, separator: re.Pattern[str]) -> Iterator[Ends]:
    """The two sides of each place where the separator stands."""
    for match in filter(None, (separator.match(text, start) for start in range(1, len(text)))):
        lower, upper = text[: match.start()].strip(), text[match.end() :].strip()
        if lower.endswith("%") != upper.endswith("%") and "inf" not in lower + upper:  # 1-5% has one unit.
            lower, upper = lower.rstrip("% ") + "%", upper.rstrip("% ") + "%"
        yield lower, upper
        if (
            match[0] == "-"
            and lower.startswith("-")
            and not upper.startswith(("-", "+"))
            and " - " not in text
        ):
            yield lower, "-" + upper  # In -5-10 the dash may be the sign of 10.
