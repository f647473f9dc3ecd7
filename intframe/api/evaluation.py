"""Predictions against labelled rows, as a whole and group by group, with confidence limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.api.fitting import Source
from intframe.api.trust.explanation import widths
from intframe.contract import Array, Indices, InputError, Metric, Predictions, Side, independent_rows, setting
from intframe.contract.dataset import MAX_CATEGORIES, Dataset
from intframe.contract.errors import quietly
from intframe.data import arrays, notation, outcomes
from intframe.data.table import Roles, Table
from intframe.fit.calibration import checked_share
from intframe.fit.model import Model, Predictor, measure, percent
from intframe.registry import Registry
from intframe.tasks import PREDICTION_INTERVALS, TASKS, recipes
from intframe.tasks.intervals.predictor import BandPredictor

LEVEL = 0.95
"""The confidence of the limits on a share."""
_SHARES = ("coverage", "missed_below", "missed_above")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The labelled `rows` of a `table`, and their predictions. Another tool's have no `predictor`.

    Attributes
    ----------
    model : Model or None
        The one whose training the rows are compared with.
    roles : Roles
        Those of the table's columns.
    levels : dict
        The predictions at each level, if the model has several.
    """

    table: Table
    rows: Dataset
    predicted: Predictions
    metrics: Sequence[Metric]
    predictor: Predictor | None = None
    model: Model | None = None
    roles: Roles = field(default_factory=Roles)
    levels: Mapping[float, Predictions] = field(default_factory=dict)

    @classmethod
    def of_model(cls, model: Model, source: Source, registry: Registry) -> Self:
        """What `evaluate` measures."""
        rows, predictor = source.rows_for(model), model.predictor
        model.schema.require(rows, "weight")
        if len(rows.entries) and not TASKS[model.task].takes_entry:
            raise InputError(f"A model for {model.task} allows no delayed {setting('entry')}. Leave it out.")
        roles = source.roles if source.roles.ends else model.schema.roles
        metrics = recipes.metrics_of(registry, model.task)
        levels = predictor.by_level(rows) if isinstance(predictor, BandPredictor) else {}
        return cls(source.table, rows, predictor.predict(rows), metrics, predictor, model, roles, levels)

    @classmethod
    def together(cls, parts: Sequence["Evaluation"], places: Indices) -> Self:
        """Several targets at these places as one. It is 0, and is missed on each side on which any is."""
        below, above = np.array(False), np.array(False)
        for each in parts:
            own = np.isin(each.rows.places, places)
            rows, predicted = each.as_measured.take(own), each.predicted.take(own)
            below, above = below | (rows.lower < predicted.lower), above | (rows.upper > predicted.upper)
        zeros = np.zeros(len(rows))
        predicted = Predictions(zeros, zeros + below, zeros - above, coverage=predicted.coverage)
        metrics = [metric for metric in each.metrics if metric.name in _SHARES]
        return cls(each.table, replace(rows, lower=zeros, upper=zeros), predicted, metrics)

    @classmethod
    def of_intervals(cls, source: Source, coverage: float, registry: Registry) -> Self:
        """What `score` measures: the roles name a target, and the lower and upper bounds around it."""
        rows, predicted = given_intervals(source.table, source.roles, coverage)
        metrics = recipes.metrics_of(registry, PREDICTION_INTERVALS.kind)
        return cls(source.table, rows, predicted, metrics, roles=source.roles)

    @property
    def as_measured(self) -> Dataset:
        """The rows as metrics see them, with open ends closed at the target's limits."""
        return self.predictor.measured(self.rows) if self.predictor else self.rows

    def grouped(self, by: Any = None, bins: int | None = None) -> dict[str, Any]:
        """The metrics of all the rows, with those of each value of `by`, or of each of its `bins`.

        `by` is an array, the name of a column, "prediction" or "width".
        """
        if by is None and bins is not None:
            raise InputError(f"{setting('bins')} needs {setting('by')}, the number to cut.")
        return self.measured(slice(None)) | ({} if by is None else self.groups(by, bins))

    def groups(self, by: Any, bins: int | None, own: bool = False) -> dict[str, Any]:
        """The metrics of each value of `by`. A column of that name wins over the model's `own` values."""
        rows, prediction = self.rows, self.predicted.prediction
        if not isinstance(by, str):
            by, values = "by", row_values(self.table, by, "by")[rows.places]
        elif by not in ("prediction", "width") or (self.table.matches(by) and not own):
            table, by = self.table.at(np.sort(rows.places)), self.table.find(by)
            values = (table.text(by) if bins is None else _numbers(table, by))[table.rows_at(rows.places)]
        elif by == "prediction":
            values = np.array(rows.classes, object)[prediction] if rows.classes else prediction
        elif len(self.predicted.lower) and (self.predictor or self.predicted.side == "both"):
            # In single precision, widths that differ only by rounding share a bin.
            values, bins = widths(self.predicted).astype(np.float32), 5 if bins is None else bins
        else:
            raise InputError(f"These predictions have no widths. Give {setting('by')} a column.")
        groups = _distinct(values) if bins is None else _binned(values, bins)
        return {"by": by, "groups": [{"value": value, **self.measured(chosen)} for value, chosen in groups]}

    def measured(self, chosen: Indices | slice) -> dict[str, Any]:
        """The count of these rows and their metrics, with confidence limits on those that are shares."""
        given, predicted, predictor = self.rows.take(chosen), self.predicted.take(chosen), self.predictor
        rows = predictor.measured(given) if predictor else given
        found: dict[str, Any] = {"rows": rows.units(), **measure(rows, predicted, self.metrics)}
        for metric in self.metrics:
            if metric.share and found.get(metric.name) is not None:
                right = np.asarray(metric.per_row(rows, predicted), bool)
                size = independent_rows(right, rows.weights, rows.groups)
                if len(rows.counts) and not len(rows.groups):  # A row may stand for several units.
                    size = rows.weights.sum() ** 2 / (rows.weights**2 / rows.counts).sum()
                limits = share_limits(found[metric.name], size)
                found[f"{metric.name}_low"], found[f"{metric.name}_high"] = limits
        for level, each in self.levels.items():
            own = quietly(measure, rows, each.take(chosen), self.metrics)
            found |= {f"{name}_{percent(level)}": value for name, value in own.items()}
        return found | (predictor.report(given, predicted, self.metrics) if predictor else {})


def given_intervals(table: Table, roles: Roles, coverage: object) -> tuple[Dataset, Predictions]:
    """The targets and the intervals of any tool, read from a table. A missing value is an error."""
    rows, target = outcomes.bare_rows(table), roles.ends[0]

    def refuse(marked: np.ndarray, what: str, remedy: str) -> None:
        if marked.any():
            raise InputError(f"{what} on {rows.where(marked)}. {remedy}")

    def numbers(name: str) -> Array:
        values = table.column(name).numbers()
        remedy = "Leave those rows out; for a side with no bound, give -inf or inf."
        refuse(np.isnan(values), f"{table.find(name)!r} is missing", remedy)
        return values

    y, low, high = map(numbers, roles.ends)
    refuse(np.isinf(y), f"{table.find(target)!r} is infinite", "Give the value that was observed.")
    empty = (low > high) | (low == np.inf) | (high == -np.inf)
    refuse(empty, "The lower bound is above the upper, or beyond all numbers,", "Are the two swapped?")
    weights = rows.weights if roles.weight is None else numbers(roles.weight)
    useless = ~np.isfinite(weights) | (weights < 0) | (weights.max() <= 0)
    refuse(useless, "The weight is of no use", "Give finite weights of 0 or more, and not all 0.")

    level = None if coverage is None else checked_share("coverage", coverage)
    if level == 1:
        raise InputError(f"The interval score needs a {setting('coverage')} below 1.")
    side: Side = "both"
    if np.isinf(low).all() and np.isfinite(high).all():
        side = "upper"
    elif np.isinf(high).all() and np.isfinite(low).all():
        side = "lower"
    with np.errstate(invalid="ignore"):
        middle = {"upper": high, "lower": low, "both": (low + high) / 2}[side]
    labelled = replace(rows, weights=weights, lower=y, upper=y).take(weights > 0)
    predicted = Predictions(middle, low, high, coverage=level, side=side).take(weights > 0)
    return outcomes.with_groups(labelled, table, roles.group), predicted


def row_values(table: Table, given: Any, what: str) -> NDArray[Any]:
    """(n,) the column that `given` names, or `given` itself."""
    if isinstance(given, str):
        return table.text(given)
    values = np.asarray(arrays.as_cells(given, what))
    if values.shape != (len(table),):
        raise InputError(f"{what} must have the shape ({len(table)},), not {values.shape}.")
    return values


def _numbers(table: Table, name: str) -> NDArray[Any]:
    """(n,) a column of numbers or of dates."""
    if (column := table.column(name)).holds_dates():
        return np.round(86_400 * column.dates()).astype("datetime64[s]")
    return column.finite(column.numbers())


def _distinct(values: NDArray[Any]) -> list[tuple[str, Indices]]:
    """Each value with its rows, in numerical order if all are numbers, and otherwise alphabetical."""
    members: dict[str, list[int]] = {}
    for row, value in enumerate(values.tolist()):
        members.setdefault(str(value), []).append(row)
    if len(members) > MAX_CATEGORIES:
        raise InputError(
            f"{setting('by')} has {len(members):,} different values, and the limit is {MAX_CATEGORIES:,}. "
            f"Give a column with fewer, or {setting('bins', 5)}."
        )
    try:
        order = sorted(members, key=float)
    except ValueError:
        order = sorted(members)
    return [(value, np.array(members[value])) for value in order]


def _binned(values: NDArray[Any], bins: int) -> list[tuple[str, Indices]]:
    """Equal values share a bin, so there may be fewer. Rows without a number come last."""
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= MAX_CATEGORIES:
        raise InputError(f"{setting('bins')} takes a whole number from 1 to {MAX_CATEGORIES}, not {bins!r}.")
    dated = values.dtype.kind == "M"
    try:
        values = values.astype("datetime64[s]" if dated else float)
    except (TypeError, ValueError):
        raise InputError(f"{setting('bins')} cuts numbers or dates, and these values are text.") from None
    known = np.sort(values[~np.isnan(values)])
    codes = np.searchsorted(known, values) * bins // max(len(known), 1)
    codes[np.isnan(values)] = bins
    groups = []
    for code in np.unique(codes):
        ends = np.sort(values[codes == code])[[0, -1]].tolist() if code < bins else []
        name = " to ".join(notation.spell(end) if dated else f"{end:.6g}" for end in ends)
        groups.append((name, np.flatnonzero(codes == code)))
    return groups


def share_limits(share: float, rows: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share of independent rows."""
    from scipy.special import betaincinv

    hits, tail = share * rows, (1 - LEVEL) / 2
    low = betaincinv(hits, rows - hits + 1, tail) if share > 1e-12 else 0
    high = betaincinv(hits + 1, rows - hits, 1 - tail) if share < 1 - 1e-12 else 1
    return float(low), float(high)
