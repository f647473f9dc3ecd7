"""Online calibration: the centre and the width of each series follow the outcomes as they arrive.

A quantile is `scale * (Q + offset)`, where `Q` is the conformal quantile of the tracked errors on the
calibration rows. After each outcome, `offset += step * (missed - (1 - level))`. Summed over T rows, that
puts the rate of misses within `(range of the offset) / (step * T)` of `1 - level`, on any sequence.
With several series, each outcome also moves the offsets of the others a little, since short series learn
too slowly alone.
"""

from collections import deque
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, Bands, Calibrator, HeldOut, InputError, Side, by_stratum, setting
from intframe_plugins.calibrators.scores import Scores
from intframe_plugins.calibrators.tracker import Forecast, Tracker

_STEP = 0.04
"""How far a miss moves a quantile, in typical errors. Late outcomes get less, since their misses cluster."""

_LEAST_ROWS = 5
"""What fewer calibration rows show of a series is not kept, because the rows could be read from it."""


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
        bands, firsts = rows.bands, _first_trackers(rows)
        blank = cls(Scores.of(rows), (), next(iter(firsts.values())), rows.delay, firsts, {}, ())
        warmed, shifts, scales, _ = blank._run(rows)
        tracked = Bands(bands.centre + shifts, bands.below * scales, bands.above * scales)
        offsets = (0.0,) * len(rows.goals)
        trackers = {
            name: replace(_without_rows(tracker, firsts[name]), offsets=offsets)
            for name, tracker in warmed.trackers.items()
        }
        return replace(
            blank,
            scores=Scores.of(replace(rows, bands=tracked, weights=np.ones(len(rows)))),
            goals=rows.goals,
            start=replace(_for_new_series(firsts.values(), trackers.values()), offsets=offsets),
            trackers=trackers,
        )

    def strata(self) -> Collection[str]:
        return self.trackers.keys()

    def shift(self, bands: Bands) -> Array:
        shifts = np.empty(len(bands))
        for name, own in by_stratum(bands.strata):
            shifts[own] = self._tracker(name).forecast().shift(bands.centre[own])
        return shifts

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        quantiles, usual, tracked = np.empty(len(bands)), self.scores.quantile(level, side), self._usual()
        halves = _halves(bands)
        for name, own in by_stratum(bands.strata):
            forecast = self._tracker(name).forecast()
            now = self._nested(tracked, forecast)
            if (level, side) in self.goals:
                quantiles[own] = now[self.goals.index((level, side))]
            else:
                quantiles[own] = _mapped(usual, *self._knots(side, tracked, now, forecast.scale))
            quantiles[own] *= forecast.tempering(halves[own])
        return quantiles

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        chances, tracked, halves = np.empty(len(bands)), self._usual(), _halves(bands)
        for name, own in by_stratum(bands.strata):
            forecast = self._tracker(name).forecast()
            usual, now = self._knots("upper", tracked, self._nested(tracked, forecast), forecast.scale)
            plain = scores[own] / forecast.tempering(halves[own])
            chances[own] = self.scores.exceedance(_mapped(plain, now, usual))
        return chances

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

    def _usual(self) -> list[float]:
        return [self.scores.quantile(level, side) for level, side in self.goals]

    def _nested(self, usual: list[float], forecast: Forecast) -> list[float]:
        """The tracked quantiles, each raised to those of lower levels on its side."""
        reached: dict[str, float] = {}
        quantiles = []
        for (_, side), quantile, offset in zip(self.goals, usual, forecast.offsets, strict=True):
            reached[side] = max(forecast.scale * (quantile + offset), reached.get(side, -np.inf))
            quantiles.append(reached[side])
        return quantiles

    def _knots(self, side: Side, usual: list[float], now: list[float], scale: float) -> tuple[Array, Array]:
        """Scores on the calibration rows and what they have become, through which other levels are mapped."""
        own = side if any(side == tracked for _, tracked in self.goals) else self.goals[-1][1]
        pairs = [
            (a, b)
            for (_, tracked), a, b in zip(self.goals, usual, now, strict=True)
            if tracked == own and a > 0 and b > 0
        ]
        before, after = np.array(pairs or [(1.0, scale)]).T
        return before, after

    def _run(self, rows: HeldOut) -> tuple[Self, Array, Array, Array]:
        """The calibrator after these outcomes, and the shifts, scales and (goals, m) quantiles issued."""
        trackers, issued, pending = dict(self.trackers), dict(self.issued), deque(self.pending)
        names = [str(name) for name in rows.bands.strata] or [""] * len(rows)
        for name in dict.fromkeys(names):
            trackers[name] = copy(self._tracker(name))
            issued.setdefault(name, trackers[name].forecast())
        bands, usual = rows.bands, self._usual()
        table = np.column_stack(
            [rows.lower - bands.centre, rows.upper - bands.centre, bands.below, bands.above, bands.centre]
        )
        record, step = np.empty((len(rows), 2 + len(self.goals))), _STEP / self.delay**0.25
        unmoved = (0.0,) * len(self.goals)
        shared, seen = self.shared or unmoved, sum(each.outcomes > 0 for each in trackers.values())
        for row, name in enumerate(names):
            lower, upper, below, above, centre = table[row].tolist()
            tracker, forecast = trackers[name], issued[name]
            shift, tempering = forecast.shift(centre), forecast.tempering((below + above) / 2)
            quantiles = [tempering * quantile for quantile in self._nested(usual, forecast)]
            record[row] = shift, tempering * forecast.scale, *quantiles

            under, over = shift - lower, upper - shift
            scores = {
                "lower": under / (below if under > 0 else above),
                "upper": over / (above if over > 0 else below),
            }
            scores["both"] = max(scores["lower"], scores["upper"])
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
    usual = float(np.mean(_halves(bands))), float(np.mean(bands.centre)), variance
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


def _halves(bands: Bands) -> Array:
    return (bands.below + bands.above) / 2


def _mapped(scores: Array | float, before: Array, after: Array) -> Array:
    """The odd, increasing, piecewise-linear map through 0 and these points, proportional beyond the last."""
    size = np.abs(scores)
    inside = np.interp(size, np.r_[0, before], np.r_[0, after])
    return np.asarray(np.sign(scores) * np.where(size > before[-1], size * after[-1] / before[-1], inside))
