"""A fitted model of prediction intervals."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from intframe.constraints import allowed_move
from intframe.contract import (
    EDGE_TOLERANCE,
    Array,
    Bands,
    Calibrator,
    Dataset,
    InputError,
    Metric,
    Predictions,
    Side,
    by_stratum,
    setting,
)
from intframe.contract.notes import Notes
from intframe.preprocessing.target import TargetScale
from intframe.tasks.base import Predictor, Query, percent
from intframe.tasks.prediction_intervals.band import Band
from intframe.tasks.prediction_intervals.calibration import Calibration, Fingerprints
from intframe.tasks.prediction_intervals.confidence import Confidence
from intframe.tasks.prediction_intervals.estimate import Estimate
from intframe.tasks.prediction_intervals.goals import checked_coverage, checked_share, quantiles_for
from intframe.tasks.prediction_intervals.guarantees import Sample

Edges = tuple[Array, Array]

_REPORTED = ("coverage", "rows", "mean_width", "factors", "guarantee")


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
    delay : int
        See `HeldOut.delay`.
    latest : dict
        The time of the last outcome of each value of ``calibrate_by``, if the rows have times.
    sample : Sample or None
        Absent where the first paper's bounds do not apply.
    estimate : Estimate or None
        If there is one, it is a third output, and `prediction` is its nearest point in the intervals.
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
    calibration: Calibration | None = None
    confidence: Confidence | None = None
    sample: Sample | None = None
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    estimate: Estimate | None = None

    @property
    def levels(self) -> tuple[float, ...]:
        """The coverages, in the order given."""
        return _levels(self.coverage)

    @property
    def level(self) -> float | None:
        """The highest coverage, which reports mean unless they name another."""
        return max(self.levels, default=None)

    def bands(self, rows: Dataset, outputs: Array) -> Bands:
        """The intervals as a calibrator sees them: no half-width is below the floor."""
        # With a step, a floor would only bend the edges that the constraints are about.
        half, floor = outputs[1] / 2, -np.inf if self.step else self.floor
        if not self.anchored or self.follows_drift:  # a tracker moves the band away from any anchor
            floored, anchor = (
                np.maximum(half, floor),
                self.target.forward(rows.around) if self.anchored else 0,
            )
            return Bands(anchor + outputs[0], floored, floored, rows.strata, self.step)
        # The fitted centre is an offset from the anchor, which makes one side longer than the other.
        below, above = (np.maximum(np.maximum(half, 0) + sign * outputs[0], floor) for sign in (-1, 1))
        return Bands(self.target.forward(rows.around), below, above, rows.strata, self.step)

    def predict(self, rows: Dataset, notes: Notes, outputs: Array | None = None) -> Predictions:
        outputs = self.outputs(rows) if outputs is None else outputs
        self._review(rows, outputs, notes)
        return self.at_level(rows, outputs, self.level, notes)

    def at_level(self, rows: Dataset, outputs: Array, level: float | None, notes: Notes) -> Predictions:
        """The predictions for one coverage; None is that of a model with a budget."""
        prediction = self._prediction(rows, outputs, level)
        lower, upper = self._written(self._edges(rows, outputs, level), prediction, notes)
        return Predictions(prediction, lower, upper, coverage=level, side=self.side)

    def band(self, rows: Dataset, outputs: Array) -> Band:
        """The two-sided intervals of the highest level on the fitted scale, for rescaling to a budget."""
        if self.side != "both":
            raise InputError(f"One bound has no width, so this model cannot meet a {setting('budget')}.")
        lower, upper = self._edges(rows, outputs, self.level)
        return Band((lower + upper) / 2, (upper - lower) / 2, self.target)

    def columns(self, rows: Dataset, query: Query, notes: Notes) -> dict[str, Any]:
        coverage = self._checked(query)
        outputs = self.outputs(rows)
        self._review(rows, outputs, notes)
        columns = {"prediction": self._prediction(rows, outputs, min(_levels(coverage), default=None))}
        levels: tuple[float | None, ...] = _levels(coverage) or (None,)
        for level in levels:
            if query.budget is None:
                edges = self._edges(rows, outputs, level)
            else:
                band = self.band(rows, outputs).with_mean_width(query.budget, np.ones(len(rows)))
                edges = band.centre - band.half, band.centre + band.half
            suffix = (
                f"_{percent(level)}" if level and isinstance(coverage, tuple) and query.budget is None else ""
            )
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = self._written(
                edges, columns["prediction"], notes
            )
            if self.estimate and query.budget is not None:
                columns["prediction"] = np.clip(columns["prediction"], columns["lower"], columns["upper"])
            if query.confidence:
                columns[f"confidence{suffix}"] = self._confidence(rows, outputs, edges, notes)
        if query.budget is not None and self.calibration:
            notes.add("Rescaled to a budget, the intervals no longer have their calibrated coverage.")
        for level, values in zip(
            query.quantiles, self._quantiles(rows, outputs, query.quantiles), strict=True
        ):
            columns[f"q_{percent(level)}"] = values
        if query.exceeds is not None:
            columns["exceeds"] = self._exceedance(rows, outputs, query.exceeds)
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
        remarks = ["The coefficients give distances from your own prediction."] * self.anchored
        remarks += [f"Only the {self.side} edge is fitted and used."] * (self.side != "both")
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
        return remarks + ["Edges are rounded inwards to whole numbers."] * self.integer

    def report(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> dict[str, Any]:
        if not isinstance(self.coverage, tuple):
            return {}
        outputs = self.outputs(rows)
        found: dict[str, Any] = {}
        for level in self.levels:
            measured = self.measure(rows, self.at_level(rows, outputs, level, Notes()), metrics, Notes())
            found |= {f"{name}_{percent(level)}": value for name, value in measured.items()}
        return found

    def check(self) -> None:
        if len(self.result.outputs) != 2 or self.confidence is None or not self.floor > 0:
            raise ValueError("the intervals are incomplete")
        self.confidence.of(*np.ones((3, 1)))
        self.on_terms(np.zeros((1, len(self.terms))))
        if self.calibration:
            for level, side in quantiles_for(self.calibration.coverage, self.side, self.tails):
                self._quantile(Bands(*np.ones((3, 1))), level, side)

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
            own = ("coverage",) * (query.coverage == self.coverage)
            reason = "it is not calibrated. Fit it with a coverage, or calibrate it on labelled rows"
            query.allow("budget", "confidence", *own, because=reason)
        if self.follows_drift:
            reason = "that is learned once, and would not follow drift"
            query.allow("budget", "coverage", "quantiles", "exceeds", because=reason)
        if query.budget is not None and query.coverage is not None:
            raise InputError("Give a budget or a coverage, not both: each decides the other.")
        if query.budget is not None and self.step:
            raise InputError(
                f"Rescaling the widths to a {setting('budget')} could break the model's constraints. Fit it "
                "again with that budget."
            )
        if query.budget is not None:
            return self.level
        return (
            self.coverage
            if query.coverage is None
            else checked_coverage(query.coverage, bool(self.calibration))
        )

    def _plugin(self) -> Calibrator:
        if self.calibrator is None:
            raise InputError(
                f"This model was saved in format 1, which keeps only its coverage of {self.level}. "
                "Calibrate it again on labelled rows, and it can give any level."
            )
        return self.calibrator

    def _quantile(self, bands: Bands, level: float, side: Side) -> Array | float:
        """The score that each row stays within with probability `level`."""
        calibration = self.calibration
        if (
            self.calibrator is not None
            or calibration is None
            or (level, side) != (calibration.coverage, "both")
        ):
            return self._allowed(self._plugin().quantile(bands, level, side))
        factors = np.empty(len(bands))
        for value, own in by_stratum(bands.strata):
            factors[own] = calibration.factors.get(value, calibration.factor)
        return factors

    def _allowed(self, score: Array | float) -> Array | float:
        """The nearest score, no lower, at which the edges keep the constraints."""
        return 1 + allowed_move(self.constraints, (score - 1) * self.step) / self.step if self.step else score

    def _shifted(self, rows: Dataset, outputs: Array) -> Bands:
        bands = self.bands(rows, outputs)
        if self.calibrator is None:
            return bands
        return replace(bands, centre=bands.centre + self.calibrator.shift(bands))

    def _edges(self, rows: Dataset, outputs: Array, level: float | None) -> Edges:
        """On the fitted scale. The edge of a side that is not bounded is infinite."""
        edges = {"lower": np.full(len(rows), -np.inf), "upper": np.full(len(rows), np.inf)}
        if self.calibration is None or level is None:
            centre = outputs[0] + (self.target.forward(rows.around) if self.anchored else 0)
            half = np.maximum(outputs[1] / 2 + self.margin, 0)
            fitted = {"lower": centre - half, "upper": centre + half}
            edges |= fitted if self.side == "both" else {self.side: fitted[self.side]}
            return edges["lower"], edges["upper"]
        bands, shifted = self.bands(rows, outputs), self._shifted(rows, outputs)
        for share, side in quantiles_for(level, self.side, self.tails):
            quantile = self._quantile(bands, share, side)
            for end in ("lower", "upper") if side == "both" else (side,):
                edges[end] = shifted.edge(quantile, end) + (self.margin if end == "upper" else -self.margin)
        if self.side != "both":
            return edges["lower"], edges["upper"]
        return np.minimum(edges["lower"], shifted.centre), np.maximum(edges["upper"], shifted.centre)

    def _written(self, edges: Edges, prediction: Array, notes: Notes) -> Edges:
        """The edges in the target's own units, as they are given out and as metrics count them."""
        lower, upper = map(self.target.restore, edges)
        least, greatest = self.target.limits
        if self.target.min is not None or self.target.max is not None:
            limits = f"{setting('min')} or {setting('max')}"
            cut = (lower == upper) & (edges[0] < edges[1])
            notes.count(f"The whole interval lies beyond {limits}, so it collapsed to that limit", cut.sum())
        if self.margin:
            # Many targets sit exactly at a limit, so an edge within a solver's tolerance of one is put on it.
            near = EDGE_TOLERANCE * self.unit * (not self.target.log)
            lower, upper = (
                np.where(lower < least + near, least, lower),
                np.where(upper > greatest - near, greatest, upper),
            )
        if not self.integer:
            return lower, upper
        # Rounding inwards loses no whole number. An interval that holds none gets the nearest.
        nearest = np.round(np.clip(prediction, lower, upper))
        return np.minimum(np.ceil(lower), nearest) + 0.0, np.maximum(np.floor(upper), nearest)

    def _prediction(self, rows: Dataset, outputs: Array, level: float | None = None) -> Array:
        if self.anchored:
            return rows.around
        centre = self._shifted(rows, outputs).centre
        prediction = self.target.restore(centre)
        # Out-of-fold outputs have no estimate, and only their edges are used.
        if self.estimate and len(outputs) > 2:
            prediction = self.estimate.restored(outputs[2] + centre - outputs[0], self.target)
        elif not self.integer:
            return prediction
        narrowest = self._edges(rows, outputs, min(filter(None, (*self.levels, level)), default=None))
        return np.clip(prediction, *self._written(narrowest, prediction, Notes()))

    def _quantiles(self, rows: Dataset, outputs: Array, levels: tuple[float, ...]) -> Array:
        """(levels, m) each taken from its own tail, so that it errs outwards."""
        values = np.empty((len(levels), len(rows)))
        if not levels or self.calibration is None:
            return values
        distinct = {checked_share("quantile", level) for level in levels} - {1.0}
        if len(distinct) < len(levels):
            raise InputError(f"Give different quantiles, each below 1, not {list(levels)}.")
        bands, shifted = self.bands(rows, outputs), self._shifted(rows, outputs)
        for position, level in enumerate(sorted(levels)):
            side: Literal["upper", "lower"] = "upper" if level >= 0.5 else "lower"
            quantile = self._plugin().quantile(bands, max(level, 1 - level), side)
            edge = shifted.edge(quantile, side) + (self.margin if side == "upper" else -self.margin)
            values[position] = self.target.restore(edge)
            if self.integer:
                values[position] = (np.floor if side == "upper" else np.ceil)(values[position]) + 0.0
        return np.sort(values, axis=0)[np.argsort(np.argsort(levels))]

    def _exceedance(self, rows: Dataset, outputs: Array, threshold: float) -> Array:
        if np.isnan(threshold):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        least, greatest = self.target.limits
        if not least <= threshold < greatest:
            return np.full(len(rows), float(threshold < least))
        # A count is above 2 from 3 on, so the line is drawn halfway.
        line = self.target.forward(np.array(np.floor(threshold) + 0.5 if self.integer else threshold))
        scores = self._shifted(rows, outputs).score(float(line) + self.margin, "upper")
        return self._plugin().exceedance(self.bands(rows, outputs), scores)

    def _confidence(self, rows: Dataset, outputs: Array, edges: Edges, notes: Notes) -> Array:
        assert self.confidence is not None
        bands, shifted = self.bands(rows, outputs), self._shifted(rows, outputs)
        reached = {"lower": shifted.score(edges[0], "lower"), "upper": shifted.score(edges[1], "upper")}
        stretch = (reached["lower"] + reached["upper"]) / 2 if self.side == "both" else reached[self.side]
        far = int(self.confidence.beyond(bands.centre).sum())
        notes.count("The prediction is far from all that the confidence was learned on, so distrust it", far)
        if self.confidence.source == "training":
            notes.add(
                "The confidence was learned on the training rows, so it may be too high. A fit with a "
                f"{setting('coverage')} or {setting('l2', 'cv')} learns it on held-out rows."
            )
        return self.confidence.of(bands.centre, (bands.below + bands.above) / 2, stretch)

    def _review(self, rows: Dataset, outputs: Array, notes: Notes) -> None:
        fate = "takes the least width that calibration allows" if self.calibration else "collapsed to a point"
        collapsed = (outputs[1] <= EDGE_TOLERANCE * self.floor) & (self.side == "both")
        notes.count(f"The fitted width is 0 or less, so the interval {fate}", int(collapsed.sum()))
        if self.calibration and len(rows.strata):
            known = self.calibration.factors if self.calibrator is None else self.calibrator.strata() or ()
            for value, own in by_stratum(rows.strata):
                text = f"The value {value!r} of {setting('calibrate_by')} was not calibrated"
                count = len(rows.strata[own]) * (value not in known)
                notes.count(f"{text}, so it borrows from the other values, with no guarantee", count)
        if self.anchored:
            check_anchors(rows, self.target)


def check_targets(rows: Dataset, target: TargetScale, integer: bool) -> None:
    """Refuse labelled rows that the target's limits, its logarithm or its being a count rule out."""
    if integer:
        odd = (rows.lower != np.round(rows.lower)) | (rows.upper != np.round(rows.upper))
        negative = (rows.upper < 0) & (target.min == 0)
        if (odd | negative).any():
            raise InputError(
                f"{setting('integer')} needs whole numbers, from 0 unless {setting('min')} says otherwise, "
                f"and the target is none on {rows.where(odd | negative)}."
            )
    target.check(rows)
    check_anchors(rows, target)


def check_anchors(rows: Dataset, target: TargetScale) -> None:
    """Refuse predictions of the user's that have no place on the fitted scale."""
    impossible = ~np.isfinite(target.forward(rows.around))
    if impossible.any():
        raise InputError(
            f"Under {setting('log_target')}, your own prediction must be above 0, which it is not on "
            f"{rows.where(impossible)}."
        )


def _levels(coverage: float | tuple[float, ...] | None) -> tuple[float, ...]:
    return () if coverage is None else coverage if isinstance(coverage, tuple) else (coverage,)
