"""The distribution of censored values with no model, against which a fitted one is checked."""

import numpy as np
import scipy

from intframe.contract import Array, Indices

_ITERATIONS, _GAP = 500, 1e-7
"""Turnbull's estimate is final once its mean log-likelihood is proved to be within the gap of its maximum."""


def turnbull(lower: Array, upper: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Turnbull's (1976) nonparametric maximum-likelihood estimate from intervals ``(lower, upper]``.

    Equal ends are an exact value. It gives starts, ends and masses: each mass lies somewhere in its
    ``(start, end]``, and the data cannot say where. On right-censored rows it is the Kaplan-Meier estimate.
    """
    values, ranks = np.unique(np.append(lower, upper), return_inverse=True)
    starts, ends = 2 * ranks[: len(lower)] + (lower != upper), 2 * ranks[len(lower) :]
    # Mass can lie only between a start and an end that have no other start or end between them.
    in_order = np.sort(np.append(2 * starts, 2 * ends + 1))
    innermost = np.flatnonzero((in_order[:-1] % 2 == 0) & (in_order[1:] % 2 == 1))
    left, right = in_order[innermost] // 2, in_order[innermost + 1] // 2
    first, after = np.searchsorted(left, starts), np.searchsorted(right, ends, side="right")
    masses = np.diff(_maximise(first, after, weights / weights.sum(), len(left)))
    kept = masses > 1e-12
    return values[left[kept] // 2], values[right[kept] // 2], masses[kept]


def _maximise(first: Indices, after: Indices, shares: Array, cells: int) -> Array:
    """The (1 + cells,) rising F from 0 to 1 with the greatest mean of ``log(F[after] - F[first])``.

    Steps of EM, which is slow on wide intervals, alternate with those of the iterative convex minorant,
    which is slow on exact values (Wellner and Zhan, 1997).
    """

    def at_ends(values: Array, sign: float) -> Array:
        return np.bincount(after, values, cells + 1) + sign * np.bincount(first, values, cells + 1)

    cdf = np.linspace(0, 1, cells + 1)
    for _ in range(_ITERATIONS):
        # The derivatives by the masses are at most 1 at the maximum, and any excess bounds the gap to it.
        slopes = -np.cumsum(at_ends(shares / (cdf[after] - cdf[first]), -1))[:-1]
        if slopes.max() < 1 + _GAP:
            break
        cdf = np.append(0.0, np.cumsum(np.diff(cdf) * slopes))
        chances = cdf[after] - cdf[first]
        gradient, curvature = at_ends(shares / chances, -1)[1:-1], at_ends(shares / chances**2, 1)[1:-1]
        aim = scipy.optimize.isotonic_regression(cdf[1:-1] + gradient / curvature, weights=curvature).x
        step = np.pad(np.clip(aim, 0, cdf[-1]) - cdf[1:-1], 1)
        for length in 0.5 ** np.arange(10):
            growth = length * (step[after] - step[first]) / chances
            if growth.min() > -0.999 and shares @ np.log1p(growth) > 0:
                cdf = cdf + length * step
                break
    return cdf
