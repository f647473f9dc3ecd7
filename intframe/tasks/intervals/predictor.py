"""A fitted model of prediction intervals, and what it says of some rows: edges, quantiles and chances."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np

from intframe.contract import (
    EDGE_TOLERANCE,
    Array,
    Bands,
    Calibrator,
    Dataset,
    InputError,
    Mask,
    Predictions,
    Side,
    by_stratum,
    setting,
)
from intframe.contract.errors import first_few
from intframe.contract.notes import note, note_rows, quietly
from intframe.fit.calibration import EDGES, checked_coverage, checked_share, quantiles_for
from intframe.fit.constraints.reports import allowed_move
from intframe.fit.gaps import PossibleValues, unlearned_gaps, widths_for_any_value
from intframe.fit.model import Predictor, Query, percent
from intframe.settings import as_levels
from intframe.tasks.intervals.confidence import Confidence, Source
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass
from intframe.tasks.intervals.targets import Estimate, check_anchors

FLOOR = 0.1
"""Before calibration, no width is taken as less than this share of the mean training width."""

MOST_STRETCH = 2.0**60
_OUTWARDS = np.array([[-1], [1]])
_REPORTED = ("coverage", "rows", "mean_width", "factors", "guarantee")

Edges = Array
"""(2, m) the lower and the upper edges."""


@dataclass(frozen=True)
class Calibration:
    """How a model was calibrated.

    Attributes
    ----------
    coverage : float
        The level, or the highest of several.
    factor : float
        What the floored half-widths are multiplied by at that level. With `factors` it is the largest. Where
        it differs between rows or sides in another way, it is the median.
    factors : dict
        The factor for each value of ``calibrate_by``.
    rows : int
        The number of calibration rows.
    exact : bool
        Whether the guarantee holds in finite samples, and not just approximately.
    mean_width : float or None
        That of the calibration rows, in the target's units. None if it is infinite.
    guarantee : str
        What the calibration promises, in words.
    uniform : bool
        Whether the factors are all that calibration does to the intervals of that level.
    one_end : bool
        Whether one bound was calibrated on its own end of interval targets, which says nothing of the other.
    """

    coverage: float
    factor: float
    factors: dict[str, float]
    rows: int
    exact: bool
    mean_width: float | None
    guarantee: str
    uniform: bool = True
    one_end: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class BandPredictor(Predictor):
    """A centre and a width, and their calibration.

    Attributes
    ----------
    coverage : float, tuple of float or None
        What the intervals aim at. A tuple gives nested bands.
    floor : float
        The least half-width that calibration and confidence work with.
    margin : float
        Added outside each edge, on the fitted scale, so that rows on an edge are inside despite rounding.
    step : float
        See `Bands.step`.
    anchored : bool
        Whether the intervals surround the user's own predictions, and not their own middle.
    follows_drift : bool
        Whether the calibrator learns from further outcomes.
    latest : dict
        The time of the last outcome of each value of ``calibrate_by``, if the rows have times.
    batches : tuple of str
        Digests of the last batches given to `update`, by which it recognises a retry. None is of one row.
    sample : Sample or None
        Absent where the first paper's bounds do not apply.
    estimate : Estimate or None
        If there is one, it is a third output, and `prediction` is its nearest point in the intervals.
    masses : tuple of Mass
        Those at the ends of the target's range.
    possible : tuple of PossibleValues
        The values that a row's interval allows for in each column where it has a gap.
    clock : int or None
        The feature that is a date by which the training rows were sorted.
    digest : str
        That of the training table, by which `calibrate` recognises it.
    joint : bool
        Whether it was calibrated together with the models of other targets.
    """

    coverage: float | tuple[float, ...] | None
    floor: float
    side: Side = "both"
    tails: Literal["free", "equal"] = "free"
    integer: bool = False
    margin: float = 0.0
    step: float = 0.0
    anchored: bool = False
    follows_drift: bool = False
    latest: dict[str, float] = field(default_factory=dict)
    batches: tuple[str, ...] = ()
    calibration: Calibration | None = None
    confidence: Confidence | None = None
    sample: Sample | None = None
    estimate: Estimate | None = None
    masses: tuple[Mass, ...] = ()
    possible: tuple[PossibleValues, ...] = ()
    clock: int | None = None
    digest: str = ""
    joint: bool = False

    @property
    def levels(self) -> tuple[float, ...]:
        """The coverages, in the order given."""
        return as_levels(self.coverage)

    @property
    def level(self) -> float | None:
        """The highest coverage, which reports mean unless they name another."""
        return max(self.levels, default=None)

    @property
    def whole(self) -> bool:
        """Whether the edges are whole numbers."""
        return self.integer or self.target.counts

    @property
    def holds_edges(self) -> bool:
        """Whether an edge stays at a point mass. That takes two edges that calibration is free to move."""
        free = not (self.anchored or self.constraints or self.follows_drift)
        return bool(self.masses) and free and self.side == "both" and self.tails == "free"

    @property
    def ends(self) -> Array:
        """(2,) the least and the greatest target, as the limits and any point masses give them."""
        values = {mass.side: mass.value for mass in self.masses}
        return np.array([values.get(*pair) for pair in zip(EDGES, self.target.limits, strict=True)])

    def plugin(self) -> Calibrator:
        """The fitted calibrator of a calibrated model."""
        assert self.calibrator is not None
        return self.calibrator

    def goals(self, *levels: float) -> tuple[tuple[float, Side], ...]:
        """The levels and sides of the calibrator's quantiles that make intervals of these coverages."""
        return quantiles_for(levels, self.side, self.tails)

    def allowed(self, score: Array | float) -> Array | float:
        """The nearest score, no lower, at which the edges keep the constraints."""
        return 1 + allowed_move(self.constraints, (score - 1) * self.step) / self.step if self.step else score

    def outputs(self, rows: Dataset) -> Array:
        outputs = super().outputs(rows)
        if len(rows.gaps) and self.calibration:
            outputs[1] = widths_for_any_value(rows, outputs, self.possible, self.marked, super().outputs)
        return outputs

    def intervals(self, rows: Dataset, outputs: Array | None = None) -> "Intervals":
        """All that the model can say of these rows. Pass the `outputs` if they are known."""
        return Intervals(self, rows, self.outputs(rows) if outputs is None else outputs)

    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        self._review(intervals := self.intervals(rows, outputs), self.levels, ())
        return intervals.at_level(self.level)

    def by_level(self, rows: Dataset, outputs: Array | None = None) -> dict[float, Predictions]:
        """The predictions at each level, if a list of them was given."""
        if not isinstance(self.coverage, tuple):
            return {}
        intervals = self.intervals(rows, outputs)
        return {level: quietly(intervals.at_level, level) for level in self.levels}

    def allowing_for(self, rows: Dataset) -> Self:
        """The predictor without what it took from the training targets, if these labelled rows refute it."""
        target, ends = self.target, np.r_[rows.lower, rows.upper]
        nonnegative = target.nonnegative and not (rows.lower < 0).any()
        counts = target.counts and bool((ends == np.round(ends)).all())
        masses = tuple(mass for mass in self.masses if not mass.exceeded_by(rows))
        return replace(self, target=replace(target, nonnegative=nonnegative, counts=counts), masses=masses)

    def columns(self, rows: Dataset, query: Query, outputs: Array | None = None) -> dict[str, Any]:
        coverage, quantiles = self._checked(query), [checked_share("quantile", q) for q in query.quantiles]
        if len(set(quantiles) - {1.0}) < len(quantiles):
            raise InputError(f"Give different quantiles, each below 1, not {quantiles}.")
        self._review(intervals := self.intervals(rows, outputs), as_levels(coverage), quantiles)
        if query.budget is not None:
            by_suffix = {"": intervals.edges_for_budget(query.budget)}
        elif isinstance(coverage, tuple):
            by_suffix = {f"_{percent(level)}": edges for level, edges in intervals.nested(coverage).items()}
        else:
            by_suffix = {"": intervals.edges(coverage)}

        prediction = intervals.prediction(min(as_levels(coverage), default=None))
        columns = {"prediction": prediction}
        for suffix, edges in by_suffix.items():
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = intervals.written(edges, prediction)
            if query.confidence:
                columns[f"confidence{suffix}"] = intervals.confidence(edges)
        if query.budget is not None and self.estimate:
            columns["prediction"] = np.clip(prediction, columns["lower"], columns["upper"])
        if query.budget is not None and self.calibration:
            note("Rescaled to a budget, the intervals no longer have their calibrated coverage.")
        for level, values in zip(quantiles, intervals.quantiles(quantiles), strict=True):
            columns[f"q_{percent(level)}"] = values
        if query.exceeds is not None:
            columns["exceeds"] = intervals.exceedance(query.exceeds)
        return columns

    def functions(self) -> dict[str, Array]:
        centre, width = self.result.coefficients
        if self.step:
            width = np.r_[width[0] + 2 * self.step * (self.allowed(self._shown_factor) - 1), width[1:]]
        else:
            width = width * self._shown_factor
        return {"lower": centre - width / 2, "upper": centre + width / 2, "centre": centre, "width": width}

    def summary(self) -> dict[str, Any]:
        calibration = self.calibration and {name: getattr(self.calibration, name) for name in _REPORTED}
        goal = {"coverage": self.level, "levels": list(self.levels), "side": self.side}
        return goal | {"calibration": calibration}

    def description(self, epsilon: float, delta: float) -> dict[str, Any]:
        floored = self.calibration and not self.step
        return {
            "least_width": 2 * (self.floor * self._shown_factor + self.margin) if floored else 0.0,
            "step": self.step,
            "guarantees": self.sample and self.sample.bounds(len(self.terms), epsilon, delta),
        }

    def remarks(self) -> list[str]:
        target, calibration = self.target, self.calibration
        shifted, uneven = calibration and self.step, calibration and not calibration.uniform
        held = " or ".join(f"{mass.value:g}" for mass in self.masses)
        remarks = {
            "The coefficients give distances from your own prediction.": self.anchored,
            f"Only the {self.side} edge is fitted and used.": self.side != "both",
            "Calibration moves the edges by a constant, so that the constraints still hold.": shifted,
            f"The coefficients and the objective are on the scale of {target.name}.": target.power != 1,
            "Predictions are cut at 0, since no training target was negative.": target.nonnegative,
            "The prediction estimates the target's mean, and need not be the centre.": self.estimate,
            "The coefficients are those before calibration, which then moves the edges.": uneven,
            f"Many targets are {held}, so an edge that reaches that value stays there.": self.holds_edges,
            "Edges are rounded inwards to whole numbers.": self.whole,
        }
        return [text for text, applies in remarks.items() if applies]

    def at_training_time(self) -> Predictor:
        # A tracker has moved on to the latest rows, so it would miss the earlier ones by all their drift.
        return replace(self, calibration=None, calibrator=None) if self.follows_drift else self

    def check(self) -> None:
        half_calibrated = (self.calibration is None) != (self.calibrator is None)
        if len(self.result.outputs) != 2 or self.confidence is None or not self.floor > 0 or half_calibrated:
            raise ValueError("the intervals are incomplete")
        self.confidence.of(*np.ones((3, 1)))

    @property
    def _coefficients(self) -> Array:
        own = self.result.coefficients
        return own if self.estimate is None else np.vstack([own, self.estimate.coefficients])

    @property
    def _shown_factor(self) -> float:
        """The factor that is part of the shown widths. One that differs between rows is listed apart."""
        calibration = self.calibration
        return calibration.factor if calibration and calibration.uniform and not calibration.factors else 1.0

    def _checked(self, query: Query) -> float | tuple[float, ...] | None:
        """The coverage to predict for, if the model can answer the query."""
        of_a_band = ("budget", "coverage", "quantiles", "exceeds")
        query.allow("confidence", *of_a_band, because="it has no likelihood")
        if self.calibration is None:
            own = ["coverage"] if query.coverage == self.coverage else []
            reason = "it is not calibrated. Fit it with a coverage, or calibrate it on labelled rows"
            query.allow("budget", "confidence", *own, because=reason)
        if self.joint:
            query.allow("coverage", "confidence", because="it was calibrated for several targets together")
        if self.follows_drift:
            query.allow(*of_a_band, because="that is learned once, and would not follow drift")
        if self.side != "both" or self.step:
            constrained = "rescaling could break the model's constraints. Fit it again with that budget"
            reason = "one bound has no width" if self.side != "both" else constrained
            query.allow("confidence", "coverage", "quantiles", "exceeds", because=reason)
        if query.budget is None:
            given = query.coverage
            return self.coverage if given is None else checked_coverage(given, self.calibration is not None)
        if query.coverage is not None:
            raise InputError("Give a budget or a coverage, not both: each decides the other.")
        if not 0 <= query.budget < np.inf:
            raise InputError(f"The budget is a mean width, so it cannot be {query.budget:g}. Give 0 or more.")
        return self.level

    def _review(self, intervals: "Intervals", levels: Sequence[float], quantiles: Sequence[float]) -> None:
        """Warn of the rows whose intervals deserve less trust at these levels."""
        rows = intervals.rows
        if self.anchored:
            check_anchors(rows, self.target)
        if self.side == "both" and not self.calibration:
            collapsed = int((intervals.outputs[1] <= EDGE_TOLERANCE * self.floor).sum())
            note_rows("The fitted width is 0 or less, so the interval collapsed to a point", collapsed)
        late = "The date is after the last that calibration saw, so no coverage or confidence is claimed"
        note_rows(late, intervals.later.sum())
        if self.calibrator and len(rows.strata):
            strata, goals = dict(by_stratum(rows.strata)), [*self.goals(*levels), *map(_tail, quantiles)]
            values = sorted({v for goal in goals for v in self.calibrator.uncalibrated(strata, *goal)})
            note_rows(
                f"The value {first_few([*map(repr, values)])} of {setting('calibrate_by')} was not "
                "calibrated, since it is new or too rare. It borrows from the others, with no guarantee",
                sum(len(rows.strata[strata[value]]) for value in values),
            )


@dataclass(frozen=True, eq=False)
class Intervals:
    """A model's intervals for these rows, whose (outputs, m) linear values are `outputs`."""

    model: BandPredictor
    rows: Dataset
    outputs: Array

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
        factor = self.stretch_for(budget) if len(self.rows) else 1
        if factor == MOST_STRETCH:
            raise InputError(f"No mean width of {budget:g} fits within the target's limits. Give less.")
        return stretched(self.edges(self.model.level), factor, self.bands.slack)

    def stretch_for(self, budget: float) -> float:
        """The largest factor for the model's own widths that keeps their mean within the budget."""
        target, own = self.model.target, self.edges(self.model.level)

        def edges(factor: float) -> Edges:
            wider = stretched(own, factor, self.bands.slack)
            return quietly(self.written, wider, self._point) if target.counts else target.restore(wider)

        return largest_stretch(edges, budget, self.rows.weights)

    def edges(self, level: float | None) -> Edges:
        """On the fitted scale. The edge of a side that is not bounded is infinite."""
        model, calibrator = self.model, self.model.calibrator
        if calibrator is None or level is None:
            edges: Edges = self._centre + _OUTWARDS * np.maximum(self.outputs[1] / 2 + model.margin, 0)
        else:
            scores = [model.allowed(calibrator.quantile(self.bands, *goal)) for goal in model.goals(level)]
            if model.holds_edges:
                edges = np.array([*map(self._edge, scores[0] - self.bands.slack.T, EDGES)])
                return np.asarray(np.clip(edges, *model.target.forward(model.ends)))
            edges = np.array([self._edge(scores[0], "lower"), self._edge(scores[-1], "upper")])
            if model.side == "both":
                return _hull(edges, self._shifted.centre, self._shifted.centre)
        if model.side != "both":
            edges[int(model.side == "lower")] = np.inf if model.side == "lower" else -np.inf
        return edges

    def nested(self, levels: tuple[float, ...]) -> dict[float, Edges]:
        """The edges of each level, moved out to those of lower levels, which a regression may cross."""
        edges = {level: self.edges(level) for level in levels}
        for low, high in pairwise(sorted(levels)):
            edges[high] = _hull(edges[high], *edges[low])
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

    def prediction(self, level: float | None) -> Array:
        """In the target's own units. An estimate is kept inside the model's own bands and that of `level`."""
        model = self.model
        if model.anchored or not (model.estimate or model.whole):
            return self._point
        narrowest = self.edges(min(filter(None, (*model.levels, level)), default=None))
        return np.asarray(np.clip(self._point, *quietly(self.written, narrowest, self._point)))

    def quantiles(self, levels: Sequence[float]) -> Array:
        """(levels, m) each taken from its own tail, so that it errs outwards."""
        model, values = self.model, np.empty((len(levels), len(self.rows)))
        for own, level in zip(values, levels, strict=True):
            share, side = _tail(level)
            if level != 0.5:
                self._check_tail(side, f"the quantile {level:g}")
            edge = self._edge(model.plugin().quantile(self.bands, share, side), side)
            own[:] = self._snapped(model.target.restore(edge))
            for mass in model.masses:
                own[mass.chance(self.bands) >= (level if mass.side == "lower" else 1 - level)] = mass.value
            if model.whole:
                own[:] = (np.floor if side == "upper" else np.ceil)(own) + 0.0
        return np.sort(values, axis=0)[np.argsort(np.argsort(levels))]

    def exceedance(self, threshold: float) -> Array:
        """(m,) the chances that the target is above a value."""
        if np.isnan(threshold):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        self._check_tail("upper", "the chance of exceeding a value")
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

    def confidence(self, edges: Edges) -> Array:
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
        unclaimed = self.later
        for column in () if self.model.calibration else self.model.possible:
            unclaimed = unclaimed | unlearned_gaps(self.rows, column, self.model.marked)
        return np.where(unclaimed, np.nan, learned.of(bands.centre, bands.half, stretch))

    @cached_property
    def _own_edges(self) -> dict[float, Edges]:
        return self.nested(self.model.levels)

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


def _tail(quantile: float) -> tuple[float, Literal["upper", "lower"]]:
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
