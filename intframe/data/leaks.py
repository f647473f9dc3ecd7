"""Features that are the target under another name, or in other units."""

from collections.abc import Callable, Sequence

import numpy as np

from intframe.contract import Array, InputError, either, setting
from intframe.contract.dataset import Dataset
from intframe.data.features import Feature, Number
from intframe.data.files.roles import Roles
from intframe.data.files.table import Table

_FEWEST_ROWS = 25
"""In a smaller table, a feature may match the target by chance."""

_SAMPLE_ROWS = 500

Transform = Callable[[Array], Array]


def refuse_leaks(rows: Dataset, table: Table, features: Sequence[Feature], roles: Roles) -> None:
    """Refuse a feature that gives the answer, unless the user named it.

    A table's only feature is taken to be meant, unless it has the target's own name and cells.
    """
    telling = len(rows) >= _FEWEST_ROWS and len(features) > 1
    target = roles.target or ""
    # A `y` that is named like a column of `X` has an underscore added.
    alike = [name for name in roles.offered(table.columns) if f"{name}_" in roles.ends and table.appended]
    pairs = [(name, f"{name}_") for name in alike]
    if telling and rows.classes:
        pairs += [(name, target) for name in roles.offered(table.columns)]
    found = [name for name, other in pairs if _same_cells(table, name, other)]
    if telling and not rows.classes:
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
    found, sample = [], rows.take(slice(None, None, len(rows) // _SAMPLE_ROWS + 1))
    for end in ("lower",) if rows.lower is rows.upper else ("lower", "upper"):
        x, y = _known(sample, end, slice(None))
        for of_x, of_y in (
            (_same, _same),
            (np.log, _same),
            (_same, np.log),
            (np.log1p, _same),
            (_same, np.log1p),
        ):
            with np.errstate(all="ignore"):
                for j in np.flatnonzero(_correlations(of_x(x), of_y(y)[:, None]) ** 2 > 0.999).tolist():
                    feature, target = _known(rows, end, j)
                    if _is_rounded_line(feature, target, of_x, of_y):
                        found.append(rows.names[j])
    return found


def _same(values: Array) -> Array:
    return values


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
    if known.sum() < max(_FEWEST_ROWS, (np.isfinite(x) & np.isfinite(y)).sum()):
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
