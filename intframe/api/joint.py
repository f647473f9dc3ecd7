"""Jobs that take the models of one target or of several: fitting, predicting, and their records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from intframe.api.fitting import Source
from intframe.api.trust.explanation import explain
from intframe.contract import InputError, Report
from intframe.contract.notes import collecting, note, quietly
from intframe.contract.solver import silent
from intframe.data.table import Table
from intframe.fit.linear import Query
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.user_model import UserModel
from intframe.tasks.intervals.joint import fit_jointly

Item = TypeVar("Item")
Value = TypeVar("Value")


def sources_of(source: Source, targets: Sequence[str], recipe: Recipe) -> list[Source]:
    """The table once for each of its targets, none of which is a feature of another."""
    roles = recipe.roles(source.roles)
    # This also refuses a target that has another role, such as that of a feature.
    names = dict.fromkeys(replace(roles, target=name).resolve(source.table).ends[0] for name in targets)
    if roles.flag:
        raise InputError(f"The flags in {roles.flag!r} are those of one target. Fit a model for each.")
    ignored = {name: (*roles.ignore, *(other for other in names if other != name)) for name in names}
    return [replace(source, roles=replace(roles, target=name, ignore=ignored[name])) for name in names]


def fit_targets(sources: Sequence[Source], recipe: Recipe, report: Report = silent) -> list[Model]:
    """A model of each source's target."""
    prepared = for_each_target(lambda source: source.training(recipe), sources)
    tables, recipe = [each[:2] for each in prepared], prepared[0][2]
    return fit_jointly(tables, recipe, report, UserModel.of(recipe, sources[0].X))


def predicted_columns(models: Sequence[Model], table: Table, query: Query, explained: bool) -> dict[str, Any]:
    """What `predict` writes. With several targets, each name starts with that of its target."""
    columns: dict[str, Any] = {}
    for model in models:
        # All targets read the same features, so one warning about them is enough.
        rows = quietly(model.encode, table) if columns else model.encode(table)
        if query.impute and not model.schema.classes:
            rows = model.schema.with_targets(rows, table)
        own = model.predictor.columns(rows, query)
        if explained:
            own |= {f"why_{name}": effects for name, effects in explain(model, rows, query)[0].items()}
        prefix = f"{model.schema.roles.target}_" if len(models) > 1 else ""
        columns |= {prefix + name: values for name, values in own.items()}
    return columns


def by_target(models: Sequence[Model], records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The record of a lone model, or else those of all its targets by name."""
    named = {model.schema.roles.ends[0]: record for model, record in zip(models, records, strict=True)}
    return {"targets": named} if len(named) > 1 else named.popitem()[1]


def for_each_target(read: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Read one table for each target. A warning that they share counts its rows only once."""
    values = []
    for item in items:
        with collecting() as notes:
            values.append(read(item))
        note(*notes)
    return values
