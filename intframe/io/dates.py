"""Dates, as days since 1970."""

import re

import numpy as np

from intframe.contract import Array, InputError
from intframe.io.column import Cells, Column
from intframe.io.notation import NO_NUMBER

_TIME = (
    r"(?P<time>(?:T|,? +)\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_CLEAR = re.compile(
    rf"(?:\d{{4}}([-/.])\d{{1,2}}\1\d{{1,2}}|[12]\d{{3}}-(?:0[1-9]|1[0-2])|{_MONTH} \d{{4}}"
    rf"|(?:[a-z]{{3,9}}, )?(?:{_DAY}\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} {_DAY},? \d{{4}})){_TIME}",
    re.IGNORECASE,
)


def holds_dates(column: Column) -> bool:
    """Whether most of the cells that are filled have the shape of a date."""
    if column.cells.dtype.kind in "Mfiub":
        return column.cells.dtype.kind == "M"
    words, codes = column.distinct
    shaped = np.array([_CLEAR.fullmatch(word) is not None or bool(_orders(word)) for word in words])
    return bool(2 * shaped[codes].sum() > (~column.absent(NO_NUMBER)).sum())


def read_dates(column: Column, day_first: bool | None = None) -> Array:
    """(n,) days since 1970, NaN where missing. `day_first` is the order in the training file."""
    if column.cells.dtype.kind == "M":
        return _days(column.cells)
    import pandas as pd

    words, codes = column.distinct
    day_first = _day_first(column, day_first)
    clear = [_year_first(word, day_first) for word in words]
    moments = pd.to_datetime(pd.Series(clear, dtype=object), format="mixed", utc=True, errors="coerce")
    absent = column.absent(NO_NUMBER)
    days = np.where(absent, np.nan, _days(moments.dt.tz_localize(None).to_numpy())[codes])
    column.refuse_strays(np.isnan(days) & ~absent, "a date")
    return days


def _days(moments: Cells) -> Array:
    elapsed = moments.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(elapsed / np.timedelta64(1, "D"), dtype=np.float64)


def _orders(word: str) -> set[bool]:
    """The values of `day_first` with which a word like 13/02/2024 can be a date."""
    if not (match := _YEAR_LAST.fullmatch(word)):
        return set()
    first, second = int(match[1]), int(match[3])
    readings = {True: (first, second), False: (second, first)}
    return {order for order, (day, month) in readings.items() if 1 <= day <= 31 and 1 <= month <= 12}


def _day_first(column: Column, trained: bool | None) -> bool:
    notation, (words, codes) = column.notation, column.distinct
    if trained is not None and notation.day_first is None:
        _refuse_other_order(column, trained)
    order = notation.day_firsts.get(column.name, notation.day_first)
    if order is None:
        orders = [_orders(word) for word in words]
        if {True} in orders or {False} in orders:
            order = orders.count({True}) >= orders.count({False})
        elif all(_year_first(word, True) == _year_first(word, False) for word in words):
            return False
        elif (order := trained) is None:
            rows = np.array([_year_first(word, True) != _year_first(word, False) for word in words])[codes]
            raise InputError(
                f"Column {column.name!r} has dates like {column.quote(rows)} ({column.where(rows)}), in "
                "which day and month are ambiguous. Pass --dates day-first or --dates month-first, write "
                "them as YYYY-MM-DD, or leave the column out with --ignore."
            )
    notation.day_firsts[column.name] = order
    return order


def _refuse_other_order(column: Column, trained: bool) -> None:
    words, codes = column.distinct
    rows = np.array([_orders(word) == {not trained} for word in words], dtype=bool)[codes]
    if rows.any():
        usual, other = ("day-first", "month-first") if trained else ("month-first", "day-first")
        raise InputError(
            f"Column {column.name!r} was {usual} in training, but has {column.quote(rows)} "
            f"({column.where(rows)}). Correct it, write the dates as YYYY-MM-DD, or pass --dates {other} "
            "if they are all in that order."
        )


def _year_first(word: str, day_first: bool) -> str | None:
    if not (match := _YEAR_LAST.fullmatch(word)):
        return word if _CLEAR.fullmatch(word) else None
    if day_first not in _orders(word):
        return None
    day, month = (match[1], match[3]) if day_first else (match[3], match[1])
    century = "" if len(match[4]) == 4 else "19" if match[4] >= "69" else "20"
    return f"{century}{match[4]}-{month:0>2}-{day:0>2}{match['time'] or ''}"
