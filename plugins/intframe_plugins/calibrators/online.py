"""Online calibration: the centre and the width of each series follow the outcomes as they arrive.

A quantile is `scale * (Q + offset)`, where `Q` is the conformal quantile of the tracked errors on the
calibration rows. After each outcome, `offset += step * (missed - (1 - level))`. Summed over T rows, that
puts the rate of misses within `(range of the offset) / (step * T)` of `1 - level`, on any sequence.
With several series, each outcome also moves the offsets of the others a little, since short series learn
too slowly alone.

Each part of a series' `Tracker` is a running mean or a running regression, so nothing is tuned and one
outcome costs a few sums. Where the past says nothing about the future, the regressions' slopes go to 0.
"""

from collections import deque
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from intframe.contract import Array, Indices, InputError, setting
from intframe.contract.calibrator import Bands, Calibrator, HeldOut, Side, by_stratum
from intframe_plugins.calibrators.conformal import Scores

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


_STEP = 0.04
"""How far a miss moves a quantile, in typical errors. Late outcomes get less, since their misses cluster."""

_LEAST_ROWS = 5
"""What fewer calibration rows show of a series is not kept, because the rows could be read from it."""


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
        weight = 1 / (typical * max(typical, abs(error)))
        a, b, y = issued.last, issued.recent, error + issued.base - issued.kept_level
        aa, ab, bb, ay, by = self.recent_sums
        aa, ay = _added((aa, ay), weight, a, y)
        bb, by = _added((bb, by), weight, b, y)
        self.recent_sums = aa, (1 - MEMORY) * ab + weight * a * b, bb, ay, by
        self.level_sums = _added(self.level_sums, weight, issued.level, error + issued.kept_level)
        self.tilt_sums = _added(self.tilt_sums, weight, issued.tilt * away, error + issued.slope * away)
        surge, usual = size / issued.size - 1, issued.usual_half
        self.surge_sums = _added(self.surge_sums, (issued.size / issued.scale) ** 2, issued.surge, surge)
        excess = abs(error) / (issued.scale * usual) - 1
        self.half_sums = _added(self.half_sums, (usual / tempered) ** 2, half / usual - 1, excess)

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


@dataclass(frozen=True, eq=False)
class Online(Calibrator):
    """Tracks the centre and the width of each series, and so follows drift.

    Attributes
    ----------
    scores : Scores
        The tracked errors of the calibration rows, over their scale.
    goals : tuple of (float, str)
        The tracked levels and sides, from the lowest level.
    start : Tracker
        The state that a new series starts in.
    delay : int
        How many rows after its prediction an outcome arrives.
    trackers : dict
        Each series after all the outcomes so far.
    issued, pending
        Each series' forecast when the row of the next outcome was predicted, and the forecasts made since.
        A miss is counted against what was really issued, so coverage holds for late outcomes too.
    shared : tuple of float
        What the outcomes of all series together have added to each tracked quantile.
    """

    name = "online"
    holds_out = "latest"

    scores: Scores
    goals: tuple[tuple[float, Side], ...]
    start: Tracker
    delay: int
    trackers: dict[str, Tracker]
    issued: dict[str, Forecast]
    pending: tuple[tuple[str, Forecast], ...]
    shared: tuple[float, ...] = ()

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        if rows.bands.step:
            raise InputError(
                f"Online calibration moves the centre and stretches the widths, which would break the "
                f"{setting('constraints')}. Leave out one of the two."
            )
        bands, firsts, offsets = rows.bands, _first_trackers(rows), (0.0,) * len(rows.goals)
        blank = cls(Scores.of(rows), (), next(iter(firsts.values())), rows.delay, firsts, {}, ())
        warmed, shifts, scales, _ = blank._run(rows)
        tracked = Bands(bands.centre + shifts, bands.below * scales, bands.above * scales)
        scores = Scores.of(replace(rows, bands=tracked, weights=np.ones(len(rows))))
        trackers = {
            name: replace(_without_rows(tracker, firsts[name]), offsets=offsets)
            for name, tracker in warmed.trackers.items()
        }
        start = replace(_for_new_series(firsts.values(), trackers.values()), offsets=offsets)
        return replace(blank, scores=scores, goals=rows.goals, start=start, trackers=trackers)

    def strata(self) -> Collection[str]:
        return self.trackers.keys()

    def shift(self, bands: Bands) -> Array:
        return bands.for_each_stratum(
            lambda name, own: self._tracker(name).forecast().shift(bands.centre[own])
        )

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        def of_series(name: str, own: Indices | slice) -> Array:
            forecast = self._tracker(name).forecast()
            tempering = forecast.tempering(bands.half[own])
            if (level, side) in self.goals:
                return tempering * self._nested(forecast)[self.goals.index((level, side))]
            return tempering * _mapped(self.scores.quantile(level, side), *self._knots(side, forecast))

        return bands.for_each_stratum(of_series)

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        def of_series(name: str, own: Indices | slice) -> Array:
            forecast = self._tracker(name).forecast()
            usual, now = self._knots("upper", forecast)
            plain = scores[own] / forecast.tempering(bands.half[own])
            return self.scores.exceedance(_mapped(plain, now, usual))

        return bands.for_each_stratum(of_series)

    def update(self, rows: HeldOut) -> Self:
        return self._run(rows)[0]

    def replay(self, rows: HeldOut) -> tuple[Array, Array]:
        _, shifts, _, quantiles = self._run(rows)
        return shifts, quantiles

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        each = " of each series" if len(rows.bands.strata) else ""
        each += ", counting every outcome once whatever its weight," if np.ptp(rows.weights) else ""
        return (
            f"As outcomes are fed in with update, the long-run coverage{each} tends to {coverage:g}, "
            "whatever the drift. Nothing is promised for one row, or for a model that is not updated."
        )

    def _tracker(self, name: str) -> Tracker:
        return self.trackers.get(name, self.start)

    @cached_property
    def _usual(self) -> list[float]:
        """The quantile of each goal on the calibration rows."""
        return [self.scores.quantile(level, side) for level, side in self.goals]

    def _nested(self, forecast: Forecast) -> list[float]:
        """The tracked quantiles, each raised to those of lower levels on its side."""
        reached: dict[str, float] = {}
        quantiles = []
        for (_, side), quantile, offset in zip(self.goals, self._usual, forecast.offsets, strict=True):
            reached[side] = max(forecast.scale * (quantile + offset), reached.get(side, -np.inf))
            quantiles.append(reached[side])
        return quantiles

    def _knots(self, side: Side, forecast: Forecast) -> Array:
        """(2, k) scores on the calibration rows and what they have become, which map the other levels."""
        sides = np.array([each for _, each in self.goals])
        knots = np.array([self._usual, self._nested(forecast)])
        knots = knots[:, (sides == (side if side in sides else sides[-1])) & (knots > 0).all(axis=0)]
        return knots if knots.size else np.array([[1.0], [forecast.scale]])

    def _run(self, rows: HeldOut) -> tuple[Self, Array, Array, Array]:
        """The calibrator after these outcomes, and the shifts, scales and (goals, m) quantiles issued."""
        trackers, issued, pending = dict(self.trackers), dict(self.issued), deque(self.pending)
        names = [str(name) for name in rows.bands.strata] or [""] * len(rows)
        for name in dict.fromkeys(names):
            trackers[name] = copy(self._tracker(name))
            issued.setdefault(name, trackers[name].forecast())
        bands, centres = rows.bands, rows.bands.centre
        table = np.c_[rows.lower - centres, rows.upper - centres, bands.below, bands.above, centres]
        record, step = np.empty((len(rows), 2 + len(self.goals))), _STEP / self.delay**0.25
        unmoved = (0.0,) * len(self.goals)
        shared, seen = self.shared or unmoved, sum(each.outcomes > 0 for each in trackers.values())
        for row, name in enumerate(names):
            lower, upper, below, above, centre = table[row].tolist()
            tracker, forecast = trackers[name], issued[name]
            shift, tempering = forecast.shift(centre), forecast.tempering((below + above) / 2)
            quantiles = [tempering * quantile for quantile in self._nested(forecast)]
            record[row] = shift, tempering * forecast.scale, *quantiles

            under, over = shift - lower, upper - shift
            low, high = under / (below if under > 0 else above), over / (above if over > 0 else below)
            scores = {"lower": low, "upper": high, "both": max(low, high)}
            moves = [
                step * ((scores[side] > quantile) - (1 - level))
                for (level, side), quantile in zip(self.goals, quantiles, strict=True)
            ]
            # One outcome of each of k series moves the shared part by 2 (sqrt(k) - 1) times their mean move.
            seen += not tracker.outcomes
            share = 2 * (seen**0.5 - 1) / seen
            shared = tuple(total + share * move for total, move in zip(shared, moves, strict=True))
            parts = zip(tracker.offsets, moves, shared, tracker.shared or unmoved, strict=True)
            tracker.offsets = tuple(offset + move + now - before for offset, move, now, before in parts)
            tracker.shared = shared
            tracker.observe((lower + upper) / 2, centre, (below + above) / 2, forecast)
            pending.append((name, tracker.forecast()))
            if len(pending) >= self.delay:
                issued.update([pending.popleft()])
        after = replace(self, trackers=trackers, issued=issued, pending=tuple(pending), shared=shared)
        return after, record[:, 0], record[:, 1], record[:, 2:].T


def _first_trackers(rows: HeldOut) -> dict[str, Tracker]:
    """Each series starts with the median error of the rows whose centres are near its own."""
    bands, series = rows.bands, dict(by_stratum(rows.bands.strata))
    errors = np.abs(rows.scores("upper"))
    parts = np.array_split(np.argsort(bands.centre), np.clip(len(rows) // 25, 1, min(len(series), 20)))
    least = 1e-3 * float(np.quantile(errors, 0.9))  # Most errors may be 0.
    sizes = [max(float(np.median(errors[part])), least) or 1.0 for part in parts]
    tops = [bands.centre[part[-1]] for part in parts[:-1]]
    variance = float(np.mean([np.var(bands.centre[own]) for own in series.values()]))
    usual = float(np.mean(bands.half)), float(np.mean(bands.centre)), variance
    near = {name: sizes[np.searchsorted(tops, bands.centre[own].mean())] for name, own in series.items()}
    seen = len(rows) if len(series) == 1 else 0  # A lone series starts from its own errors.
    return {name: Tracker(size, size, *usual, offsets=(), outcomes=seen) for name, size in near.items()}


def _for_new_series(firsts: Collection[Tracker], known: Collection[Tracker]) -> Tracker:
    """A start whose first band allows for its own fitted width, and for the noise of any known series.

    Its typical error is `typical * half + (1 - first_trust) * noise`.
    """
    typical = float(np.median([each.size for each in firsts]))
    size = max(typical, *(each.size for each in known))
    noise = max(each.size * each.usual_half for each in known)
    start = replace(next(iter(firsts)), size=size, fast_size=size, usual_half=noise / size)
    return replace(start, new=True, first_trust=typical / size)


def _without_rows(tracker: Tracker, first: Tracker) -> Tracker:
    """The tracker as a model keeps it: each number is a mean over several rows, even the last residual."""
    if tracker.outcomes < _LEAST_ROWS:
        return first
    recent = 0.7 * tracker.last + 0.3 * tracker.fast
    return replace(tracker, last=recent, fast=recent)


def _mapped(scores: Array | float, before: Array, after: Array) -> Array:
    """The odd, increasing, piecewise-linear map through 0 and these points, proportional beyond the last."""
    size = np.abs(scores)
    inside = np.interp(size, np.r_[0, before], np.r_[0, after])
    return np.asarray(np.sign(scores) * np.where(size > before[-1], size * after[-1] / before[-1], inside))
