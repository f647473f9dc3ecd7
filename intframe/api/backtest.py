"""A backtest: fit on the first rows, then predict each later row before its outcome is known."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from intframe.api.evaluation import Evaluation
from intframe.api.fitting import Source, fit
from intframe.api.recalibration import band_predictor
from intframe.contract import Array, Bands, Calibrator, InputError, Predictions, Side, setting
from intframe.contract.errors import issuing_warnings, note, quietly
from intframe.contract.solver import Report, silent
from intframe.data import arrays, writing
from intframe.fit.model import HeldOutPredictions, Query
from intframe.fit.recipe import Recipe
from intframe.registry import blaming
from intframe.tasks.intervals.finishing import held_out
from intframe.tasks.intervals.predictor import BandPredictor


@issuing_warnings()
def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    start: float = 0.5,
    delay: int | None = None,
    by: Any = None,
    bins: int | None = None,
) -> Any:
    """Fit on the first rows, then predict each later row before its outcome arrives.

    Parameters
    ----------
    estimator : IntervalPredictor
        The settings to fit with; it is left as it is. With ``calibration="online"``, it learns on the way.
    X, y
        As for ``fit``. The rows are taken in the order of the estimator's ``time``, or else as they stand.
    start : float, default=0.5
        The share of the rows to fit on.
    delay : int, optional
        How many rows after its prediction an outcome arrives. By default, the estimator's own.
    by, bins
        As for `evaluate`. The metrics of each value are listed under ``groups`` in the metrics.

    Returns
    -------
    DataFrame
        A row for each predicted row, with its target and the columns of ``intframe predict``, under its index
        in `X`. ``attrs["metrics"]`` holds the metrics.

    Examples
    --------
    >>> from intframe import IntervalPredictor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 1))
    >>> y = X[:, 0] + rng.standard_normal(2000) + 5 * (np.arange(2000) > 1200)
    >>> rows = backtest(IntervalPredictor("quantile", l2=0, calibration="online"), X, y)
    >>> len(rows), round(rows.attrs["metrics"]["coverage"], 1)
    (1000, 0.9)
    """
    from sklearn.base import clone

    from intframe.api.estimators.predictor import IntervalPredictor

    if not isinstance(estimator, IntervalPredictor):
        raise InputError(f"backtest takes an IntervalPredictor first, not a {type(estimator).__name__}.")
    estimator = estimator if delay is None else clone(estimator).set_params(delay=delay)
    source = estimator._source(X, y)
    later, columns = run_backtest(source, estimator._recipe(), start)
    rows = later.as_measured
    ends = dict(zip(source.roles.ends, (rows.lower, rows.upper), strict=False))
    frame = quietly(writing.beside, ends, columns, source.table.columns)
    frame.attrs["metrics"] = later.grouped(by, bins)
    return frame.set_axis(X.index[rows.places] if arrays.is_frame(X) and hasattr(X, "index") else rows.places)


def run_backtest(
    source: Source, recipe: Recipe, start: float, report: Report = silent
) -> tuple[Evaluation, dict[str, Any]]:
    """The predicted rows in time order, and the columns that `predict` would have written for them."""
    if not isinstance(start, Real) or not 0 < start < 1:
        raise InputError(f"{setting('start')} is a share of the rows, between 0 and 1, not {start!r}.")
    table, places = source.table, quietly(source.training, recipe)[1].in_time_order().places
    delay = recipe.settings.delay
    # The last outcomes before the start have not arrived when its first row is predicted.
    known = int(start * len(places) + 1e-9) - delay + 1
    if known < 2:
        raise InputError(
            f"Of {len(places)} rows, {max(known, 0)} would have an outcome in time for the fit. Give more "
            f"rows, a later {setting('start')} or a shorter {setting('delay')}."
        )
    if not recipe.follows_drift:  # the delay then only decides which rows are fitted
        recipe = replace(recipe, settings=replace(recipe.settings, delay=1))
    early = np.isin(table.places, places[:known])
    (model,) = fit([replace(source, table=table.at(table.places[early]))], recipe, report)
    predictor = band_predictor(model, "backtested")

    report("predicting the later rows")
    later = model.labelled(table.at(table.places[~early]), model.schema.roles, source.X).in_time_order()
    outputs, shown, cut = predictor.outputs(later), slice(delay - 1, None), 0
    if predictor.follows_drift:
        with blaming(model.providers):
            predictor, cut = _as_issued(predictor, HeldOutPredictions(later, outputs), delay)
    else:
        note(f"The model never learned from the later outcomes. {setting('calibration', 'online')} would.")
    rows, outputs = later.take(shown), outputs[:, shown]

    def issued(named: dict[str, Any]) -> dict[str, Any]:
        """The values with the first rows cut at 0. The user's own predictions stay as they are."""
        names = ("lower", "upper") if predictor.anchored else ("lower", "upper", "prediction")
        least = np.where(np.arange(len(rows)) < cut, 0, -np.inf)
        return named | {name: np.maximum(named[name], least) for name in named if name.startswith(names)}

    predicted = Predictions(**issued(vars(predictor.predict(rows, outputs))))
    levels = {at: Predictions(**issued(vars(own))) for at, own in predictor.by_level(rows, outputs).items()}
    columns = issued(quietly(predictor.columns, rows, Query(), outputs))
    return Evaluation(table, rows, predicted, recipe.metrics, predictor, levels=levels), columns


def _as_issued(fitted: BandPredictor, later: HeldOutPredictions, delay: int) -> tuple[BandPredictor, int]:
    """A predictor of the rows from the `delay`-th on, which gives each what it would have got at the time.

    It comes with the number of first rows that are still cut at 0, because no negative outcome had arrived.
    """
    predictor = fitted.allowing_for(later.rows)
    # The first of the later rows to be shown is predicted just before the first one's outcome arrives.
    lifted = predictor.target.nonnegative != fitted.target.nonnegative
    cut = int(np.argmax(later.rows.lower < 0)) + 1 if lifted else 0
    held, shown = held_out(predictor.intervals(later.rows, later.outputs)), slice(delay - 1, None)
    shifts, quantiles = predictor.plugin().replay(replace(held, delay=delay))
    issued = _Issued(shifts[shown], quantiles[:, shown], held.goals, frozenset(later.rows.strata.tolist()))
    return replace(predictor, calibrator=issued), cut


@dataclass(frozen=True, eq=False)
class _Issued(Calibrator):
    """What an online calibrator said of each row at the time."""

    name = "issued"

    shifts: Array
    quantiles: Array
    goals: tuple[tuple[float, Side], ...]
    series: frozenset[str]

    def shift(self, bands: Bands) -> Array:
        return self.shifts

    def quantile(self, bands: Bands, level: float, side: Side) -> Array:
        return np.asarray(self.quantiles[self.goals.index((level, side))])

    def strata(self) -> frozenset[str]:
        return self.series
