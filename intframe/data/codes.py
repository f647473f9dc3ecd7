"""Cells such as -999 and a dash, which are refused because only the user knows if they mean "missing"."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from intframe.contract import Array, InputError, Mask, either
from intframe.data.files.column import Column
from intframe.data.files.notation import MAYBE_ZERO, spell_number, spell_short

_USUAL = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,})|-9")
"""The usual codes: nines, and those that surveys put beside them."""

_FEWEST_ROWS = 10
_SAMPLE_ROWS = 1_000


def refuse_codes(column: Column, values: Array, ends: Sequence[float] = ()) -> None:
    """Refuse a code among the column's (n,) values. `ends` are the least and the greatest, if known."""
    if len(values) < _FEWEST_ROWS:
        return
    if not ends:
        ends = [
            float(end.reduce(values, where=np.isfinite(values), initial=np.nan)) for end in (np.fmin, np.fmax)
        ]
    # The ends, and then a sample with them, spare most columns a sort of all their rows.
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    if any(end.is_integer() or _is_usual(end) for end in ends) and _codes(
        np.concatenate([sample, *[ends] * 3]), column
    ):
        for code in _codes(values, column):
            _refuse(column, values == code, code, "its other values")


def refuse_new_codes(column: Column, values: Array, far: Mask) -> None:
    """Refuse a usual code among the values that are `far` from the training range.

    One row cannot show whether a large value is real, so only negative codes count.
    """
    for value in np.unique(values[far & (values < -9)]).tolist():
        if _is_usual(value) and not _is_kept(value, column):
            _refuse(column, values == value, value, "its training range")


def refuse_possible_zeros(column: Column, values: Array) -> None:
    """Refuse a target in which many cells are a dash or "none", unless it writes its zeros as 0."""
    if np.isnan(values).sum() >= max(0.1 * len(values), 3) and not (values == 0).any():
        marked = column.absent(MAYBE_ZERO) & ~column.absent(frozenset())
        if marked.sum() >= max(0.1 * len(values), 3):
            text = column.quote(marked)
            raise InputError(
                f"Column {column.name!r} has {text} in {column.where(marked)}, which often means 0. If it "
                f"does, write 0. If it means missing, blank it{either('', f' or pass --na {text}')}."
            )


def _codes(values: Array, column: Column) -> list[float]:
    """The values that are far from the rest, and are either usual codes or whole numbers that recur."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    outermost = {*distinct[:3].tolist(), *distinct[-3:].tolist()}
    usual = sorted(filter(_is_usual, outermost))
    rest = distinct[~np.isin(distinct, usual)] if usual else distinct
    if len(rest) < 2:
        return []
    found = [
        value
        for value in usual
        if _gap(value, rest) > (3 if 0 < value < 100 else 1.5) or (value <= -98 and rest[0] >= 0)
    ]
    if found and np.mean([spell_number(value).endswith("9") for value in rest[:20].tolist()]) > 0.5:
        found = [value for value in found if value < 0]  # Prices end in nines too.
    for end, others in ((0, distinct[1:]), (-1, distinct[:-1])):
        value = float(distinct[end])
        recurs = counts[end] >= 3 and len(others) >= 10 and value != 0 and value.is_integer()
        # A top code or a heavy tail can be ten times as far out as the rest reach.
        if recurs and _gap(value, others) > (1.5 if value < 0 else 20):
            found.append(value)
    return [value for value in found if not _is_kept(value, column)]


def _gap(value: float, others: Array) -> float:
    """How far the value lies outside the sorted `others`, in units of their range."""
    low, high = float(others[0]), float(others[-1])
    return max(low - value, value - high) / (high - low)


def _is_usual(value: float) -> bool:
    return bool(_USUAL.fullmatch(spell_short(value)))


def _is_kept(value: float, column: Column) -> bool:
    return value in column.notation.not_na or float(spell_short(value)) in column.notation.not_na


def _refuse(column: Column, rows: Mask, code: float, others: str) -> NoReturn:
    text = spell_short(code)
    raise InputError(
        f"Column {column.name!r} has {text} in {column.where(rows)}, which is far from {others} and looks "
        f"like a code for missing. If it is, {either('replace it with NaN', f'pass --na {text}')}. If it is "
        f"a real value, {either(f'fit with not_na=[{text}]', f'pass --not-na {text}')}."
    )
