"""What a fitted likelihood says about each row's target."""

from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import (
    Array,
    Dataset,
    Distribution,
    InputError,
    Mask,
    interval_loss,
    setting,
    target_scale,
)
from intframe.contract.notes import note_rows
from intframe.fit.target import TargetScale


def censored_at_limits(rows: Dataset, target: TargetScale, marked: Mask | bool = True) -> Dataset:
    """The rows, with each `marked` one open where it reaches the target's least or greatest value.

    Predictions are cut at those limits, so a target at one stands for every value of the line beyond it.
    """
    if target.min is None and target.max is None:
        return rows
    least, greatest = target.limits
    lower = np.where(marked & (rows.lower <= least), -np.inf, rows.lower)
    return replace(rows, lower=lower, upper=np.where(marked & (rows.upper >= greatest), np.inf, rows.upper))


def held_out_likelihood(rows: Dataset, location: Array, target: TargetScale) -> float:
    """The mean log-likelihood of locations on the fitted scale, at the best sigma, in the target's own units.

    The errors are logistic, so that one far row does not decide a comparison.
    """
    from scipy.optimize import minimize_scalar

    unit = target_scale(target.fitted(rows))[1]

    def loss(log_sigma: float) -> float:
        own = Conditional(
            Distribution("logistic"), location, np.full(len(rows), unit * np.exp(log_sigma)), target
        )
        return -float(np.average(own.log_likelihood(rows), weights=rows.weights))

    return -float(minimize_scalar(loss, bounds=(-20, 10), options={"xatol": 1e-3}).fun)


@dataclass(frozen=True, eq=False)
class Conditional:
    """The targets' distributions given the features: (m,) ``location + sigma Z`` on the fitted scale.

    Values go in and out in the target's own units. Its limits censor it: see `censored_at_limits`.
    """

    distribution: Distribution
    location: Array
    sigma: Array
    target: TargetScale

    def quantile(self, level: float) -> Array:
        """(m,) the values that the targets stay below with this probability."""
        return self.target.restore(self.location + self.sigma * self.distribution.quantile(np.array([level])))

    def exceedance(self, threshold: float) -> Array:
        """(m,) the chances that the targets are above the threshold."""
        if np.isnan(threshold):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        least, greatest = self.target.limits
        if not least <= threshold < greatest:
            return np.full(len(self.location), float(threshold < least))
        return self.distribution.survival(self.standardised(np.array(threshold)))

    def standardised(self, values: Array) -> Array:
        """(m,) the Z at which the targets have these values."""
        return (self.target.forward(values) - self.location) / self.sigma

    def log_likelihood(self, rows: Dataset) -> Array:
        """(m,) the logarithm of each interval's probability, or of an exact value's density."""
        rows = censored_at_limits(rows, self.target)
        lower, upper = self.target.forward(rows.lower), self.target.forward(rows.upper)
        loss = interval_loss(self.distribution, lower, upper, self.location, self.sigma, derivatives=False)[0]
        if self.target.log:  # the density of y is that of log y, over y
            loss = np.where(rows.upper > 0, loss, np.inf) + np.where(
                (lower == upper) & (rows.upper > 0), lower, 0
            )
        return np.asarray(-loss)

    def imputed(self, rows: Dataset) -> Array:
        """(m,) each target's mean, given that it lies in its row's interval."""
        self.target.check(rows)
        law, log, wide = self.distribution, self.target.log, rows.lower < rows.upper
        start, end = self.standardised(rows.lower), self.standardised(rows.upper)
        endless = wide & ~law.has_mean(self.sigma, log) & (np.isinf(end) | (np.isinf(start) & (not log)))
        note_rows(
            "The fitted tail is too heavy to have a mean beyond an open end, so the median there is imputed",
            int(endless.sum()),
        )
        shifts, rest = np.zeros(len(rows)), wide & ~endless
        shifts[rest] = law.truncated_mean(start[rest], end[rest], self.sigma[rest], log)
        shifts[endless] = (
            self.sigma[endless] * law.truncated_quantiles(start[endless], end[endless], np.zeros(1))[:, 0]
        )
        return np.clip(self.target.restore(self.location + shifts), rows.lower, rows.upper)
