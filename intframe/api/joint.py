"""Fitting the models of several targets, which hold together."""

from collections.abc import Sequence
from dataclasses import replace

from intframe.api.fitting import Source
from intframe.contract import InputError, Report
from intframe.contract.solver import silent
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.user_model import UserModel
from intframe.tasks.intervals.joint import fit_jointly


def by_target(source: Source, targets: Sequence[str], recipe: Recipe) -> list[Source]:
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
    prepared = [source.training(recipe) for source in sources]
    return fit_jointly(
        [each[:2] for each in prepared], prepared[0][2], report, UserModel.of(recipe, sources[0].X)
    )
