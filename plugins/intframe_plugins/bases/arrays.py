"""How the bases store, round and go through large arrays."""

from collections.abc import Callable
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from intframe.contract import Array

Kind = Literal["<i2", "<i4", "<f4", "<f8"]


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
