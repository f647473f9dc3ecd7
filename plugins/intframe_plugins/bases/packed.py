"""Large arrays in a model file: one base64 string each, in place of a line for every number."""

from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Kind = Literal["<i2", "<i4", "<f4", "<f8"]


class Packed(msgspec.Struct, frozen=True):
    """Finite little-endian numbers, row after row."""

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
