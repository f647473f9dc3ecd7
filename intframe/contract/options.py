"""What a plugin declares: its hooks, its options, and the fitted state that a model file stores."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
import pluggy

from intframe.contract.errors import InputError, PluginError

hookimpl = pluggy.HookimplMarker("intframe")
"""Marks a plugin's hook: ``intframe_methods``, ``_bases``, ``_calibrators``, ``_metrics`` or ``_solvers``."""

Tunable = float | Literal["cv"]
"""A number, or `cv`. The core replaces `cv` by a number before the method sees the problem."""

_TYPE_WORDS = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}


def option(
    default: Any, help: str, *, low: float = -math.inf, high: float = math.inf, target_units: bool = False
) -> Any:
    """Declare a field of a method, or of a basis's or a calibrator's `Options`, with its help text.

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
    about = {"help": help, "low": low, "high": high, "target_units": target_units}
    return field(default=default, metadata=about)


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


def options_of(kind: Any, types: Mapping[str, Any]) -> tuple[Option, ...]:
    """The fields of a dataclass as options, given its resolved annotations."""
    return tuple(Option(each.name, types[each.name], each.default, **each.metadata) for each in fields(kind))


def _converted(value: Any, kind: Any) -> Any:
    if isinstance(value, str) and get_origin(kind) is tuple:
        return tuple(_converted(part.strip(), get_args(kind)[0]) for part in value.split(",") if part.strip())
    if isinstance(value, str) and kind in (int, float):
        return kind(value)
    return msgspec.convert(value, kind, strict=False)


def to_plain(value: object) -> Any:
    """Dataclasses, arrays and containers as what JSON holds."""

    def listed(item: object) -> Any:
        if not isinstance(item, np.ndarray | np.generic):
            raise TypeError(f"a {type(item).__name__} is not plain data")
        return item.tolist()

    return msgspec.to_builtins(value, enc_hook=listed)


def from_plain(data: object, kind: Any) -> Any:
    """The inverse of `to_plain`, checked against the annotations of `kind`. Raises `ValueError`."""

    def array(_: type, values: object) -> Any:
        if (numbers := np.array(values)).dtype.kind not in "biuf":
            raise ValueError("a number is missing")
        return numbers

    return msgspec.convert(data, kind, dec_hook=array)


@dataclass(frozen=True, eq=False)
class Stateful:
    """A fitted plugin whose dataclass fields are what a model file stores of it.

    A field may be a finite number, text, an array, or a list, tuple, dict or dataclass of these. For
    anything else, override both `state` and `from_state`.

    Options are apart from that state. Declare them with `option`, as the fields of an inner dataclass named
    ``Options``. Users give them as they give a method's, with ``--set`` or ``options=``.
    """

    @dataclass(frozen=True)
    class Options:
        """None by default."""

    name: ClassVar[str]
    _types: ClassVar[Mapping[str, Any]] = {}
    _options: ClassVar[tuple[Option, ...]] = ()

    def __init_subclass__(cls) -> None:
        # Resolved now, while the defining module is at hand: a plugin file is not importable later.
        cls._types = get_type_hints(cls)
        if "Options" in vars(cls):
            if not is_dataclass(cls.Options):
                raise PluginError(f"{cls.__name__}.Options needs the decorator @dataclass(frozen=True).")
            cls._options = options_of(cls.Options, get_type_hints(cls.Options))
            if any(each.target_units for each in cls._options):
                # A basis or a calibrator may work on a transform of the target.
                raise PluginError(f"An option of {cls.__name__} cannot have target_units. Make it a ratio.")

    @classmethod
    def options(cls) -> tuple[Option, ...]:
        """The plugin's options."""
        return cls._options

    @classmethod
    def configured(cls, values: Mapping[str, Any]) -> Any:
        """Its `Options`, with those of the values that are its own. They may be text."""
        return cls.Options(**{o.name: o.read(values[o.name]) for o in cls._options if o.name in values})

    def state(self) -> dict[str, Any]:
        """Return everything that was learned, as data that JSON can hold."""
        return {field.name: to_plain(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild the fitted plugin.

        Parameters
        ----------
        state : dict
            What `state` returned, in this release of the plugin or an earlier one. A field that was
            added since then needs a default.

        Returns
        -------
        Self
        """
        return cls(**{name: from_plain(value, cls._types[name]) for name, value in state.items()})
