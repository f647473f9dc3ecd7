"""Metrics of intervals from any tool. Edges count as inside, and infinite bounds count as they are.

`intervals` is an (n, 2) array or frame of lower and upper bounds. A frame with the columns ``lower`` and
``upper`` may have others, and MAPIE's shape (n, 2, 1) is taken too. A missing value is an error.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api.evaluation import given_intervals
from intframe.contract import Dataset, InputError, Predictions
from intframe.data.arrays import as_cells, as_table, is_frame, with_arguments
from intframe.data.table import Table
from intframe.fit.calibration import checked_share
from intframe.registry import installed

__all__ = ["coverage", "interval_score", "joint_coverage", "mean_width", "missed_above", "missed_below"]

_ENDS = ("lower", "upper")


def coverage(y: Any, intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the share of targets that lie inside their intervals.

    Parameters
    ----------
    y : array-like of shape (n,)
    intervals : array-like of shape (n, 2)
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> coverage([0, 5], [[-np.inf, np.inf], [1, 4]])
    0.5
    """
    return _measured("coverage", y, intervals, sample_weight)


def joint_coverage(Y: Any, intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the share of rows whose targets all lie inside their intervals.

    Parameters
    ----------
    Y : array-like or DataFrame of shape (n, k)
    intervals : array-like of shape (n, 2, k), or DataFrame
        A frame has the columns ``A_lower`` and ``A_upper`` for each column ``A`` of `Y`.
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> joint_coverage([[1, 5], [1, 9]], [[[0, 4], [2, 6]], [[0, 4], [2, 6]]])
    0.5
    """
    if is_frame(intervals):
        names = Y.columns if is_frame(Y) else [f"y{1 + j}" for j in range(len(Y[0]))]
        ends = [[as_table(intervals).column(f"{name}_{end}").cells for name in names] for end in _ENDS]
        intervals = np.transpose(np.array(ends), (2, 0, 1))
    targets, bounds = np.asarray(as_cells(Y, "Y")), np.asarray(as_cells(intervals, "intervals"))
    if targets.ndim != 2 or not targets.size or bounds.shape != (len(targets), 2, targets.shape[1]):
        raise InputError(f"Give the shapes (n, k) and (n, 2, k), not {targets.shape} and {bounds.shape}.")
    given = [_given(y, bounds[..., j], sample_weight) for j, y in enumerate(targets.T)]
    inside = np.all([predicted.covers(rows) for rows, predicted in given], axis=0)
    return given[0][0].mean(inside)


def mean_width(intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the mean distance between the bounds, which may be infinite.

    Parameters
    ----------
    intervals : array-like of shape (n, 2)
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> mean_width([[0, 1], [1, 4]])
    2.0
    """
    return _measured("mean_width", np.zeros(len(_bounds(intervals))), intervals, sample_weight)


def interval_score(y: Any, intervals: Any, coverage: float, *, sample_weight: Any = None) -> float:
    """Return the mean of the width plus ``2 / (1 - coverage)`` times the distance of a miss.

    Parameters
    ----------
    y : array-like of shape (n,)
    intervals : array-like of shape (n, 2)
    coverage : float
        The level that the intervals aim at, between 0 and 1.
    sample_weight : array-like of shape (n,), optional

    Returns
    -------
    float
        Winkler's score. Lower is better.

    Examples
    --------
    >>> interval_score([2, 5], [[1, 4], [1, 4]], 0.5)
    5.0
    """
    return _measured("interval_score", y, intervals, sample_weight, checked_share("coverage", coverage))


def missed_below(y: Any, intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the share of targets below their intervals.

    Parameters
    ----------
    y, intervals, sample_weight
        As for `coverage`.

    Returns
    -------
    float
    """
    return _measured("missed_below", y, intervals, sample_weight)


def missed_above(y: Any, intervals: Any, *, sample_weight: Any = None) -> float:
    """Return the share of targets above their intervals.

    Parameters
    ----------
    y, intervals, sample_weight
        As for `coverage`.

    Returns
    -------
    float
    """
    return _measured("missed_above", y, intervals, sample_weight)


def _measured(name: str, y: Any, intervals: Any, sample_weight: Any, level: float | None = None) -> float:
    metric = installed(only=("metrics",)).find("metrics", name)
    return float(metric.value(*_given(y, intervals, sample_weight, level)))


def _bounds(intervals: Any) -> np.ndarray:
    if is_frame(intervals) and {"lower", "upper"} <= set(intervals.columns):
        intervals = intervals[["lower", "upper"]]
    cells = np.asarray(as_cells(intervals, "intervals"))
    if cells.shape[1:] not in ((2,), (2, 1)) or not len(cells):
        raise InputError(f"intervals must have the shape (n, 2), with one row or more, not {cells.shape}.")
    return cells.reshape(-1, 2)


def _given(y: Any, intervals: Any, weights: Any, level: float | None = None) -> tuple[Dataset, Predictions]:
    """Read the arguments as `score` reads a file, so that the same values are refused."""
    bounds = Table(_ENDS, tuple((cells := _bounds(intervals)).T), np.arange(len(cells)))
    table, roles = with_arguments(bounds, {"y": as_cells(y, "y"), "sample_weight": weights}, ends=1)
    return given_intervals(table, replace(roles, lower="lower", upper="upper"), level)
