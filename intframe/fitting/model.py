"""A fitted model: everything that prediction needs, and nothing of the plugin that made it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import EDGE_TOLERANCE, Array, Indices, InputError, Loss, Mask, Result, Task, Tunable
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.contract.problem import absent, products, take_rows
from intframe.fitting.band import Band
from intframe.fitting.calibration import Calibration
from intframe.fitting.confidence import Confidence
from intframe.fitting.held_out import winners
from intframe.preprocessing.schema import Schema
from intframe.preprocessing.target import TargetScale

_BLOCK_CELLS = 2**22
"""New rows go through the basis in blocks of this many terms, so memory does not grow with the basis."""


@dataclass(frozen=True)
class Request:
    """What was asked for, as the estimators' keywords."""

    method: str
    options: dict[str, Any]
    budget: float | None
    coverage: float | None
    calibrate: bool
    basis: str
    l1: Tunable
    l2: Tunable
    solver: str
    time_limit: float | None
    random_state: int


@dataclass(frozen=True)
class Sample:
    """The uncalibrated intervals on their training rows, as the first paper's bounds need them."""

    rows: float
    error: float
    mean_width: float
    largest_width: float


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry for each row. What the task does not give is empty.

    Attributes:
        prediction: a value in the target's units, or a position in the classes.
        certain: whether the class wins at every point of the box.
        confidence: the estimated chance that the interval covers.
    """

    prediction: Array | Indices
    lower: Array = absent()
    upper: Array = absent()
    certain: Mask = absent()
    confidence: Array = absent()

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Those of some of the rows."""
        return replace(self, **take_rows(self, rows, *vars(self)))


@dataclass(frozen=True, eq=False)
class Model:
    """Its fields are the model file's, so a change to them is a change of format.

    Attributes:
        distribution: where the method came from.
        terms: the names of the basis's terms.
        result: in the data's own units, or with a log target, in those of its logarithm.
        tuned: the values that cross-validation or a search chose.
        unit: the scale of the target in its own units, for the tolerance at an edge.
        floor: the least half-width that calibration and confidence work with.
        loss: that of the lower and upper risk.
        rows: those used, for fitting and for calibration.
        train: the metrics on the rows that were fitted.
        sample: absent where the first paper's bounds do not apply.
    """

    task: Task
    request: Request
    distribution: str
    schema: Schema
    target: TargetScale
    basis: Any
    terms: tuple[str, ...]
    result: Result
    tuned: dict[str, float]
    unit: float
    loss: Loss
    rows: int
    train: dict[str, float | None]
    warnings: tuple[str, ...] = ()
    floor: float = 0.0
    calibration: Calibration | None = None
    confidence: Confidence | None = None
    sample: Sample | None = None

    @property
    def coverage(self) -> float | None:
        """The coverage that the intervals aim at, if any."""
        return self.calibration.coverage if self.calibration else self.request.coverage

    def outputs(self, rows: Dataset) -> Array:
        """(outputs, m) the linear outputs on the fitted scale."""
        values, step = np.empty((len(self.result.outputs), len(rows))), _BLOCK_CELLS // (len(self.terms) + 1)
        for first in range(0, len(rows), step):
            values[:, first : first + step] = self.on_terms(
                self.basis.transform(rows.features[first : first + step])
            )
        if (broken := ~np.isfinite(values.sum(axis=0))).any():
            raise InputError(
                f"The features are too large to predict from on {rows.where(broken)}. Check their units."
            )
        return values

    def on_terms(self, terms: Array) -> Array:
        """(outputs, m) the linear outputs of rows that have been through the basis."""
        with np.errstate(over="ignore", invalid="ignore"):
            return products(self.result.coefficients[:, 1:], terms) + self.result.coefficients[:, :1]

    def floored(self, outputs: Array) -> Array:
        """(m,) the fitted half-widths, none below the floor."""
        return np.asarray(np.maximum(outputs[1] / 2, self.floor))

    def band(self, rows: Dataset, outputs: Array, notes: Notes) -> Band:
        """The prediction intervals of rows with these outputs."""
        fate = "takes the least width that calibration allows" if self.calibration else "collapsed to a point"
        collapsed = outputs[1] <= EDGE_TOLERANCE * self.floor
        notes.count(f"The fitted width is 0 or less, so the interval {fate}", int(collapsed.sum()))
        if self.calibration is None:
            return Band(outputs[0], np.maximum(outputs[1], 0) / 2, self.target)
        return Band(outputs[0], self.floored(outputs) * self.calibration.factors_of(rows, notes), self.target)

    def predict(
        self,
        rows: Dataset,
        notes: Notes,
        *,
        budget: float | None = None,
        confidence: bool = False,
        outputs: Array | None = None,
    ) -> Predictions:
        """Predictions, with widths rescaled to a mean of `budget` if there is one.

        Pass the rows' `outputs` if they are known already.
        """
        if self.task is not Task.PREDICTION_INTERVALS and (budget is not None or confidence):
            raise InputError(
                f"--budget and --confidence are for prediction intervals, and this model is for {self.task}."
            )
        outputs = self.outputs(rows) if outputs is None else outputs
        if self.task is Task.INTERVAL_FEATURES:
            return Predictions(chosen := winners(outputs), certain=self._certain(rows, outputs, chosen))
        if self.task is Task.INTERVAL_TARGETS:
            return Predictions(self.target.restore(outputs[0]))

        band = self.band(rows, outputs, notes)
        if budget is not None:
            band = band.with_mean_width(budget, np.ones(len(rows)))
            if self.calibration:
                notes.add("Rescaled to a budget, the intervals no longer have their calibrated coverage.")
        lower, upper = band.edges()
        if self.target.min is not None or self.target.max is not None:
            cut = (lower == upper) & (band.half > 0)
            notes.count(
                "The whole interval lies beyond --min or --max, so it collapsed to that limit", cut.sum()
            )
        chances = np.empty(0)
        if confidence and self.confidence:
            chances = self.confidence.of(band.centre, floored := self.floored(outputs), band.half / floored)
            beyond = int(self.confidence.beyond(band.centre).sum())
            notes.count(
                "The prediction is far from all that the confidence was learned on, so distrust it", beyond
            )
            if self.confidence.source == "training":
                notes.add(
                    "The confidence was learned on the training rows, so it may be too high. "
                    "A fit with --coverage or --l2 cv learns it on held-out rows."
                )
        return Predictions(self.target.restore(band.centre), lower, upper, confidence=chances)

    def _certain(self, rows: Dataset, scores: Array, chosen: Indices) -> Mask:
        """Whether the chosen class keeps its lead over every other at the worst corner of the box."""
        slopes = self.result.coefficients[:, 1:]
        if len(scores) == 1:
            return np.asarray(np.abs(scores[0]) > rows.radii @ np.abs(slopes[0]))
        certain = np.empty(len(rows), bool)
        for winner in range(len(scores)):
            own = chosen == winner
            leads = scores[winner, own] - scores[:, own] - np.abs(slopes[winner] - slopes) @ rows.radii[own].T
            certain[own] = (np.delete(leads, winner, axis=0) > 0).all(axis=0)
        return certain
