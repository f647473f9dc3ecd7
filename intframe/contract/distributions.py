"""The standard distributions of a regression's errors, accurate far into the tails.

Everything is stated as minus a logarithm, with its first two derivatives by ``z``. A probability itself
underflows within 40 standard deviations, and a difference of two loses its digits long before that.
"""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import scipy

from intframe.contract.problem import Array, Mask

DistributionName = Literal["normal", "logistic", "extreme", "t"]

Curve = tuple[Array, Array, Array]
"""A function's values, and its first and second derivatives."""


class Family(Protocol):
    """The formulas of one distribution. The defaults are those of a symmetric one."""

    def density(self, z: Array) -> Curve:
        """Minus the logarithm of the density."""

    def above(self, z: Array) -> Curve:
        """``-log P(Z > z)``: the cumulative hazard, the hazard and its slope."""

    def inverse_above(self, values: Array) -> Array:
        """The z at which `above` has these values."""

    def below(self, z: Array) -> Curve:
        """``-log P(Z <= z)``."""
        value, first, second = self.above(-z)
        return value, -first, second

    def inverse_below(self, values: Array) -> Array:
        """The z at which `below` has these values."""
        return -self.inverse_above(values)


class _Normal(Family):
    def density(self, z: Array) -> Curve:
        return (z * z + math.log(2 * math.pi)) / 2, z, np.ones_like(z)

    def above(self, z: Array) -> Curve:
        hazard = math.sqrt(2 / math.pi) / scipy.special.erfcx(z / math.sqrt(2))
        # Far out, hazard - z cancels, and the slope's expansion is exact to rounding.
        return -scipy.special.log_ndtr(-z), hazard, np.where(z < 1e3, hazard * (hazard - z), 1 - 1 / (z * z))

    def inverse_above(self, values: Array) -> Array:
        return np.asarray(-scipy.special.ndtri_exp(-values))


class _Logistic(Family):
    def density(self, z: Array) -> Curve:
        odds = np.exp(-np.abs(z))
        return np.abs(z) + 2 * np.log1p(odds), np.tanh(z / 2), 2 * odds / (1 + odds) ** 2

    def above(self, z: Array) -> Curve:
        odds = np.exp(-np.abs(z))
        hazard = np.where(z > 0, 1.0, odds) / (1 + odds)
        return np.maximum(z, 0) + np.log1p(odds), hazard, odds / (1 + odds) ** 2

    def inverse_above(self, values: Array) -> Array:
        return np.asarray(values + np.log(-np.expm1(-values)))


class _Extreme(Family):
    """The least extreme value, ``P(Z > z) = exp(-exp(z))``: the logarithm of an exponential variable."""

    def density(self, z: Array) -> Curve:
        hazard = np.exp(z)
        return hazard - z, hazard - 1, hazard

    def above(self, z: Array) -> Curve:
        hazard = np.exp(z)
        return hazard, hazard, hazard

    def inverse_above(self, values: Array) -> Array:
        return np.log(values)

    def below(self, z: Array) -> Curve:
        hazard = np.exp(np.clip(z, -700, 700))
        slope = hazard / np.expm1(hazard)
        left = -z - np.log(-np.expm1(-hazard) / hazard)
        return np.where(z < 0, left, -np.log1p(-np.exp(-hazard))), -slope, slope * (slope + hazard - 1)

    def inverse_below(self, values: Array) -> Array:
        hazard = -np.where(values > 1, np.log1p(-np.exp(-values)), np.log(-np.expm1(-values)))
        return np.where(values > 40, -values, np.log(hazard))


@dataclass(frozen=True)
class _Student(Family):
    df: float

    def density(self, z: Array) -> Curve:
        df, root = self.df, np.hypot(z, math.sqrt(self.df))
        constant = math.lgamma(df / 2) - math.lgamma((df + 1) / 2) + math.log(df * math.pi) / 2
        sine, slope = z / root, (df + 1) / root
        value = constant + (df + 1) * np.log(root / math.sqrt(df))
        return value, slope * sine, slope * (1 - 2 * sine**2) / root

    def above(self, z: Array) -> Curve:
        df, (density, score, _) = self.df, self.density(z)
        tail = scipy.special.stdtr(df, -np.abs(z))
        value = -np.where(z > 0, np.log(tail), np.log1p(-tail))
        # Where the tail underflows: tail / density = (z / df + 1 / z) 2F1(1/2, 1; df / 2 + 1; -df / z^2).
        far = (tail < 1e-100) & (z > 0) & (z < np.inf)
        ratio = (z[far] / df + 1 / z[far]) * scipy.special.hyp2f1(0.5, 1, df / 2 + 1, -df / z[far] ** 2)
        value[far] = density[far] - np.log(ratio)
        hazard = np.exp(value - density)
        return value, hazard, hazard * (hazard - score)

    def inverse_above(self, values: Array) -> Array:
        deepest = 50.0
        tail = np.minimum(np.exp(-np.minimum(values, deepest)), -np.expm1(-values))
        size = np.abs(scipy.special.stdtrit(self.df, np.maximum(tail, math.exp(-deepest))))
        far = values > deepest
        for _ in range(12):  # Newton's method in log z, in which the cumulative hazard is nearly straight
            value, hazard, _ = self.above(size[far])
            size[far] *= np.exp((values[far] - value) / (size[far] * hazard))
        return np.asarray(np.where(values > math.log(2), size, -size))


@dataclass(frozen=True)
class Distribution:
    """A standard distribution of errors, as R's ``survreg`` defines it.

    Parameters
    ----------
    name : {"normal", "logistic", "extreme", "t"}
        ``extreme`` is the least extreme value, whose exponential is Weibull.
    df : float
        The degrees of freedom of ``t``.

    Examples
    --------
    >>> Distribution("logistic").quantile(np.array([0.5, 0.9])).round(3)
    array([0.   , 2.197])
    """

    name: DistributionName = "normal"
    df: float = 4.0

    @property
    def family(self) -> Family:
        """The formulas. They overflow harmlessly, so call them under ``np.errstate``."""
        if self.name == "t":
            return _Student(self.df)
        return {"normal": _Normal(), "logistic": _Logistic(), "extreme": _Extreme()}[self.name]

    @property
    def log_concave(self) -> bool:
        """Whether a likelihood with one scale has no local maximum but the global one."""
        return self.name != "t"

    def has_mean(self, scale: Array, log: bool) -> Mask:
        """Return whether ``scale * Z``, or with `log` its exponential, has a finite mean."""
        largest = {"logistic": 1.0, "t": 0.0}.get(self.name, np.inf) if log else np.inf
        return np.asarray((scale < largest) & (self.name != "t" or self.df > 1))

    @np.errstate(all="ignore")
    def survival(self, z: Array) -> Array:
        """Return ``P(Z > z)`` for an array."""
        return np.exp(-self.family.above(z)[0])

    @np.errstate(all="ignore")
    def quantile(self, levels: Array) -> Array:
        """Return the quantiles for an array of levels in (0, 1)."""
        return self.family.inverse_above(-np.log1p(-levels))

    def truncated_mean(self, start: Array, end: Array, scale: Array, log: bool = False) -> Array:
        """Return the mean of ``scale * Z`` given that Z lies in an interval.

        Parameters
        ----------
        start, end, scale : ndarray of shape (m,)
            An interval may be open where `has_mean` holds.
        log : bool
            Return ``log E exp(scale * Z)`` instead.

        Returns
        -------
        ndarray of shape (m,)
        """
        # The integral of the quantile function, by the tanh-sinh rule, which its infinite ends do not upset.
        nodes = np.linspace(-6, 6, 97)
        log_odds = np.pi * np.sinh(nodes)
        weights = np.cosh(nodes) / np.cosh(log_odds / 2) ** 2
        weights, means = weights / weights.sum(), np.empty(len(start))
        for first in range(0, len(start), 1024):
            rows = slice(first, first + 1024)
            values = scale[rows, None] * self.truncated_quantiles(start[rows], end[rows], log_odds)
            means[rows] = scipy.special.logsumexp(values + np.log(weights), 1) if log else values @ weights
        return means

    @np.errstate(all="ignore")
    def truncated_quantiles(self, start: Array, end: Array, log_odds: Array) -> Array:
        """Return quantiles of Z given that it lies in an interval.

        Parameters
        ----------
        start, end : ndarray of shape (m,)
            The intervals, which may be open.
        log_odds : ndarray of shape (k,)
            ``log(level / (1 - level))``, which keeps the digits of levels near both 0 and 1.

        Returns
        -------
        ndarray of shape (m, k)
        """
        family, right = self.family, start + end > 0
        quantiles = np.empty((len(start), len(log_odds)))
        for rows, tail, inverse, near, far, odds in (
            (right, family.above, family.inverse_above, start, end, log_odds),
            (~right, family.below, family.inverse_below, end, start, -log_odds),
        ):
            # The tail beyond a quantile is the mixture (1 - level) tail(near) + level tail(far).
            from_near, from_far = tail(near[rows])[0][:, None], tail(far[rows])[0][:, None]
            mixed = np.logaddexp(-from_near - np.logaddexp(0, odds), -from_far - np.logaddexp(0, -odds))
            quantiles[rows] = inverse(np.maximum(-mixed, 1e-300))
        return np.clip(quantiles, start[:, None], end[:, None])


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How targets scatter around a fitted location: ``y = location + sigma Z``.

    A method for interval targets that puts one in its `Result` gets quantiles, intervals, exceedances,
    imputation and a log-likelihood from the core.

    Parameters
    ----------
    distribution : Distribution
        That of Z.
    log_scale : ndarray of shape (1,) or (1 + d,)
        ``log sigma``, or its intercept and slopes.
    estimated : bool, default=True
        False where the data gave no estimate of sigma. The model then refuses whatever depends on it.

    Examples
    --------
    >>> ErrorModel(Distribution("normal"), np.log([2.0])).sigma(np.zeros((3, 5)))
    array([2., 2., 2.])
    """

    distribution: Distribution
    log_scale: Array
    estimated: bool = True

    def sigma(self, terms: Array) -> Array:
        """Return the (m,) scales of rows with (m, d) terms."""
        slopes = self.log_scale[1:]
        return np.asarray(np.exp(np.clip(self.log_scale[0] + terms[:, : len(slopes)] @ slopes, -300, 300)))
