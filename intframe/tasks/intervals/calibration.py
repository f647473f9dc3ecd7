"""What a model of prediction intervals stores: its band, and how that was calibrated."""

from dataclasses import dataclass, field
from typing import Literal

from intframe.contract import Array, Bands, Calibrator, Side
from intframe.fit.constraints.reports import allowed_move
from intframe.fit.gaps import PossibleValues
from intframe.fit.model import Predictor
from intframe.settings import as_levels
from intframe.tasks.intervals.confidence import Confidence
from intframe.tasks.intervals.estimate import Estimate
from intframe.tasks.intervals.guarantees import Sample
from intframe.tasks.intervals.masses import Mass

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
