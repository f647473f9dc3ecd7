"""From the values of flags, on a command line or in a study file, to the objects that the library takes."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from intframe.api.drawing import Drawing, check_picture
from intframe.api.export import model_files
from intframe.api.fitting import Source
from intframe.api.tables import Record, TextTable, check_table_ending, save_table
from intframe.cli.terminal import finish, progress
from intframe.contract.errors import InputError, collecting, note
from intframe.data.reading import ReadOptions, read_table
from intframe.data.table import BESIDE_X, Roles
from intframe.data.writing import check_output, rewriting, together
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.task import LearningTask
from intframe.modelfile import load_models, save_models
from intframe.registry import Registry
from intframe.settings import ABOUT, Settings, flag
from intframe.tasks import PREDICTION_INTERVALS, recipes, usual_task

_ROLES = ("lower", "upper", "censored", "censoring", "event", *BESIDE_X, "features", "missing")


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


@dataclass
class Flags:
    """The values of a command's flags, by the names that click gives them.

    Attributes
    ----------
    plugins : sequence of paths
        The files of `--plugin`.
    failure : exception or None
        What the command is to end with, once its result has been printed and saved.
    """

    given: Mapping[str, Any]
    plugins: Sequence[str | Path] = ()
    failure: BaseException | None = None

    @collecting()
    def run(self, command: Callable[["Flags"], Any], writes: str) -> None:
        """Check the outputs, run the command, and give what it returns to `finish`.

        Its files are put in place only if all of that succeeds. `writes` says what -o is: a "file"; a
        "model", which may replace MODEL; a "pyomo" model, which may have further files; a "table", which may
        go to standard output; a "report", which is a table that may also be LaTeX or Markdown; or a
        "folder", whose files are kept one by one.
        """
        if self.get("output") == "-" and (writes not in ("table", "report") or self.get("as_json")):
            kind = "folder" if writes == "folder" else "file"
            raise InputError(f"Here -o takes the name of a {kind}, since standard output is for the report.")
        with ExitStack() as self._held:
            if writes != "folder":
                self._check_outputs(writes)
                self._held.enter_context(together())
            with progress("working", prints=self.get("output") == "-") as self.progress:
                result = command(self)
            finish(*result)
        if self.failure:
            raise self.failure

    def _check_outputs(self, writes: str) -> None:
        """Refuse outputs that could not be written or would replace an input, before any work is done."""
        output = self.get("output")
        read = ["data", "config", "solution", *([] if writes == "model" else ["model_file"])]
        inputs = [*self.among(read).values(), *self.plugins]
        # If standard output is an input, not even the error may be printed there.
        meta = click.get_current_context().meta
        as_json = meta.pop("json", False)
        check_output("/dev/stdout", inputs)
        meta["json"] = as_json
        written = model_files(output) if writes == "pyomo" else [output]
        others = self.among(["plot", "report", "solver_log"]).values()
        outputs = [path for path in (*written, *others) if path not in (None, "-")]
        for path in outputs:
            check_output(path, inputs)
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise InputError("Two outputs, such as -o and --plot, name the same file. Give each its own.")
        if self.get("plot") is not None:
            check_picture(Path(self.get("plot")))
        if writes == "report" and output:
            check_table_ending(output)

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
        """What the columns are for. Of several targets, the first stands for all."""
        ignored = (*self.get("ignore", ()), *self.among(["folds"]).values())
        target, open_ends = next(iter(self.get("targets", ())), self.get("target")), self.get("blank_ends")
        return Roles(target, ignore=ignored, blank_ends_open=bool(open_ends), **self.among(_ROLES))

    @property
    def settings(self) -> Settings:
        """The settings that were given, over their defaults."""
        given = self.among(ABOUT)
        given |= {name: keys_and_values(given[name], name) for name in given if ABOUT[name].kind is dict}
        return Settings(**given)

    @cached_property
    def registry(self) -> Registry:
        """The installed plugins and those of `--plugin`. Broken ones become warnings."""
        registry = Registry.installed(self.plugins)
        note(*map(str, registry.broken))
        return registry

    def source(self) -> Source:
        """DATA, with the roles that the flags give."""
        return Source(read_table(self.get("data"), self.reading), self.roles)

    def labelled(self) -> Source:
        """DATA, to be read as `model` reads it."""
        return Source(self.source().table)

    def rewriting(self) -> Source:
        """Like `labelled`. The command then holds the lock on -o, so it may read MODEL and save it."""
        source = self.labelled()
        self._held.enter_context(rewriting(self.get("output")))
        return source

    def training(self, only_intervals: bool = False, one_model: bool = False) -> tuple[Source, Recipe]:
        """What a fit takes. With `one_model`, the default method is one that has a Pyomo model."""
        registry, source, settings = self.registry, self.source(), self.settings
        task: LearningTask | None = PREDICTION_INTERVALS if only_intervals else None
        if task is None and settings.method in (None, "auto"):
            task = usual_task(source.table, source.roles, settings)
        return source, recipes.make_recipe(registry, settings, task, one_model)

    @cached_property
    def saved(self) -> list[Model]:
        """The model of each target in MODEL."""
        return load_models(self.get("model_file"), self.plugins)

    def model(self) -> Model:
        """MODEL, for a command that takes one target."""
        if len(self.saved) > 1:
            raise InputError("The model has several targets, which only predict, evaluate and show take.")
        return self.models()[0]

    def models(self) -> list[Model]:
        """The model of each target in MODEL, with any roles of columns that the flags give anew."""
        self.refuse_for_several(self.saved, "target", "lower", "upper", "plot", "report")
        return list(map(self._with_roles, self.saved))

    def refuse_for_several(self, targets: Sized, *names: str) -> None:
        """Refuse these flags, where there are several targets."""
        for name in self.among(names) if len(targets) > 1 else ():
            raise InputError(f"--{name} is not for several targets. Leave it out, or fit a model for each.")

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

    def save(self, *models: Model) -> None:
        """Write the models to -o, if that is given. Roles that the flags gave anew to MODEL are not kept."""
        if self.get("output"):
            kept = [replace(models[0], schema=self.saved[0].schema)] if self.get("model_file") else models
            save_models(kept, self.get("output"))

    def write(self, shown: TextTable, records: Sequence[Record]) -> None:
        """If -o is given, write the records there; or as LaTeX or Markdown, the table that is `shown`."""
        if self.get("output"):
            save_table(self.get("output"), shown, records)

    def plot(self, draw: Callable[..., object], *arguments: Any) -> None:
        """If --plot is given, call `draw` with a figure and the arguments, and write the picture there."""
        if self.get("plot"):
            Drawing(draw, arguments).save(self.get("plot"))
