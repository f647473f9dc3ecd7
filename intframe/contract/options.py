"""A method's options: declared as dataclass fields, read from text or from Python values."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec
import numpy as np

from intframe.contract.errors import InputError

Tunable = float | Literal["cv"]
"""A number, or `cv`. The core replaces `cv` by a number before the method sees the problem."""

_TYPE_WORDS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}


def option(
    default: Any, help: str, *, low: float = -math.inf, high: float = math.inf, target_units: bool = False
) -> Any:
    """Declare a field of a method with its help text.

    Parameters
    ----------
    default : object
    help : str
    low, high : float
        The limits of a number, both allowed.
    target_units : bool
        Whether the value is a distance in the target's units, which the core scales with the target.

    Returns
    -------
    dataclasses.Field

    Examples
    --------
    >>> @dataclass(frozen=True)
    ... class Mine:
    ...     margin: float = option(0.5, "how far inside to aim", low=0, target_units=True)
    >>> Mine().margin
    0.5
    """
    return field(
        default=default, metadata={"help": help, "low": low, "high": high, "target_units": target_units}
    )


@dataclass(frozen=True)
class Option:
    """One option of a method."""

    name: str
    type: Any
    default: Any
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    target_units: bool = False

    @property
    def _types(self) -> tuple[Any, ...]:
        return get_args(self.type) if get_origin(self.type) in (Union, UnionType) else (self.type,)

    @property
    def values(self) -> str:
        """The allowed values, in words."""
        return " or ".join(self._describe(kind) for kind in self._types if kind is not NoneType)

    def _describe(self, kind: Any) -> str:
        if get_origin(kind) is Literal:
            return " or ".join(map(str, get_args(kind)))
        if get_origin(kind) is tuple:
            return f"a comma-separated list, each {self._describe(get_args(kind)[0])}"
        words = _TYPE_WORDS.get(kind, str(kind))
        if kind not in (float, int) or (self.low, self.high) == (-math.inf, math.inf):
            return words
        if self.high == math.inf:
            return f"{words} of at least {self.low:g}"
        return f"{words} from {self.low:g} to {self.high:g}"

    def read(self, value: Any) -> Any:
        """`value`, which may be text from the command line, as this option's type."""
        plain = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        for kind in self._types:
            with suppress(ValueError):
                typed = _converted(plain, kind)
                if self._in_range(typed):
                    return typed
        raise InputError(f"The option {self.name} cannot be {value!r}. Give {self.values}.")

    def _in_range(self, value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(self._in_range, value))
        return not isinstance(value, int | float) or (math.isfinite(value) and self.low <= value <= self.high)


def _converted(value: Any, kind: Any) -> Any:
    if isinstance(value, str) and get_origin(kind) is tuple:
        return tuple(_converted(part.strip(), get_args(kind)[0]) for part in value.split(",") if part.strip())
    if isinstance(value, str) and kind in (int, float):
        return kind(value)
    return msgspec.convert(value, kind, strict=False)
