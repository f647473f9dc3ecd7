"""A backtest: fit on the first rows, then predict each later row before its outcome is known."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from intframe.api.recalibration import band_predictor
from intframe.api.report import model_reporter
from intframe.blame import blaming
from intframe.contract import (
    Array,
    Bands,
    Calibrator,
    Dataset,
    Indices,
    InputError,
    Predictions,
    Report,
    Side,
    Task,
    setting,
)
from intframe.contract.notes import note, quietly
from intframe.contract.solver import silent
from intframe.data.roles import Roles
from intframe.data.schema import learn_schema
from intframe.data.table import Table
from intframe.fit import pipeline
from intframe.fit.linear import HeldOutPredictions, Query
from intframe.fit.recipe import Recipe
from intframe.fit.user_model import UserModel, roles_for_widths
from intframe.tasks.intervals.finishing import held_out
from intframe.tasks.intervals.intervals import Edges, Intervals
from intframe.tasks.intervals.predictor import BandPredictor


@dataclass(frozen=True, eq=False)
class Backtest:
    """The predicted rows in time order, the columns that `predict` would have written, and their report."""

    rows: Dataset
    predicted: Predictions
    columns: dict[str, Any]
    report: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Issued(Calibrator):
    """What an online calibrator said of each row at the time."""

    name = "issued"

    shifts: Array
    quantiles: dict[tuple[float, Side], Array]
    series: frozenset[str]

    def shift(self, bands: Bands) -> Array:
        return self.shifts

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        return self.quantiles[level, side]

    def strata(self) -> frozenset[str]:
        return self.series


@dataclass(frozen=True, eq=False, kw_only=True)
class _Replayed(BandPredictor):
    """A predictor whose first `cut` rows are cut at 0, because no negative outcome had arrived by then."""

    cut: int

    def intervals(self, rows: Dataset, outputs: Array | None = None) -> Intervals:
        return _Cut(**vars(super().intervals(rows, outputs)), cut=self.cut)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Cut(Intervals):
    cut: int

    def written(self, edges: Edges, prediction: Array) -> Edges:
        least = np.where(np.arange(len(self.rows)) < self.cut, 0.0, -np.inf)
        lower, upper = super().written(edges, prediction)
        return np.maximum(lower, least), np.maximum(upper, least)


def run_backtest(
    table: Table,
    roles: Roles,
    recipe: Recipe,
    start: float,
    report: Report = silent,
    X: Any = None,
) -> Backtest:
    """Backtest a recipe on a table. `X` is the table as a Python caller passed it."""
    if not isinstance(start, Real) or not 0 < start < 1:
        raise InputError(
            f"{setting('start')} is a share of the rows, between 0 and 1, so it cannot be {start!r}."
        )
    roles, kind, delay = recipe.roles(roles), recipe.task.kind, recipe.settings.delay
    if recipe.settings.estimator is not None:
        roles = roles_for_widths(table, roles)
    places = _places_in_order(table, roles, kind)
    # The last outcomes before the start have not arrived when its first row is predicted.
    first = int(start * len(places) + 1e-9)
    known = first - delay + 1
    if known < 2:
        raise InputError(
            f"Of {len(places)} rows, {max(known, 0)} would have an outcome in time for the fit. Give more "
            f"rows, a later {setting('start')} or a shorter {setting('delay')}."
        )
    if not recipe.follows_drift:  # the delay then only decides which rows are fitted
        recipe = replace(recipe, settings=replace(recipe.settings, delay=1))
    early = np.isin(table.places, places[:known])
    schema, training = learn_schema(table.at(table.places[early]), roles, kind)
    model = pipeline.fit(schema, training, recipe, report, UserModel.of(recipe, X))[0]
    predictor = band_predictor(model, "backtested")

    report("predicting the later rows")
    later = model.labelled(table.at(table.places[~early]), schema.roles, X).in_time_order()
    outputs, shown = predictor.outputs(later), slice(delay - 1, None)
    if predictor.follows_drift:
        with blaming(model.providers):
            predictor = _as_issued(predictor, HeldOutPredictions(later, outputs), shown)
    else:
        note(f"The model never learned from the later outcomes. {setting('calibration', 'online')} would.")
    rows, outputs = later.take(shown), outputs[:, shown]
    predicted = predictor.predict(rows, outputs)
    columns = quietly(predictor.columns, rows, Query(), outputs)
    measured = model_reporter(predictor, rows, predicted, recipe.metrics)(slice(None))
    return Backtest(predictor.measured(rows), predicted, columns, measured)


def _places_in_order(table: Table, roles: Roles, kind: Task) -> Indices:
    """Those of the rows that a fit would use. The features are read only if a gap in one drops its row."""
    if roles.missing != "drop":
        roles = replace(roles, features=(), intercept_only=True)
    return quietly(learn_schema, table, roles, kind)[1].in_time_order().places


def _as_issued(fitted: BandPredictor, later: HeldOutPredictions, shown: slice) -> BandPredictor:
    """A predictor of the `shown` rows alone, which gives each what it would have got at the time."""
    predictor = fitted.allowing_for(later.rows)
    # The first of the later rows to be shown is predicted just before the first one's outcome arrives.
    cut = (
        0
        if predictor.target.nonnegative == fitted.target.nonnegative
        else int(np.argmax(later.rows.lower < 0)) + 1
    )
    assert predictor.calibrator is not None
    held = held_out(predictor, later)
    shifts, quantiles = predictor.calibrator.replay(held)
    by_goal = dict(zip(held.goals, quantiles[:, shown], strict=True))
    issued = _Issued(shifts[shown], by_goal, frozenset(later.rows.strata.tolist()))
    return _Replayed(**vars(replace(predictor, calibrator=issued)), cut=cut)
