"""Several targets at once: a fit for each on one split, all calibrated on the largest of their scores.

A row is inside every target's interval exactly when its largest score is within the quantile. So each part
stays an ordinary model, and whatever a calibration promises of one target holds for all of them together.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from intframe.contract import Bands, Dataset, HeldOut, Indices, InputError, Report, Side, setting
from intframe.data.schema import Schema
from intframe.fit import pipeline
from intframe.fit.model import HeldOutPredictions, Model
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import split_rows
from intframe.fit.task import Solution, Split
from intframe.tasks.intervals.finishing import calibrated, held_out, uncalibrated
from intframe.tasks.intervals.predictor import BandPredictor


def fit_jointly(tables: Sequence[tuple[Schema, Dataset]], recipe: Recipe, report: Report) -> list[Model]:
    """A model of each target, from the rows that have them all."""
    _check(recipe)
    settings, common = recipe.settings, common_places(rows for _, rows in tables)
    tables = [(schema, rows.take(np.isin(rows.places, common))) for schema, rows in tables]
    # Any one target may show that rows belong together.
    shared = max((split_rows(*table, recipe) for table in tables), key=lambda own: len(own.training.groups))
    limit = settings.time_limit and settings.time_limit / len(tables)
    each = replace(recipe, settings=replace(settings, time_limit=limit))
    fits = [pipeline.solved(_like(shared, *table), each, report) for table in tables]
    if any(solution.result.interrupted for solution in fits):
        raise KeyboardInterrupt

    with recipe.running():
        parts = [_part(solution) for solution in fits]
        scores = _largest([held_out(band.intervals(own.rows, own.outputs)) for band, own in parts])
        joint = shared.plan.fit(scores, max(settings.levels))
        predictors = [calibrated(*part, shared.plan, joint=joint) for part in parts]
        return [pipeline.model_of(fit, recipe, own) for fit, own in zip(fits, predictors, strict=True)]


def common_places(tables: Iterable[Dataset]) -> Indices:
    """The places of the rows that have every target."""
    common = reduce(np.intersect1d, (rows.places for rows in tables))
    if not len(common):
        raise InputError("No row has all the targets. Fit a model for each.")
    return common


def _check(recipe: Recipe) -> None:
    kind = recipe.calibrators[0]
    if recipe.task.predictor_type is not BandPredictor or not recipe.calibrates:
        reason = f"are calibrated together, so they need prediction intervals with a {setting('coverage')}"
    elif not kind.conformal:
        reason = f"cannot be calibrated by {kind.name}. Give {setting('calibration', 'split')}"
    elif recipe.settings.around or (recipe.user_model and recipe.user_model.is_frozen):
        reason = "cannot all surround one prediction. Fit a model for each"
    else:
        return
    raise InputError(f"Several targets {reason}.")


def _like(split: Split, schema: Schema, rows: Dataset) -> Split:
    """The same split of another target's rows."""

    def same(part: Dataset) -> Dataset:
        own = rows.take(np.searchsorted(rows.places, part.places))
        return replace(own, weights=part.weights, groups=part.groups, times=part.times)

    held = split.held_out and same(split.held_out)
    return replace(split, schema=schema, rows=rows, training=same(split.training), held_out=held)


def _part(solution: Solution) -> tuple[BandPredictor, HeldOutPredictions]:
    """One target's predictor before calibration, and its calibration rows in the order that all share."""
    assert solution.unseen is not None
    unseen = solution.unseen.take(np.argsort(solution.unseen.rows.places))
    return replace(uncalibrated(solution)[0].allowing_for(unseen.rows), joint=True), unseen


def _largest(targets: Sequence[HeldOut]) -> HeldOut:
    """Rows whose score on each calibrated side is the largest over the targets."""
    first, ones = targets[0], np.ones(len(targets[0]))
    sides: tuple[Side, Side] = ("both", "both") if first.goals[0][1] == "both" else ("lower", "upper")
    below, above = (np.max([each.scores(side) for each in targets], axis=0) for side in sides)
    return replace(first, bands=Bands(0 * ones, ones, ones, first.bands.strata), lower=-below, upper=above)
