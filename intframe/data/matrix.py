"""The quick way for features that are one array of finite numbers: one pass, and no copy."""

import math
from collections.abc import Sequence

import numpy as np

from intframe.contract import Array
from intframe.data.features import Number

_ABREAST = 128
_MEDIAN_ROWS = 1_000


def column_ranges(matrix: Array) -> tuple[Array, Array]:
    """(d,) the least and (d,) the greatest value of each column, NaN if it has a NaN."""
    width = matrix.shape[1]
    if matrix.flags.c_contiguous and len(matrix) > _ABREAST > width:
        # Reducing short rows is slow, so many are first laid side by side.
        whole = len(matrix) - len(matrix) % _ABREAST
        wide = matrix[:whole].reshape(-1, _ABREAST * width)
        matrix = np.concatenate([wide.min(axis=0), wide.max(axis=0), matrix[whole:].ravel()]).reshape(
            -1, width
        )
    return matrix.min(axis=0), matrix.max(axis=0)


def central_mean(values: Array, weights: Array) -> float:
    """The mean of the five or six values around the weighted median, which alone would be one row's value."""
    if weights.min() == weights.max():
        ordered, first, last = np.sort(values), (len(values) - 1) // 2, len(values) // 2
    else:
        order = np.lexsort((weights, values))
        ordered, below = values[order], np.cumsum(weights[order] / weights.max())
        first, last = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12])).tolist()
    central = ordered[max(min(first - 2, len(values) - 5), 0) : max(last + 3, 5)].tolist()
    return float(min(max(math.fsum(value / len(central) for value in central), central[0]), central[-1]))


def learn_numbers(matrix: Array, names: Sequence[str], weights: Array) -> list[Number] | None:
    """A feature for each column, or None unless all values are finite.

    No training row needs the fills, so above 1,000 rows they come from an even sample of the rows.
    """
    low, high = column_ranges(matrix)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return None
    rows = np.linspace(0, len(matrix) - 1, min(len(matrix), _MEDIAN_ROWS)).astype(np.intp)
    fills = [central_mean(values, weights[rows]) for values in matrix[rows].T]
    return [Number(*record) for record in zip(names, fills, low.tolist(), high.tolist(), strict=True)]


def is_usual(matrix: Array, numbers: Sequence[Number]) -> bool:
    """Whether there is nothing to fill, refuse or warn about."""
    (low, high), (least, most) = column_ranges(matrix), np.array([number.usual for number in numbers]).T
    return bool((np.isfinite(low) & np.isfinite(high) & (least <= low) & (high <= most)).all())
