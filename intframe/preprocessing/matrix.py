"""The quick way for features that are one array of finite numbers: one pass, and no copy."""

from collections.abc import Sequence

import numpy as np

from intframe.contract import Array, weighted_median
from intframe.preprocessing.features import Number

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


def learn_numbers(matrix: Array, names: Sequence[str], weights: Array) -> list[Number] | None:
    """A feature for each column, or None unless all values are finite.

    No training row needs the medians, so above 1,000 rows they come from an even sample of the rows.
    """
    low, high = column_ranges(matrix)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        return None
    rows = np.linspace(0, len(matrix) - 1, min(len(matrix), _MEDIAN_ROWS)).astype(np.intp)
    sample, weights = np.ascontiguousarray(matrix[rows].T), weights[rows]
    if weights.min() == weights.max():
        sample.sort()
        fills = (sample[:, (len(rows) - 1) // 2] / 2 + sample[:, len(rows) // 2] / 2).clip(low, high).tolist()
    else:
        fills = [weighted_median(values, weights) for values in sample]
    return [Number(*record) for record in zip(names, fills, low.tolist(), high.tolist(), strict=True)]


def is_usual(matrix: Array, numbers: Sequence[Number]) -> bool:
    """Whether there is nothing to fill, refuse or warn about."""
    (low, high), (least, most) = column_ranges(matrix), np.array([number.usual for number in numbers]).T
    return bool((np.isfinite(low) & np.isfinite(high) & (least <= low) & (high <= most)).all())
