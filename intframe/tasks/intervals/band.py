"""What a model of prediction intervals stores, how it is shown, and which queries it can answer."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from intframe.contract import Array, Calibrator, Dataset, InputError, Side, setting
from intframe.fit.calibration import EDGES, checked_coverage, checked_share, quantiles_for
from intframe.fit.constraints.reports import allowed_move
from intframe.fit.gaps import PossibleValues, widths_for_any_value
from intframe.fit.model import Predictor, Query
from intframe.settings import as_levels
from intframe.tasks.intervals.confidence import Confidence
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass
from intframe.tasks.intervals.targets import Estimate

FLOOR = 0.1
"""Before calibration, no width is taken as less than this share of the mean training width."""

_REPORTED = ("coverage", "rows", "mean_width", "factors", "guarantee")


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
class FittedBand(Predictor):
    """A centre and a width, and their calibration. `BandPredictor` applies them to rows.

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

    def allowing_for(self, rows: Dataset) -> Self:
        """The predictor without what it took from the training targets, if these labelled rows refute it."""
        target, ends = self.target, np.r_[rows.lower, rows.upper]
        nonnegative = target.nonnegative and not (rows.lower < 0).any()
        counts = target.counts and bool((ends == np.round(ends)).all())
        masses = tuple(mass for mass in self.masses if not mass.exceeded_by(rows))
        return replace(self, target=replace(target, nonnegative=nonnegative, counts=counts), masses=masses)

    def checked(self, query: Query) -> Query:
        """The query with the coverage to predict for, unless the model cannot answer it."""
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
        check_budget(query.budget, query.coverage)
        if query.exceeds is not None and np.isnan(query.exceeds):
            raise InputError(f"{setting('exceeds')} takes a number, not nan.")
        quantiles = tuple(checked_share("quantile", level) for level in query.quantiles)
        if len(set(quantiles) - {1.0}) < len(quantiles):
            raise InputError(f"Give different quantiles, each below 1, not {list(quantiles)}.")

        needs_upper = query.exceeds is not None or any(level > 0.5 for level in quantiles)
        other_tail = needs_upper if self.side == "lower" else any(level < 0.5 for level in quantiles)
        if other_tail and self.calibration and self.calibration.one_end:
            raise InputError(
                f"This model cannot give a quantile or a chance in the other tail, because it has seen only "
                f"the {self.side} ends of its targets. For their whole distribution, fit the method tobit."
            )
        coverage = self.coverage if query.budget is None else self.level
        if query.coverage is not None:
            coverage = checked_coverage(query.coverage, self.calibration is not None)
        return replace(query, coverage=coverage, quantiles=quantiles)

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


def check_budget(budget: float | None, coverage: object) -> None:
    """Refuse a budget that is no mean width, or that comes with a coverage."""
    if budget is not None and coverage is not None:
        raise InputError("Give a budget or a coverage, not both: each decides the other.")
    if budget is not None and not 0 <= budget < np.inf:
        raise InputError(f"The budget is a mean width, so it cannot be {budget:g}. Give 0 or more.")
