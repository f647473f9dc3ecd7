"""Features that give the target away, or that hold unusual values."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import compress

import numpy as np

from intframe.contract import Array, Dataset, InputError, either, setting
from intframe.contract.errors import note
from intframe.data.censoring import refuse_flag
from intframe.data.column import Column, listed
from intframe.data.features import Box, Category, Feature, Number, singles, spans
from intframe.data.inference import join_boxes
from intframe.data.table import Roles, Table

_MIN_ROWS_FOR_WARNINGS, _MIN_ROWS_FOR_LEAKS = 20, 25
"""In a smaller table, any value may stand apart, any category be rare, and a feature match by chance."""

Transform = Callable[[Array], Array]
_TRANSFORMS: list[tuple[Transform, Transform]] = [(np.asarray, np.asarray)]
_TRANSFORMS += [pair for log in (np.log, np.log1p) for pair in ((log, np.asarray), (np.asarray, log))]
"""What is applied to a feature and to the target before they are compared: at most one logarithm."""

_OUTLIER_DISTANCE, _OUTLIER_SHARE = 5, 0.05
"""Outliers are this many times as far from the median as any other value, and at most this share of rows."""


def check_features(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse features that give away the target, unless the user named them. Warn of those worth a look."""
    if not rows.classes:
        named = {*roles.features, *roles.references(table), *roles.strata}
        is_open, exact = np.isinf(rows.upper - rows.lower), rows.lower is rows.upper
        for one in (one for one in singles(features) if one.column not in named):
            refuse_flag(table.column(one.column), isinstance(one, Category), roles, is_open, exact)
        pairs = [box for box in join_boxes(singles(features), table) if isinstance(box, Box)]
        if roles.boxes and not pairs:
            raise InputError(f"{setting('boxes', True)} needs a pair such as size_lower and size_upper.")
        for box in () if roles.boxes else pairs:
            found = f"Columns {box.lower.column!r} and {box.upper.column!r} are two unrelated features"
            remedy = either("IntervalTargetRegressor(boxes=True)", "a fit of interval targets with --boxes")
            note(f"{found}. For one box, use the classifier or {remedy}.", about=("pair", box.name))
    for name in _copies_of_target(rows, table, features, roles):
        if name not in (*roles.features, roles.around):
            remedy = either("Drop it from X", f"Pass --ignore {name!r}")
            keep = f"If new rows do have it, list it in {setting('features')} with the other columns to use"
            raise InputError(f"Column {name!r} is the target again, in some units. {remedy}. {keep}.")
    if len(rows) >= _MIN_ROWS_FOR_WARNINGS:
        _note_unusual(rows, table, features)


@np.errstate(all="ignore")
def _copies_of_target(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> list[str]:
    """The columns that hold the target again.

    A table's only feature is taken to be meant, unless it has the target's own name and cells.
    """
    searched, offered = len(rows) >= _MIN_ROWS_FOR_LEAKS and len(features) > 1, roles.offered(table.columns)
    # A `y` that is named like a column of `X` has an underscore added.
    pairs = [(name, f"{name}_") for name in offered if table.appended and f"{name}_" in roles.ends]
    pairs += [(name, roles.ends[0]) for name in offered if searched and rows.classes]
    found = [name for name, end in pairs if _same_cells(table.column(name), table.column(end))]
    if searched and not rows.classes:
        numbers = {own.start: one.column for one, own in spans(features) if isinstance(one, Number)}
        for end in [rows.lower] if rows.lower is rows.upper else [rows.lower, rows.upper]:
            found += [numbers[j] for j in _conversions(rows, end, numbers)]
    return found


def _same_cells(first: Column, second: Column) -> bool:
    return all(first.cells[:count].tolist() == second.cells[:count].tolist() for count in (20, None))


def _conversions(rows: Dataset, y: Array, numbers: Container[int]) -> Iterator[int]:
    """The features in `numbers` that are a linear function of `y`, or its logarithm or exponential."""
    # From each row of a sample to the next, such a feature moves with `y` throughout, or else against it.
    sample = slice(None, None, len(rows) // 250 + 1)
    gaps = rows.gaps if len(rows.gaps) else np.broadcast_to(False, rows.features.shape)
    x, lacking = rows.features[sample], gaps[sample]
    moves = np.sign(x[1:] - x[:-1]) * ~(lacking[1:] | lacking[:-1])
    own = np.sign(np.diff(y[sample].clip(-1e300, 1e300)))
    follows = abs(own @ moves) > 0.9 * (abs(own) @ abs(moves))
    for j in np.flatnonzero(follows | (lacking.mean(axis=0) >= 0.5)).tolist():
        known = np.isfinite(y) & ~gaps[:, j]
        if j in numbers and any(_is_rounded_line(rows.features[known, j], y[known], *t) for t in _TRANSFORMS):
            yield j


def _is_rounded_line(x: Array, y: Array, of_x: Transform, of_y: Transform) -> bool:
    """Whether `of_x(x)` is a linear function of `of_y(y)`, but for the rounding of the last digit of either.

    Rounding errors are uniform within half a digit. Noise is smaller than that, or has longer tails.
    """
    u, v = of_x(x) - of_x(x).mean(), of_y(y) - of_y(y).mean()
    slope = u @ v / (v @ v)
    errors = np.abs(u - slope * v)
    if len(x) < _MIN_ROWS_FOR_LEAKS or not errors @ errors < 1e-3 * (u @ u):
        return False
    digit_x, digit_y = of_x(x + _last_digit(x)) - of_x(x), abs(slope) * (of_y(y + _last_digit(y)) - of_y(y))
    shares = (errors / digit for digit in (digit_x, digit_y, digit_x + digit_y))
    return errors.max() <= 1e-5 * u.std() or any(each.max() < 0.6 and each.mean() > 0.15 for each in shares)


def _last_digit(values: Array) -> float:
    """The place value of the last decimal that any of the values has, or 0 if they have more than six."""
    return next((10.0**-places for places in range(7) if np.array_equal(values, values.round(places))), 0.0)


def _note_unusual(rows: Dataset, table: Table, features: Sequence[Feature]) -> None:
    """Warn of categories that can be fitted exactly, and of values so far out that they decide a slope."""
    # A column with an outlier has a range far beyond that of the central rows of a sample.
    sample = np.sort(rows.features[:: len(rows) // 250 + 1], axis=0)
    cut = int(2 * _OUTLIER_SHARE * len(sample))
    reach = [_OUTLIER_DISTANCE * half for half in (sample[-1 - cut] / 2 - sample[cut] / 2).tolist()]
    for feature, own in spans(features):
        for one in singles([feature]):
            if not isinstance(one, Category):
                if max(one.high - one.fill, one.fill - one.low) > reach[own.start]:
                    _note_outliers(table.column(one.column), one.read(table.column(one.column)), one.fill)
            elif rare := list(compress(one.values, (rows.features[:, own] == 1).sum(axis=0) < 3)):
                found = f"Column {one.column!r} has only one or two rows of {listed(rare)}"
                note(f"{found}. Consider merging them with others.", about=("rare", one.column))


def _note_outliers(column: Column, values: Array, fill: float) -> None:
    """Warn of the few values beyond a wide gap, if they make up a fifth of the sum of squares or more."""
    distances, count = np.nan_to_num(np.abs(values / 2 - fill / 2)), int(_OUTLIER_SHARE * len(values)) + 1
    largest = np.sort(np.partition(distances, -count)[-count:])
    for below in largest[:-1][(largest[1:] / _OUTLIER_DISTANCE > largest[:-1]) & (largest[:-1] > 0)][:1]:
        far, squares = distances > below, np.square(distances / largest[-1])
        if squares[far].sum() > squares.sum() / 5:
            found = f"Column {column.name!r} has values far from its others in {column.where(far)}"
            note(f"{found}. They are used, so correct any mistake.", about=("wild", column.name))
