"""Following one series: where its residuals lie now, and how large its errors are.

Each part is a running mean or a running regression, so nothing is tuned and one outcome costs a few sums.
Where the past says nothing about the future, the regressions' slopes go to 0 and the band stays still.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from intframe.contract import Array

Values = TypeVar("Values", float, Array)
Sums = tuple[float, float]
"""The running sums of x^2 and of x y behind a regression through the origin."""

SLOW, FAST, SIZE_FAST, MEMORY = 0.012, 0.25, 0.12, 0.002
"""Forgetting rates: of the slow and the fast means, of the fast size of errors, and of the regressions."""

_CLIP = 6.0
"""No outcome counts as further off than this many typical errors, so one wild value is soon forgotten."""

_LEAST_SIZE = 0.002
"""The size of errors never falls below this share of its start, so it can recover from a flat stretch."""

_PRIOR = 5.0
"""The ridge of each regression, as a number of rows."""

_PRIOR_SIZE, _EARLY_RATE = 2, 1.5
"""The size that a series starts with counts as two outcomes. Its early outcomes
are averaged at 1.5 times the rate of a plain mean, which forgets that start faster."""


class Forecast(NamedTuple):
    """What a tracker says of its next row, and then the inputs of its regressions."""

    base: float
    slope: float
    usual_centre: float
    scale: float
    trust: float
    usual_half: float
    offsets: tuple[float, ...]
    level: float
    kept_level: float
    last: float
    recent: float
    tilt: float
    size: float
    surge: float

    def shift(self, centre: Values) -> Values:
        """What to add to a fitted centre."""
        return self.base + self.slope * (centre - self.usual_centre)

    def tempering(self, half: Values) -> Values:
        """The factor that pulls a fitted half-width towards the usual one, as far as it misleads."""
        return self.trust + (1 - self.trust) * self.usual_half / half


@dataclass
class Tracker:
    """The state of one series. Residuals are on the fitted scale, and errors in fitted half-widths.

    Attributes
    ----------
    size, fast_size : float
        The slow and the fast mean of the absolute errors that remain after the shift.
    usual_half, usual_centre, centre_variance : float
        Slow moments of the fitted bands.
    offsets : tuple of float
        What has been added to each tracked quantile.
    level, fast, last : float
        The slow mean of the residuals, the fast one, and the last residual.
    covariance : float
        The slow covariance of the residuals and the centres. Growth in proportion shows in it.
    recent_sums, level_sums, tilt_sums, surge_sums, half_sums : tuple of float
        The running sums of the regressions in `forecast`.
    outcomes : float
        How many it has seen. The default is for saved states that did not count them.
    least_size : float
        The floor of `size`.
    new : bool
        Whether the series was not among the calibration rows, so that its level is unknown at first.
    first_trust : float
        The weight of the fitted half-width against `usual_half`, before any outcome.
    shared : tuple of float
        The part of `offsets` that all series share, as of this one's last outcome.
    """

    size: float
    fast_size: float
    usual_half: float
    usual_centre: float
    centre_variance: float
    offsets: tuple[float, ...]
    level: float = 0.0
    fast: float = 0.0
    last: float = 0.0
    covariance: float = 0.0
    recent_sums: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)
    level_sums: Sums = (0.0, 0.0)
    tilt_sums: Sums = (0.0, 0.0)
    surge_sums: Sums = (0.0, 0.0)
    half_sums: Sums = (0.0, 0.0)
    outcomes: float = 1e18
    least_size: float = _LEAST_SIZE
    new: bool = False
    first_trust: float = 1.0
    shared: tuple[float, ...] = ()

    def forecast(self) -> Forecast:
        """The shift of the centre and the scale of the errors, as far as the outcomes so far tell."""
        last, recent = self.last - self.level, self.fast - self.level
        # Ridge regression of the next residual on the last and the recent ones, by Cramer's rule.
        aa, ab, bb, ay, by = self.recent_sums
        aa, bb = aa + _PRIOR, bb + _PRIOR
        lately = (last * (bb * ay - ab * by) + recent * (aa * by - ab * ay)) / (aa * bb - ab * ab)
        # Each other signal counts by the share of it that has come true so far.
        kept_level = _share(self.level_sums, 1.0) * self.level
        tilt = self.covariance / self.centre_variance if self.centre_variance else 0.0
        surge = self.fast_size / self.size - 1
        scale = self.size * (1 + 0.9 * _share(self.surge_sums, 0.0) * surge)
        scale *= 1 + 1 / (self.outcomes + _PRIOR_SIZE)  # Like Student's t, allow for an uncertain size.
        band = kept_level + lately, _share(self.tilt_sums, 0.0) * tilt, self.usual_centre, scale
        inputs = self.level, kept_level, last, recent, tilt, self.size, surge
        trust = _share(self.half_sums, 1.0) if self.outcomes else self.first_trust
        return Forecast(*band, trust, self.usual_half, self.offsets, *inputs)

    def observe(self, residual: float, centre: float, half: float, issued: Forecast) -> None:
        """Learn from a row of this fitted centre and half-width, for which a forecast was `issued`."""
        shift, tempered = issued.shift(centre), half * issued.tempering(half)
        typical = issued.scale * tempered
        error = min(max(residual - shift, -_CLIP * typical), _CLIP * typical)
        residual, size, away = shift + error, abs(error) / tempered, centre - issued.usual_centre
        self.outcomes += 1
        if self.outcomes == 1:
            if self.new:  # Its first band was wide enough for any level. Later ones only hold the noise.
                self.size = self.fast_size = self.size * min(1.0, self.usual_half / half)
                self.level = self.fast = self.last = residual
            self.usual_centre, self.usual_half, self.least_size = centre, half, _LEAST_SIZE * self.size
            if self.new:
                return

        # Each signal is regressed on what the others leave, with Huber's weight.
        weight, keep = 1 / (typical * max(typical, abs(error))), 1 - MEMORY
        a, b, y = issued.last, issued.recent, error + issued.base - issued.kept_level
        aa, ab, bb, ay, by = self.recent_sums
        wa, wb = weight * a, weight * b
        self.recent_sums = (
            keep * aa + wa * a,
            keep * ab + wa * b,
            keep * bb + wb * b,
            keep * ay + wa * y,
            keep * by + wb * y,
        )
        self.level_sums = _added(self.level_sums, weight, issued.level, error + issued.kept_level)
        self.tilt_sums = _added(self.tilt_sums, weight, issued.tilt * away, error + issued.slope * away)
        self.surge_sums = _added(
            self.surge_sums, (issued.size / issued.scale) ** 2, issued.surge, size / issued.size - 1
        )
        usual = issued.usual_half
        self.half_sums = _added(
            self.half_sums, (usual / tempered) ** 2, half / usual - 1, abs(error) / (issued.scale * usual) - 1
        )

        bound = _CLIP * (self.centre_variance**0.5 + half)
        away = min(max(centre - self.usual_centre, -bound), bound)
        self.covariance += SLOW * (away * (residual - self.level) - self.covariance)
        self.centre_variance += SLOW * (away * away - self.centre_variance)
        rate = max(SLOW, 1 / self.outcomes)
        self.usual_centre += rate * away
        self.usual_half += rate * (min(half, _CLIP * self.usual_half) - self.usual_half)
        self.level += (rate if self.new else SLOW) * (residual - self.level)
        self.fast += FAST * (residual - self.fast)
        self.last = residual
        rate = max(SLOW, _EARLY_RATE / (self.outcomes + _EARLY_RATE * _PRIOR_SIZE))
        self.size = max(self.size + rate * (size - self.size), self.least_size)
        self.fast_size += max(SIZE_FAST, rate) * (size - self.fast_size)


def _added(sums: Sums, weight: float, x: float, y: float) -> Sums:
    return (1 - MEMORY) * sums[0] + weight * x * x, (1 - MEMORY) * sums[1] + weight * x * y


def _share(sums: Sums, prior: float) -> float:
    """The regression's slope, shrunk towards `prior` and kept from 0 to 1."""
    slope = (sums[1] + _PRIOR * prior) / (sums[0] + _PRIOR)
    return 0.0 if slope < 0 else 1.0 if slope > 1 else slope
