"""P-boxes: what intervals of residuals say about the residuals' distribution."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from intframe.contract.dataset import name_places
from intframe.contract.errors import InputError
from intframe.contract.loss import Loss, LossName
from intframe.contract.problem import Array


@dataclass(frozen=True, eq=False, init=False)
class PBox:
    """The distribution functions between Bel and Pl of some intervals (Utkin and Coolen, section 2).

    Each function of `z` takes a number or an array, and keeps its shape. A `loss` is a `Loss` or its name.

    Attributes:
        lower, upper: (m,) the ends of the residuals `y - f`, infinite where open.
        weights: (m,) positive row weights, equal if none are given. Rows of weight 0 are left out.
    """

    lower: Array
    upper: Array
    weights: Array

    def __init__(self, lower: ArrayLike, upper: ArrayLike, weights: ArrayLike | None = None) -> None:
        given = (lower, upper, np.ones(np.shape(lower)) if weights is None else weights)
        columns = [np.asarray(column, float) for column in given]
        _check(*columns)
        for name, column in zip(("lower", "upper", "weights"), columns, strict=True):
            object.__setattr__(self, name, column[columns[2] > 0])

    def belief(self, z: ArrayLike) -> Array:
        """The lower bound on the distribution function: the share of intervals wholly at or below z."""
        return _cdf(self.upper, self.weights, z)

    def plausibility(self, z: ArrayLike) -> Array:
        """The upper bound on the distribution function: the share of intervals that start at or below z."""
        return _cdf(self.lower, self.weights, z)

    def best_cdf(self, z: ArrayLike) -> Array:
        """F_L, the distribution function with the least risk under every loss: it gathers mass near 0."""
        return _cdf(np.clip(0.0, self.lower, self.upper), self.weights, z)

    def worst_cdf(self, z: ArrayLike, loss: Loss | LossName = "absolute") -> Array:
        """F_U, the distribution function with the greatest risk: it follows Pl, stays level, then Bel."""
        return _cdf(*self._worst_distribution(_as_loss(loss)), z)

    def lower_risk(self, loss: Loss | LossName = "absolute") -> float:
        """The least mean loss over the p-box, that of `best_cdf`. It always equals `row_lower_risk`."""
        return self.row_lower_risk(loss)

    def upper_risk(self, loss: Loss | LossName = "absolute") -> float:
        """The greatest mean loss over the p-box, that of `worst_cdf`.

        The p-box forgets which ends belong together, so nested intervals can put this above `row_upper_risk`.
        """
        points, masses = self._worst_distribution(_as_loss(loss))
        return float(np.average(_as_loss(loss)(points), weights=masses))

    def row_lower_risk(self, loss: Loss | LossName = "absolute") -> float:
        """The mean of each interval's least loss, which `minimin` minimises."""
        return float(np.average(_as_loss(loss).least(self.lower, self.upper), weights=self.weights))

    def row_upper_risk(self, loss: Loss | LossName = "absolute") -> float:
        """The mean of each interval's greatest loss, which `minimax` minimises."""
        return float(np.average(_as_loss(loss).greatest(self.lower, self.upper), weights=self.weights))

    def _worst_distribution(self, loss: Loss) -> tuple[Array, Array]:
        """Points and their masses: at each level of probability, the worse of Pl's and Bel's quantiles."""
        steps = [_steps(ends, self.weights) for ends in (self.lower, self.upper)]
        levels = np.union1d(steps[0][1], steps[1][1])
        left, right = (points[np.searchsorted(reached, levels[1:]) - 1] for points, reached in steps)
        left_loss, right_loss = loss(left), loss(right)
        goes_left = np.where(left_loss == right_loss, -left > right, left_loss > right_loss)
        return np.where(goes_left, left, right), np.diff(levels)


def _steps(points: Array, weights: Array) -> tuple[Array, Array]:
    """(m,) the points in order, and (1 + m,) the share of the weight before each, then 1."""
    order = np.argsort(points)
    reached = np.append(0.0, np.cumsum(weights[order]))
    return points[order], reached / reached[-1]


def _cdf(points: Array, weights: Array, z: ArrayLike) -> Array:
    in_order, reached = _steps(points, weights)
    return reached[np.searchsorted(in_order, np.asarray(z, float), side="right")]


def _as_loss(loss: Loss | LossName) -> Loss:
    chosen = loss if isinstance(loss, Loss) else Loss(loss)
    if chosen.name not in get_args(LossName):
        raise InputError(f"There is no loss {chosen.name!r}. Give one of {', '.join(get_args(LossName))}.")
    return chosen


def _check(lower: Array, upper: Array, weights: Array) -> None:
    if lower.ndim != 1 or not lower.shape == upper.shape == weights.shape:
        raise InputError(
            f"The p-box's ends and weights have the shapes {lower.shape}, {upper.shape} and {weights.shape}. "
            "Give one number of each for every row."
        )
    if (empty := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise InputError(
            f"The p-box has no interval in {name_places('row', np.flatnonzero(empty))}. "
            "Give lower <= upper, with -inf for an open lower end and inf for an open upper end."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("A p-box needs a row of positive weight. Give finite weights of at least 0.")
