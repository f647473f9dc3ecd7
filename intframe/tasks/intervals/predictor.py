"""A fitted model of prediction intervals."""

import math
from collections.abc import Callable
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
from intframe.contract.notes import note, note_rows, quietly
from intframe.fit.calibration import checked_coverage, checked_share, quantiles_for
from intframe.fit.constraints.reports import allowed_move
from intframe.fit.gaps import PossibleValues, unlearned_gaps, widths_for_any_value
from intframe.fit.model import Predictor, Query, percent
from intframe.fit.target import TargetScale
from intframe.settings import as_levels
from intframe.tasks.intervals.confidence import Confidence
from intframe.tasks.intervals.estimate import Estimate
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass
from intframe.tasks.intervals.targets import check_anchors

FLOOR = 0.1
"""Before calibration, no width is taken as less than this share of the mean training width."""


@dataclass(frozen=True)
class Calibration:
    """How a model was calibrated.

    Attributes
    ----------
    coverage : float
        The level, or the highest of several.
    factor : float
        What the floored half-widths are multiplied by at that level. With `factors` it is the largest. Where
        it differs between rows or sides in another way, it is the mean.
    factors : dict
        The factor for each value of ``calibrate_by``.
    rows : int
        The number of calibration rows.
    groups : int
        The fewest groups behind any factor. A row without a group is one.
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
    groups: int
    exact: bool
    mean_width: float | None
    guarantee: str
    uniform: bool = True
    one_end: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedBand(Predictor):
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
    delay : int
        See `HeldOut.delay`.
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
    delay: int = 1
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

    def plugin(self) -> Calibrator:
        """The fitted calibrator of a calibrated model."""
        assert self.calibrator is not None
        return self.calibrator

    def score_at(self, bands: Bands, level: float, side: Side) -> Array | float:
        """The score that each row stays within with probability `level`."""
        return self._allowed(self.plugin().quantile(bands, level, side))

    def _allowed(self, score: Array | float) -> Array | float:
        """The nearest score, no lower, at which the edges keep the constraints."""
        return 1 + allowed_move(self.constraints, (score - 1) * self.step) / self.step if self.step else score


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


_REPORTED = ("coverage", "rows", "mean_width", "factors", "guarantee")


@dataclass(frozen=True, eq=False, kw_only=True)
class BandPredictor(CalibratedBand):
    """The predictions and reports of a calibrated band."""

    def outputs(self, rows: Dataset) -> Array:
        outputs = super().outputs(rows)
        if len(rows.gaps) and self.calibration:
            outputs[1] = widths_for_any_value(rows, outputs, self.possible, self.marked, super().outputs)
        return outputs

    def intervals(self, rows: Dataset, outputs: Array | None = None) -> Intervals:
        """All that the model can say of these rows. Pass the `outputs` if they are known."""
        return Intervals(self, rows, self.outputs(rows) if outputs is None else outputs)

    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        return self._reviewed(rows, outputs).at_level(self.level)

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
        coverage, intervals = self._checked(query), self._reviewed(rows, outputs)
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
        for level, values in zip(query.quantiles, intervals.quantiles(query.quantiles), strict=True):
            columns[f"q_{percent(level)}"] = values
        if query.exceeds is not None:
            columns["exceeds"] = intervals.exceedance(query.exceeds)
        return columns

    def functions(self) -> dict[str, Array]:
        centre, width = self.result.coefficients
        if self.step:
            width = np.r_[width[0] + 2 * self.step * (self._allowed(self._shown_factor) - 1), width[1:]]
        else:
            width = width * self._shown_factor
        return {"lower": centre - width / 2, "upper": centre + width / 2, "centre": centre, "width": width}

    def summary(self) -> dict[str, Any]:
        calibration = self.calibration and {name: getattr(self.calibration, name) for name in _REPORTED}
        return {
            "coverage": self.level,
            "levels": list(self.levels),
            "side": self.side,
            "calibration": calibration,
        }

    def description(self, epsilon: float, delta: float) -> dict[str, Any]:
        floored = self.calibration and not self.step
        return {
            "least_width": 2 * (self.floor * self._shown_factor + self.margin) if floored else 0.0,
            "step": self.step,
            "guarantees": self.sample and self.sample.bounds(len(self.terms), epsilon, delta),
        }

    def remarks(self) -> list[str]:
        remarks = []
        if self.anchored:
            remarks.append("The coefficients give distances from your own prediction.")
        if self.side != "both":
            remarks.append(f"Only the {self.side} edge is fitted and used.")
        if self.calibration and self.step:
            remarks.append("Calibration moves the edges by a constant, so that the constraints still hold.")
        if self.target.power != 1:
            remarks.append(f"The coefficients and the objective are on the scale of {self.target.name}.")
        if self.target.nonnegative:
            remarks.append("Predictions are cut at 0, since no training target was negative.")
        if self.estimate:
            remarks.append("The prediction estimates the target's mean, and need not be the centre.")
        if self.calibration and not self.calibration.uniform:
            remarks.append("The coefficients are those before calibration, which then moves the edges.")
        for mass in self.masses if self.holds_edges else ():
            remarks.append(
                f"Many targets are {mass.value:g}, so an edge that reaches that value stays there."
            )
        if self.whole:
            remarks.append("Edges are rounded inwards to whole numbers.")
        return remarks

    def at_training_time(self) -> Predictor:
        # A tracker has moved on to the latest rows, so it would miss the earlier ones by all their drift.
        return replace(self, calibration=None, calibrator=None) if self.follows_drift else self

    def check(self) -> None:
        if len(self.result.outputs) != 2 or self.confidence is None or not self.floor > 0:
            raise ValueError("the intervals are incomplete")
        if (self.calibration is None) != (self.calibrator is None):
            raise ValueError("the calibration is incomplete")
        self.confidence.of(*np.ones((3, 1)))
        if self.calibration:
            for level, side in quantiles_for(self.calibration.coverage, self.side, self.tails):
                self.score_at(Bands(*np.ones((3, 1))), level, side)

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
        query.allow(
            "budget", "confidence", "coverage", "quantiles", "exceeds", because="it has no likelihood"
        )
        if self.calibration is None:
            own = ["coverage"] if query.coverage == self.coverage else []
            reason = "it is not calibrated. Fit it with a coverage, or calibrate it on labelled rows"
            query.allow("budget", "confidence", *own, because=reason)
        if self.joint:
            query.allow("coverage", "confidence", because="it was calibrated for several targets together")
        if self.follows_drift:
            reason = "that is learned once, and would not follow drift"
            query.allow("budget", "coverage", "quantiles", "exceeds", because=reason)
        if query.budget is not None:
            self._check_budget(query.budget, query.coverage)
            return self.level
        if query.coverage is None:
            return self.coverage
        return checked_coverage(query.coverage, self.calibration is not None)

    def _check_budget(self, budget: float, coverage: object) -> None:
        least, greatest = self.target.limits
        if coverage is not None:
            raise InputError("Give a budget or a coverage, not both: each decides the other.")
        if self.side != "both":
            raise InputError(f"One bound has no width, so this model cannot meet a {setting('budget')}.")
        if self.step:
            raise InputError(
                f"Rescaling the widths to a {setting('budget')} could break the model's constraints. Fit it "
                "again with that budget."
            )
        if not 0 <= budget < np.inf or budget > greatest - least:
            raise InputError(
                f"The budget is a mean width, so it cannot be {budget:g}. "
                f"Give 0 or more, and no more than the range from {setting('min')} to {setting('max')}."
            )

    def _reviewed(self, rows: Dataset, outputs: Array | None = None) -> Intervals:
        """The rows' intervals, with warnings about those that deserve less trust."""
        if self.anchored:
            check_anchors(rows, self.target)
        intervals = self.intervals(rows, outputs)
        if self.side == "both" and not self.calibration:
            collapsed = int((intervals.outputs[1] <= EDGE_TOLERANCE * self.floor).sum())
            note_rows("The fitted width is 0 or less, so the interval collapsed to a point", collapsed)
        note_rows(
            "The date is after the last that calibration saw, so no coverage or confidence is claimed",
            int(intervals.later.sum()),
        )
        if self.calibration and len(rows.strata):
            known = self.plugin().strata() or ()
            for value, own in by_stratum(rows.strata):
                if value not in known:
                    text = f"The value {value!r} of {setting('calibrate_by')} was not calibrated, so it"
                    note_rows(
                        f"{text} borrows from the other values, with no guarantee", len(rows.strata[own])
                    )
        return intervals
