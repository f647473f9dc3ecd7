"""Values that may be codes: numbers such as -999 that stand for "missing", and dashes that stand for 0."""

import re
from collections.abc import Sequence

import numpy as np

from intframe.contract import Array, Mask, either
from intframe.data.column import Column
from intframe.data.notation import MAYBE_ZERO, spell, spell_short

_USUAL_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,})|-9")
"""The usual codes: nines, and those that surveys put beside them."""


@np.errstate(all="ignore")
def refuse_codes(column: Column, values: Array, ends: Sequence[float] = ()) -> None:
    """Refuse a code among (n,) values, if there are ten. `ends` are the least and the greatest, if known."""
    low, high = ends or [
        float(f.reduce(values[np.isfinite(values)], initial=np.nan)) for f in (np.fmin, np.fmax)
    ]
    sample, fifth = values[:: len(values) // 1_000 + 1], high / 5 - low / 5
    # Any but a usual code leaves the middle fifth of the range empty. The sample spares most columns a sort.
    apart = (low.is_integer() or high.is_integer()) and not (
        abs(sample - low - 2.5 * fifth) < fifth / 2
    ).any()
    if len(values) >= 10 and (apart or _is_usual(low) or _is_usual(high)):
        for code in _codes(values) if _codes(np.append(sample, [low, high] * 3)) else ():
            _refuse(column, values, code, "its other values")


def refuse_new_codes(column: Column, values: Array, far: Mask) -> None:
    """Refuse a usual code among the values that are `far` from the training range.

    One row cannot show whether a large value is real, so only negative codes count.
    """
    for code in filter(_is_usual, np.unique(values[far & (values < -9)]).tolist()):
        _refuse(column, values, code, "its training range")


def refuse_possible_zeros(column: Column, values: Array) -> None:
    """Refuse a target in which many cells are a dash or "none", unless it writes its zeros as 0."""
    many = max(0.1 * len(values), 3)
    if np.isnan(values).sum() >= many and not (values == 0).any():
        marked = column.absent(MAYBE_ZERO) & ~column.absent(frozenset())
        if marked.sum() >= many:
            flag = either("", f" or pass --na {column.quote(marked)}")
            column.refuse(marked, f"That often means 0. If so, write 0. If it means missing, blank it{flag}")


def _codes(values: Array) -> list[float]:
    """The values that are far from the rest, and are either usual codes or whole numbers that recur."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    usual = sorted(filter(_is_usual, map(float, {*distinct[:3], *distinct[-3:]})))
    rest = distinct[~np.isin(distinct, usual)]
    if len(rest) < 2:
        return []
    found = [code for code in usual if _gap(code, rest) > (3 if 0 < code < 100 else 1.5)]
    found += [code for code in usual if code <= -98 and rest[0] >= 0]
    if found and np.mean([spell(value).endswith("9") for value in rest[:20].tolist()]) > 0.5:
        found = [code for code in found if code < 0]  # Prices end in nines too.
    for end, others in ((0, distinct[1:]), (-1, distinct[:-1])):
        value = float(distinct[end])
        recurs = counts[end] >= 3 and len(others) >= 10 and value != 0 and value.is_integer()
        # A top code or a heavy tail can be ten times as far out as the rest reach.
        if recurs and _gap(value, others) > (1.5 if value < 0 else 20):
            found.append(value)
    return found


def _gap(value: float, others: Array) -> float:
    """How far the value lies outside the sorted `others`, in units of their range."""
    low, high = float(others[0]), float(others[-1])
    return max(low - value, value - high) / (high - low)


def _is_usual(value: float) -> bool:
    return abs(value) >= 9 and bool(_USUAL_CODE.fullmatch(spell_short(value)))


def _refuse(column: Column, values: Array, code: float, others: str) -> None:
    """Refuse the code, unless the user has declared it real."""
    text = spell_short(code)
    if {code, float(text)}.isdisjoint(column.notation.not_na):
        missing = either("replace it with NaN", f"pass --na {text}")
        real = either(f"fit with not_na=[{text}]", f"pass --not-na {text}")
        advice = f"That is far from {others} and looks like a code for missing. If it is, {missing}"
        column.refuse(values == code, f"{advice}. If it is a real value, {real}", f"has {text}")
