"""What a fitted likelihood says about each row's target."""

from dataclasses import dataclass

import numpy as np

from intframe.contract import Array, Dataset, Distribution, InputError, interval_loss, setting
from intframe.contract.notes import Notes
from intframe.preprocessing.target import TargetScale


@dataclass(frozen=True, eq=False)
class Conditional:
    """The targets' distributions given the features: (m,) ``location + sigma Z`` on the fitted scale.

    Values go in and out in the target's own units. Its limits cut what comes out, and nothing else.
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
        lower, upper = self.target.forward(rows.lower), self.target.forward(rows.upper)
        loss = interval_loss(self.distribution, lower, upper, self.location, self.sigma, derivatives=False)[0]
        if self.target.log:  # the density of y is that of log y, over y
            loss = np.where(rows.upper > 0, loss, np.inf) + np.where(
                (lower == upper) & (rows.upper > 0), lower, 0
            )
        return np.asarray(-loss)

    def imputed(self, rows: Dataset, notes: Notes) -> Array:
        """(m,) each target's mean, given that it lies in its row's interval."""
        self.target.check(rows)
        law, log, wide = self.distribution, self.target.log, rows.lower < rows.upper
        start, end = self.standardised(rows.lower), self.standardised(rows.upper)
        endless = wide & ~law.has_mean(self.sigma, log) & (np.isinf(end) | (np.isinf(start) & (not log)))
        notes.count(
            "The fitted tail is too heavy to have a mean beyond an open end, so the median there is imputed",
            int(endless.sum()),
        )
        shifts, rest = np.zeros(len(rows)), wide & ~endless
        shifts[rest] = law.truncated_mean(start[rest], end[rest], self.sigma[rest], log)
        shifts[endless] = (
            self.sigma[endless] * law.truncated_quantiles(start[endless], end[endless], np.zeros(1))[:, 0]
        )
        return np.clip(self.target.restore(self.location + shifts), rows.lower, rows.upper)
