"""From flags to the objects that the library takes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from intframe.api.plots import check_picture
from intframe.contract import InputError
from intframe.contract.dataset import Dataset
from intframe.contract.notes import note
from intframe.data.reading import ReadOptions, read_table
from intframe.data.roles import Roles
from intframe.data.schema import Schema, learn_schema
from intframe.data.table import Table
from intframe.data.writing import check_output
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.modelfile import load_model, save_model
from intframe.registry import Registry
from intframe.settings import ABOUT, Settings, flag
from intframe.tasks import usual_task
from intframe.tasks.recipes import make_recipe

_TARGET_ROLES = ("target", "lower", "upper", "censored", "censoring", "event")


def plugin_files() -> tuple[str, ...]:
    """The files of `--plugin`."""
    return click.get_current_context().obj or ()


def load_registry() -> Registry:
    """The installed plugins and those of `--plugin`. Broken ones become warnings."""
    registry = Registry.installed(plugin_files())
    note(*map(str, registry.broken))
    return registry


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
class Flags:
    """One command's flags. Making it refuses outputs that could not be written, before any work is done.

    No output may be an input, but for the model of a command that `rewrites_model`. Only a command that
    `prints_table` takes `-o -`. The `side_files` are written beside -o.
    """

    given: Mapping[str, Any]
    rewrites_model: bool = False
    prints_table: bool = False
    side_files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.get("output") == "-" and not self.prints_table:
            instead = " For the report on standard output, give --json." * ("as_json" in self.given)
            raise InputError(f"-o takes the name of a file.{instead}")
        if self.get("output") == "-" and self.get("as_json"):
            raise InputError("-o - and --json both print to standard output. Give -o a file.")
        taken = [self.get("data"), None if self.rewrites_model else self.get("model_file"), *plugin_files()]
        outputs = [
            path
            for path in (self.get("output"), self.get("plot"), self.get("solver_log"), *self.side_files)
            if path not in (None, "-")
        ]
        for path in (*outputs, "/dev/stdout"):
            check_output(path, filter(None, taken))
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise InputError(
                "Two of -o, --plot and --solver-log would write the same file. Give each its own."
            )
        if self.plot:
            check_picture(self.plot)

    def get(self, name: str) -> Any:
        """A flag's value; None if it was not given, or if the command has no such flag."""
        return self.given.get(name)

    @property
    def plot(self) -> Path | None:
        """Where to draw."""
        return None if self.get("plot") is None else Path(self.get("plot"))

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

    def table(self) -> Table:
        """The whole of DATA."""
        return read_table(self.get("data"), self.reading)

    def training(self, one_model: bool = False) -> tuple[Schema, Dataset, Recipe]:
        """What a fit takes. With `one_model`, the default method is one that has a Pyomo model."""
        registry, table, settings = load_registry(), self.table(), self.settings
        named = settings.method not in (None, "auto")
        task = None if named else usual_task(table, self.roles, settings)
        recipe = make_recipe(registry, settings, task, one_model=one_model)
        return *learn_schema(table, recipe.roles(self.roles), recipe.task.kind), recipe

    def save(self, model: Model) -> None:
        """Write a changed MODEL to -o. Roles that the flags gave anew are not kept."""
        save_model(replace(model, schema=self._saved.schema), self.get("output"))

    @cached_property
    def _saved(self) -> Model:
        return load_model(self.get("model_file"), plugin_files())

    def model(self) -> Model:
        """MODEL, with any roles of columns that the flags give anew."""
        model, given = self._saved, self.roles
        roles = model.schema.roles
        if given.ends:
            given.check_target()
            roles = replace(roles, target=given.target, lower=given.lower, upper=given.upper)
        # The model's own flag stays unless another is named, or its limits would count as exact values.
        if given.censored or given.event:
            side = given.censoring or ("right" if roles.event else roles.censoring)
            value = (
                roles.flag_value if (given.censored, given.event) == (roles.censored, roles.event) else None
            )
            roles = replace(
                roles, censored=given.censored, censoring=side, event=given.event, flag_value=value
            )
        roles = replace(
            roles,
            missing=self.get("missing") or roles.missing,
            not_na=(*roles.not_na, *(self.get("not_na") or ())),
            blank_ends_open=given.blank_ends_open or roles.blank_ends_open,
        )
        return replace(model, schema=structs.replace(model.schema, roles=roles))
