"""Losses of a residual ``y - f`` with their range over an interval, and losses of a classifier's margin."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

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


def margin_loss(name: MarginLossName, margins: Array) -> Array:
    """The loss of each margin. A margin of 0 is an error."""
    _check_name(name, MarginLossName)
    if name == "logistic":
        return np.logaddexp(0, -margins)
    if name == "indicator":
        return (margins <= 0).astype(float)
    return np.maximum(1 - margins, 0) ** (2 if name == "squared-hinge" else 1)


def _check_name(name: str, names: Any) -> None:
    if name not in get_args(names):
        raise InputError(f"There is no loss {name!r}. Give one of {', '.join(get_args(names))}.")
