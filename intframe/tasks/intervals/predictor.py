"""The intervals of given rows, with their quantiles, their chances and their confidence.

Edges take three steps. `Intervals.bands` are the fitted ones, `Intervals.edges` moves them by the
calibrator's quantiles, and `Intervals.written` puts them in the target's own units.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Bands, Dataset, Mask, Predictions, by_stratum
from intframe.contract.errors import InputError, first_few, note, note_rows, quietly, setting
from intframe.fit import calibration, gaps
from intframe.fit.model import Query, percent
from intframe.settings import as_levels
from intframe.tasks.intervals.band import FittedBand
from intframe.tasks.intervals.confidence import Source
from intframe.tasks.intervals.masses import Edge
from intframe.tasks.intervals.targets import check_anchors

MOST_STRETCH = 2.0**60
_OUTWARDS = np.array([[-1], [1]])

Edges = Array
"""(2, m) the lower and the upper edges."""


class BandPredictor(FittedBand):
    """The predictor of the task, which answers through `Intervals`."""

    def intervals(self, rows: Dataset, outputs: Array | None = None) -> "Intervals":
        """All that the model can say of these rows. Pass the `outputs` if they are known."""
        return Intervals(self, rows, self.outputs(rows) if outputs is None else outputs)

    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        intervals = self.intervals(rows, outputs)
        intervals.review(self.levels)
        return intervals.at_level(self.level)

    def columns(self, rows: Dataset, query: Query, outputs: Array | None = None) -> dict[str, Any]:
        query = self.checked(query)
        return self.intervals(rows, outputs).columns(query)

    def by_level(self, rows: Dataset, outputs: Array | None = None) -> dict[float, Predictions]:
        """The predictions at each level, if a list of them was given."""
        if not isinstance(self.coverage, tuple):
            return {}
        intervals = self.intervals(rows, outputs)
        return {level: quietly(intervals.at_level, level) for level in self.levels}


@dataclass(frozen=True, eq=False)
class Intervals:
    """A model's intervals for these rows, whose (outputs, m) linear values are `outputs`."""

    model: FittedBand
    rows: Dataset
    outputs: Array

    def columns(self, query: Query) -> dict[str, Any]:
        """The columns that answer a query which the model has checked."""
        coverage, levels = query.coverage, as_levels(query.coverage)
        self.review(levels, query.quantiles)
        if query.budget is not None:
            by_suffix = {"": self._edges_for_budget(query.budget)}
        elif isinstance(coverage, tuple):
            by_suffix = {f"_{percent(level)}": edges for level, edges in self._nested(coverage).items()}
        else:
            by_suffix = {"": self.edges(coverage)}

        prediction = self._prediction(min(levels, default=None))
        columns = {"prediction": prediction}
        for suffix, edges in by_suffix.items():
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = self.written(edges, prediction)
            if query.confidence:
                columns[f"confidence{suffix}"] = self._confidence(edges)
        if query.budget is not None and self.model.estimate:
            columns["prediction"] = np.clip(prediction, columns["lower"], columns["upper"])
        # Each quantile is taken from its own tail, so neighbours may cross, and are sorted.
        ordered = np.sort([self._quantile(level) for level in query.quantiles], axis=0)
        for level in query.quantiles:
            columns[f"q_{percent(level)}"] = ordered[sorted(query.quantiles).index(level)]
        if query.exceeds is not None:
            columns["exceeds"] = self._exceedance(query.exceeds)
        return columns

    def at_level(self, level: float | None) -> Predictions:
        """The predictions for one coverage; None is that of a model with a budget."""
        prediction = self._prediction(level)
        edges = self._own_edges[level] if level in self.model.levels else self.edges(level)
        lower, upper = self.written(edges, prediction)
        return Predictions(prediction, lower, upper, coverage=level, side=self.model.side)

    def review(self, levels: Sequence[float], quantiles: Sequence[float] = ()) -> None:
        """Warn of the rows whose intervals deserve less trust at these levels."""
        model, rows = self.model, self.rows
        check_anchors(rows, model.target)
        if model.side == "both" and not model.calibration:
            collapsed = int((self.outputs[1] <= EDGE_TOLERANCE * model.floor).sum())
            note_rows("The fitted width is 0 or less, so the interval collapsed to a point", collapsed)
        late = "The date is after the last that calibration saw, so no coverage or confidence is claimed"
        note_rows(late, self._later.sum())
        if model.calibrator and len(rows.strata):
            strata, goals = dict(by_stratum(rows.strata)), [*model.goals(*levels), *map(_tail, quantiles)]
            values = sorted({v for goal in goals for v in model.calibrator.uncalibrated(strata, *goal)})
            note_rows(
                f"The value {first_few([*map(repr, values)])} of {setting('calibrate_by')} was not "
                "calibrated, since it is new or too rare. It borrows from the others, with no guarantee",
                sum(len(rows.strata[strata[value]]) for value in values),
            )

    @cached_property
    def bands(self) -> Bands:
        """The intervals as a calibrator sees them: no half-width is below the floor."""
        model, strata = self.model, self.rows.strata
        # With a step, a floor would only bend the edges that the constraints are about.
        half, floor = self.outputs[1] / 2, -np.inf if model.step else model.floor
        if model.anchored and not model.follows_drift:  # a tracker moves the band away from any anchor
            # The fitted centre is an offset from the anchor, which makes one side longer than the other.
            below, above = np.maximum(np.maximum(half, 0) + _OUTWARDS * self.outputs[0], floor)
            return Bands(model.target.forward(self.rows.around), below, above, strata, model.step)
        half = np.maximum(half, floor)
        bands = Bands(self._centre, half, half, strata, model.step)
        if not model.holds_edges:
            return bands
        return replace(bands, slack=np.sum([mass.slacks(bands, model.target) for mass in model.masses], 0))

    def edges(self, level: float | None) -> Edges:
        """On the fitted scale. The edge of a side that is not bounded is infinite."""
        model, calibrator = self.model, self.model.calibrator
        if calibrator is None or level is None:
            edges: Edges = self._centre + _OUTWARDS * np.maximum(self.outputs[1] / 2 + model.margin, 0)
        else:
            scores = [model.allowed(calibrator.quantile(self.bands, *goal)) for goal in model.goals(level)]
            if model.holds_edges:
                edges = np.array([*map(self._edge, scores[0] - self.bands.slack.T, calibration.EDGES)])
                return np.asarray(np.clip(edges, *model.target.forward(model.ends)))
            edges = np.array([self._edge(scores[0], "lower"), self._edge(scores[-1], "upper")])
            if model.side == "both":
                return _hull(edges, self._shifted.centre, self._shifted.centre)
        if model.side != "both":
            edges[int(model.side == "lower")] = np.inf if model.side == "lower" else -np.inf
        return edges

    def written(self, edges: Edges, prediction: Array) -> Edges:
        """The edges in the target's own units, as they are given out and as metrics count them."""
        model, target = self.model, self.model.target
        written, limits = target.restore(edges), np.array(target.limits)[:, None]
        if target.min is not None or target.max is not None:
            cut = (written[0] == written[1]) & (edges[0] < edges[1])
            limit = f"{setting('min')} or {setting('max')}"
            note_rows(f"The whole interval lies beyond {limit}, so it collapsed to that limit", cut.sum())
        if model.margin and not target.log and np.isfinite(limits).any():
            # Many targets sit exactly at a limit, so an edge within a solver's tolerance of one is put on it.
            written = np.where(np.isclose(written, limits, 0, EDGE_TOLERANCE * model.unit), limits, written)
        lower, upper = written = self._snapped(written)
        if not model.whole:
            return written
        # Rounding inwards loses no whole number. An interval that holds none gets the nearest.
        nearest = np.asarray(np.round(np.clip(prediction, lower, upper)), float)
        return _hull(np.array([np.ceil(lower), np.floor(upper)]), nearest, nearest) + 0.0

    def stretch_for(self, budget: float) -> float:
        """The largest factor for the model's own widths that keeps their mean within the budget."""
        target, own = self.model.target, self.edges(self.model.level)

        def edges(factor: float) -> Edges:
            wider = stretched(own, factor, self.bands.slack)
            return quietly(self.written, wider, self._point) if target.counts else target.restore(wider)

        return largest_stretch(edges, budget, self.rows.weights)

    def reference(self, source: Source) -> Bands:
        """The bands that a confidence from this source is about. Their score is 1 at the model's own edges.

        So rows are comparable, though calibration treats each stratum or each side differently.
        """
        model, bands = self.model, self._shifted
        if source != "calibration":
            return bands
        lower, upper = self.edges(model.level)
        below, above = bands.centre - lower, upper - bands.centre
        if model.holds_edges:  # Such an interval need not hold the fitted centre.
            half = np.maximum((upper - lower) / 2, 1e-9 * model.floor)
            return Bands((lower + upper) / 2, half, half)
        if model.side == "both":
            return Bands(bands.centre, *np.maximum([below, above], 1e-9 * model.floor))
        # A bound of a low level lies on the far side of the centre, so the band is measured back from it.
        reach = np.maximum(np.maximum(above if model.side == "upper" else below, bands.above), model.floor)
        return Bands(upper - reach if model.side == "upper" else lower + reach, reach, reach)

    def _edges_for_budget(self, budget: float) -> Edges:
        """On the fitted scale, stretched alike until the mean width in the target's units is the budget."""
        factor = self.stretch_for(budget) if len(self.rows) else 1
        if factor == MOST_STRETCH:
            raise InputError(f"No mean width of {budget:g} fits within the target's limits. Give less.")
        if self.model.calibration:
            note("Rescaled to a budget, the intervals no longer have their calibrated coverage.")
        return stretched(self.edges(self.model.level), factor, self.bands.slack)

    def _nested(self, levels: tuple[float, ...]) -> dict[float, Edges]:
        """The edges of each level, moved out to those of lower levels, which a regression may cross."""
        edges = {level: self.edges(level) for level in levels}
        for low, high in pairwise(sorted(levels)):
            edges[high] = _hull(edges[high], *edges[low])
        return edges

    def _prediction(self, level: float | None) -> Array:
        """In the target's own units. An estimate is kept inside the model's own bands and that of `level`."""
        model = self.model
        if model.anchored or not (model.estimate or model.whole):
            return self._point
        narrowest = self.edges(min(filter(None, (*model.levels, level)), default=None))
        return np.asarray(np.clip(self._point, *quietly(self.written, narrowest, self._point)))

    def _quantile(self, level: float) -> Array:
        """(m,) in the target's own units. It errs outwards."""
        model, (share, side) = self.model, _tail(level)
        edge = self._edge(model.plugin().quantile(self.bands, share, side), side)
        values = self._snapped(model.target.restore(edge))
        for mass in model.masses:
            values[mass.chance(self.bands) >= (level if mass.side == "lower" else 1 - level)] = mass.value
        return (np.floor if side == "upper" else np.ceil)(values) + 0.0 if model.whole else values

    def _exceedance(self, threshold: float) -> Array:
        """(m,) the chances that the target is above a value."""
        model, (least, greatest) = self.model, self.model.ends
        # A count is above 2 from 3 on, so the line is drawn halfway.
        value = np.floor(threshold) if model.whole else threshold
        line = float(model.target.forward(np.array(value + 0.5 * model.whole)))
        if not least <= threshold < greatest or line == -np.inf:
            return np.full(len(self.rows), float(threshold < greatest))
        chances = model.plugin().exceedance(self.bands, self._shifted.score(line + model.margin, "upper"))
        # The scores of the rows at a mass say nothing of how far they are from leaving it.
        for mass in model.masses:
            there = mass.chance(self.bands)
            if mass.side == "upper":
                chances = np.maximum(chances, there)
            else:
                chances = 1 - there if value == mass.value else np.minimum(chances, 1 - there)
        return chances

    def _confidence(self, edges: Edges) -> Array:
        """(m,) the estimated chances that these edges cover."""
        learned, side = self.model.confidence, self.model.side
        assert learned is not None
        bands = self.reference(learned.source)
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
        unclaimed = self._later
        for column in () if self.model.calibration else self.model.possible:
            unclaimed = unclaimed | gaps.unlearned_gaps(self.rows, column, self.model.marked)
        return np.where(unclaimed, np.nan, learned.of(bands.centre, bands.half, stretch))

    @property
    def _later(self) -> Mask:
        """(m,) whether each row's date is after the last of a table that turned out to be sorted by it."""
        if self.model.clock is None or not self.model.latest:
            return np.zeros(len(self.rows), bool)
        return np.asarray(self.rows.features[:, self.model.clock] > max(self.model.latest.values()))

    @cached_property
    def _own_edges(self) -> dict[float, Edges]:
        return self._nested(self.model.levels)

    @cached_property
    def _point(self) -> Array:
        """The user's own prediction, the estimate of the mean, or the centre, in the target's units."""
        model, outputs, centre = self.model, self.outputs, self._shifted.centre
        # Out-of-fold outputs have no estimate, and only their edges are used.
        if model.estimate and len(outputs) > 2:
            return model.estimate.factor * model.target.restore(outputs[2] + centre - outputs[0])
        return self.rows.around if model.anchored else model.target.restore(centre)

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

    def _snapped(self, values: Array) -> Array:
        """Values in the target's units, with those that are within rounding of a point mass put on it."""
        for value in (mass.value for mass in self.model.masses):
            values = np.where(abs(values - value) <= EDGE_TOLERANCE * self.model.unit, value, values)
        return values

    def _edge(self, score: Array | float, side: Edge) -> Array:
        margin = self.model.margin
        return self._shifted.edge(score, side) + (margin if side == "upper" else -margin)


def _tail(quantile: float) -> tuple[float, Edge]:
    """The level and the side of the bound that gives a quantile."""
    return (quantile, "upper") if quantile >= 0.5 else (1 - quantile, "lower")


def _hull(edges: Edges, lower: Array, upper: Array) -> Edges:
    """The edges, moved out as far as these."""
    return np.array([np.minimum(edges[0], lower), np.maximum(edges[1], upper)])


def stretched(edges: Edges, factor: float, slack: Array | None = None) -> Edges:
    """The edges with their distances multiplied alike. If all of those are 0, they become equal.

    They move away from their middle, unless `Bands.slack` says that one stays where it is.
    """
    centre, half = (edges[0] + edges[1]) / 2, (edges[1] - edges[0]) / 2
    moves = _OUTWARDS * factor * (half if half.any() else np.ones_like(half))
    if slack is not None and len(slack):
        centre = np.select(np.isinf(slack).T, edges - moves, centre)
    return np.asarray(centre + moves)


def largest_stretch(edges: Callable[[float], Edges], budget: float, weights: Array) -> float:
    """The largest factor at which the mean width is within the budget; `MOST_STRETCH` if none reaches it."""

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
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if mean_width(middle) <= budget else (low, middle)
    return low
