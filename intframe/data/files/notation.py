"""How people write numbers, and the lack of one."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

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

_INFINITY = re.compile("[+-]?(inf|infinity|\N{INFINITY}|1\\.#inf)", re.IGNORECASE)
CURRENCIES = "$€£¥₹"
_CURRENCY = re.compile(rf"^([+-]?)[{CURRENCIES}]\s?|\s?[{CURRENCIES}]$")
_SPACING = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\uff0d\uff0e\uff0c\uff05", "---.,%")
"""Typographic and full-width signs."""


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}{_SPACING}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_GRAMMAR = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_PLAIN = {".": str.maketrans("", "", "," + _SPACING), ",": str.maketrans(",", ".", "." + _SPACING)}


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
    """Whether `text` is a number with either decimal mark."""
    return any(parse_number(text.strip(), mark) is not None for mark in ".,")


def decimal_shown(text: str) -> str | None:
    """The only decimal mark with which `text` is a number: "," for 1,5 but None for 1,500 or 15."""
    marks = [mark for mark in ".," if parse_number(text, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def spell_number(value: float) -> str:
    """The shortest text that reads back as `value`: 3 rather than 3.0."""
    return "" if math.isnan(value) else repr(value + 0.0).removesuffix(".0")


def spell_short(value: float) -> str:
    """As `spell_number`, but 1.1 for the 1.100000023841858 that single precision makes of it."""
    short = float(f"{value:.7g}")
    return spell_number(short if abs(value) < 2**24 and float(np.float32(short)) == value else value)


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
    guesses
        Warnings about lines that were passed over.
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
    guesses: list[str] = field(default_factory=list)

    def settled(self, column: str) -> str | None:
        """The column's decimal mark, if it is known."""
        return self.decimal or self.decimals.get(column)

    def common_decimal(self) -> Literal[".", ","] | None:
        """The decimal mark, if all the columns that have one agree."""
        marks = {self.decimal} if self.decimal else set(self.decimals.values())
        return "." if marks == {"."} else "," if marks == {","} else None

    def presume_decimal(self, text: str) -> str | None:
        """The decimal mark of a column whose numbers all read both ways, as `text`, 1.234 or 1,234, does.

        The other columns decide, then the training file, then the separator. None means real doubt.
        """
        shown = self.shown | set(self.decimals.values())
        if "." in text and self.separator == ",":
            return self.trained if shown == {","} else "."
        if len(shown) == 1:
            return shown.pop()
        if self.trained or shown:
            return self.trained
        return "." if self.separator != ";" and "." in text else None
