"""Fitted plugins as plain data, for the model file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, get_type_hints

import msgspec
import numpy as np

from intframe.contract.errors import PluginError
from intframe.contract.options import Option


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
            types = get_type_hints(cls.Options)
            cls._options = tuple(
                Option(f.name, types[f.name], f.default, **f.metadata) for f in fields(cls.Options)
            )
            if any(each.target_units for each in cls._options):
                raise PluginError(
                    f"An option of {cls.__name__} has target_units, which only a method's can have. A basis "
                    "or a calibrator may work on a transform of the target, so make the option a ratio."
                )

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
