"""Fitting and evaluating the models of several targets, which hold together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api.evaluation import Evaluation, share_limits
from intframe.api.fitting import Source
from intframe.contract import InputError, Report, independent_rows
from intframe.contract.solver import silent
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.user_model import UserModel
from intframe.tasks.intervals.joint import common_places, fit_jointly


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


def joint_report(evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """The share of the rows that have every target and are covered on all, with its confidence limits."""
    common = common_places(each.rows for each in evaluations)
    inside = np.ones(len(common), bool)
    for each in evaluations:
        own = np.isin(each.rows.places, common)
        rows, predicted = each.as_measured.take(own), each.predicted.take(own)
        inside &= (predicted.lower <= rows.lower) & (rows.upper <= predicted.upper)
    share = float(np.average(inside, weights=rows.weights))
    low, high = share_limits(share, independent_rows(inside, rows.weights, rows.groups))
    return {
        "rows": len(rows),
        "joint_coverage": share,
        "joint_coverage_low": low,
        "joint_coverage_high": high,
    }
