"""From the values of flags, on a command line or in a study file, to the objects that the library takes."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from intframe.api.drawing import check_picture
from intframe.api.export import model_files
from intframe.api.fitting import Source
from intframe.api.tables import TextTable, check_table_ending, save_table
from intframe.cli.progress import progress
from intframe.contract import InputError
from intframe.contract.notes import note
from intframe.data.reading import ReadOptions, read_table
from intframe.data.roles import BESIDE_X, Roles
from intframe.data.table import Table
from intframe.data.writing import check_output, rewriting
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.task import LearningTask
from intframe.modelfile import load_models, save_models
from intframe.registry import Registry
from intframe.settings import ABOUT, Settings, flag
from intframe.tasks import PREDICTION_INTERVALS, usual_task
from intframe.tasks.recipes import make_recipe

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


def plugin_files() -> tuple[str, ...]:
    """The files of `--plugin`."""
    return click.get_current_context().obj or ()


@dataclass(frozen=True)
class Flags(Given):
    """One command's flags. Making it refuses outputs that could not be written, before any work is done.

    No output may be an input, but for the model of a command that `rewrites_model`. Only a command that
    `prints_table` takes `-o -`. One that `writes_pyomo` may write further files beside -o, and
    one that `writes_report` may write its table as LaTeX or Markdown.
    """

    rewrites_model: bool = False
    prints_table: bool = False
    writes_pyomo: bool = False
    writes_report: bool = False

    def __post_init__(self) -> None:
        output = self.get("output")
        if output == "-" and not self.prints_table:
            instead = " For the report on standard output, give --json." * ("as_json" in self.given)
            raise InputError(f"-o takes the name of a file.{instead}")
        if output == "-" and self.get("as_json"):
            raise InputError("-o - and --json both print to standard output. Give -o a file.")
        read = ["data", "config", "solution", *([] if self.rewrites_model else ["model_file"])]
        inputs = [*self.among(read).values(), *plugin_files()]
        # If standard output is an input, not even the error may be printed there.
        meta = click.get_current_context().meta
        as_json = meta.pop("json", False)
        check_output("/dev/stdout", inputs)
        meta["json"] = as_json
        written = model_files(output) if self.writes_pyomo else [output]
        others = self.among(["plot", "report", "solver_log"]).values()
        outputs = [path for path in (*written, *others) if path not in (None, "-")]
        for path in outputs:
            check_output(path, inputs)
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise InputError("Two outputs, such as -o and --plot, name the same file. Give each its own.")
        if self.plot:
            check_picture(self.plot)
        if self.writes_report and output:
            check_table_ending(output)

    @property
    def plot(self) -> Path | None:
        """Where to draw."""
        return None if self.get("plot") is None else Path(self.get("plot"))

    @property
    def targets(self) -> list[str]:
        """The different values of a --target that may be repeated."""
        return list(dict.fromkeys(self.get("targets", ())))

    @property
    def registry(self) -> Registry:
        """The installed plugins and those of `--plugin`. Broken ones become warnings."""
        registry = Registry.installed(plugin_files())
        note(*map(str, registry.broken))
        return registry

    def table(self) -> Table:
        """The whole of DATA."""
        return read_table(self.get("data"), self.reading)

    def source(self) -> Source:
        """DATA, with the roles that the flags give."""
        return Source(
            self.table(), replace(self.roles, target=self.targets[0]) if self.targets else self.roles
        )

    def labelled(self) -> Source:
        """DATA, to be read as `model` reads it."""
        return Source(self.table())

    def training(self, only_intervals: bool = False, one_model: bool = False) -> tuple[Source, Recipe]:
        """What a fit takes. With `one_model`, the default method is one that has a Pyomo model."""
        registry, source, settings = self.registry, self.source(), self.settings
        task: LearningTask | None = PREDICTION_INTERVALS if only_intervals else None
        if task is None and settings.method in (None, "auto"):
            task = usual_task(source.table, source.roles, settings)
        return source, make_recipe(registry, settings, task, one_model)

    @cached_property
    def saved(self) -> list[Model]:
        """The model of each target in MODEL."""
        return load_models(self.get("model_file"), plugin_files())

    def model(self) -> Model:
        """MODEL, for a command that takes one target."""
        if len(self.saved) > 1:
            raise InputError("The model has several targets, which only predict, evaluate and show take.")
        return self.models()[0]

    def models(self) -> list[Model]:
        """The model of each target in MODEL, with any roles of columns that the flags give anew."""
        if len(self.saved) > 1 and self.roles.ends:
            raise InputError("The model has several targets. Give their columns the names that they had.")
        return list(map(self._with_roles, self.saved))

    def refuse_for_several(self, targets: Sized, *names: str) -> None:
        """Refuse these flags, where there are several targets."""
        for name in self.among(names) if len(targets) > 1 else ():
            raise InputError(f"--{name} is for one target. Leave it out, or fit a model for each.")

    def _with_roles(self, model: Model) -> Model:
        given, roles = self.roles, model.schema.roles
        if given.ends:
            given.check_target()
            roles = replace(roles, target=given.target, lower=given.lower, upper=given.upper)
        # The model's own flag stays unless another is named, or its limits would count as exact values.
        if given.censored or given.event:
            side = given.censoring or ("right" if roles.event else roles.censoring)
            if (given.censored, given.event) != (roles.censored, roles.event):
                roles = replace(roles, censored=given.censored, event=given.event, flag_value=None)
            roles = replace(roles, censoring=side)
        roles = replace(roles, blank_ends_open=given.blank_ends_open or roles.blank_ends_open)
        roles = replace(roles, not_na=(*roles.not_na, *self.get("not_na", ())), **self.among(["missing"]))
        return replace(model, schema=structs.replace(model.schema, roles=roles))

    @contextmanager
    def rewriting(self) -> Iterator[Source]:
        """Read DATA, and then hold the lock on -o while the block reads MODEL and saves it."""
        with progress("reading"):
            source = self.labelled()
        with rewriting(self.get("output")):
            yield source

    def save(self, *models: Model) -> None:
        """Write a model to -o, if that is given. Roles that the flags gave anew to MODEL are not kept."""
        if self.get("output"):
            kept = [replace(models[0], schema=self.saved[0].schema)] if self.rewrites_model else models
            save_models(kept, self.get("output"))

    def write(self, table: Any, caption: str) -> None:
        """Write a frame to -o, if that is given. As LaTeX or Markdown it is rounded, and has the caption."""
        if self.get("output"):
            shown = TextTable(list(table), table.to_numpy().tolist(), caption=caption)
            save_table(self.get("output"), shown, table)
