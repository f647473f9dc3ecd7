"""What the values of flags mean, whether they come from a command line or from a study file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from intframe.contract import InputError
from intframe.data.reading import ReadOptions
from intframe.data.roles import Roles
from intframe.settings import ABOUT, Settings, flag

_TARGET_ROLES = ("target", "lower", "upper", "censored", "censoring", "event")


def keys_and_values(pairs: tuple[str, ...], name: str = "options") -> dict[str, str]:
    """The values of a flag such as `--set`."""
    values: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise InputError(f"{flag(name)} takes KEY=VALUE, not {pair!r}.")
        if values.setdefault(key, value) != value:
            raise InputError(
                f"{flag(name)} gives {key!r} as {values[key]!r} and again as {value!r}. Give one."
            )
    return values


@dataclass(frozen=True)
class Given:
    """The values of flags, by the names that click gives them."""

    given: Mapping[str, Any]

    def get(self, name: str) -> Any:
        """A flag's value; None if it was not given, or if the command has no such flag."""
        return self.given.get(name)

    @property
    def reading(self) -> ReadOptions:
        """How to read the data."""
        names = (field.name for field in fields(ReadOptions) if field.name != "header")
        return ReadOptions(header=not self.get("no_header"), **{name: self.get(name) for name in names})

    @property
    def roles(self) -> Roles:
        """What the columns are for."""
        same = {name: self.get(name) for name in (*_TARGET_ROLES, "weight", "group")}
        return Roles(
            features=self.get("features") or (),
            ignore=(*(self.get("ignore") or ()), *filter(None, [self.get("folds")])),
            blank_ends_open=self.get("blank_ends") == "open",
            missing=self.get("missing") or "impute",
            **same,
        )

    @property
    def settings(self) -> Settings:
        """The settings that were given, over their defaults."""
        given = {name: self.get(name) for name in ABOUT if self.get(name) not in (None, ())}
        pairs: dict[str, Any] = {
            name: keys_and_values(given[name], name) for name in given if ABOUT[name].kind is dict
        }
        return Settings(**given | pairs)
