"""From a table to a fitted model of each target, and the records that `fit` and `show` print."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from intframe.api.export import SolutionFile, exported
from intframe.contract import Dataset, InputError, Report
from intframe.contract.errors import sharing_warnings
from intframe.contract.solver import silent
from intframe.data.schema import Schema, learn_schema
from intframe.data.table import Roles, Table
from intframe.fit import pipeline
from intframe.fit.model import Model, finite
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import split_rows
from intframe.fit.user_objects import roles_for_widths
from intframe.tasks.intervals.joint import fit_jointly


@dataclass(frozen=True, eq=False)
class Source:
    """Labelled rows as the user gave them, in a file or as the arguments of a call. Every job takes one.

    Attributes
    ----------
    roles : Roles
        If they name no target, a fitted model reads the columns of its fit.
    X, y, groups
        As a Python caller passed them, for that caller's own estimator and splitter.
    """

    table: Table
    roles: Roles = field(default_factory=Roles)
    X: Any = None
    y: Any = None
    groups: Any = None

    def roles_under(self, recipe: Recipe) -> Roles:
        """The roles, with those that the settings give."""
        roles = recipe.roles(self.roles)
        return roles if recipe.settings.estimator is None else roles_for_widths(self.table, roles)

    def training(self, recipe: Recipe) -> tuple[Schema, Dataset, Recipe]:
        """What the pipeline takes."""
        schema, rows = learn_schema(self.table, self.roles_under(recipe), recipe.task.kind)
        return schema, rows, recipe.with_arguments(self.X, self.y, self.groups)

    def for_each(self, targets: Sequence[str], recipe: Recipe) -> list[Self]:
        """The table once for each of its targets, none of which is a feature of another."""
        if len(targets) < 2:
            return [self]
        roles = recipe.roles(self.roles)
        # This also refuses a target that has another role, such as that of a feature.
        names = dict.fromkeys(replace(roles, target=name).resolve(self.table).ends[0] for name in targets)
        if roles.flag:
            raise InputError(f"The flags in {roles.flag!r} are those of one target. Fit a model for each.")
        ignored = {name: (*roles.ignore, *(other for other in names if other != name)) for name in names}
        return [replace(self, roles=replace(roles, target=name, ignore=ignored[name])) for name in names]

    def rows_for(self, model: Model) -> Dataset:
        """The rows as a fitted model reads them."""
        return model.labelled(self.table, self.roles if self.roles.ends else None, self.X)


def fit(sources: list[Source], recipe: Recipe, report: Report = silent, solution: Any = None) -> list[Model]:
    """A model of each source's target. For one alone, a `solution` file may replace the final solve."""
    solve = None if solution is None else SolutionFile(solution, recipe).final_solve
    read = [source.training(recipe) for source in sharing_warnings(sources)]
    if len(read) > 1:
        return fit_jointly([each[:2] for each in read], read[0][2], report)
    return [pipeline.fit(*read[0], report, solve)[0]]


def pyomo_model(source: Source, recipe: Recipe, report: Report = silent) -> Any:
    """The model that `fit` would solve, after any tuning and without the calibration rows."""
    schema, rows, recipe = source.training(recipe)
    session = recipe.session(report)
    _, chosen = pipeline.choose(split_rows(schema, rows, recipe), recipe, session)
    with recipe.running():
        return exported(chosen, session)[1]


def summary(model: Model) -> dict[str, Any]:
    """How the fit went."""
    result = model.result
    return {
        "method": model.settings.method,
        "task": str(model.task),
        "solver": result.solver,
        "solver_reason": result.solver_reason,
        "status": str(result.status),
        **{name: finite(getattr(result, name)) for name in ("objective", "bound", "gap")},
        "rows": model.rows,
        "predicts": list(model.schema.roles.ends),
        "columns": list(dict.fromkeys(model.schema.inputs)),
        "seconds": result.seconds,
        "interrupted": result.interrupted,
        "budget": model.settings.budget,
        "coverage": None,
        "basis": model.basis.name,
        "stacked": model.basis.cross_fitted,
        "tuned": model.tuned,
        "choices": model.choices,
        "train": model.train,
        "calibration": None,
        **model.predictor.summary(),
        "trace": result.trace,
    }


def description(model: Model, epsilon: float, delta: float) -> dict[str, Any]:
    """The `summary` without its timings, with what the model is and what it guarantees."""
    predictor = model.predictor
    functions = predictor.functions()
    named = model.basis.as_named(np.array(list(functions.values())))
    timeless = {name: value for name, value in summary(model).items() if name not in ("seconds", "trace")}
    return timeless | {
        "distribution": model.providers[f"method {model.settings.method}"],
        "options": model.settings.options,
        "details": dict(model.result.details),
        "target": {"columns": list(model.schema.roles.ends), **asdict(predictor.target)},
        "classes": list(model.schema.classes),
        "coefficients": {
            name: {"intercept": intercept, "slopes": dict(zip(predictor.terms, slopes, strict=True))}
            for name, (intercept, *slopes) in zip(functions, named.tolist(), strict=True)
        },
        "constraints": [
            {"constraint": each.text, "slack": each.slack, "dual": each.dual}
            for each in predictor.constraints
        ],
        "remarks": [*filter(None, [model.basis.remark]), *predictor.remarks()],
        "least_width": 0.0,
        "guarantees": None,
        **predictor.description(epsilon, delta),
    }


def by_target(models: Sequence[Model], records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The record of a lone model, or else those of all its targets by name."""
    named = {model.schema.roles.ends[0]: record for model, record in zip(models, records, strict=True)}
    return {"targets": named} if len(named) > 1 else named.popitem()[1]
