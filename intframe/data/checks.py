"""Refusals and warnings for data that can be read, but is probably not what the user meant."""

import re
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from intframe.contract import Array, InputError, Mask, either, setting
from intframe.contract.dataset import Dataset
from intframe.contract.notes import note
from intframe.data.column import Column, listed
from intframe.data.features import Box, Category, Feature, Measure, Number, Single, join_boxes, singles, spans
from intframe.data.flags import apparent_role, is_time
from intframe.data.notation import MAYBE_ZERO, spell_number, spell_short
from intframe.data.roles import Roles
from intframe.data.table import Table

_MIN_ROWS_FOR_CODES, _MIN_ROWS_FOR_WARNINGS, _MIN_ROWS_FOR_LEAKS = 10, 20, 25
"""In a smaller table, any value may stand apart, any category be rare, and a feature match by chance."""

Transform = Callable[[Array], Array]
_TRANSFORMS: list[tuple[Transform, Transform]] = [
    (np.asarray, np.asarray),
    *(pair for log in (np.log, np.log1p) for pair in ((log, np.asarray), (np.asarray, log))),
]
"""What is applied to a feature and to the target before they are compared: at most one logarithm."""

_MIN_CATEGORY_ROWS = 3
"""A category with fewer rows can be fitted exactly by its own centre and width."""

_OUTLIER_DISTANCE = 5
"""An outlier is this many times as far from the median as any ordinary one."""

_OUTLIER_SHARE = 0.05
"""The share of the rows that may be outliers. More than that are a group of their own."""

_USUAL_CODE = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,})|-9")
"""The usual codes: nines, and those that surveys put beside them."""


def check_features(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse training features that give away the target, and warn of those that are worth a look."""
    if not rows.classes:
        _refuse_flags(rows, table, features, roles)
        _note_pairs(singles(features), table, roles.boxes)
    _refuse_leaks(rows, table, features, roles)
    if len(rows) >= _MIN_ROWS_FOR_WARNINGS:
        _note_unusual(rows, table, features)


def _refuse_flags(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse a feature that looks like the target's flag of censoring, unless the user named it."""
    named = {*roles.features, *roles.references(table), roles.calibrate_by}
    is_open, target = np.isinf(rows.upper - rows.lower), " and ".join(map(repr, roles.ends))
    beside_time, exact = bool(is_open.any()) or is_time(roles.ends[0]), rows.lower is rows.upper
    for feature in singles(features):
        column = table.column(feature.column)
        role = apparent_role(column, isinstance(feature, Category), beside_time, exact)
        if role is None or column.name in named:
            continue
        keep = f"To keep it as a feature, name it in {setting('features')} or {setting('categorical')}."
        if 0 < is_open.mean() < 1 and not np.isin(column.codes[is_open], column.codes[~is_open]).any():
            raise InputError(
                f"Column {column.name!r} tells which values of {target} are censored, which new rows will "
                f"not know. Leave it out{either('', ' with --ignore')}. {keep}"
            )
        if exact:
            remedy = either(
                f"y as as_intervals(y, {role}=flags), and leave it out of X", f"--{role} {column.name!r}"
            )
            raise InputError(
                f"Column {column.name!r} looks like a flag of censoring, but the values of {target} would "
                f"count as exact. If it is such a flag, give {remedy}. {keep}"
            )


def _refuse_leaks(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse a feature that gives the answer, unless the user named it.

    A table's only feature is taken to be meant, unless it has the target's own name and cells.
    """
    searched = len(rows) >= _MIN_ROWS_FOR_LEAKS and len(features) > 1
    target = roles.target or ""
    # A `y` that is named like a column of `X` has an underscore added.
    alike = [name for name in roles.offered(table.columns) if f"{name}_" in roles.ends and table.appended]
    pairs = [(name, f"{name}_") for name in alike]
    if searched and rows.classes:
        pairs += [(name, target) for name in roles.offered(table.columns)]
    found = [name for name, other in pairs if _same_cells(table, name, other)]
    if searched and not rows.classes:
        numbers = {feature.column for feature in features if isinstance(feature, Number)}
        found += [name for name in _conversions(rows) if name in numbers]
    for name in found:
        if name not in (*roles.features, roles.around):
            raise InputError(
                f"Column {name!r} is the target again, perhaps in other units. "
                f"{either('Drop it from X', f'Pass --ignore {name!r}')}. If new rows do have it, list it in "
                f"{setting('features')} with the other columns to use."
            )


def _same_cells(table: Table, name: str, other: str) -> bool:
    first, second = table.column(name).cells, table.column(other).cells
    return all(first[:count].tolist() == second[:count].tolist() for count in (20, None))


def _conversions(rows: Dataset) -> list[str]:
    """The features that are a linear function of the target or of one of its ends, or their logarithm."""
    found, sample = [], rows.take(_sample(len(rows), 500))
    for end in ("lower",) if rows.lower is rows.upper else ("lower", "upper"):
        x, y = _known(sample, end, slice(None))
        for of_x, of_y in _TRANSFORMS:
            with np.errstate(all="ignore"):
                for j in np.flatnonzero(_correlations(of_x(x), of_y(y)[:, None]) ** 2 > 0.999).tolist():
                    feature, target = _known(rows, end, j)
                    if _is_rounded_line(feature, target, of_x, of_y):
                        found.append(rows.names[j])
    return found


def _known(rows: Dataset, end: str, columns: int | slice) -> tuple[Array, Array]:
    """Some features, NaN where they were filled in, and one end of the target."""
    x = rows.features[:, columns]
    return np.where(rows.gaps[:, columns], np.nan, x) if len(rows.gaps) else x, getattr(rows, end)


def _correlations(x: Array, y: Array) -> Array:
    """(d,) that of each column of `x` with (n, 1) `y`, on the rows in which both are finite."""
    known = np.isfinite(x) & np.isfinite(y)
    x, y = (
        np.where(known, each - np.where(known, each, 0).sum(axis=0) / known.sum(axis=0), 0) for each in (x, y)
    )
    return np.asarray((x * y).sum(axis=0) / np.sqrt((x * x).sum(axis=0) * (y * y).sum(axis=0)))


def _is_rounded_line(x: Array, y: Array, of_x: Transform, of_y: Transform) -> bool:
    """Whether `of_x(x)` is a linear function of `of_y(y)`, but for the rounding of the last digit of either.

    Rounding errors are uniform within half a digit. Noise is smaller than that, or has longer tails.
    """
    known = np.isfinite(of_x(x)) & np.isfinite(of_y(y))
    if known.sum() < max(_MIN_ROWS_FOR_LEAKS, (np.isfinite(x) & np.isfinite(y)).sum()):
        return False
    x, y = x[known], y[known]
    u, v = of_x(x) - of_x(x).mean(), of_y(y) - of_y(y).mean()
    slope = u @ v / (v @ v)
    errors = np.abs(u - slope * v)
    if errors.max() <= 1e-5 * u.std():
        return True
    digit_x, digit_y = of_x(x + _last_digit(x)) - of_x(x), abs(slope) * (of_y(y + _last_digit(y)) - of_y(y))
    shares = (errors / digit for digit in (digit_x, digit_y, digit_x + digit_y))
    return any(share.max() < 0.6 and share.mean() > 0.15 for share in shares)


def _last_digit(values: Array) -> float:
    """The place value of the last decimal that any of the values has, or 0 if they have more than six."""
    return next((10.0**-places for places in range(7) if np.array_equal(values, values.round(places))), 0.0)


def _note_pairs(features: Sequence[Single], table: Table, boxes: bool) -> None:
    """Tell a regression of pairs of ends that it does not read as boxes. Refuse if it finds none to read."""
    pairs = [box for box in join_boxes(features, table) if isinstance(box, Box)]
    if pairs and not boxes:
        more = f", as are {len(pairs) - 1} more pairs" if len(pairs) > 1 else ""
        note(
            f"Columns {pairs[0].lower.column!r} and {pairs[0].upper.column!r} are read as two unrelated "
            f"features{more}. Only the classifier reads such a pair as a box, and "
            f"{either('IntervalTargetRegressor(boxes=True)', 'a fit of interval targets with --boxes')}."
        )
    if boxes and not pairs:
        raise InputError(
            f"{setting('boxes', True)} found no pair of columns such as size_lower and size_upper. "
            "Name the ends like that, or fit without it."
        )


def _note_unusual(rows: Dataset, table: Table, features: Sequence[Feature]) -> None:
    """Warn of rare categories, and of values so far out that they alone decide a slope."""
    # A column with an outlier has a range far beyond that of the sample's central rows.
    sample = np.sort(rows.features[_sample(len(rows))], axis=0)
    cut = int(2 * _OUTLIER_SHARE * len(sample))
    halves = (sample[-1 - cut] / 2 - sample[cut] / 2).tolist()
    for feature, own in zip(features, spans(features), strict=True):
        values = rows.features[:, own.start]
        if isinstance(feature, Category):
            _note_rare(feature, rows.features[:, own])
        elif isinstance(feature, Box):
            for end, sign in ((feature.lower, -1), (feature.upper, 1)):
                _note_outliers(end, values + sign * rows.radii[:, own.start], table)
        elif (
            max(feature.high - feature.fill, feature.fill - feature.low)
            > _OUTLIER_DISTANCE * halves[own.start]
        ):
            _note_outliers(feature, values, table)


def _note_rare(feature: Category, dummies: Array) -> None:
    counts = (dummies == 1).sum(axis=0)
    rare = [value for value, count in zip(feature.values, counts, strict=True) if count < _MIN_CATEGORY_ROWS]
    if rare:
        note(
            f"Column {feature.column!r} has only one or two rows of {listed(rare)}. They are kept as "
            "categories of their own. Merging them would give each more rows to learn from.",
            about=("rare", feature.column),
        )


def _note_outliers(feature: Measure, values: Array, table: Table) -> None:
    far = _outliers(np.abs(values / 2 - feature.fill / 2))
    if far.any():
        column = table.column(feature.column)
        note(
            f"Column {column.name!r} has values far from its others in {column.where(far)}. They are used "
            "as they stand, so correct them if they are mistakes.",
            about=("wild", column.name),
        )


def _outliers(distances: Array) -> Mask:
    """(n,) the few distances beyond a wide gap, if they make up a fifth of the sum of squares or more."""
    count = int(_OUTLIER_SHARE * len(distances)) + 1
    largest = np.sort(np.partition(distances, -count)[-count:])
    gaps = np.flatnonzero((largest[1:] / _OUTLIER_DISTANCE > largest[:-1]) & (largest[:-1] > 0))
    if not len(gaps):
        return np.zeros(len(distances), dtype=bool)
    far, squares = distances > largest[gaps[0]], np.square(distances / largest[-1])
    return np.asarray(far & (squares[far].sum() > squares.sum() / 5))


def refuse_codes(column: Column, values: Array, ends: Sequence[float] = ()) -> None:
    """Refuse a code among the column's (n,) values. `ends` are the least and the greatest, if known."""
    if len(values) < _MIN_ROWS_FOR_CODES:
        return
    if not ends:
        ends = [
            float(end.reduce(values, where=np.isfinite(values), initial=np.nan)) for end in (np.fmin, np.fmax)
        ]
    sample = values[_sample(len(values))]
    if any(end.is_integer() or _is_usual_code(end) for end in ends) and _codes(
        np.concatenate([sample, *[ends] * 3]), column
    ):
        for code in _codes(values, column):
            _refuse_code(column, values == code, code, "its other values")


def refuse_new_codes(column: Column, values: Array, far: Mask) -> None:
    """Refuse a usual code among the values that are `far` from the training range.

    One row cannot show whether a large value is real, so only negative codes count.
    """
    for value in np.unique(values[far & (values < -9)]).tolist():
        if _is_usual_code(value) and not _is_declared_real(value, column):
            _refuse_code(column, values == value, value, "its training range")


def refuse_possible_zeros(column: Column, values: Array) -> None:
    """Refuse a target in which many cells are a dash or "none", unless it writes its zeros as 0."""
    if np.isnan(values).sum() >= max(0.1 * len(values), 3) and not (values == 0).any():
        marked = column.absent(MAYBE_ZERO) & ~column.absent(frozenset())
        if marked.sum() >= max(0.1 * len(values), 3):
            flag = either("", f" or pass --na {column.quote(marked)}")
            column.refuse(
                marked, f"which often means 0. If it does, write 0. If it means missing, blank it{flag}"
            )


def _codes(values: Array, column: Column) -> list[float]:
    """The values that are far from the rest, and are either usual codes or whole numbers that recur."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    outermost = {*distinct[:3].tolist(), *distinct[-3:].tolist()}
    usual = sorted(filter(_is_usual_code, outermost))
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
    return [value for value in found if not _is_declared_real(value, column)]


def _gap(value: float, others: Array) -> float:
    """How far the value lies outside the sorted `others`, in units of their range."""
    low, high = float(others[0]), float(others[-1])
    return max(low - value, value - high) / (high - low)


def _is_usual_code(value: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(spell_short(value)))


def _is_declared_real(value: float, column: Column) -> bool:
    return value in column.notation.not_na or float(spell_short(value)) in column.notation.not_na


def _refuse_code(column: Column, rows: Mask, code: float, others: str) -> NoReturn:
    text = spell_short(code)
    raise InputError(
        f"Column {column.name!r} has {text} in {column.where(rows)}, which is far from {others} and looks "
        f"like a code for missing. If it is, {either('replace it with NaN', f'pass --na {text}')}. If it is "
        f"a real value, {either(f'fit with not_na=[{text}]', f'pass --not-na {text}')}."
    )


def _sample(rows: int, size: int = 1_000) -> slice:
    """At most `size` evenly spaced rows. A check looks at all rows only if it finds something in these."""
    return slice(None, None, rows // size + 1)
