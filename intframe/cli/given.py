"""What the values of flags mean, whether a command line or a study file gives them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from intframe.contract import InputError
from intframe.data.reading import ReadOptions
from intframe.data.roles import BESIDE_X, Roles
from intframe.settings import ABOUT, Settings, flag

_TARGET = ("target", "lower", "upper", "censored", "censoring", "event")
_ROLES = (*_TARGET, *BESIDE_X, "features", "missing")


def keys_and_values(pairs: tuple[str, ...], name: str = "options") -> dict[str, str]:
    """The values of a flag such as `--set`."""
    values: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise InputError(f"{flag(name)} takes KEY=VALUE, not {pair!r}.")
        if values.setdefault(key, value) != value:
            raise InputError(f"{flag(name)} gives {key!r} as {values[key]!r} and as {value!r}. Give one.")
    return values


@dataclass(frozen=True)
class Given:
    """The values of flags, by the names that click gives them."""

    given: Mapping[str, Any]

    def get(self, name: str, default: Any = None) -> Any:
        """A flag's value; the `default` if it was not given, or if the command has no such flag."""
        return default if self.given.get(name) is None else self.given[name]

    def among(self, names: Iterable[str]) -> dict[str, Any]:
        """The values of those of these flags that were given."""
        return {name: self.given[name] for name in names if self.get(name, ()) != ()}

    @property
    def reading(self) -> ReadOptions:
        """How to read the data."""
        given = self.among(each.name for each in fields(ReadOptions))
        return ReadOptions(header=not self.get("no_header"), **given)

    @property
    def roles(self) -> Roles:
        """What the columns are for."""
        ignored = (*self.get("ignore", ()), *self.among(["folds"]).values())
        return Roles(ignore=ignored, blank_ends_open=bool(self.get("blank_ends")), **self.among(_ROLES))

    @property
    def settings(self) -> Settings:
        """The settings that were given, over their defaults."""
        given = self.among(ABOUT)
        given |= {name: keys_and_values(given[name], name) for name in given if ABOUT[name].kind is dict}
        return Settings(**given)
