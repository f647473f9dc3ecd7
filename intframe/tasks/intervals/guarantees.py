"""The first paper's guarantees for linear edges (section 5), with the constants of Vapnik's bound.

For a class of VC dimension h and m independent rows, with probability at least ``1 - delta``, the mean of
every function in the class with values in [0, 1] is at most its mean on the rows plus

    sqrt((h (ln(2m / h) + 1) + ln(4 / delta)) / m).
"""

import math
from dataclasses import dataclass
from typing import Any

from intframe.contract import InputError


@dataclass(frozen=True)
class Sample:
    """The uncalibrated intervals on their training rows, as the bounds need them."""

    rows: float
    error: float
    mean_width: float
    largest_width: float

    def bounds(self, terms: int, epsilon: float, delta: float) -> dict[str, Any]:
        """All the bounds for a model of this many terms, as `show` reports them."""
        error = error_bound(min(self.error, 1), self.rows, terms, delta)
        width = width_bound(self.mean_width, self.largest_width, self.rows, terms, delta)
        return {
            "epsilon": epsilon,
            "delta": delta,
            "vc_dimension": vc_dimension(terms),
            "error_bound": error,
            "error_bound_vacuous": error >= 1,
            "sample_size": sample_size(terms, epsilon, delta),
            "width_bound": width,
            "width_bound_vacuous": width >= self.largest_width,
            "largest_width": self.largest_width,
        }


def vc_dimension(features: int) -> int:
    """Return Theorem 2's bound on the VC dimension of intervals with linear edges.

    Parameters
    ----------
    features : int
        The number of terms, d, without the intercept.

    Returns
    -------
    int
        ``10 (d + 1)``.

    Examples
    --------
    >>> vc_dimension(4)
    50
    """
    if features < 0:
        raise InputError(f"The number of features cannot be {features}.")
    return 10 * (features + 1)


def error_bound(training_error: float, rows: float, features: int, delta: float = 0.05) -> float:
    """Return Corollary 2.1's bound on the share of new rows that the intervals miss.

    Parameters
    ----------
    training_error : float
        The share of the training rows that are missed.
    rows : float
        The number of independent training rows, or their effective number under weights.
    features : int
        The number of terms, without the intercept.
    delta : float, default=0.05
        The chance, over training sets, that the bound fails.

    Returns
    -------
    float
        The bound. At 1 or more it is vacuous.

    Examples
    --------
    >>> round(error_bound(0.1, rows=100_000, features=4), 3)
    0.168
    """
    if not 0 <= training_error <= 1:
        raise InputError(f"The training error is a share from 0 to 1, so it cannot be {training_error}.")
    return training_error + _generalisation_gap(vc_dimension(features), rows, delta)


def sample_size(features: int, epsilon: float, delta: float = 0.05) -> int:
    """Return the fewest rows for which `error_bound` is within `epsilon` of the training error.

    Parameters
    ----------
    features : int
        The number of terms, without the intercept.
    epsilon : float
        The excess over the training error that is allowed, in (0, 1).
    delta : float, default=0.05
        The chance, over training sets, that the bound fails.

    Returns
    -------
    int
        The number of independent rows.

    Examples
    --------
    >>> sample_size(features=1, epsilon=0.1)
    17357
    """
    _check_share("epsilon", epsilon)
    dimension = vc_dimension(features)
    # The gap falls with the rows from 2h on, so this rises to the least m with m >= m gap(m)^2 / epsilon^2.
    rows = 2 * dimension
    while (gap := _generalisation_gap(dimension, rows, delta)) > epsilon:
        rows = max(rows + 1, math.floor(rows * (gap / epsilon) ** 2))
    return rows


def width_bound(
    mean_width: float, largest_width: float, rows: float, features: int, delta: float = 0.05
) -> float:
    """Return a bound on the expected width of the intervals on new rows.

    The width was chosen on the same rows, so the bound is uniform over linear widths, whose dimension is
    ``d + 1``. Hoeffding's inequality for one fixed function would not hold.

    Parameters
    ----------
    mean_width : float
        The mean width on the training rows.
    largest_width : float
        A width that no row exceeds, new rows included.
    rows : float
        The number of independent training rows, or their effective number under weights.
    features : int
        The number of terms, d, without the intercept.
    delta : float, default=0.05
        The chance, over training sets, that the bound fails.

    Returns
    -------
    float
        The bound. At `largest_width` or more it is vacuous.

    Examples
    --------
    >>> round(width_bound(2.0, largest_width=5.0, rows=100_000, features=4), 2)
    2.12
    """
    if not 0 <= mean_width <= largest_width * (1 + 1e-9):
        raise InputError(f"A mean width of {mean_width} does not fit a largest width of {largest_width}.")
    return mean_width + largest_width * _generalisation_gap(vc_dimension(features) // 10, rows, delta)


def crossing_bound(rows: float, features: int, delta: float = 0.05) -> float:
    """Return a bound on the share of new rows whose edges cross, if those of no training row do.

    A negative linear width marks a half-space, whose VC dimension is ``h = d + 1``. No training row is in it,
    so the bound for the realisable case applies (section 5): ``2 (h log2(2em / h) + log2(2 / delta)) / m``.

    Parameters
    ----------
    rows : float
        The number of independent training rows, m.
    features : int
        The number of terms, d, without the intercept.
    delta : float, default=0.05
        The chance, over training sets, that the bound fails.

    Returns
    -------
    float
        The bound. At 1 or more it is vacuous.

    Examples
    --------
    >>> round(crossing_bound(rows=10_000, features=4), 3)
    0.014
    """
    _check_share("delta", delta)
    return 2 * (_log_growth(vc_dimension(features) // 10, rows) + math.log(2 / delta)) / (rows * math.log(2))


def _generalisation_gap(dimension: int, rows: float, delta: float) -> float:
    _check_share("delta", delta)
    return math.sqrt((_log_growth(dimension, rows) + math.log(4 / delta)) / rows)


def _log_growth(dimension: int, rows: float) -> float:
    """The log of the growth function on 2m points: Sauer's lemma, or every labelling if they are too few."""
    if not rows >= 1:
        raise InputError(f"The number of rows cannot be {rows}.")
    points = 2 * rows
    return dimension * (math.log(points / dimension) + 1) if points > dimension else points * math.log(2)


def _check_share(name: str, value: float) -> None:
    if not 1e-100 <= value < 1:
        raise InputError(f"{name} must be at least 1e-100 and below 1, so it cannot be {value}.")
