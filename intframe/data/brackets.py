"""Limits and brackets that are written in the cells of a target, such as <0.5 and 10 to 20."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from intframe.contract import Array, Mask, either
from intframe.contract.notes import note_rows
from intframe.data.column import Column, finite, parse_numbers, plain_numbers, without_codes
from intframe.data.notation import is_number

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
_PAIR = re.compile(r"\(\d+,\d+\)")
_THOUSANDS = re.compile(r"^-?[$£¥₹]|,(000|999)$")
"""What shows that the comma in an end like 75,000 groups thousands."""


def holds_intervals(column: Column) -> bool:
    """Whether any cell is a limit or a bracket, with or without its number."""
    if plain_numbers(column) is not None:
        return False
    return any(map(_is_censored, column.present_words())) or _all_brackets(column)


def read_intervals(column: Column) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, NaN where missing. They are one array if all cells are numbers."""
    for word in filter(_is_censored, column.notation.na):
        found = f"{word!r} in {column.name!r} was declared missing, but leaving out censored rows biases"
        advice = "Undeclared, a limit such as <0.5 is read as censored"
        note_rows(f"{found} the fit. {advice}", int((column.texts == word).sum()))
    plain = plain_numbers(column)
    ends = _ends(column) if plain is None else {}
    if not ends:
        points = read_end(column) if plain is None else without_codes(column, plain)
        return finite(column, points), points

    # The ends are read as one column, so that they share a decimal mark with each other and the numbers.
    texts = np.array([ends.get(word, ("", "")) for word in column.words], dtype=object)[column.codes]
    split = texts[:, 0] != ""
    cells = np.where(split, texts.T, column.cells.astype(object)).ravel()
    notation = replace(column.notation, na=tuple(word for word in column.notation.na if not is_number(word)))
    if any(_THOUSANDS.search(end) for pair in ends.values() for end in pair):
        notation = replace(notation, trained=notation.trained or ".")
    both = replace(column, cells=cells, places=np.tile(column.places, 2), notation=notation)
    values, strays = parse_numbers(both)
    _refuse_unread(column, np.logical_or(*strays.reshape(2, -1)))
    lower, upper = (np.where(split, end, without_codes(column, end)) for end in values.reshape(2, -1))
    finite(column, np.where(lower == upper, lower, 0.0))
    column.refuse(lower > upper, "Its lower end is above its upper end. Correct it")
    return lower, upper


def read_end(column: Column) -> Array:
    """(n,) the numbers of a column that is a point target, or one end of an interval target."""
    values, strays = parse_numbers(column)
    _refuse_unread(column, strays)
    return values


def _refuse_unread(column: Column, strays: Mask) -> None:
    """Refuse the marked cells of a target. Those that may be censored are never advised away as missing."""
    word = column.texts[strays.argmax()] if strays.any() else ""
    if _lacks_limit(word):
        column.refuse(strays, "It is censored but has no limit. Write the limit in the cell, as in <0.5")
    if readings(word):
        target = either("Give it as a single y", "Name the column with --target")
        column.refuse(strays, f"A number is expected there. {target}, or check its decimal mark")
    if re.search(r"[<>≤≥\d]", word):
        advice = "Write it like <0.5, >=4, 10-20, 10 to 20 or [10, 20), without units"
        layout = either("", column.advice_on_layout(strays))
        column.refuse(strays, f"It is neither a number nor an interval. {advice}{layout}")
    column.refuse_strays(strays, "a number")


def _ends(column: Column) -> dict[str, Ends]:
    """The ends of those of the column's texts that are intervals. A text with two meanings is refused."""
    words, bracketed = column.present_words(), _all_brackets(column)
    found = {word: meant for word in words if not is_number(word) and (meant := readings(word))}
    if not (found or bracketed):
        return {}
    dashed = any(_has_dash(word) and "-inf" not in meant[0] for word, meant in found.items())
    bracketed = (bracketed or any(word[0] in "[](" for word in found)) and column.notation.decimal != ","
    for word in words:
        doubt = ""
        # An accountant's (90,100) is a negative number, but among brackets it is one of them.
        if word[0] == "(" and word not in found and (meant := readings(word)):
            found[word] = meant
            if not bracketed or re.search(r",0\d", word):
                doubt = "an interval or a negative number. Write it like (90, 100), or like -90100"
        if len(found.get(word, ())) > 1:
            doubt = " or ".join(map(" to ".join, found[word])) + ". Write it with 'to'"
        if dashed and word not in found and _has_dash(word[-2:]) and is_number(word):
            doubt = "a range or a negative number. Write it like 5+, or like -5"
        if doubt:
            column.refuse(column.texts == word, f"It is ambiguous, and could be {doubt}")
    return {word: meant[0] for word, meant in found.items()}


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


def readings(text: str) -> list[Ends]:
    """The intervals that a cell can mean: none if it is no interval, and several if it is ambiguous.

    Whether an end is included makes no difference to a continuous target, and is not kept. An accountant's
    negative number is no end, since it would be ambiguous.
    """
    found = dict.fromkeys(_candidates(_normalised(text)))
    return [ends for ends in found if all(is_number(end) and not end.endswith(("-", ")")) for end in ends)]


def _is_censored(text: str) -> bool:
    return not is_number(text) and bool(readings(text) or _lacks_limit(text))


def _lacks_limit(text: str) -> bool:
    """Whether a cell says that a value is censored, but not where, as `ND` and `<LOD` do."""
    return _LIMITLESS.fullmatch(_normalised(text)) is not None


def _has_dash(text: str) -> bool:
    """Whether there is a dash of any kind after the first character."""
    return "-" in _normalised(text)[1:]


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
