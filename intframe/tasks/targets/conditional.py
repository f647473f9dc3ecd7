"""What a fitted likelihood says about each row's target."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array, Dataset, Distribution, InputError, Mask, interval_loss, setting
from intframe.contract.errors import note_rows
from intframe.fit.scaling import TargetScale


def censored_at_limits(rows: Dataset, target: TargetScale, marked: Mask | bool = True) -> Dataset:
    """The rows, with each `marked` one open where it reaches the target's least or greatest value.

    Predictions are cut at those limits, so a target at one stands for every value of the line beyond it.
    An entry below the least value keeps no row from being seen.
    """
    if target.min is None and target.max is None:
        return rows
    least, greatest = target.limits
    lower = np.where(marked & (rows.lower <= least), -np.inf, rows.lower)
    upper = np.where(marked & (rows.upper >= greatest), np.inf, rows.upper)
    entries = np.where(rows.entries < least, -np.inf, rows.entries)
    lower = np.maximum(lower, entries) if len(entries) else lower
    return replace(rows, lower=lower, upper=upper, entries=entries)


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
        return self.target.restore(self.location + self.offset(level))

    def offset(self, level: float) -> Array:
        """(m,) from the location to a quantile on the fitted scale, and so its derivative by log sigma."""
        return self.sigma * self.distribution.quantile(np.array([level]))

    def exceedance(self, threshold: float) -> Array:
        """(m,) the chances that the targets are above the threshold."""
        if np.isnan(threshold):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        least, greatest = self.target.limits
        if not least <= threshold < greatest:
            return np.full(len(self.location), float(threshold < least))
        return self.distribution.survival(self.standardised(np.array(threshold)))

    def mean(self) -> Array:
        """(m,) the means of the targets as they are observed, which is within their limits."""
        (start, end), (least, greatest) = self._between_limits(), self.target.limits
        if self._has_no_mean(start, end, self.sigma).any():
            raise InputError(
                f"The fitted {self.distribution.name} distribution has too heavy a tail to have a mean. Ask "
                f"for a quantile, or fit another distribution or with {setting('max')}."
            )
        above_least, above_greatest = self.distribution.survival(start), self.distribution.survival(end)
        inner = self.target.restore(self.location + self.mean_shift(self.sigma))
        at_least = np.where(np.isfinite(start), least, 0) * (1 - above_least)
        at_greatest = np.where(np.isfinite(end), greatest, 0) * above_greatest
        return np.asarray(at_least + inner * (above_least - above_greatest) + at_greatest)

    def mean_shift(self, sigma: Array) -> Array:
        """(m,) from the location to the mean of the targets between the limits, on the fitted scale.

        Only those targets move with the location or with sigma. So to first order, another `sigma` changes
        `mean` as much as moving the location by the change in this. It is infinite where there is no mean.
        """
        cases = np.array([*self._between_limits(), sigma])
        # With one sigma and no limits, all rows have the same integral.
        start, end, scale = cases[:, :1] if (cases == cases[:, :1]).all() else cases
        shift = self.distribution.truncated_mean(start, end, scale, self.target.log)
        return np.where(self._has_no_mean(*cases), np.inf, shift)

    def change(self, slope: Array, offset: Array | None, in_sigmas: bool) -> Callable[[Array], Array]:
        """How far ``location + offset``, or with no offset the mean, moves if sigma is r times as large.

        The location itself moves by `slope` (r - 1). A distance that counts `in_sigmas` is divided by r.
        """
        if offset is not None:
            return lambda r: (slope + offset) * (1 - 1 / r if in_sigmas else r - 1)
        shift = self.mean_shift(self.sigma)
        return lambda r: slope * (r - 1) + self.mean_shift(r * self.sigma) - shift

    def moved(self, value: Callable[["Conditional"], Array], distances: Array) -> Array:
        """(2, m) the limits of a value that rises with the location, which stay within the target's range.

        They are NaN or infinite where the location's (2, m) `distances` are.
        """
        known, blank = np.isfinite(distances), np.isnan(distances[0]).sum()
        note_rows("Limits that depend on an estimate without an error are blank", blank)
        locations = self.location + np.where(known, distances, 0)
        limits = np.array([value(replace(self, location=location)) for location in locations])
        limits[limits > 1e300] = np.inf  # The target's exponential stops there.
        return np.where(known, limits, distances)

    def _between_limits(self) -> tuple[Array, Array]:
        start, end = (self.standardised(np.array(limit)) for limit in self.target.limits)
        return start, end

    def _has_no_mean(self, start: Array, end: Array, sigma: Array) -> Mask:
        """(m,) whether Z is open towards a tail that is too heavy for the target to have a mean."""
        log = self.target.log
        return ~self.distribution.has_mean(sigma, log) & (np.isinf(end) | (np.isinf(start) & (not log)))

    def standardised(self, values: Array) -> Array:
        """(m,) the Z at which the targets have these values."""
        return (self.target.forward(values) - self.location) / self.sigma

    @np.errstate(all="ignore")
    def residuals(self, values: Array, entries: Array) -> Array:
        """(m,) `standardised`, and under delayed entry, the Z that has the same chance above it.

        That chance is taken given the entry, so the residuals of the rows that were seen are like Z.
        """
        z, family = self.standardised(values), self.distribution.family
        if not len(entries):
            return z
        hazards = np.maximum(family.above(z)[0] - family.above(self.standardised(entries))[0], 1e-12)
        return np.where(np.isinf(z), z, family.inverse_above(hazards))

    def log_likelihood(self, rows: Dataset) -> Array:
        """(m,) the logarithm of each interval's probability, or of an exact value's density."""
        rows = censored_at_limits(rows, self.target)
        lower, upper, entries = map(self.target.forward, (rows.lower, rows.upper, rows.entries))
        (loss,) = interval_loss(self.distribution, lower, upper, self.location, self.sigma, False, entries)
        if self.target.log:  # The density of y is that of log y, over y.
            loss = np.where(rows.upper > 0, loss, np.inf)
            loss += np.where((lower == upper) & (rows.upper > 0), lower, 0)
        return np.asarray(-loss)

    def imputed(self, rows: Dataset) -> Array:
        """(m,) each target's mean, given that it lies in its row's interval."""
        self.target.check(rows)
        law, log, wide = self.distribution, self.target.log, rows.lower < rows.upper
        start, end = self.standardised(rows.lower), self.standardised(rows.upper)
        endless = wide & self._has_no_mean(start, end, self.sigma)
        note_rows(
            "The fitted tail is too heavy to have a mean beyond an open end, so the median there is imputed",
            int(endless.sum()),
        )
        shifts, rest = np.zeros(len(rows)), wide & ~endless
        shifts[rest] = law.truncated_mean(start[rest], end[rest], self.sigma[rest], log)
        medians = law.truncated_quantiles(start[endless], end[endless], np.zeros(1))[:, 0]
        shifts[endless] = self.sigma[endless] * medians
        return np.clip(self.target.restore(self.location + shifts), rows.lower, rows.upper)
