"""Dates, as days since 1970."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from intframe.contract import Array, InputError, either
from intframe.data.column import Cells, Column
from intframe.data.notation import NO_NUMBER

FIRST_YEAR = 1969
"""The earliest year that two digits stand for, as in POSIX."""

_TIME = (
    r"(?P<time>(?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?)?"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"(?:{_DAY}\.?[-/ ]?{_MONTH}[-/ ]?|{_MONTH}[-/ ]{_DAY}(?:,? |[-/]))"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_CLEAR = re.compile(
    rf"(?:\d{{4}}([-/.])(?:\d{{1,2}}|{_MONTH})\1\d{{1,2}}|[12]\d{{3}}-(?:0[1-9]|1[0-2])"
    rf"|[12]\d{{3}}[-/ ]{_MONTH}|{_MONTH}[-/ ]?[12]\d{{3}}"
    rf"|(?:[a-z]{{3,9}},? )?{_DAY_AND_MONTH}\d\d(?:\d\d)?){_TIME}",
    re.IGNORECASE,
)
_NAMED_MONTH = re.compile(rf"^((?:[a-z]{{3,9}},? )?{_DAY_AND_MONTH})(\d{{4}}|\d\d)(?!\d)(:?)", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ORDERS = {True: "day-first", False: "month-first"}


def holds_dates(column: Column) -> bool:
    """Whether most of the cells that are filled have the shape of a date."""
    if column.cells.dtype.kind in "Mfiub":
        return column.cells.dtype.kind == "M"
    words, codes = map(_with_century, column.words), column.codes
    shaped = np.array([bool(_unambiguous(word, True) or _unambiguous(word, False)) for word in words], bool)
    return bool(2 * shaped[codes].sum() > (~column.absent(NO_NUMBER)).sum())


def read_dates(column: Column, day_first: bool | None = None, first_year: int = FIRST_YEAR) -> Array:
    """(n,) days since 1970, NaN where missing. `day_first` is the order in the training file.

    In a date with a month's name, a year of two digits is in the century that starts with `first_year`.
    """
    if column.cells.dtype.kind == "M":
        elapsed = column.cells.astype("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(elapsed / np.timedelta64(1, "D"), dtype=np.float64)
    words, codes = [_with_century(word, first_year) for word in column.words], column.codes
    readings = {order: np.array([_unambiguous(word, order) for word in words], object) for order in _ORDERS}
    absent = column.absent(NO_NUMBER)
    days = np.array([_days(text) for text in readings[_day_first(column, readings, day_first)]], float)[codes]
    column.refuse_strays(np.isnan(days) & ~absent, "a date")
    return np.where(absent, np.nan, days)


def refuse_split_century(column: Column, days: Array) -> None:
    """Refuse years of two digits on both sides of 1969, which would lie a century apart."""
    if len(days) >= 10 and np.nanmax(days) - np.nanmin(days) > 90 * 365:
        latest = days == np.nanmax(days)
        if not re.search(r"\d{4}", column.quote(latest)):
            why = "years of two digits are read from 1969 to 2068"
            column.refuse(latest, f"whose century is in doubt: {why}. Write them in full")


def _days(text: str) -> float:
    """The days since 1970 of a date that reads in one way only, or NaN."""
    if not text:
        return np.nan
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        import pandas as pd

        try:
            moment = pd.Timestamp(text).to_pydatetime(warn=False)
        except (ValueError, OverflowError):
            return np.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def _day_first(column: Column, readings: dict[bool, Cells], trained: bool | None) -> bool:
    """The order of day and month: as stated, as in training, or as dates like 13/02/2024 show."""
    notation, codes = column.notation, column.codes
    differ = readings[True] != readings[False]
    only = {order: differ & (readings[not order] == "") for order in _ORDERS}
    order = notation.day_firsts.get(column.name, notation.day_first)
    if trained is not None and notation.day_first is None and only[not trained].any():
        rows = only[not trained][codes]
        raise InputError(
            f"Column {column.name!r} was {_ORDERS[trained]} in training, but has {column.quote(rows)} "
            f"({column.where(rows)}). Write the dates as YYYY-MM-DD"
            f"{either('', f', or pass --dates {_ORDERS[not trained]} if they are all in that order')}."
        )
    if order is None and not differ.any():
        return False
    if order is None:
        order = bool(only[True].sum() >= only[False].sum()) if (only[True] | only[False]).any() else trained
    if order is None:
        raise InputError(
            f"Column {column.name!r} has dates like {column.quote(differ[codes])} "
            f"({column.where(differ[codes])}), in which day and month are ambiguous. Write them as YYYY-MM-DD"
            f"{either('', ', pass --dates day-first or --dates month-first, or --ignore the column')}."
        )
    notation.day_firsts[column.name] = order
    return order


def _unambiguous(word: str, day_first: bool) -> str:
    """The date in a form that reads in one way only, or nothing if `word` is no date in this order."""
    match = _YEAR_LAST.fullmatch(word)
    if not match:
        return word if _CLEAR.fullmatch(word) else ""
    day, month = map(int, match.group(1, 3) if day_first else match.group(3, 1))
    valid = 1 <= day <= 31 and 1 <= month <= 12
    return f"{_full_year(match[4])}-{month:02}-{day:02}{match['time'] or ''}" if valid else ""


def _with_century(word: str, first_year: int = FIRST_YEAR) -> str:
    """A date like 13-Feb-70 with its year in full, and a space for the colon before a time in SAS."""
    return _NAMED_MONTH.sub(lambda m: m[1] + _full_year(m[2], first_year) + " " * len(m[3]), word)


def _full_year(year: str, first_year: int = FIRST_YEAR) -> str:
    return year if len(year) == 4 else str(first_year + (int(year) - first_year) % 100)
