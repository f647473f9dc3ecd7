"""How people write a number, a date and a missing value in one cell."""

import math
import re
import unicodedata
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
    return word.capitalize() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word)


def loosely(name: str) -> str:
    """A name without its differences of case and spacing."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()
