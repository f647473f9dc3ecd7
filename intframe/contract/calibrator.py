"""What a calibrator provides: how far to stretch fitted intervals, learned on held-out rows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from intframe.contract.dataset import check_categories
from intframe.contract.errors import PluginError
from intframe.contract.options import Stateful
from intframe.contract.problem import Array, Indices, Mask, absent, take_rows

Side = Literal["both", "upper", "lower"]
"""The edges that a score or a quantile is about."""


@dataclass(frozen=True, eq=False)
class Bands:
    """Fitted intervals before calibration, on the fitted scale.

    A *score* is the multiple of a half-width that just reaches a value, so the fitted edges have a score of
    1. One side's score is negative for a value on the other side of the centre.

    Attributes
    ----------
    centre : ndarray of shape (m,)
    below, above : ndarray of shape (m,)
        The positive half-widths on each side of the centre.
    strata : ndarray of shape (m,)
        Each row's value of ``calibrate_by``, as text; empty without one. For several columns it is a JSON
        object of their values, such as ``{"region": "north", "new": "1"}``.
    step : float
        Above 0, each unit of score moves an edge by this distance in place of its half-width. Such a
        calibration changes no slope, which side constraints may need.
    slack : ndarray of shape (m, 2)
        What the lower and the upper edge add to their scores in a two-sided interval; empty for nothing. An
        edge that stays at an end of the target's range misses no row, and has minus infinity.
    """

    centre: Array
    below: Array
    above: Array
    strata: NDArray[np.object_] = absent()
    step: float = 0.0
    slack: Array = absent()

    def __len__(self) -> int:
        return len(self.centre)

    @cached_property
    def half(self) -> Array:
        """The (m,) means of the two half-widths."""
        return (self.below + self.above) / 2

    def score(self, values: Array | float, side: Literal["upper", "lower"]) -> Array:
        """Return the (m,) scores at which one edge reaches these values."""
        sign, own, other = self._facing(side)
        distance = sign * (values - self.centre)
        if self.step:
            return 1 + (distance - own) / self.step
        return distance / np.where(distance > 0, own, other)

    def edge(self, score: Array | float, side: Literal["upper", "lower"]) -> Array:
        """Return the (m,) edges of one side at this score: the inverse of `score`."""
        sign, own, other = self._facing(side)
        distance = own + (score - 1) * self.step if self.step else score * np.where(score > 0, own, other)
        return self.centre + sign * distance

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Return the bands of some of the rows."""
        return replace(self, **take_rows(self, rows))

    def for_each_stratum(self, function: Callable[[str, Indices | slice], Array | float]) -> Array:
        """Return the (m,) values of a function that takes each stratum and its rows, as in `by_stratum`."""
        values = np.empty(len(self))
        for stratum, rows in by_stratum(self.strata):
            values[rows] = function(stratum, rows)
        return values

    def _facing(self, side: str) -> tuple[int, Array, Array]:
        return (1, self.above, self.below) if side == "upper" else (-1, self.below, self.above)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Labelled rows with the intervals of a fit that did not see them. Under ``time``, they are in order.

    Attributes
    ----------
    bands : Bands
    lower, upper : ndarray of shape (m,)
        The target's ends, on the fitted scale. They are equal for a point.
    weights : ndarray of shape (m,)
    goals : tuple of (float, str)
        The levels and sides that the model's own intervals need, the highest level last.
    groups : ndarray of shape (m,)
        Codes of rows that are not independent of each other; empty if there are none.
    exchangeable : bool
        Whether the data had no unequal weights, no groups and no order in time.
    delay : int
        How many rows after its prediction an outcome arrives.
    selected : bool
        Whether the model was chosen by its errors on these same rows, which flatters them a little.
    overlapping : bool
        Whether ``calibrate_by`` has several columns. Calibrating each combination of values apart serves too.
    assurances : dict
        For each side in `goals`, the probability with which its quantiles must reach their levels; empty
        without an ``assurance``. Equal tails share the risk of falling short.
    options
        In `Calibrator.fit`, the calibrator's `Options` with the values that the user gave.
    """

    bands: Bands
    lower: Array
    upper: Array
    weights: Array
    goals: tuple[tuple[float, Side], ...]
    groups: Indices = absent()
    exchangeable: bool = True
    delay: int = 1
    selected: bool = False
    overlapping: bool = False
    assurances: dict[Side, float] = field(default_factory=dict)
    options: Any = None

    def __len__(self) -> int:
        return len(self.bands)

    def scores(self, side: Side = "both") -> Array:
        """Return each row's nonconformity score: the least at which these edges cover it.

        Parameters
        ----------
        side : {"both", "upper", "lower"}

        Returns
        -------
        ndarray of shape (m,)

        Examples
        --------
        >>> bands = Bands(centre=np.zeros(2), below=np.ones(2), above=np.full(2, 2.0))
        >>> y = np.array([-3.0, 1.0])
        >>> HeldOut(bands, y, y, np.ones(2), goals=((0.9, "both"),)).scores()
        array([3. , 0.5])
        """
        if side != "both":
            return self.bands.score(self.upper if side == "upper" else self.lower, side)
        slacks = self.bands.slack.T if len(self.bands.slack) else (0, 0)
        return np.maximum(np.maximum(self.scores("lower") + slacks[0], self.scores("upper") + slacks[1]), 0)

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Return some of the rows."""
        return replace(self, bands=self.bands.take(rows), **take_rows(self, rows))


@dataclass(frozen=True, eq=False)
class Calibrator(Stateful):
    """A fitted calibration. Subclass it as a frozen dataclass of what it learns.

    Most calibrators set ``name``, and write `fit` and `quantile`.

    Attributes
    ----------
    name : str
        What ``calibration=`` and ``--calibration`` take.
    holds_out : {"random", "folds", "latest"}
        The rows that `fit` gets: a random share that the model is not fitted to, every row with the
        interval of a fit to the other folds, or the last rows in time.
    successor : str or None
        The name of the calibrator that takes its place when the user calibrates on further rows.
    conformal : bool
        Whether its quantiles depend on the scores and the strata alone, and keep any ``assurance``. Only such
        a calibrator gets an assurance, or several targets at once.
    """

    holds_out: ClassVar[Literal["random", "folds", "latest"]] = "random"
    successor: ClassVar[str | None] = None
    conformal: ClassVar[bool] = False

    @classmethod
    def fit(cls, rows: HeldOut) -> Self:
        """Learn from held-out rows.

        Parameters
        ----------
        rows : HeldOut

        Returns
        -------
        Self
        """
        raise PluginError(f"{cls.__name__} needs a class method fit.")

    def quantile(self, bands: Bands, level: float, side: Side) -> Array | float:
        """Return the score that a new row stays within with probability `level`.

        It must not fall as the level rises. Raise `InputError` for a level that the rows cannot support.

        Parameters
        ----------
        bands : Bands
            The new rows' fitted intervals.
        level : float
        side : {"both", "upper", "lower"}
            Which of `HeldOut.scores` is meant.

        Returns
        -------
        float or ndarray of shape (m,)
        """
        raise PluginError(f"{type(self).__name__} needs a method quantile.")

    def guarantee(self, rows: HeldOut, coverage: float) -> str:
        """Say in a sentence what a calibration on these rows promises."""
        return f"The calibrator {self.name} states no guarantee."

    def is_exact(self, rows: HeldOut) -> bool:
        """Return whether the coverage is guaranteed in finite samples, and not just approximately."""
        return False

    def review(self, rows: HeldOut, coverage: float) -> Collection[str]:
        """Return warnings about a calibration on these rows."""
        return ()

    def strata(self) -> Collection[str] | None:
        """Return the values of ``calibrate_by`` that are calibrated apart; None if it cannot do that."""
        return None

    def uncalibrated(self, strata: Collection[str], level: float, side: Side) -> Collection[str]:
        """Return those of these values whose quantile has no guarantee. Their rows get a warning."""
        return set(strata).difference(self.strata() or ())

    def shift(self, bands: Bands) -> Array | float:
        """Return what to add to the centres before any quantile is applied."""
        return 0.0

    def exceedance(self, bands: Bands, scores: Array) -> Array:
        """Return the (m,) chances that a row's upper score is above these.

        By default it is counted on the 49 quantiles from 2% to 98%.
        """
        above = sum(self.quantile(bands, percent / 100, "upper") > scores for percent in range(2, 100, 2))
        return np.asarray((above + 0.5) / 50)

    def update(self, rows: HeldOut) -> Self:
        """Return a new calibrator that has seen these further outcomes, which are in time order.

        Write this for a calibrator that holds out the ``latest`` rows. One batch must give the same as its
        rows one by one.
        """
        raise PluginError(f"{type(self).__name__} holds out the latest rows, so it needs a method update.")

    def replay(self, rows: HeldOut) -> tuple[Array, Array]:
        """Return the (m,) shifts and (goals, m) quantiles that a backtest of these rows would issue.

        Each row sees the outcomes of those at least ``rows.delay`` before it. This default calls `update`
        for every row; override it only to be faster.
        """
        current, shifts, quantiles = self, np.empty(len(rows)), np.empty((len(rows.goals), len(rows)))
        for row in range(len(rows)):
            if row >= rows.delay:
                current = current.update(rows.take(np.array([row - rows.delay])))
            bands = rows.bands.take(np.array([row]))
            shifts[row] = np.sum(current.shift(bands))
            quantiles[:, row] = [np.sum(current.quantile(bands, *goal)) for goal in rows.goals]
        return shifts, quantiles


def by_stratum(strata: NDArray[np.object_]) -> Iterator[tuple[str, Indices | slice]]:
    """Yield each value of ``calibrate_by`` with the positions of its rows.

    Parameters
    ----------
    strata : ndarray of shape (m,)
        If it is empty, all rows come under the empty name.

    Yields
    ------
    value : str
    rows : ndarray or slice
    """
    if not len(strata):
        yield "", slice(None)
        return
    # Not np.unique: that would pad every row to the length of the longest value.
    codes: dict[str, int] = {}
    coded = np.array([codes.setdefault(str(value), len(codes)) for value in strata.tolist()])
    check_categories("calibrate_by", len(codes), "Give a column with a few values.")
    members = np.split(np.argsort(coded, kind="stable"), np.cumsum(np.bincount(coded))[:-1])
    yield from ((value, members[codes[value]]) for value in sorted(codes))
