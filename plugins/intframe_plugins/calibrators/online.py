"""Online calibration: the centre and the width of each series follow the outcomes as they arrive.

A quantile is `scale * (Q + offset)`, where `Q` is the conformal quantile of the tracked errors on the
calibration rows. After each outcome, `offset += step * (missed - (1 - level))`. Summed over T rows, that
puts the rate of misses within `(range of the offset) / (step * T)` of `1 - level`, on any sequence.
"""

from collections import deque
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from intframe.contract import Array, Bands, Calibrator, HeldOut, InputError, Side, by_stratum, setting
from intframe_plugins.calibrators.conformal import Scores
from intframe_plugins.calibrators.tracker import Forecast, Tracker

_STEP = 0.04
"""How far a miss moves a quantile, in typical errors. Late outcomes get less, since their misses cluster."""

_LEAST_SIZE = 0.002
"""The scale of errors never falls below this share of its start, so it can recover from a flat stretch."""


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

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        if rows.bands.step:
            raise InputError(
                f"Online calibration moves the centre and stretches the widths, which would break the "
                f"{setting('constraints')}. Leave out one of the two."
            )
        bands, size = rows.bands, float(np.median(np.abs(rows.scores("upper")))) or 1.0
        usual = float(np.mean(_halves(bands))), float(np.mean(bands.centre)), float(np.var(bands.centre))
        blank = cls(Scores.of(rows), (), Tracker(size, size, *usual, ()), rows.delay, {}, {}, ())
        warmed, shifts, scales, _ = blank._run(rows)
        tracked = Bands(bands.centre + shifts, bands.below * scales, bands.above * scales)
        start = (0.0,) * len(rows.goals)
        return replace(
            warmed,
            scores=Scores.of(replace(rows, bands=tracked, weights=np.ones(len(rows)))),
            goals=rows.goals,
            start=replace(warmed.start, offsets=start),
            trackers={name: replace(tracker, offsets=start) for name, tracker in warmed.trackers.items()},
            issued={name: forecast._replace(offsets=start) for name, forecast in warmed.issued.items()},
            pending=tuple((name, forecast._replace(offsets=start)) for name, forecast in warmed.pending),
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

    def review(self, rows: HeldOut, coverage: float) -> list[str]:
        weighted = np.ptp(rows.weights) > 0
        return ["Online calibration counts every outcome once, whatever its weight."] if weighted else []

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        each = " of each series" if len(rows.bands.strata) else ""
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
        bands, usual, least = rows.bands, self._usual(), _LEAST_SIZE * self.start.size
        table = np.column_stack(
            [rows.lower - bands.centre, rows.upper - bands.centre, bands.below, bands.above, bands.centre]
        )
        record, step = np.empty((len(rows), 2 + len(self.goals))), _STEP / self.delay**0.25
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
            tracker.offsets = tuple(
                offset + step * ((scores[side] > quantile) - (1 - level))
                for (level, side), offset, quantile in zip(
                    self.goals, tracker.offsets, quantiles, strict=True
                )
            )
            tracker.observe((lower + upper) / 2, centre, (below + above) / 2, forecast, least)
            pending.append((name, tracker.forecast()))
            if len(pending) >= self.delay:
                issued.update([pending.popleft()])
        after = replace(self, trackers=trackers, issued=issued, pending=tuple(pending))
        return after, record[:, 0], record[:, 1], record[:, 2:].T


def _halves(bands: Bands) -> Array:
    return (bands.below + bands.above) / 2


def _mapped(scores: Array | float, before: Array, after: Array) -> Array:
    """The odd, increasing, piecewise-linear map through 0 and these points, proportional beyond the last."""
    size = np.abs(scores)
    inside = np.interp(size, np.r_[0, before], np.r_[0, after])
    return np.asarray(np.sign(scores) * np.where(size > before[-1], size * after[-1] / before[-1], inside))
