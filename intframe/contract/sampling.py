"""Holding rows out, and the quantiles taken on them. A group always stays on one side of a split.

scikit-learn's splitters are not the default: they refuse small classes, and take longer to import than most
fits take to run.
"""

import math
from collections.abc import Callable

import numpy as np

from intframe.contract.errors import InputError
from intframe.contract.problem import Array, Indices, Mask, as_fraction

Fold = tuple[Mask, Mask]
"""Training rows and test rows."""


def group_codes(rows: int, groups: Indices) -> Indices:
    """(rows,) each row's group, numbered from 0 without gaps. With empty `groups`, each row is its own.

    Parameters
    ----------
    rows : int
    groups : ndarray of shape (rows,)
        Codes of the rows' groups; empty if there are none.

    Returns
    -------
    ndarray of shape (rows,)
    """
    return np.unique(groups, return_inverse=True)[1] if len(groups) else np.arange(rows)


def hold_out(rows: int, count: int, groups: Indices, seed: int) -> Mask:
    """Mark `count` random rows, or with `groups` (empty for none) whole groups until that many are marked.

    Parameters
    ----------
    rows, count : int
    groups : ndarray of shape (rows,)
        Codes of the rows' groups; empty if there are none.
    seed : int

    Returns
    -------
    ndarray of shape (rows,)

    Examples
    --------
    >>> int(hold_out(10, 3, np.empty(0), seed=0).sum())
    3
    """
    codes = group_codes(rows, groups)
    sizes = np.bincount(codes)
    order = np.random.default_rng(seed).permutation(len(sizes))
    chosen = np.zeros(len(sizes), bool)
    chosen[order] = np.cumsum(sizes[order]) - sizes[order] < count
    return chosen[codes]


def out_of_fold(folds: list[Fold], predict: Callable[[int, Mask, Mask], Array]) -> tuple[Mask, Array]:
    """The rows that some fold tests, and their (..., rows) values from the first fold that does.

    `predict` takes a fold's number, its training rows and its test rows.
    """
    if not folds:
        raise InputError("Cross-fitting needs rows that can be split into folds. Give more rows or groups.")
    tested, positions, values = np.zeros_like(folds[0][0]), [], []
    for number, (train, test) in enumerate(folds):
        if (new := test & ~tested).any():
            positions.append(np.flatnonzero(new))
            values.append(predict(number, train, new))
        tested |= test
    return tested, np.hstack(values)[..., np.argsort(np.concatenate(positions))]


def folds(rows: int, count: int, groups: Indices, labels: Indices, seed: int) -> list[Mask]:
    """The held-out rows of up to `count` folds, with classes spread evenly. Empty arrays mean none.

    There are fewer folds where there are fewer groups, and none for a single one.

    Parameters
    ----------
    rows, count : int
    groups : ndarray of shape (rows,)
        Codes of the rows' groups; empty if there are none.
    labels : ndarray of shape (rows,)
        The rows' classes; empty if there are none.
    seed : int

    Returns
    -------
    list of ndarray of shape (rows,)

    Examples
    --------
    >>> [int(held.sum()) for held in folds(7, 3, np.empty(0), np.empty(0), seed=0)]
    [3, 2, 2]
    """
    codes = group_codes(rows, groups)
    order = np.random.default_rng(seed).permutation(codes.max() + 1)
    if len(labels):
        label_of = np.empty_like(order)
        label_of[codes] = labels
        order = order[np.argsort(label_of[order], kind="stable")]
    count = min(count, len(order))
    fold_of = np.empty_like(order)
    fold_of[order] = np.arange(len(order)) % count
    return [fold_of[codes] == fold for fold in range(count)] if count > 1 else []


def sample(rows: int, most: int, seed: int = 0) -> Indices | slice:
    """All the rows, or `most` random ones in their order.

    Parameters
    ----------
    rows, most, seed : int

    Returns
    -------
    ndarray or slice
    """
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def weighted_quantile(values: Array, weights: Array, share: float) -> float:
    """The least value with at least `share` of the weight at or below it.

    Parameters
    ----------
    values : ndarray of shape (n,)
    weights : ndarray of shape (n,)
        Positive.
    share : float

    Returns
    -------
    float

    Examples
    --------
    >>> weighted_quantile(np.array([1.0, 2.0, 3.0]), np.array([1.0, 1.0, 4.0]), 0.5)
    3.0
    """
    if weights.min() == weights.max():
        position = max(math.ceil(share * len(values) * (1 - 1e-12)), 1) - 1
        return float(np.partition(values, position)[position])
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(running, share * running[-1] * (1 - 1e-12))]])


def weighted_median(values: Array, weights: Array) -> float:
    """The median, with a weight of 2 counting as the value twice.

    Parameters
    ----------
    values : ndarray of shape (n,)
    weights : ndarray of shape (n,)
        Positive.

    Returns
    -------
    float

    Examples
    --------
    >>> weighted_median(np.array([1.0, 2.0, 4.0]), np.array([1.0, 1.0, 2.0]))
    3.0
    """
    return (weighted_quantile(values, weights, 0.5) - weighted_quantile(-values, weights, 0.5)) / 2


def blurred_quantile(values: Array, weights: Array, share: float) -> float:
    """The mean of the five values around a quantile, which unlike the quantile is no row's own value.

    Parameters
    ----------
    values, weights : ndarray of shape (n,)
    share : float

    Returns
    -------
    float

    Examples
    --------
    >>> blurred_quantile(np.array([1.0, 2.0, 3.0, 4.0, 7.0, 9.0, 80.0]), np.ones(7), 0.5)
    5.0
    """
    order = np.argsort(values) if np.ptp(weights) else None
    ordered = np.sort(values) if order is None else values[order]
    running = np.cumsum(weights if order is None else weights[order])
    position = int(np.searchsorted(running, share * running[-1] * (1 - 1e-12)))
    around = ordered[max(min(position - 2, len(values) - 5), 0) :][:5]
    return float(around[0] + np.sum((around - around[0]) / len(around)))


def effective_rows(weights: Array) -> float:
    """How many rows of equal weight hold as much information as these (Kish's effective sample size).

    Parameters
    ----------
    weights : ndarray of shape (n,)

    Returns
    -------
    float
    """
    if not len(weights) or weights.min() == weights.max():
        return len(weights)
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / np.square(relative).sum())


def effective_groups(weights: Array, groups: Indices) -> float:
    """`effective_rows` of the groups' total weights."""
    totals = np.bincount(group_codes(len(weights), groups), weights) if len(groups) else weights
    return effective_rows(totals.astype(float))


def independent_rows(marked: Mask, weights: Array, groups: Indices) -> float:
    """How many independent rows would tell the share of `marked` rows as well as these do.

    It runs from the number of groups, where a group's rows are copies, to the number of rows. `groups` may
    be empty.

    Parameters
    ----------
    marked, weights : ndarray of shape (rows,)
    groups : ndarray of shape (rows,)
        Codes of the rows' groups; empty if there are none.

    Returns
    -------
    float
    """
    if not len(groups):
        return effective_rows(weights)
    shares, codes = weights / weights.sum(), group_codes(len(weights), groups)
    share, count, least = float(shares @ marked), codes.max() + 1, effective_groups(weights, groups)
    spread = float(np.square(np.bincount(codes, shares * (marked - share))).sum())
    if count < 5 or marked.all() or not marked.any():  # too little to tell how alike a group's rows are
        return least
    estimate = share * (1 - share) / max(spread * count / (count - 1), 1e-300)
    return min(max(estimate, least), max(effective_rows(weights), least))


def rows_to_calibrate(coverage: float, assurance: float | None = None) -> int:
    """The fewest held-out rows that can guarantee a coverage below 1.

    Parameters
    ----------
    coverage : float
    assurance : float, optional
        The probability over those rows with which the coverage must be reached.

    Returns
    -------
    int

    Examples
    --------
    >>> rows_to_calibrate(0.95)
    19
    >>> rows_to_calibrate(0.95, assurance=0.95)
    59
    """
    level = as_fraction(coverage)
    # The largest of n scores falls short with probability coverage^n.
    return max(math.ceil(level / (1 - level)), math.ceil(math.log(1 - (assurance or 0), coverage)))


def conformal_quantile(scores: Array, weights: Array, coverage: float) -> float:
    """The score that a new row stays within with probability `coverage`: rank `ceil(c (n + 1))` of n.

    With unequal weights, this is the weighted quantile at `c (n + 1) / n` for the effective number of rows.

    Parameters
    ----------
    scores : ndarray of shape (n,)
        Nonconformity scores of rows that the fit has not seen.
    weights : ndarray of shape (n,)
    coverage : float
        Between 0 and 1. One that the rows cannot support is an `InputError`.

    Returns
    -------
    float

    Examples
    --------
    >>> conformal_quantile(np.arange(1.0, 20.0), np.ones(19), 0.9)
    18.0
    """
    if as_fraction(coverage) >= 1:
        raise InputError("No number of held-out rows can guarantee a coverage of 1. Give a lower coverage.")
    rows, needed = effective_rows(weights), rows_to_calibrate(coverage)
    if rows < needed:
        weighted = f", which with their weights count as {rows:.1f}" if rows != len(scores) else ""
        raise InputError(
            f"A coverage of {coverage:g} needs at least {needed} calibration rows, but there are "
            f"{len(scores)}{weighted}. Give more rows or a lower coverage."
        )
    return weighted_quantile(scores, weights, min(float(as_fraction(coverage)) * (rows + 1) / rows, 1.0))
