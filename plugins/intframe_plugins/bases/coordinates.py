"""Features on a common scale, on which one wild value cannot set the distances between all rows."""

from typing import Self

import msgspec
import numpy as np

from intframe.contract import Array, Dataset, weighted_median, weighted_quantile

_FARTHEST = 1e3


class Coordinates(msgspec.Struct, frozen=True):
    """`asinh((x - median) / scale)` for each feature: straight among most rows, and a logarithm far out."""

    medians: Array
    scales: Array = msgspec.field(name="reaches")  # its name in model files

    def __post_init__(self) -> None:
        if self.medians.ndim != 1 or self.medians.shape != self.scales.shape or (self.scales <= 0).any():
            raise ValueError("the features' scales are not valid")

    @classmethod
    def learn(cls, rows: Dataset) -> Self:
        """The coordinates of these rows."""
        medians = np.array([weighted_median(column, rows.weights) for column in rows.features.T])
        distances = (column - middle for column, middle in zip(rows.features.T, medians, strict=True))
        return cls(medians, np.array([robust_scale(column, rows.weights) for column in distances]))

    def of(self, features: Array) -> Array:
        """(m, d) the rows' points. They are exact in single precision, in which trees compare them."""
        with np.errstate(over="ignore"):
            points = np.arcsinh((features - self.medians) / self.scales)
        return single(np.clip(points, -_FARTHEST, _FARTHEST, out=points))


def robust_scale(distances: Array, weights: Array) -> float:
    """The size that 90% of the non-zero distances stay within, or 1 if there are none."""
    apart = distances != 0
    return weighted_quantile(np.abs(distances[apart]), weights[apart], 0.9) if apart.any() else 1.0


def single(values: Array) -> Array:
    """Rounded to single precision, so that the rounding errors of a change of unit cannot tip a split."""
    return values.astype(np.float32).astype(np.float64, order="C")
