"""The standard normal likelihood of intervals, accurate for narrow ones and far into the tails."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array

_NARROW = 1e-4
"""Below this width, relative to the tail's steepness, a probability is the density times the width."""


@dataclass(frozen=True, eq=False)
class Likelihood:
    """What each row says about a normal distribution, in terms of its standardised ends a and b.

    Attributes:
        loss: (m,) minus the logarithm of the probability, or of the density for an exact row.
        moments: (4, m) `(a^k pdf(a) - b^k pdf(b)) / probability` for k from 0 to 3, of which the
            derivatives are made. The first is the mean of the distribution within the interval.
    """

    loss: Array
    moments: Array


def likelihood(lower: Array, upper: Array, mean: Array, sigma: float) -> Likelihood:
    """The likelihood of (m,) intervals, whose ends may be equal or infinite, under N(mean, sigma^2)."""
    start, end, width = (lower - mean) / sigma, (upper - mean) / sigma, upper - lower
    narrow = width / sigma < _NARROW / (1 + np.abs(start))
    loss, moments = np.empty(len(start)), np.empty((4, len(start)))
    loss[~narrow], moments[:, ~narrow] = _of_intervals(start[~narrow], end[~narrow])
    loss[narrow], moments[:, narrow] = _of_points((start[narrow] + end[narrow]) / 2)
    loss[narrow] += np.log(sigma) - np.log(np.where(width[narrow] > 0, width[narrow], 1.0))
    return Likelihood(loss, moments)


def _of_points(z: Array) -> tuple[Array, Array]:
    square = z * z
    moments = np.array([z, square - 1, z * (square - 2), square * (square - 3)])
    return (square + np.log(2 * np.pi)) / 2, moments


def _of_intervals(start: Array, end: Array) -> tuple[Array, Array]:
    from scipy.special import erfcx, log_ndtr

    # Mirrored to the right of 0, a probability is a difference of two small upper tails.
    mirrored = -start > end
    near, far = np.where(mirrored, -end, start), np.where(mirrored, -start, end)
    near_tail = log_ndtr(-near)
    drop = log_ndtr(-far) - near_tail
    inside = -np.expm1(drop)

    def terms(z: Array, tail_ratio: Array) -> Array:
        hazard = np.sqrt(2 / np.pi) / erfcx(np.where(tail_ratio > 0, z, 0.0) / np.sqrt(2))
        density = hazard * tail_ratio
        z = np.where(density > 0, z, 0.0)
        return np.cumprod([density, z, z, z], axis=0)

    moments = terms(near, 1 / inside) - terms(far, np.exp(drop) / inside)
    moments[::2] *= np.where(mirrored, -1.0, 1.0)
    return -near_tail - np.log(inside), moments
