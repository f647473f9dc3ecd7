"""A fitted model of prediction intervals."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import (
    EDGE_TOLERANCE,
    Array,
    Bands,
    Dataset,
    InputError,
    Predictions,
    by_stratum,
    setting,
)
from intframe.contract.notes import note, note_rows, quietly
from intframe.fit.calibration import quantiles_for
from intframe.fit.gaps import widths_for_any_value
from intframe.fit.model import Predictor, Query, percent
from intframe.settings import as_levels
from intframe.tasks.intervals.calibration import CalibratedBand
from intframe.tasks.intervals.goals import checked_coverage
from intframe.tasks.intervals.intervals import Intervals
from intframe.tasks.intervals.targets import check_anchors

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
