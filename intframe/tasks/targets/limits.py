"""A row's mean, quantiles and chance of exceeding, and their confidence limits.

Each of them rises with the row's location. So its limits are its values at a lower and a higher location,
and they stay within the target's range.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from intframe.contract import Array
from intframe.contract.notes import note_rows
from intframe.tasks.targets.conditional import Conditional
from intframe.tasks.targets.estimates import Estimates


@dataclass(frozen=True, eq=False)
class Limits:
    """Two-sided limits at one level, for rows with these distributions. Each is (2, m), lower and upper.

    Attributes
    ----------
    design : ndarray of shape (m, 1 + terms)
        What multiplies the coefficients in the table of `estimates`, and those of log sigma.
    observations : int
        Those that were fitted.
    """

    own: Conditional
    estimates: Estimates
    design: Array
    level: float
    observations: int

    def by_delta_method(self, value: Callable[[Conditional], Array], offset: Array) -> Array:
        """Those of a value that depends only on ``location + offset``, for (m,) multiples of sigma."""
        margin = self.estimates.critical(self.level) * self.estimates.errors_of(self._gradients(1, offset))
        return self._at(value, np.array([-margin, margin]))

    def of_mean(self) -> Array:
        """Those of the mean, by the method of variance estimates recovery (Zou and Donner, 2008).

        A skewed target's mean grows fast with sigma, whose estimate is skewed too, so the delta method's
        upper limit is too low. Instead, sigma gets limits from chi-squared, on the degrees of freedom that
        match its error. The part of the location that is uncorrelated with sigma gets limits from Student's
        t. On each side, the two distances are added in squares.
        """
        from scipy.special import chdtri, stdtrit

        own, estimates, tail = self.own, self.estimates, (1 - self.level) / 2
        units = estimates.groups or self.observations
        df = max(units - 1 - (0 if estimates.groups else estimates.slopes), 1)
        root = np.nan_to_num(estimates.root)
        location, log_sigma = self._gradients(1, 0) @ root, self._gradients(0, 1) @ root
        variance = np.maximum(np.square(log_sigma).sum(axis=1), 1e-24)
        slope = (location * log_sigma).sum(axis=1) / variance  # of the location's estimate on log sigma's
        rest = np.sqrt(units / df) * stdtrit(df, 1 - tail) * estimates.errors_of(self._gradients(1, -slope))

        size = 1 / (2 * variance)  # that of a complete normal sample whose sigma is as well known
        factors = np.sqrt(size / chdtri(size * df / units, np.array([[tail], [1 - tail]])))
        shifts = np.array([own.mean_shift(factor * own.sigma) for factor in factors])
        by_sigma = slope * (factors - 1) + shifts - own.mean_shift(own.sigma)
        below, above = by_sigma.min(axis=0, initial=0), by_sigma.max(axis=0, initial=0)
        return self._at(Conditional.mean, np.array([-np.hypot(rest, below), np.hypot(rest, above)]))

    def _gradients(self, by_location: float, by_log_sigma: Array | float) -> Array:
        """(m, lines) the derivatives by the estimates, from those by each row's location and log sigma."""
        parts = [by_location * self.design, np.reshape(by_log_sigma, (-1, 1)) * self.design]
        return np.hstack(parts)[:, self.estimates.places]

    def _at(self, value: Callable[[Conditional], Array], moves: Array) -> Array:
        """The values after these moves of the location. They are NaN or infinite where the moves are."""
        note_rows("Limits that depend on an estimate without an error are blank", np.isnan(moves[0]).sum())
        known = np.isfinite(moves)
        locations = self.own.location + np.where(known, moves, 0)
        limits = np.array([value(replace(self.own, location=location)) for location in locations])
        limits[limits > 1e300] = np.inf  # The target's exponential stops there.
        return np.where(known, limits, moves)
