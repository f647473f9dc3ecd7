"""Losses, and their least and greatest means over intervals: the risks of a p-box."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from intframe.contract.dataset import name_places
from intframe.contract.errors import InputError
from intframe.contract.problem import Array

LossName = Literal["absolute", "pinball", "epsilon", "squared"]
MarginLossName = Literal["hinge", "squared-hinge", "logistic", "indicator"]


@dataclass(frozen=True)
class Loss:
    """A convex loss with its least value, 0, at a residual of 0.

    Parameters
    ----------
    name : {"absolute", "pinball", "epsilon", "squared"}, default="absolute"
        ``epsilon`` is the epsilon-insensitive loss. ``squared`` has no factor 1/2.
    tau : float, default=0.5
        The pinball loss's slope for positive residuals. Negative ones have ``1 - tau``.
    epsilon : float, default=0.0
        How far from 0 the epsilon-insensitive loss stays 0.

    Examples
    --------
    >>> Loss("pinball", tau=0.75)(np.array([-2.0, 2.0])).tolist()
    [0.5, 1.5]
    """

    name: LossName = "absolute"
    tau: float = 0.5
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        _check_name(self.name, LossName)

    @property
    def slopes(self) -> tuple[float, float]:
        """The steepness for positive and for negative residuals, before any squaring."""
        return (self.tau, 1 - self.tau) if self.name == "pinball" else (1.0, 1.0)

    @property
    def tolerance(self) -> float:
        """The size of residual that costs nothing."""
        return self.epsilon if self.name == "epsilon" else 0.0

    def __call__(self, residual: Array) -> Array:
        """Return the loss of each residual."""
        distance = np.maximum(np.abs(residual) - self.tolerance, 0)
        slope = np.where(residual > 0, *self.slopes)
        value: Array = slope * np.where(slope > 0, distance, 0)  # A free side stays free at an open end.
        return np.square(value) if self.name == "squared" else value

    def least(self, lower: Array, upper: Array) -> Array:
        """Return the least loss over each interval of residuals.

        Parameters
        ----------
        lower, upper : ndarray of shape (m,)

        Returns
        -------
        ndarray of shape (m,)
        """
        return self(np.clip(0.0, lower, upper))

    def greatest(self, lower: Array, upper: Array) -> Array:
        """Return the greatest loss over each interval of residuals.

        Parameters
        ----------
        lower, upper : ndarray of shape (m,)

        Returns
        -------
        ndarray of shape (m,)
            Infinite where an end is open.
        """
        return np.maximum(self(lower), self(upper))


def _check_name(name: str, names: Any) -> None:
    if name not in get_args(names):
        raise InputError(f"There is no loss {name!r}. Give one of {', '.join(get_args(names))}.")


class CdfBounds:
    """Bel and Pl of some weighted intervals, between which the distribution function of their values lies."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike, weights: ArrayLike | None = None) -> None:
        lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        weights = np.ones(lower.shape) if weights is None else np.asarray(weights, float)
        _check(lower, upper, weights)
        self.lower, self.upper, self.weights = (column[weights > 0] for column in (lower, upper, weights))

    def belief(self, z: ArrayLike) -> Array:
        """Return Bel, the lower bound on the distribution function.

        Parameters
        ----------
        z : float or array-like

        Returns
        -------
        float or ndarray
            The share of the intervals that lie wholly at or below each `z`.
        """
        return _cdf(self.upper, self.weights, z)

    def plausibility(self, z: ArrayLike) -> Array:
        """Return Pl, the upper bound on the distribution function.

        Parameters
        ----------
        z : float or array-like

        Returns
        -------
        float or ndarray
            The share of the intervals that start at or below each `z`.
        """
        return _cdf(self.lower, self.weights, z)


class PBox(CdfBounds):
    """The distribution functions between Bel and Pl of some residuals (Utkin and Coolen, section 2).

    Parameters
    ----------
    lower, upper : array-like of shape (m,)
        The ends of the residuals ``y - f``, infinite where open.
    weights : array-like of shape (m,), optional
        Row weights. Rows of weight 0 are left out.

    Examples
    --------
    >>> box = PBox(lower=[-3, -1], upper=[3, 1])
    >>> box.belief([0, 2]).tolist(), box.plausibility([0, 2]).tolist()
    ([0.0, 0.5], [1.0, 1.0])
    >>> box.lower_risk(), box.row_upper_risk(), box.upper_risk()
    (0.0, 2.0, 3.0)
    """

    def best_cdf(self, z: ArrayLike) -> Array:
        """Return F_L, the distribution function with the least risk under every loss. It gathers mass near 0.

        Parameters
        ----------
        z : float or array-like

        Returns
        -------
        float or ndarray
        """
        return _cdf(np.clip(0.0, self.lower, self.upper), self.weights, z)

    def worst_cdf(self, z: ArrayLike, loss: Loss | LossName = "absolute") -> Array:
        """Return F_U, the distribution function with the greatest risk. It follows Pl, stays level, then Bel.

        Parameters
        ----------
        z : float or array-like
        loss : Loss or {"absolute", "pinball", "epsilon", "squared"}, default="absolute"

        Returns
        -------
        float or ndarray
        """
        return _cdf(*self._worst_distribution(_as_loss(loss)), z)

    def lower_risk(self, loss: Loss | LossName = "absolute") -> float:
        """Return the least mean loss over the p-box, which is that of `best_cdf`.

        Parameters
        ----------
        loss : Loss or {"absolute", "pinball", "epsilon", "squared"}, default="absolute"

        Returns
        -------
        float
            Always equal to `row_lower_risk`.
        """
        return self.row_lower_risk(loss)

    def upper_risk(self, loss: Loss | LossName = "absolute") -> float:
        """Return the greatest mean loss over the p-box, which ``minimax`` minimises with ``risk=p-box``.

        Parameters
        ----------
        loss : Loss or {"absolute", "pinball", "epsilon", "squared"}, default="absolute"

        Returns
        -------
        float
            The mean loss under `worst_cdf`. The p-box forgets which ends belong together, so nested intervals
            can put this above `row_upper_risk`.
        """
        points, masses = self._worst_distribution(_as_loss(loss))
        return float(np.average(_as_loss(loss)(points), weights=masses))

    def row_lower_risk(self, loss: Loss | LossName = "absolute") -> float:
        """Return the mean of each interval's least loss, which ``minimin`` minimises.

        Parameters
        ----------
        loss : Loss or {"absolute", "pinball", "epsilon", "squared"}, default="absolute"

        Returns
        -------
        float
        """
        return float(np.average(_as_loss(loss).least(self.lower, self.upper), weights=self.weights))

    def row_upper_risk(self, loss: Loss | LossName = "absolute") -> float:
        """Return the mean of each interval's greatest loss, which ``minimax`` minimises by default.

        Parameters
        ----------
        loss : Loss or {"absolute", "pinball", "epsilon", "squared"}, default="absolute"

        Returns
        -------
        float
        """
        return float(np.average(_as_loss(loss).greatest(self.lower, self.upper), weights=self.weights))

    def _worst_distribution(self, loss: Loss) -> tuple[Array, Array]:
        """Points and their masses: at each level of probability, the worse of Pl's and Bel's quantiles."""
        steps = [_steps(ends, self.weights) for ends in (self.lower, self.upper)]
        levels = np.union1d(steps[0][1], steps[1][1])
        left, right = (points[np.searchsorted(reached, levels[1:]) - 1] for points, reached in steps)
        left_loss, right_loss = loss(left), loss(right)
        goes_left = np.where(left_loss == right_loss, -left > right, left_loss > right_loss)
        return np.where(goes_left, left, right), np.diff(levels)


class ClassPBox(CdfBounds):
    """The distribution functions between Bel and Pl of one class's scores (Utkin and Coolen, section 4).

    `IntervalFeatureClassifier.pbox` makes one for each class.

    Parameters
    ----------
    lower, upper : array-like of shape (m,)
        The least and the greatest score on each box of the class.
    weights : array-like of shape (m,), optional
        Row weights. Rows of weight 0 are left out.
    sign : {1, -1}, default=1
        The paper's label y. The margin is ``sign * score``.
    loss : {"hinge", "squared-hinge", "logistic", "indicator"}, default="hinge"
        The loss of a margin, for risks that name no other.

    Examples
    --------
    >>> box = ClassPBox(lower=[-3, -1], upper=[-2, 0.5], sign=-1)
    >>> box.lower_risk(), box.upper_risk(), box.upper_risk("indicator")
    (0.0, 0.75, 0.5)
    """

    def __init__(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        weights: ArrayLike | None = None,
        sign: int = 1,
        loss: MarginLossName = "hinge",
    ) -> None:
        if sign not in (1, -1):
            raise InputError(f"The sign of a class is 1 or -1, so it cannot be {sign!r}.")
        super().__init__(lower, upper, weights)
        self.sign, self.loss = sign, loss

    def lower_risk(self, loss: MarginLossName | None = None) -> float:
        """Return the least mean loss over the p-box: that of Bel for a sign of 1, and of Pl for -1.

        Parameters
        ----------
        loss : {"hinge", "squared-hinge", "logistic", "indicator"}, optional

        Returns
        -------
        float
        """
        return self._risk(self.upper if self.sign > 0 else self.lower, loss)

    def upper_risk(self, loss: MarginLossName | None = None) -> float:
        """Return the greatest mean loss over the p-box: that of Pl for a sign of 1, and of Bel for -1.

        Parameters
        ----------
        loss : {"hinge", "squared-hinge", "logistic", "indicator"}, optional

        Returns
        -------
        float
        """
        return self._risk(self.lower if self.sign > 0 else self.upper, loss)

    def _risk(self, scores: Array, loss: MarginLossName | None) -> float:
        name, margins = loss or self.loss, self.sign * scores
        _check_name(name, MarginLossName)
        hinge, logistic = np.maximum(1 - margins, 0), np.logaddexp(0, -margins)
        losses = {"hinge": hinge, "squared-hinge": hinge**2, "logistic": logistic, "indicator": margins <= 0}
        return float(np.average(losses[name], weights=self.weights))


def _steps(points: Array, weights: Array) -> tuple[Array, Array]:
    """(m,) the points in order, and (1 + m,) the share of the weight before each, then 1."""
    order = np.argsort(points)
    reached = np.append(0.0, np.cumsum(weights[order]))
    return points[order], reached / reached[-1]


def _cdf(points: Array, weights: Array, z: ArrayLike) -> Array:
    in_order, reached = _steps(points, weights)
    return reached[np.searchsorted(in_order, np.asarray(z, float), side="right")]


def _as_loss(loss: Loss | LossName) -> Loss:
    return loss if isinstance(loss, Loss) else Loss(loss)


def _check(lower: Array, upper: Array, weights: Array) -> None:
    if lower.ndim != 1 or not lower.shape == upper.shape == weights.shape:
        raise InputError(
            f"The p-box's ends and weights have the shapes {lower.shape}, {upper.shape} and {weights.shape}. "
            "Give one number of each for every row."
        )
    empty = ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)
    if empty.any():
        raise InputError(
            f"The p-box has no interval in {name_places('row', np.flatnonzero(empty))}. "
            "Give lower <= upper, with -inf for an open lower end and inf for an open upper end."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("A p-box needs a row of positive weight. Give finite weights of at least 0.")
