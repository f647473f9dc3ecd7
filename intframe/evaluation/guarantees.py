"""The first paper's guarantees for linear edges (section 5), with the constants of Vapnik's bound.

For a class of VC dimension h and m independent rows, with probability at least `1 - delta`, the mean of
every function in the class with values in [0, 1] is at most its mean on the rows plus

    sqrt((h (ln(2m / h) + 1) + ln(4 / delta)) / m).
"""

import math

from intframe.contract import InputError


def vc_dimension(features: int) -> int:
    """Theorem 2: at most `10 (d + 1)` for intervals whose edges are linear in d features."""
    if features < 0:
        raise InputError(f"The number of features cannot be {features}.")
    return 10 * (features + 1)


def error_bound(training_error: float, rows: float, features: int, delta: float = 0.05) -> float:
    """Corollary 2.1: a bound on the share of new rows missed. At 1 or more it is vacuous."""
    if not 0 <= training_error <= 1:
        raise InputError(f"The training error is a share from 0 to 1, so it cannot be {training_error}.")
    return training_error + _slack(vc_dimension(features), rows, delta)


def sample_size(features: int, epsilon: float, delta: float = 0.05) -> int:
    """The fewest rows for which `error_bound` is within `epsilon` of the training error."""
    _check_share("epsilon", epsilon)
    dimension = vc_dimension(features)
    too_few, enough = dimension, 2 * dimension
    while _slack(dimension, enough, delta) > epsilon:
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (
            (middle, enough) if _slack(dimension, middle, delta) > epsilon else (too_few, middle)
        )
    return enough


def width_bound(
    mean_width: float, largest_width: float, rows: float, features: int, delta: float = 0.05
) -> float:
    """A bound on the expected width, if no width exceeds `largest_width`. At that or more it is vacuous.

    The width was chosen on the same rows, so the bound is uniform over linear widths (dimension d + 1).
    Hoeffding's inequality for one fixed function would not hold.
    """
    if not 0 <= mean_width <= largest_width * (1 + 1e-9):
        raise InputError(f"A mean width of {mean_width} does not fit a largest width of {largest_width}.")
    return mean_width + largest_width * _slack(vc_dimension(features) // 10, rows, delta)


def _slack(dimension: int, rows: float, delta: float) -> float:
    _check_share("delta", delta)
    if not rows >= 1:
        raise InputError(f"The number of rows cannot be {rows}.")
    # With fewer points than the dimension, every labelling may occur.
    growth = (
        dimension * (math.log(2 * rows / dimension) + 1) if 2 * rows > dimension else 2 * rows * math.log(2)
    )
    return math.sqrt((growth + math.log(4 / delta)) / rows)


def _check_share(name: str, value: float) -> None:
    if not 1e-100 <= value < 1:
        raise InputError(f"{name} must be at least 1e-100 and below 1, so it cannot be {value}.")
