"""How people write a number, a date, an interval and a missing value in one cell."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np

MISSING = frozenset(
    {"", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "nat", "\\n", "?"}
    | {"#n/a", "#na", "#n/a n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!"}
)
"""In lower case, what means "missing" in any column."""

MAYBE_ZERO = frozenset({"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}"})
"""In lower case, what some write for "missing" and others for 0."""

NO_NUMBER = MISSING | MAYBE_ZERO | {"na", "missing", ".", ".."}
"""In lower case, what means "missing" among numbers or dates. Among words, the extra ones are categories."""

FIRST_YEAR = 1969
"""The earliest year that two digits stand for, as in POSIX."""

CURRENCIES = "$€£¥₹"
_CURRENCY = re.compile(rf"^([+-]?)[{CURRENCIES}]\s?|\s?[{CURRENCIES}]$")
_INFINITY = re.compile("[+-]?(inf|infinity|\N{INFINITY}|1\\.#inf)", re.IGNORECASE)
_SPACING = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\uff0d\uff0e\uff0c\uff05", "---.,%")
"""Typographic and full-width signs."""
_PLAIN = {".": str.maketrans("", "", "," + _SPACING), ",": str.maketrans(",", ".", "." + _SPACING)}

_TIME = r"((?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?|)"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[-/ ]?{_MONTH}[-/ ]?|{_MONTH}[-/ ]{_DAY}(?:,? |[-/]))"
_NAMED_MONTH = re.compile(rf"^({_DAY_AND_MONTH})(\d{{4}}|\d\d)(?!\d)(:?)", re.IGNORECASE)
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_CLEAR_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])(?:\d{{1,2}}|{_MONTH})\1\d{{1,2}}|[12]\d{{3}}-(?:0[1-9]|1[0-2])"
    rf"|[12]\d{{3}}[-/ ]{_MONTH}|{_MONTH}[-/ ]?[12]\d{{3}}|{_DAY_AND_MONTH}\d{{4}}){_TIME}",
    re.IGNORECASE,
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Ends = tuple[str, str]
"""The texts of a lower and an upper end, which are numbers with either decimal mark."""

_ASCII = str.maketrans(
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


@dataclass(frozen=True)
class Notation:
    """What is known about the way one source writes its values. All its batches share one.

    Attributes
    ----------
    separator
        What parts the cells of a text file.
    decimal, day_first
        What the user has stated.
    na
        The user's own spellings of "missing".
    not_na
        Numbers that look like codes for "missing", and that the user has declared real.
    trained
        The decimal mark of the file that the model was fitted on.
    shown
        The decimal marks that the first rows show beyond doubt.
    decimals, day_firsts
        What has been settled for each column, so that every batch reads alike.
    unknowns
        Each column's unknown categories that its warning names, so that all batches name the same few.
    """

    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    na: tuple[str, ...] = ()
    not_na: tuple[float, ...] = ()
    trained: str | None = None
    shown: set[str] = field(default_factory=set)
    decimals: dict[str, str] = field(default_factory=dict)
    day_firsts: dict[str, bool] = field(default_factory=dict)
    unknowns: dict[str, str] = field(default_factory=dict)

    def presume_decimal(self, text: str) -> str | None:
        """The decimal mark of a column whose numbers all read both ways, as `text`, 1.234 or 1,234, does.

        The other columns decide, then the training file, then the separator. None means real doubt.
        """
        shown = self.shown | set(self.decimals.values())
        if "." in text and self.separator == ",":
            return self.trained if shown == {","} else "."
        if len(shown) == 1:
            return shown.pop()
        return self.trained or ("." if "." in text and self.separator != ";" and not shown else None)


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}{_SPACING}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def parse_number(text: str, decimal: str) -> float | None:
    """The number that `text` spells with this decimal mark, or None.

    Thousands may be grouped, and a currency sign is ignored. As in a spreadsheet, 5% is 0.05, and (5)
    and 5- are -5.
    """
    if not _GRAMMAR[decimal].fullmatch(text):
        text = _CURRENCY.sub(r"\1", text.translate(_SIGNS))
        if _INFINITY.fullmatch(text):
            return -math.inf if text[0] == "-" else math.inf
        if text.endswith("%"):
            text = text[:-1].rstrip() + "e-2"
        elif text.endswith("-"):
            text = "-" + text[:-1]
        elif text.startswith("(") and text.endswith(")"):
            text = "-" + _CURRENCY.sub(r"\1", text[1:-1])
        if not _GRAMMAR[decimal].fullmatch(text):
            return None
    return float(text.translate(_PLAIN[decimal]))


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark. The first test is only for speed."""
    return bool(_GRAMMAR["."].fullmatch(text)) or any(parse_number(text.strip(), m) is not None for m in ".,")


def decimal_shown(text: str) -> str | None:
    """The only decimal mark with which `text` is a number: "," for 1,5 but None for 1,500 or 15."""
    marks = [mark for mark in ".," if parse_number(text, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def date_readings(text: str, first_year: int = FIRST_YEAR) -> tuple[str, str]:
    """The date in a form that reads one way only, if the month is first and if the day is. Else blank.

    In a date with a month's name, a year of two digits is in the century that starts with `first_year`.
    """
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), _full_year(match[4], FIRST_YEAR)
        return _iso_date(year, first, second, match[5]), _iso_date(year, second, first, match[5])
    # SAS puts a colon before the time, which becomes a space.
    text = _NAMED_MONTH.sub(lambda m: m[1] + _full_year(m[2], first_year) + " " * len(m[3]), text)
    return (text, text) if _CLEAR_DATE.fullmatch(text) else ("", "")


def _iso_date(year: str, month: int, day: int, time: str) -> str:
    return f"{year}-{month:02}-{day:02}{time}" if 1 <= day <= 31 and 1 <= month <= 12 else ""


def _full_year(year: str, first_year: int) -> str:
    return year if len(year) == 4 else str(first_year + (int(year) - first_year) % 100)


def parse_date(reading: str) -> float:
    """The days since 1970 of one of the `date_readings`, or NaN."""
    try:
        moment = datetime.fromisoformat(reading)
    except ValueError:
        import pandas as pd

        try:
            moment = pd.Timestamp(reading).to_pydatetime(warn=False)
        except (ValueError, OverflowError):
            return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def interval_readings(text: str) -> list[Ends]:
    """The intervals that a cell can mean: none if it is no interval, and several if it is ambiguous.

    Whether an end is included makes no difference to a continuous target, and is not kept. An accountant's
    negative number is no end, since it would be ambiguous.
    """
    found = dict.fromkeys(_candidates(_normalised(text)))
    return [ends for ends in found if all(is_number(end) and not end.endswith(("-", ")")) for end in ends)]


def lacks_limit(text: str) -> bool:
    """Whether a cell says that a value is censored, but not where, as `ND` and `<LOD` do."""
    return _LIMITLESS.fullmatch(_normalised(text)) is not None


def _normalised(text: str) -> str:
    """The text in lower case and with plain signs, or nothing if it is too long to be an interval."""
    return " ".join(text.translate(_ASCII).lower().split()) if len(text) <= 100 else ""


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
        if match[0] == "-" == lower[:1] and not upper.startswith(("-", "+")) and " - " not in text:
            yield lower, "-" + upper  # In -5-10 the dash may be the sign of 10.


def spell(cell: object) -> str:
    """A cell of any type as text, which is blank if the cell is missing. 3.0 is spelled 3."""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else repr(float(cell) + 0.0).removesuffix(".0")
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def spell_short(value: float) -> str:
    """As `spell`, but 1.1 for the 1.100000023841858 that single precision makes of it."""
    short = float(f"{value:.7g}")
    return spell(short if abs(value) < 2**24 and float(np.float32(short)) == value else value)


def canonical(word: str) -> str:
    """One spelling for words that programs write in several ways, such as 1.0 and 1, or TRUE and True."""
    number = parse_number(word, ".")
    if number is not None and abs(number) < 2**53:
        return spell_short(number)
    return word.capitalize() if word.lower() in ("true", "false") else composed(word)


def composed(word: str) -> str:
    """One spelling for words that look the same, however their accents and spaces are encoded."""
    return unicodedata.normalize("NFC", word).replace("\N{NO-BREAK SPACE}", " ")


def loosely(name: str) -> str:
    """A name without its differences of case and spacing."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()
