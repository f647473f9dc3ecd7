"""A column whose cells may be limits and brackets, as the two ends of each."""

import re
from dataclasses import replace
from itertools import compress
from typing import NoReturn

import numpy as np

from intframe.contract import Array, InputError, Mask, either
from intframe.contract.notes import Notes
from intframe.data.files.brackets import Ends, has_dash, lacks_limit, readings
from intframe.data.files.column import Column, finite, parse_numbers, plain_numbers, without_codes
from intframe.data.files.notation import NO_NUMBER, is_number

_DIGITS = re.compile(r"[-+]?\d+(\.\d+)?")
"""The commonest numbers, which are quick to tell."""
_PAIR = re.compile(r"\(\d+,\d+\)")
_THOUSANDS = re.compile(r"^-?[$£¥₹]|,(000|999)$")
"""What shows that the comma in an end like 75,000 groups thousands."""


def holds_intervals(column: Column) -> bool:
    """Whether any cell is a limit or a bracket, with or without its number."""
    if plain_numbers(column) is not None:
        return False
    words = _unread(column).values()
    return any(readings(word) or lacks_limit(word) for word in words) or _all_brackets(column)


def read_intervals(column: Column, notes: Notes) -> tuple[Array, Array]:
    """(n,) lower and (n,) upper ends, NaN where missing. They are one array if all cells are numbers."""
    for word in column.notation.na:
        if not is_number(word) and (readings(word) or lacks_limit(word)):
            notes.count(
                f"{word!r} in {column.name!r} was declared missing, but leaving out censored rows biases the "
                "fit. Undeclared, a limit such as <0.5 is read as censored",
                int((np.array(column.distinct[0], object) == word)[column.distinct[1]].sum()),
            )
    plain = plain_numbers(column)
    if plain is not None:
        points = finite(column, without_codes(column, plain))
        return points, points
    ends = _split_words(column)
    if not ends:
        points, strays = parse_numbers(column)
        refuse_unread(column, strays)
        return finite(column, points), points

    # The ends are read as one column, so that they share a decimal mark with each other and the numbers.
    (words, codes), count = column.distinct, len(column.cells)
    texts = np.array([ends.get(code, ("", "")) for code in range(len(words))], dtype=object)[codes]
    split = texts[:, 0] != ""
    cells = np.where(split, texts.T, column.cells.astype(object)).ravel()
    notation = replace(column.notation, na=tuple(word for word in column.notation.na if not is_number(word)))
    if any(_THOUSANDS.search(end) for pair in ends.values() for end in pair):
        notation = replace(notation, trained=notation.trained or ".")
    values, strays = parse_numbers(
        replace(column, cells=cells, places=np.tile(column.places, 2), notation=notation)
    )
    refuse_unread(column, strays[:count] | strays[count:])
    lower, upper = (np.where(split, end, without_codes(column, end)) for end in values.reshape(2, count))
    finite(column, np.where(lower == upper, lower, 0.0))
    if (lower > upper).any():
        _refuse(column, lower > upper, "whose lower end is above its upper end. Correct it")
    return lower, upper


def refuse_unread(column: Column, strays: Mask) -> None:
    """Refuse the marked cells of a target. Those that may be censored are never advised away as missing."""
    if not strays.any():
        return
    word = column.distinct[0][column.distinct[1][strays.argmax()]]
    if lacks_limit(word):
        _refuse(column, strays, "which is censored but has no limit. Write the limit in the cell, as in <0.5")
    if readings(word):
        target = either("Give it as a single y", "Name the column with --target")
        _refuse(column, strays, f"where a number is expected. {target}, or check its decimal mark")
    if re.search(r"[<>≤≥\d]", word):
        forms, layout = "<0.5, >=4, 10-20, 10 to 20 or [10, 20)", column.advice_on_layout(strays)
        advice = f"Write it like {forms}, without units{either('', f'. {layout}' if layout else '')}"
        _refuse(column, strays, f"which is neither a number nor an interval. {advice}")
    column.refuse_strays(strays, "a number")


def _unread(column: Column) -> dict[int, str]:
    """By position, the different texts that are neither numbers nor missing."""
    words, absent = column.distinct[0], column.absent_words(NO_NUMBER)
    return {
        code: word
        for code, word in enumerate(words)
        if not (absent[code] or _DIGITS.fullmatch(word) or is_number(word))
    }


def _split_words(column: Column) -> dict[int, Ends]:
    """By position, the ends of those of the different texts that are intervals."""
    (words, codes), ends, unread = column.distinct, {}, _unread(column)
    if any(map(readings, unread.values())) or _all_brackets(column):
        # An accountant's (90,100) is a negative number, but among intervals it is one of them.
        unread |= {code: word for code, word in enumerate(words) if word.startswith("(") and is_number(word)}
    for code, word in unread.items():
        found = readings(word)
        if len(found) > 1:
            meanings = " or ".join(f"{lower} to {upper}" for lower, upper in found)
            _refuse(column, codes == code, f"which is ambiguous: it could be {meanings}. Write it with 'to'")
        if found:
            ends[code] = found[0]

    dashed = any(has_dash(words[code]) and "-inf" not in pair for code, pair in ends.items())
    bracketed = _all_brackets(column) or any(
        words[code][0] in "[](" and not is_number(words[code]) for code in ends
    )
    for code, word in enumerate(words if ends else ()):
        if dashed and has_dash(word[-2:]) and is_number(word):
            _refuse(column, codes == code, "which is ambiguous beside ranges. Write it like 5+, or like -5")
        if (
            code in ends
            and is_number(word)
            and (not bracketed or column.notation.decimal == "," or re.search(r",0\d", word))
        ):
            _refuse(
                column,
                codes == code,
                "which could be an interval or a negative number. Write it like (90, 100), or like -90100",
            )
    return ends


def _all_brackets(column: Column) -> bool:
    """Whether every cell is like (90,100), and they are more plausibly brackets than negative amounts.

    They are if each shares an end with another, or if their commas neither group thousands nor can mark
    decimals.
    """
    words = list(compress(column.distinct[0], ~column.absent_words(NO_NUMBER)))
    if not words or not all(map(_PAIR.fullmatch, words)):
        return False
    lower, upper = np.array([re.findall(r"\d+", word) for word in words], float).T
    if (np.isin(lower, upper) | np.isin(upper, lower)).all():
        return bool((lower < upper).all())
    grouped = all(word[-5] == "," for word in words)
    return bool((lower < upper).all()) and not grouped and column.notation.separator != ";"


def _refuse(column: Column, rows: Mask, why: str) -> NoReturn:
    raise InputError(f"Column {column.name!r} has {column.quote(rows)} in {column.where(rows)}, {why}.")
