"""From flags to the objects that the library takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from intframe.contract import InputError
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.estimators.model_file import load_model
from intframe.evaluation.plots import check_picture
from intframe.evaluation.study import Design
from intframe.fitting.model import Model
from intframe.fitting.settings import DEFAULT_METHODS, Settings, make_settings
from intframe.fitting.tasks import usual_task
from intframe.io.reading import ReadOptions, read_table
from intframe.io.roles import Roles
from intframe.io.table import Table
from intframe.io.writing import check_output
from intframe.preprocessing.schema import Schema, prepare
from intframe.registry import Registry


def load_registry(notes: Notes) -> Registry:
    """The installed plugins and those of `--plugin`. Broken ones become warnings."""
    registry = Registry.installed(click.get_current_context().obj or ())
    notes.add(*map(str, registry.broken))
    return registry


def method_options(pairs: tuple[str, ...]) -> dict[str, str]:
    """The values of `--set`."""
    for pair in pairs:
        if "=" not in pair:
            raise InputError(f"--set takes KEY=VALUE, not {pair!r}. `intframe methods NAME` lists the keys.")
    return {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs)}


@dataclass(frozen=True)
class Flags:
    """One command's flags. Making it refuses outputs that could not be written, before any work is done."""

    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        taken = [self.get("data"), self.get("model_file"), *(click.get_current_context().obj or ())]
        outputs = [path for path in (self.get("output"), self.get("plot")) if path not in (None, "-")]
        for path in outputs:
            check_output(path, filter(None, taken))
        if len({Path(path).resolve() for path in outputs}) < len(outputs):
            raise InputError("--plot and -o name the same file. Give each its own.")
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
        same = {name: self.get(name) for name in ("sep", "decimal", "encoding", "sheet", "na", "dates")}
        return ReadOptions(header=not self.get("no_header"), **same)

    @property
    def roles(self) -> Roles:
        """What the columns are for."""
        same = {
            name: self.get(name) for name in ("target", "lower", "upper", "weight", "group", "calibrate_by")
        }
        return Roles(
            features=self.get("features") or (),
            ignore=(*(self.get("ignore") or ()), *filter(None, [self.get("folds")])),
            blank_ends_open=self.get("blank_ends") == "open",
            missing=self.get("missing") or "impute",
            **same,
        )

    @property
    def keywords(self) -> dict[str, Any]:
        """The estimators' keywords."""
        same = ("budget", "coverage", "basis", "l1", "l2", "solver", "time_limit", "min", "max", "log_target")
        return {name: self.get(name) for name in same} | {
            "calibrate": not self.get("no_calibrate"),
            "options": method_options(self.get("options")),
            "random_state": self.get("seed"),
        }

    def table(self) -> Table:
        """The whole of DATA."""
        return read_table(self.get("data"), self.reading)

    def training(self, notes: Notes) -> tuple[Schema, Dataset, Settings]:
        """What a fit takes."""
        registry, table = load_registry(notes), self.table()
        method = self.get("method") or DEFAULT_METHODS[usual_task(table, self.roles, self.keywords, notes)]
        settings = make_settings(registry, method, **self.keywords)
        return *prepare(table, self.roles, settings.method.task, notes), settings

    def design(self, notes: Notes) -> Design:
        """What `compare` and `curve` take."""
        registry, table, methods = load_registry(notes), self.table(), self.get("methods")
        entries = None if methods is None else [entry for entry in methods.split(",") if entry.strip()]
        folds = None if self.get("folds") is None else table.text(self.get("folds"))
        return Design(registry, table, self.roles, entries, self.keywords, self.get("splits"), folds)

    def model(self) -> Model:
        """MODEL, with any roles of columns that the flags give anew."""
        model, given = load_model(self.get("model_file")), self.roles
        roles = model.schema.roles
        if given.ends:
            given.check_target()
            roles = replace(roles, target=given.target, lower=given.lower, upper=given.upper)
        roles = replace(
            roles,
            missing=self.get("missing") or roles.missing,
            blank_ends_open=given.blank_ends_open or roles.blank_ends_open,
        )
        return replace(model, schema=structs.replace(model.schema, roles=roles))
