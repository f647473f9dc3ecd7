"""The chance that one prediction's own interval covers, which the first paper leaves open.

A narrow interval can mean an easy row, or a hard one that the fit gave up on. Rows that the fit has not
seen tell which: for a few stretches of the widths, a logistic regression learns coverage from
piecewise-linear functions of the fitted width and centre. The regressions are solved here, since every
fit makes them and importing scikit-learn would take longer than the fit.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from intframe.contract import Array, Mask
from intframe.contract.sampling import sample

Source = Literal["calibration", "cross-validation", "training"]

_STRETCHES = np.array([0, 0.3, 0.6, 1, 1.5, 2.5, 5])
_WIDTH_KNOTS, _CENTRE_KNOTS = (0, 0.03, 0.1, 0.3, 0.65, 0.98), (0, 0.1, 0.5, 0.9, 1)
MOST_ROWS = 2_500
_INTERCEPT_VARIANCE, _KNOT_VARIANCE, _TREND_VARIANCE = 50.0, 6.7, 10.0
"""Priors on the log-odds: of their level, of each knot's own part, and of their slope in the log width."""


@dataclass(frozen=True, eq=False)
class Confidence:
    """Logistic curves of coverage.

    Attributes
    ----------
    source : str
        The rows that they were learned from. Training rows flatter them.
    stretches : ndarray of shape (s,)
        Multiples of the floored half-width.
    coefficients : ndarray of shape (s, 1 + knots)
        For each stretch, an intercept and then the value at every knot.
    """

    source: Source
    stretches: Array
    width_knots: Array
    centre_knots: Array
    coefficients: Array

    @classmethod
    def learn(
        cls, source: Source, centre: Array, half: Array, scores: Array, weights: Array, factor: float
    ) -> Self:
        """From rows with these floored half-widths and calibration scores, around the usual `factor`."""
        chosen = sample(len(centre), MOST_ROWS)
        centre, half, weights = centre[chosen], half[chosen], weights[chosen] / weights[chosen].mean()
        knots = np.unique(np.quantile(half, _WIDTH_KNOTS)), np.unique(np.quantile(centre, _CENTRE_KNOTS))
        terms, stretches = _terms(centre, half, *knots), _STRETCHES * (factor or 1.0)
        covered = scores[chosen] <= stretches[:, None] + 1e-5
        # Without the trend, the few narrowest rows would be shrunk towards the coverage of all the others.
        trend = np.r_[
            0, np.log(np.maximum(knots[0] / (np.abs(half).mean() or 1), 1e-3)), np.zeros(len(knots[1]))
        ]
        variances = np.r_[_INTERCEPT_VARIANCE, np.full(terms.shape[1] - 1, _KNOT_VARIANCE)]
        ridge = np.linalg.inv(np.diag(variances) + _TREND_VARIANCE * np.outer(trend, trend))

        coefficients = np.zeros((len(stretches), terms.shape[1]))
        shares = (covered @ weights + 0.5) / (len(weights) + 1)
        coefficients[:, 0] = np.log(shares / (1 - shares))
        for curve, outcomes in zip(coefficients, covered, strict=True):
            for _ in range(25):
                chances = _logistic(terms @ curve)
                curvature = terms.T @ (terms * (weights * chances * (1 - chances))[:, None]) + ridge
                step = np.linalg.solve(curvature, terms.T @ (weights * (outcomes - chances)) - ridge @ curve)
                curve += step / max(np.abs(step).max(), 1)
                if np.abs(step).max() < 0.05:
                    break
        return cls(source, stretches, *knots, coefficients)

    def of(self, centre: Array, half: Array, stretch: Array) -> Array:
        """The chance of covering, with each floored half-width multiplied by its `stretch`."""
        terms = _terms(centre, half, self.width_knots, self.centre_knots)
        chances = np.maximum.accumulate(_logistic(terms @ self.coefficients.T), axis=1)
        return np.asarray((chances * _hats(stretch, self.stretches)).sum(axis=1))

    def beyond(self, centre: Array) -> Mask:
        """Whether each centre lies outside the learned range by more than half of its length."""
        low, high = self.centre_knots[0], self.centre_knots[-1]
        return np.asarray((np.abs(centre - (low + high) / 2) > high - low) & (low < high))


def _terms(centre: Array, half: Array, width_knots: Array, centre_knots: Array) -> Array:
    return np.column_stack([np.ones(len(centre)), _hats(half, width_knots), _hats(centre, centre_knots)])


def _hats(values: Array, knots: Array) -> Array:
    """(m, knots) the weight of each knot in a linear interpolation."""
    return np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])


def _logistic(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)
