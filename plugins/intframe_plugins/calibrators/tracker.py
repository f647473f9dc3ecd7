"""Following one series: where its residuals lie now, how large its errors are, and how often it misses.

Each part is a running mean or a running regression, so nothing is tuned and one outcome costs a few sums.
Where the past says nothing about the future, the regressions' slopes go to 0 and the band stays still.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from intframe.contract import Array

Half = TypeVar("Half", float, Array)

SLOW, FAST, SIZE_FAST, MEMORY = 0.015, 0.25, 0.12, 0.002
"""Forgetting rates: of the slow and the fast means, of the fast size of errors, and of the regressions."""

STEP = 0.06
"""How far a miss moves a quantile, in typical errors."""

_CLIP = 6.0
"""No outcome counts as further off than this many typical errors, so one wild value is soon forgotten."""

_PRIOR = 8.0
"""The regressions start as if this many rows had shown a slope of 0."""


class Forecast(NamedTuple):
    """What a tracker says of its next row, with the inputs of its regressions."""

    shift: float
    scale: float
    offsets: tuple[float, ...]
    level: float
    last: float
    recent: float
    size: float
    surge: float
    usual_half: float
    trust: float

    def tempering(self, half: Half) -> Half:
        """The factor that pulls a fitted half-width towards the usual one, as far as it misleads."""
        return self.trust + (1 - self.trust) * self.usual_half / half


@dataclass
class Tracker:
    """The state of one series. Residuals are on the fitted scale, and errors in fitted half-widths.

    Attributes
    ----------
    size, fast_size : float
        The slow and the fast mean of the absolute errors that remain after the shift.
    usual_half : float
        The slow mean of the fitted half-widths.
    offsets : tuple of float
        What has been added to each tracked quantile.
    level, fast, last : float
        The slow mean of the residuals, the fast one, and the last residual.
    moments, size_moments, half_moments : list of float
        The running sums of the three regressions.
    """

    size: float
    fast_size: float
    usual_half: float
    offsets: tuple[float, ...]
    level: float = 0.0
    fast: float = 0.0
    last: float = 0.0
    moments: list[float] = field(default_factory=lambda: [0.0] * 5)
    size_moments: list[float] = field(default_factory=lambda: [0.0] * 2)
    half_moments: list[float] = field(default_factory=lambda: [0.0] * 2)

    def forecast(self) -> Forecast:
        """The shift of the centre and the scale of the errors, as far as the outcomes so far tell."""
        last, recent = self.last - self.level, self.fast - self.level
        # Ridge regression of (residual - level) on (last, recent), by Cramer's rule.
        aa, ab, bb, ay, by = self.moments
        aa, bb = aa + _PRIOR, bb + _PRIOR / 2
        shift = self.level + (last * (bb * ay - ab * by) + recent * (aa * by - ab * ay)) / (aa * bb - ab * ab)
        # The same in one variable, for how much of a surge in the errors lasts.
        surge = self.fast_size / self.size - 1
        lasting = min(max(self.size_moments[1] / (self.size_moments[0] + _PRIOR / 4), 0.0), 0.9)
        # And for how much larger the errors are where the fitted band is wider. That one starts at 1.
        trust = min(max((self.half_moments[1] + _PRIOR / 2) / (self.half_moments[0] + _PRIOR / 2), 0.0), 1.0)
        scale = self.size * (1 + lasting * surge)
        return Forecast(
            shift, scale, self.offsets, self.level, last, recent, self.size, surge, self.usual_half, trust
        )

    def observe(self, residual: float, half: float, issued: Forecast, least_size: float) -> None:
        """Learn from a row of this fitted half-width, for which the tracker had `issued` a forecast."""
        tempered = half * issued.tempering(half)
        typical = issued.scale * tempered
        error = min(max(residual - issued.shift, -_CLIP * typical), _CLIP * typical)
        residual, size = issued.shift + error, abs(error) / tempered

        # Huber's weight, so that the regression follows the bulk of the rows.
        weight, keep = 1 / (typical * max(typical, abs(error))), 1 - MEMORY
        a, b, y = issued.last, issued.recent, residual - issued.level
        aa, ab, bb, ay, by = self.moments
        self.moments = [
            keep * aa + weight * a * a,
            keep * ab + weight * a * b,
            keep * bb + weight * b * b,
            keep * ay + weight * a * y,
            keep * by + weight * b * y,
        ]
        weight, surge = (issued.size / issued.scale) ** 2, issued.surge
        self.size_moments = [
            keep * self.size_moments[0] + weight * surge * surge,
            keep * self.size_moments[1] + weight * surge * (size / issued.size - 1),
        ]
        weight, wider = (issued.usual_half / tempered) ** 2, half / issued.usual_half - 1
        self.half_moments = [
            keep * self.half_moments[0] + weight * wider * wider,
            keep * self.half_moments[1]
            + weight * wider * (abs(error) / (issued.scale * issued.usual_half) - 1),
        ]
        self.usual_half += SLOW * (min(half, _CLIP * self.usual_half) - self.usual_half)
        self.level += SLOW * (residual - self.level)
        self.fast += FAST * (residual - self.fast)
        self.last = residual
        self.size = max(self.size + SLOW * (size - self.size), least_size)
        self.fast_size += SIZE_FAST * (size - self.fast_size)
