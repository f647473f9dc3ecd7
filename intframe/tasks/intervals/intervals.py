"""What a fitted model says of some rows: edges at any level, quantiles, and chances."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Bands, Dataset, InputError, Mask, Predictions, setting
from intframe.contract.notes import note, note_rows, quietly
from intframe.fit.calibration import quantiles_for
from intframe.fit.gaps import unlearned_gaps
from intframe.fit.target import TargetScale
from intframe.tasks.intervals.calibration import CalibratedBand
from intframe.tasks.intervals.goals import checked_share

Edges = tuple[Array, Array]

MOST_STRETCH = 2.0**60


@dataclass(frozen=True, eq=False)
class Intervals:
    """A model's intervals for these rows, whose (outputs, m) linear values are `outputs`."""

    model: CalibratedBand
    rows: Dataset
    outputs: Array

    @cached_property
    def bands(self) -> Bands:
        """The intervals as a calibrator sees them: no half-width is below the floor."""
        model, strata = self.model, self.rows.strata
        # With a step, a floor would only bend the edges that the constraints are about.
        half, floor = self.outputs[1] / 2, -np.inf if model.step else model.floor
        if not model.anchored or model.follows_drift:  # a tracker moves the band away from any anchor
            floored = np.maximum(half, floor)
            return self._at_masses(Bands(self._centre, floored, floored, strata, model.step))
        # The fitted centre is an offset from the anchor, which makes one side longer than the other.
        below, above = (np.maximum(np.maximum(half, 0) + sign * self.outputs[0], floor) for sign in (-1, 1))
        return Bands(model.target.forward(self.rows.around), below, above, strata, model.step)

    @property
    def later(self) -> Mask:
        """(m,) whether each row's date is after the last of a table that turned out to be sorted by it."""
        if self.model.clock is None or not self.model.latest:
            return np.zeros(len(self.rows), bool)
        return np.asarray(self.rows.features[:, self.model.clock] > max(self.model.latest.values()))

    def at_level(self, level: float | None) -> Predictions:
        """The predictions for one coverage; None is that of a model with a budget."""
        prediction = self.prediction(level)
        edges = self._own_edges[level] if level in self.model.levels else self.edges(level)
        lower, upper = self.written(edges, prediction)
        return Predictions(prediction, lower, upper, coverage=level, side=self.model.side)

    def edges_for_budget(self, budget: float) -> Edges:
        """On the fitted scale, stretched alike until the mean width in the target's units is the budget."""
        model, own = self.model, self.edges(self.model.level)
        centre, in_steps = (
            model.target.restore((own[0] + own[1]) / 2),
            model.target.counts or model.holds_edges,
        )
        scores = (
            model.score_at(self.bands, model.level, "both") if model.level and model.holds_edges else None
        )

        def edges(factor: float) -> Edges:
            if scores is None:
                return stretched(own, factor)
            return self._edges_at_masses(factor * np.maximum(scores, 1e-3))

        def in_target_units(factor: float) -> Edges:
            if in_steps:
                return quietly(self.written, edges(factor), centre)
            return restored(edges(factor), model.target)

        factor = (
            largest_stretch(in_target_units, budget, self.rows.weights, in_steps) if len(self.rows) else 1
        )
        if factor == MOST_STRETCH:
            raise InputError(
                f"Within the target's limits, no mean width of {budget:g} can be reached. Give less."
            )
        return edges(factor)

    def edges(self, level: float | None) -> Edges:
        """On the fitted scale. The edge of a side that is not bounded is infinite."""
        if self.model.calibration is None or level is None:
            half = np.maximum(self.outputs[1] / 2 + self.model.margin, 0)
            lower, upper = self._centre - half, self._centre + half
        else:
            goals = quantiles_for(level, self.model.side, self.model.tails)
            scores = [self.model.score_at(self.bands, *goal) for goal in goals]
            if len(self.bands.fixed):
                return self._edges_at_masses(scores[0])
            lower, upper = self._edge(scores[0], "lower"), self._edge(scores[-1], "upper")
            if self.model.side == "both":
                return np.minimum(lower, self._shifted.centre), np.maximum(upper, self._shifted.centre)
        if self.model.side == "upper":
            return np.full_like(lower, -np.inf), upper
        return lower, np.full_like(upper, np.inf) if self.model.side == "lower" else upper

    def nested(self, levels: tuple[float, ...]) -> dict[float, Edges]:
        """The edges of each level, moved out to those of lower levels, which a regression may cross."""
        edges = {level: self.edges(level) for level in levels}
        for low, high in pairwise(sorted(levels)):
            edges[high] = np.minimum(edges[low][0], edges[high][0]), np.maximum(edges[low][1], edges[high][1])
        return edges

    def written(self, edges: Edges, prediction: Array) -> Edges:
        """The edges in the target's own units, as they are given out and as metrics count them."""
        target = self.model.target
        lower, upper = restored(edges, target)
        least, greatest = target.limits
        if target.min is not None or target.max is not None:
            limits = f"{setting('min')} or {setting('max')}"
            cut = (lower == upper) & (edges[0] < edges[1])
            note_rows(f"The whole interval lies beyond {limits}, so it collapsed to that limit", cut.sum())
        if self.model.margin and np.isfinite(target.limits).any():
            # Many targets sit exactly at a limit, so an edge within a solver's tolerance of one is put on it.
            near = 0.0 if target.log else EDGE_TOLERANCE * self.model.unit
            lower = np.where(lower < least + near, least, lower)
            upper = np.where(upper > greatest - near, greatest, upper)
        for mass in self.model.masses:
            lower, upper = (self._snapped(edge, mass.value) for edge in (lower, upper))
        if not self.model.whole:
            return lower, upper
        # Rounding inwards loses no whole number. An interval that holds none gets the nearest.
        nearest = np.round(np.clip(prediction, lower, upper))
        return np.minimum(np.ceil(lower), nearest) + 0.0, np.maximum(np.floor(upper), nearest)

    def prediction(self, level: float | None) -> Array:
        """In the target's own units. An estimate is kept inside the model's own bands and that of `level`."""
        model, outputs = self.model, self.outputs
        if model.anchored:
            return self.rows.around
        centre = self._shifted.centre
        prediction = model.target.restore(centre)
        # Out-of-fold outputs have no estimate, and only their edges are used.
        if model.estimate and len(outputs) > 2:
            prediction = model.estimate.restored(outputs[2] + centre - outputs[0], model.target)
        elif not model.whole:
            return prediction
        narrowest = self.edges(min(filter(None, (*model.levels, level)), default=None))
        return np.clip(prediction, *quietly(self.written, narrowest, prediction))

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """(levels, m) each taken from its own tail, so that it errs outwards."""
        checked = [checked_share("quantile", level) for level in levels]
        if len(set(checked) - {1.0}) < len(checked):
            raise InputError(f"Give different quantiles, each below 1, not {checked}.")
        values = np.empty((len(checked), len(self.rows)))
        for position, level in enumerate(checked):
            side: Literal["upper", "lower"] = "upper" if level >= 0.5 else "lower"
            if level != 0.5:
                self._check_tail(side, f"the quantile {level:g}")
            score = self.model.plugin().quantile(self.bands, max(level, 1 - level), side)
            values[position] = self.model.target.restore(self._edge(score, side))
            for mass in self.model.masses:
                there = mass.chance(self.bands) >= (level if mass.side == "lower" else 1 - level)
                values[position] = np.where(there, mass.value, self._snapped(values[position], mass.value))
            if self.model.whole:
                values[position] = (np.floor if side == "upper" else np.ceil)(values[position]) + 0.0
        ranks = np.argsort(np.argsort(checked))
        return np.sort(values, axis=0)[ranks]

    def exceedance(self, threshold: float) -> Array:
        """(m,) the chances that the target is above a value."""
        if np.isnan(threshold):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        self._check_tail("upper", "the chance of exceeding a value")
        target = self.model.target
        least, greatest = target.limits
        # A count is above 2 from 3 on, so the line is drawn halfway.
        line = float(target.forward(np.array(np.floor(threshold) + 0.5 if self.model.whole else threshold)))
        if threshold < least or line == -np.inf:
            return np.ones(len(self.rows))
        if threshold >= greatest:
            return np.zeros(len(self.rows))
        scores = self._shifted.score(line + self.model.margin, "upper")
        chances = self.model.plugin().exceedance(self.bands, scores)
        # The scores of the rows at a mass say nothing of how far they are from leaving it.
        for mass in self.model.masses:
            there = mass.chance(self.bands)
            if mass.side == "upper":
                chances = np.maximum(chances, there) if threshold < mass.value else np.zeros(len(there))
            elif threshold < mass.value:
                chances = np.ones(len(there))
            else:
                at_mass = (np.floor(threshold) if self.model.whole else threshold) == mass.value
                chances = 1 - there if at_mass else np.minimum(chances, 1 - there)
        return chances

    def reference(self) -> Bands:
        """The bands that the confidence is about. Their score is 1 at the model's own edges.

        So rows are comparable, though calibration treats each stratum or each side differently.
        """
        model, bands = self.model, self._shifted
        if model.calibration is None:
            return bands
        lower, upper = self.edges(model.level)
        below, above = bands.centre - lower, upper - bands.centre
        if len(bands.fixed):  # Such an interval need not hold the fitted centre.
            half = np.maximum((upper - lower) / 2, 1e-9 * model.floor)
            return Bands((lower + upper) / 2, half, half)
        if model.side == "both":
            return Bands(bands.centre, *np.maximum([below, above], 1e-9 * model.floor))
        # A bound of a low level lies on the far side of the centre, so the band is measured back from it.
        reach = np.maximum(np.maximum(above if model.side == "upper" else below, bands.above), model.floor)
        return Bands(upper - reach if model.side == "upper" else lower + reach, reach, reach)

    def confidence(self, edges: Edges) -> Array:
        """(m,) the estimated chances that these edges cover."""
        learned, side = self.model.confidence, self.model.side
        assert learned is not None
        bands = self._shifted if learned.bends is None else self.reference()  # format 1 knew no reference
        lower, upper = bands.score(edges[0], "lower"), bands.score(edges[1], "upper")
        stretch = lower if side == "lower" else upper if side == "upper" else (lower + upper) / 2
        short = "The bound is far from the model's own, so its confidence is too high"
        note_rows(short, int((stretch < -1e-6).sum()) if side != "both" else 0)
        far = int(learned.beyond(bands.centre).sum())
        note_rows("The prediction is far from all that the confidence was learned on, so distrust it", far)
        if learned.source == "training":
            note(
                "The confidence was learned on the training rows, so it may be too high. A fit with a "
                f"{setting('coverage')} or {setting('l2', 'cv')} learns it on held-out rows."
            )
        # Without calibration, a gap does not widen its interval, and nothing says how often that covers.
        unclaimed = self.later
        for column in () if self.model.calibration else self.model.possible:
            unclaimed = unclaimed | unlearned_gaps(self.rows, column, self.model.marked)
        return np.where(unclaimed, np.nan, learned.of(bands.centre, (bands.below + bands.above) / 2, stretch))

    @cached_property
    def _own_edges(self) -> dict[float, Edges]:
        return self.nested(self.model.levels)

    @cached_property
    def _centre(self) -> Array:
        """The fitted one, before any calibration."""
        centre: Array = self.outputs[0]
        return centre + self.model.target.forward(self.rows.around) if self.model.anchored else centre

    @cached_property
    def _shifted(self) -> Bands:
        if self.model.calibrator is None:
            return self.bands
        return replace(self.bands, centre=self.bands.centre + self.model.calibrator.shift(self.bands))

    def _at_masses(self, bands: Bands) -> Bands:
        """The bands with the edges that stay at a point mass."""
        model = self.model
        if not model.holds_edges:
            return bands
        fixed, slack = np.zeros((len(bands), 2), bool), np.zeros(len(bands))
        for mass in model.masses:
            fixed[:, int(mass.side == "upper")] = held = mass.holds(bands, model.target)
            slack[held] = mass.slack
        return replace(bands, fixed=fixed, slack=slack)

    def _edges_at_masses(self, score: Array | float) -> Edges:
        lower, upper = (self._edge(score - self.bands.slack, side) for side in ("lower", "upper"))
        for mass in self.model.masses:
            value = self.model.target.forward(np.array(mass.value))
            if mass.side == "lower":
                lower, upper = np.where(self.bands.fixed[:, 0], value, lower), np.maximum(upper, value)
            else:
                lower, upper = np.minimum(lower, value), np.where(self.bands.fixed[:, 1], value, upper)
        return lower, upper

    def _snapped(self, values: Array, value: float) -> Array:
        return np.where(np.abs(values - value) <= EDGE_TOLERANCE * self.model.unit, value, values)

    def _check_tail(self, side: str, what: str) -> None:
        calibration, own = self.model.calibration, self.model.side
        if calibration and calibration.one_end and side != own:
            raise InputError(
                f"This model cannot give {what}, because it has seen only the {own} ends of its interval "
                "targets. For the whole distribution of a censored target, fit the method tobit."
            )

    def _edge(self, score: Array | float, side: Literal["upper", "lower"]) -> Array:
        margin = self.model.margin
        return self._shifted.edge(score, side) + (margin if side == "upper" else -margin)


def restored(edges: Edges, target: TargetScale) -> Edges:
    """The edges in the target's own units, before any rounding."""
    return target.restore(edges[0]), target.restore(edges[1])


def stretched(edges: Edges, factor: float) -> Edges:
    """The edges with their distances multiplied alike. If all of those are 0, they become equal."""
    centre, half = (edges[0] + edges[1]) / 2, (edges[1] - edges[0]) / 2
    half = factor * (half if half.any() else np.ones_like(half))
    return centre - half, centre + half


def largest_stretch(
    edges: Callable[[float], Edges], budget: float, weights: Array, in_steps: bool = False
) -> float:
    """The largest factor at which the mean width is within the budget; `MOST_STRETCH` if none reaches it.

    A mean width that rises `in_steps` cannot meet the budget exactly, so its search stops sooner.
    """

    def mean_width(factor: float) -> float:
        lower, upper = edges(factor)
        return float(np.average(upper - lower, weights=weights))

    proportional = budget / (mean_width(1.0) or 1.0)
    if math.isclose(mean_width(proportional), budget, rel_tol=1e-13):
        return proportional
    low, high = 0.0, 1.0
    while mean_width(high) < budget:
        if high == MOST_STRETCH:
            return high
        low, high = high, 2 * high
    for _ in range(30 if in_steps else 60):
        middle = (low + high) / 2
        low, high = (middle, high) if mean_width(middle) <= budget else (low, middle)
    return low
