"""The arrays of the learned bases: how they are stored and rounded, and the features on a common scale."""

from collections.abc import Callable, Collection
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from intframe.contract import Array, Dataset, blurred_quantile

Kind = Literal["<i2", "<i4", "<f4", "<f8"]

_FARTHEST, _ORDERING_ROWS = 1e3, 2_000
_LOG_SCALES = np.array([1, 0.3, 0.1])
_NEIGHBOURS = 5


class Packed(msgspec.Struct, frozen=True):
    """Finite little-endian numbers, row after row. A model file holds them as one base64 string."""

    kind: Kind
    shape: tuple[int, ...]
    data: bytes

    def __post_init__(self) -> None:
        if not np.isfinite(self.array).all():
            raise ValueError("a number is missing")

    @classmethod
    def of(cls, values: ArrayLike, kind: Kind = "<f8") -> Self:
        """The values, rounded to this kind of number."""
        array = np.asarray(values, kind)
        return cls(kind, array.shape, array.tobytes())

    @property
    def array(self) -> NDArray[Any]:
        """A read-only view, which costs no copy."""
        return np.frombuffer(self.data, self.kind).reshape(self.shape)


def single(values: Array) -> Array:
    """Rounded to single precision, so that the rounding errors of a change of unit cannot tip a split."""
    return values.astype(np.float32).astype(np.float64, order="C")


def in_blocks(function: Callable[[Array], Array], points: Array, rows: int) -> Array:
    """Apply a function to so many rows at a time, so that its temporary arrays stay in the cache."""
    return np.concatenate([function(points[at : at + rows]) for at in range(0, len(points) or 1, rows)])


class Coordinates(msgspec.Struct, frozen=True):
    """`asinh((x - median) / scale)` for each feature: straight among most rows, and a logarithm far out.

    So one wild value cannot set the distances between all rows.
    `columns` are the features that it takes, in an order that their values decide, so that no random choice
    of a learner depends on the table's own order. None takes them all as they come.
    `offsets` are subtracted at the end.
    """

    medians: Array
    scales: Array = msgspec.field(name="reaches")  # its name in model files
    columns: tuple[int, ...] | None = None
    offsets: Array | None = None

    def __post_init__(self) -> None:
        if self.medians.ndim != 1 or self.medians.shape != self.scales.shape or (self.scales <= 0).any():
            raise ValueError("the features' scales are not valid")

    @classmethod
    def learn(cls, rows: Dataset, without: Collection[int] = ()) -> Self:
        """The coordinates of these rows, leaving out some features."""
        found = []
        for column in set(range(len(rows.names))).difference(without):
            values = rows.features[:, column].copy()  # contiguous, for the passes that follow
            median = blurred_quantile(values, rows.weights, 0.5)
            scale, first = robust_scale(values - median, rows.weights), values[:_ORDERING_ROWS]
            # Ranks do not change with the unit. Columns that rank the rows alike differ in their shape.
            ranks = np.unique(first, return_inverse=True)[1]
            shape = round(float(np.arcsinh(np.abs(first - median).clip(max=1e9 * scale) / scale).mean()), 6)
            found.append(((ranks.tobytes(), shape, rows.names[column]), column, median, scale))
        columns, medians, scales = np.reshape([entry[1:] for entry in sorted(found)], (-1, 3)).T
        return cls(medians, scales, tuple(map(int, columns)))

    def symmetric(self, features: Array) -> Self:
        """The same, with nearly a logarithm for each of these features that is positive and skewed."""
        values = features[:_ORDERING_ROWS, self.columns]
        medians, scales, offsets = self.medians.copy(), self.scales.copy(), np.zeros(len(self.scales))
        skewed = (_skewness(self.of(features[:_ORDERING_ROWS])) > 0.5) & (values.min(axis=0) >= 0)
        for j in np.flatnonzero(skewed & (medians > 0)):
            tried = np.arcsinh(values[:, [j]] / (medians[j] * _LOG_SCALES))
            best = np.abs(_skewness(tried)).round(6).argmin()
            medians[j], scales[j], offsets[j] = 0.0, medians[j] * _LOG_SCALES[best], tried[:, best].mean()
        return msgspec.structs.replace(self, medians=medians, scales=scales, offsets=offsets)

    def of(self, features: Array) -> Array:
        """(m, d) the rows' points. They are exact in single precision, in which trees compare them."""
        features = features if self.columns is None else features[:, self.columns]
        with np.errstate(over="ignore"):
            points = np.arcsinh((features - self.medians) / self.scales)
        if self.offsets is not None:
            points -= self.offsets
        return single(np.clip(points, -_FARTHEST, _FARTHEST, out=points))


def landmarks_among(points: Array, count: int, seed: int, scales: Array | float = 1.0) -> Array:
    """Up to `count` points for a kernel that lie among the rows, and are none of them.

    Each is a random weighted mean of five distinct points that are close when scaled.
    """
    rng, distinct = np.random.default_rng(seed), np.unique(points, axis=0)
    if len(distinct) < _NEIGHBOURS:
        return np.asarray(rng.dirichlet(np.full(len(distinct), 2.0), _NEIGHBOURS) @ distinct)
    distinct = rng.permutation(distinct)[: _NEIGHBOURS * count]
    scaled = distinct * scales
    # The squared distance, less a constant for each landmark. Ties go to the earlier point.
    distances = (np.square(scaled).sum(axis=1) - 2 * scaled[:count] @ scaled.T).astype(np.float32)
    nearest = np.sort(np.argpartition(distances, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS], axis=1)
    shares = rng.dirichlet(np.full(_NEIGHBOURS, 2.0), len(nearest))
    return np.asarray(np.einsum("lk,lkd->ld", shares, distinct[nearest]))


def bounded(points: Array) -> Array:
    """Coordinates for a learner that extrapolates: it follows a feature up to ten scales from its median."""
    return np.clip(points, -3, 3)


def robust_scale(distances: Array, weights: Array) -> float:
    """The size that 90% of the non-zero distances stay within, or 1 if there are none."""
    apart = distances != 0
    return blurred_quantile(np.abs(distances[apart]), weights[apart], 0.9) if apart.any() else 1.0


def _skewness(columns: Array) -> Array:
    centred = columns - columns.mean(axis=0)
    squares = np.square(centred)
    return np.asarray((squares * centred).mean(axis=0) / np.maximum(squares.mean(axis=0), 1e-12) ** 1.5)
