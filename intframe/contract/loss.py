"""Losses of a residual `y - f`, and their range over an interval of residuals."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from intframe.contract.problem import Array

LossName = Literal["absolute", "pinball", "epsilon", "squared"]
MarginLossName = Literal["hinge", "squared-hinge", "logistic", "indicator"]


@dataclass(frozen=True)
class Loss:
    """A convex loss with its least value, 0, at a residual of 0.

    Attributes:
        name: `absolute`, `pinball`, `epsilon` (insensitive) or `squared` (with no factor 1/2).
        tau: the pinball loss's slope for positive residuals; negative ones have `1 - tau`.
        epsilon: how far from 0 the epsilon-insensitive loss stays 0.
    """

    name: LossName = "absolute"
    tau: float = 0.5
    epsilon: float = 0.0

    @property
    def slopes(self) -> tuple[float, float]:
        """The steepness for positive and for negative residuals, before any squaring."""
        return (self.tau, 1 - self.tau) if self.name == "pinball" else (1.0, 1.0)

    @property
    def tolerance(self) -> float:
        """The size of residual that costs nothing."""
        return self.epsilon if self.name == "epsilon" else 0.0

    def __call__(self, residual: Array) -> Array:
        """The loss of each residual."""
        distance = np.maximum(np.abs(residual) - self.tolerance, 0)
        slope = np.where(residual > 0, *self.slopes)
        value: Array = slope * np.where(slope > 0, distance, 0)  # a free side stays free at an open end
        return np.square(value) if self.name == "squared" else value

    def least(self, lower: Array, upper: Array) -> Array:
        """The least loss over each interval of residuals."""
        return self(np.clip(0.0, lower, upper))

    def greatest(self, lower: Array, upper: Array) -> Array:
        """The greatest loss over each interval of residuals; infinite where an end is open."""
        return np.maximum(self(lower), self(upper))
