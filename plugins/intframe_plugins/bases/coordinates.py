"""Features on a common scale, on which one wild value cannot set the distances between all rows."""

from collections.abc import Collection
from typing import Self

import msgspec
import numpy as np

from intframe.contract import Array, Dataset, weighted_median, weighted_quantile

_FARTHEST, _ORDERING_ROWS = 1e3, 2_000


class Coordinates(msgspec.Struct, frozen=True):
    """`asinh((x - median) / scale)` for each feature: straight among most rows, and a logarithm far out.

    `columns` are the features that it takes, in an order that their values decide, so that no random choice
    of a learner depends on the table's own order. None takes them all as they come.
    """

    medians: Array
    scales: Array = msgspec.field(name="reaches")  # its name in model files
    columns: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.medians.ndim != 1 or self.medians.shape != self.scales.shape or (self.scales <= 0).any():
            raise ValueError("the features' scales are not valid")

    @classmethod
    def learn(cls, rows: Dataset, without: Collection[int] = ()) -> Self:
        """The coordinates of these rows, leaving out some features."""
        found = []
        for column in set(range(len(rows.names))).difference(without):
            values = rows.features[:, column].copy()  # contiguous, for the passes that follow
            median = weighted_median(values, rows.weights)
            scale, first = robust_scale(values - median, rows.weights), values[:_ORDERING_ROWS]
            # Ranks do not change with the unit. Columns that rank the rows alike differ in their shape.
            ranks = np.unique(first, return_inverse=True)[1]
            shape = round(float(np.arcsinh(np.abs(first - median).clip(max=1e9 * scale) / scale).mean()), 6)
            found.append(((ranks.tobytes(), shape, rows.names[column]), column, median, scale))
        columns, medians, scales = np.reshape([entry[1:] for entry in sorted(found)], (-1, 3)).T
        return cls(medians, scales, tuple(map(int, columns)))

    def of(self, features: Array) -> Array:
        """(m, d) the rows' points. They are exact in single precision, in which trees compare them."""
        features = features if self.columns is None else features[:, self.columns]
        with np.errstate(over="ignore"):
            points = np.arcsinh((features - self.medians) / self.scales)
        return single(np.clip(points, -_FARTHEST, _FARTHEST, out=points))


def bounded(points: Array) -> Array:
    """Coordinates for a learner that extrapolates: it follows a feature up to ten scales from its median."""
    return np.clip(points, -3, 3)


def robust_scale(distances: Array, weights: Array) -> float:
    """The size that 90% of the non-zero distances stay within, or 1 if there are none."""
    apart = distances != 0
    return weighted_quantile(np.abs(distances[apart]), weights[apart], 0.9) if apart.any() else 1.0


def single(values: Array) -> Array:
    """Rounded to single precision, so that the rounding errors of a change of unit cannot tip a split."""
    return values.astype(np.float32).astype(np.float64, order="C")
