"""Several targets at once: a fit for each on one split, all calibrated on the largest of their scores.

A row is inside every target's interval exactly when its largest score is within the quantile. So each part
stays an ordinary model, and whatever a calibration promises of one target holds for all of them together.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np

from intframe.contract import Bands, Dataset, HeldOut, Indices, InputError, Report, Side, setting
from intframe.contract.notes import quietly
from intframe.data.schema import Schema
from intframe.fit import pipeline
from intframe.fit.linear import HeldOutPredictions
from intframe.fit.model import Model
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import split_rows
from intframe.fit.task import Split
from intframe.fit.user_model import UserModel
from intframe.tasks.intervals.finishing import calibrated, held_out
from intframe.tasks.intervals.predictor import BandPredictor


def fit_jointly(
    tables: Sequence[tuple[Schema, Dataset]], recipe: Recipe, report: Report, user_model: UserModel | None
) -> list[Model]:
    """A model of each target, from the rows that have them all."""
    _check(recipe, user_model)
    settings, common = recipe.settings, common_places(rows for _, rows in tables)
    tables = [(schema, rows.take(np.isin(rows.places, common))) for schema, rows in tables]
    # Any one target may show that rows belong together.
    splits = [quietly(split_rows, *table, recipe) for table in tables]
    leader = np.argmax([len(each.training.groups) for each in splits])
    shared = split_rows(*tables[leader], recipe)
    limit = settings.time_limit and settings.time_limit / len(tables)
    recipe = replace(recipe, settings=replace(settings, time_limit=limit))
    fits = [
        pipeline.fit(*table, recipe, report, user_model, split=_like(shared, table[1])) for table in tables
    ]
    if any(model.result.interrupted for model, _ in fits):
        raise KeyboardInterrupt

    unseen = [_in_order(solution.calibration) for _, solution in fits]
    predictors = [
        replace(cast(BandPredictor, model.predictor).allowing_for(own.rows), joint=True)
        for (model, _), own in zip(fits, unseen, strict=True)
    ]
    scores, models = _largest(list(map(held_out, predictors, unseen))), []
    for (model, solution), predictor, own in zip(fits, predictors, unseen, strict=True):
        predictor = calibrated(predictor, own, shared.plan, joint=scores)
        training = quietly(predictor.predict, solution.rows, predictor.on_terms(solution.terms))
        train = predictor.measure(solution.rows, training, (m for m in recipe.metrics if m.in_training))
        asked = replace(model.settings, time_limit=settings.time_limit)
        models.append(replace(model, predictor=predictor, train=train, settings=asked))
    return models


def common_places(tables: Iterable[Dataset]) -> Indices:
    """The places of the rows that have every target."""
    common = reduce(np.intersect1d, (rows.places for rows in tables))
    if not len(common):
        raise InputError("No row has all the targets. Fit a model for each.")
    return common


def _check(recipe: Recipe, user_model: UserModel | None) -> None:
    kind = recipe.calibrators[0]
    if recipe.task.predictor_type is not BandPredictor or not recipe.calibrates:
        reason = f"are calibrated together, so they need prediction intervals with a {setting('coverage')}"
    elif not kind.conformal:
        reason = f"cannot be calibrated by {kind.name}. Give {setting('calibration', 'split')}"
    elif recipe.settings.around or (user_model and user_model.is_frozen):
        reason = "cannot all surround one prediction. Fit a model for each"
    else:
        return
    raise InputError(f"Several targets {reason}.")


def _like(split: Split, rows: Dataset) -> Split:
    """The same split of another target's rows."""

    def same(part: Dataset) -> Dataset:
        own = rows.take(np.searchsorted(rows.places, part.places))
        return replace(own, weights=part.weights, groups=part.groups, times=part.times)

    return replace(
        split, training=same(split.training), calibration=split.calibration and same(split.calibration)
    )


def _in_order(unseen: HeldOutPredictions | None) -> HeldOutPredictions:
    assert unseen is not None
    order = np.argsort(unseen.rows.places)
    return HeldOutPredictions(unseen.rows.take(order), unseen.outputs[:, order])


def _largest(targets: Sequence[HeldOut]) -> HeldOut:
    """Rows whose score on each calibrated side is the largest over the targets."""
    first, ones = targets[0], np.ones(len(targets[0]))
    sides: tuple[Side, Side] = ("both", "both") if first.goals[0][1] == "both" else ("lower", "upper")
    below, above = (np.max([each.scores(side) for each in targets], axis=0) for side in sides)
    return replace(first, bands=Bands(0 * ones, ones, ones, first.bands.strata), lower=-below, upper=above)
