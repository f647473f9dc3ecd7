"""The chance that one prediction's own interval covers, which the first paper leaves open.

A narrow interval can mean an easy row, or a hard one that the fit gave up on. Labelled rows tell which: for a
few stretches of the widths, a logistic regression learns coverage from piecewise-linear functions of the
fitted width and centre. Coverage often falls off a cliff, which a sum of two such functions smooths over, so
a second regression recalibrates the low log-odds of the first. The regressions are solved here, since
importing scikit-learn would take longer than many a fit.
"""

from dataclasses import astuple, dataclass
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np

from intframe.contract import Array, Indices, Mask
from intframe.solvers.threads import single_blas_thread

Source = Literal["calibration", "cross-validation", "training"]

_STRETCHES, _USUAL = np.array([0, 0.3, 0.6, 1, 1.5, 2.5, 5]), 3
_WIDTH_KNOTS = (0, 0.01, 0.03, 0.1, 0.3, 0.65, 0.9, 0.98)
_CENTRE_KNOTS = (0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.999)
"""Quantiles. They crowd at the ends, where a fit gives rows up."""
_ODDS_KNOTS = np.array([-3, -0.7, 0.4, 1.3, 2.2])
"""The log-odds at which the second regression bends the first. From the last on it changes nothing."""

_LEVEL_VARIANCE, _TREND_VARIANCE, _BEND_VARIANCE = 50.0, 1.0, 0.5
"""Priors on the log-odds: of their level, of their slope in the log width, and of each bend."""
_KNOT_VARIANCES, _CORRELATED_KNOTS = (0.1, 0.6, 4.0, 25.0), 3
"""The prior variance of the knots' values is the one of these with the greatest marginal likelihood."""


@dataclass(frozen=True, eq=False)
class Confidence:
    """Logistic curves of coverage.

    Attributes
    ----------
    source : str
        The rows that they were learned from. Training rows flatter them. Only on calibration rows are the
        curves about the calibrated widths.
    stretches : ndarray of shape (s,)
        Multiples of the half-widths of `Intervals.reference`.
    coefficients : ndarray of shape (s, 1 + knots)
        For each stretch, an intercept and then the value at every knot.
    bends : ndarray of shape (s, 4)
        For each stretch, what recalibration adds to some low log-odds.
    usual : int
        The stretch that is trusted over the narrower ones, where their curves cross.
    """

    source: Source
    stretches: Array
    width_knots: Array
    centre_knots: Array
    coefficients: Array
    bends: Array
    usual: int

    @classmethod
    @single_blas_thread()
    def learn(cls, source: Source, centre: Array, half: Array, scores: Array, weights: Array) -> Self:
        """From rows with these half-widths, which each cover their row when stretched by its score."""
        weights = weights / weights.mean()
        widths = np.quantile(half, _WIDTH_KNOTS)
        distinct = np.diff(widths, prepend=-np.inf) > 1e-6 * np.abs(widths)  # and not by rounding alone
        knots = widths[distinct], np.unique(np.quantile(centre, _CENTRE_KNOTS))

        terms, covered = _terms(centre, half, *knots), scores <= _STRETCHES[:, None] + 1e-5

        # Rows that are alike are pooled, so the regressions take no longer on many rows than on few.
        cells = np.unique(_bins(half, knots[0]) + 100 * _bins(centre, knots[1]), return_inverse=True)[1]
        sizes = _sums(cells, weights[None])[0]
        pooled, shares = (_sums(cells, weights * table) / sizes for table in (terms.T, covered))
        priors = _priors(*knots, np.abs(half).mean() or 1)
        evidence = _regress(pooled.T, shares[[_USUAL] * len(priors)], sizes, priors)[1]
        coefficients = _regress(pooled.T, shares, sizes, priors[evidence.argmax()])[0]
        bends = _bends(coefficients @ terms.T, covered, weights)
        return cls(source, _STRETCHES, *knots, coefficients, bends, _USUAL)

    def of(self, centre: Array, half: Array, stretch: Array) -> Array:
        """The chance of covering, with each half-width multiplied by its `stretch`."""
        odds = _terms(centre, half, self.width_knots, self.centre_knots) @ self.coefficients.T
        for own, bends in zip(odds.T, self.bends, strict=True):
            own += np.interp(own, _ODDS_KNOTS, np.append(bends, 0))
        # A wider interval covers no less.
        odds[:, : self.usual] = np.minimum(odds[:, : self.usual], odds[:, [self.usual]])
        chances = np.maximum.accumulate(_logistic(odds), axis=1)
        return np.asarray((chances * _hats(stretch, self.stretches)).sum(axis=1))

    def beyond(self, centre: Array) -> Mask:
        """Whether each centre lies outside the learned range by more than half of its length."""
        low, high = self.centre_knots[0], self.centre_knots[-1]
        return np.asarray((np.abs(centre - (low + high) / 2) > high - low) & (low < high))


class DeferredConfidence(Confidence):
    """Curves that are learned when they are first read, since most fits never ask for a confidence.

    A model file, a pickle and a copy get the learned `Confidence`, and never the (4, m) `rows` of `learn`.
    """

    def __init__(self, source: Source, rows: Array) -> None:
        vars(self).update(source=source, _learned=cache(partial(Confidence.learn, source, *rows)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learned(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Confidence, astuple(self._learned())


def _priors(width_knots: Array, centre_knots: Array, mean_half: float) -> Array:
    """The coefficients' covariance for each variance. Neighbouring knots of one function are correlated."""
    widths, centres = len(width_knots), len(centre_knots)
    places = np.r_[np.arange(widths), 1_000 + np.arange(centres)]
    correlations = np.exp(-np.abs(places[:, None] - places) / _CORRELATED_KNOTS)
    knots = np.multiply.outer(_KNOT_VARIANCES, correlations)
    # Without the trend, the few narrowest rows would be shrunk towards the coverage of all the others.
    trend = np.r_[np.log(np.maximum(width_knots / mean_half, 1e-3)), np.zeros(centres)]
    covariance = np.pad(knots + _TREND_VARIANCE * np.outer(trend, trend), ((0, 0), (1, 0), (1, 0)))
    covariance[:, 0, 0] = _LEVEL_VARIANCE
    return covariance


def _bends(odds: Array, covered: Mask, weights: Array) -> Array:
    """(s, 4) what to add to (s, m) log-odds at each of the low knots, so that they match the outcomes."""
    cells = _bins(odds, _ODDS_KNOTS)
    sizes = _sums(cells, np.broadcast_to(weights, odds.shape))
    odds, shares = (_sums(cells, weights * table) / np.maximum(sizes, 1e-300) for table in (odds, covered))
    terms = _hats(odds, _ODDS_KNOTS)[..., :-1]
    return _regress(terms, shares, sizes, _BEND_VARIANCE * np.eye(terms.shape[-1]), odds)[0]


def _regress(
    terms: Array, shares: Array, sizes: Array, prior: Array, offset: Array | None = None
) -> tuple[Array, Array]:
    """One binomial regression for each row of the (k, n) `shares`, on (n, p) or (k, n, p) terms.

    Gives the (k, p) posterior modes, and Laplace's approximation of the (k,) log marginal likelihoods.
    """
    precision, across = np.linalg.inv(prior), terms.swapaxes(-1, -2)
    modes = np.zeros((len(shares), terms.shape[-1], 1))
    if offset is None:  # The first term is the intercept, which starts at the overall log-odds.
        offset, hits = np.zeros(1), shares @ sizes
        modes[:, 0, 0] = np.log((hits + 0.1) / (sizes.sum() - hits + 0.1))
    for _ in range(30):
        chances = _logistic(offset + (terms @ modes)[..., 0])
        curvature = across @ (terms * (sizes * chances * (1 - chances))[..., None]) + precision
        gradient = across @ (sizes * (shares - chances))[..., None] - precision @ modes
        step = np.linalg.solve(curvature, gradient)
        modes += step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 2, 1)
        if np.abs(step).max() < 0.05:
            break
    odds = offset + (terms @ modes)[..., 0]
    penalty = (modes * (precision @ modes)).sum(axis=(1, 2)) + np.linalg.slogdet(curvature @ prior)[1]
    return modes[..., 0], (sizes * (shares * odds - np.logaddexp(0, odds))).sum(axis=1) - penalty / 2


def _sums(cells: Indices, table: Array) -> Array:
    """(k, cells) each cell's sum in each row of a (k, m) table. The cells are (m,) or (k, m) codes."""
    codes, count = np.broadcast_to(cells, table.shape), cells.max() + 1
    return np.array([np.bincount(*pair, count) for pair in zip(codes, table, strict=True)])


def _bins(values: Array, knots: Array) -> Indices:
    """Each value's nearest point, on a grid that cuts the gap between two knots into four."""
    return np.rint(np.interp(values, knots, 4 * np.arange(len(knots)))).astype(np.intp)


def _terms(centre: Array, half: Array, width_knots: Array, centre_knots: Array) -> Array:
    return np.column_stack([np.ones(len(centre)), _hats(half, width_knots), _hats(centre, centre_knots)])


def _hats(values: Array, knots: Array) -> Array:
    """(..., knots) the weight of each knot in a linear interpolation."""
    return np.stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))], axis=-1)


def _logistic(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)
