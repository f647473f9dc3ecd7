"""Predictions against labelled rows, as a whole and group by group: `evaluate` and `score`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from intframe.api.fitting import Source
from intframe.api.trust.conditions import other_variables
from intframe.api.trust.drift import changed_columns
from intframe.api.trust.explanation import widths
from intframe.api.trust.slices import weak_slices
from intframe.api.trust.text import verdict
from intframe.contract import Array, Dataset, Indices, InputError, Metric, Predictions, Side, setting
from intframe.contract.limits import MAX_CATEGORIES
from intframe.contract.notes import issuing_warnings, note
from intframe.contract.sampling import effective_groups, independent_rows
from intframe.data.arrays import as_cells
from intframe.data.column import finite, holds_dates, read_dates, read_numbers
from intframe.data.notation import spell
from intframe.data.outcomes import bare_rows, with_groups
from intframe.data.roles import Roles
from intframe.data.table import Table
from intframe.data.variables import Variable, feature_variables
from intframe.fit.linear import Predictor, measure
from intframe.fit.model import Model
from intframe.registry import Registry
from intframe.tasks import PREDICTION_INTERVALS
from intframe.tasks.intervals.goals import checked_share
from intframe.tasks.intervals.joint import common_places
from intframe.tasks.intervals.predictor import BandPredictor
from intframe.tasks.recipes import metrics_of

LEVEL = 0.95
"""The confidence of the limits on a share."""


@issuing_warnings()
def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    by: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    bins: int | None = None,
    entry: Any = None,
    counts: Any = None,
) -> Any:
    """Measure a fitted estimator on labelled rows.

    Parameters
    ----------
    estimator : estimator
        Any of intframe's, fitted.
    X, y, sample_weight, entry, counts
        As for ``fit``.
    by : str or array-like of shape (n,), optional
        Report each value apart: those of a column of `X`, those given, or the model's own "prediction" or
        "width".
    groups : array-like of shape (n,), optional
        Rows of one group are not independent, which widens the confidence limits.
    bins : int, optional
        Cut the number that `by` gives into this many equal shares of the rows. Widths are cut into 5.

    Returns
    -------
    DataFrame
        The metrics with confidence limits: one row, ``all``, or one for each value of `by`. In its ``attrs``,
        ``drift`` says which ``columns`` differ from training, and whether the ``misses`` do. For prediction
        intervals, ``weak_slices`` lists the kinds of row whose coverage fails, and ``verdict`` sums up.
        Several targets get a row each, with those findings under ``attrs["targets"]``, and the row ``all``
        has their ``joint_coverage``.

    Examples
    --------
    >>> from intframe import IntervalPredictor
    >>> X = np.arange(200.0).reshape(-1, 1)
    >>> y = X[:, 0] + np.tile([-1.0, 1.0], 100)
    >>> model = IntervalPredictor("linreg", budget=3, l2=0).fit(X, y)
    >>> evaluate(model, X, y, by="prediction", bins=2)[["rows", "coverage"]].values.tolist()
    [[100.0, 1.0], [100.0, 1.0]]
    """
    import pandas as pd

    def split_off_findings(report: dict[str, Any]) -> dict[Any, Any]:
        return {name: report.pop(name) for name in ("verdict", "weak_slices", "drift") if name in report}

    if by is None and hasattr(estimator, "estimators_"):
        pairs, registry = estimator._paired(X, y, sample_weight, groups, counts), Registry.installed()
        parts = [Evaluation.of_model(each._model, source, registry) for each, source in pairs]
        records = {
            name: each.report(by, bins) for name, each in zip(estimator.estimators_, parts, strict=True)
        }
        findings: dict[Any, Any] = {
            "targets": {name: split_off_findings(own) for name, own in records.items()}
        }
        records["all" + "_" * ("all" in records)] = joint_report(parts)
    else:
        whole = Evaluation.of_estimator(estimator, X, y, sample_weight, groups, entry=entry, counts=counts)
        report = whole.report(by, bins)
        findings = split_off_findings(report)
        records = {"all": report} if by is None else {each.pop("value"): each for each in report["groups"]}
    frame = pd.DataFrame(records.values(), pd.Index(list(records), name=None if by is None else "value"))
    frame.attrs.update(findings)
    # A table within the report, such as that of the classes, has no place in a cell.
    return frame.drop(columns=[name for name in frame if isinstance(frame[name].iloc[0], list)])


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The labelled `rows` of a `table`, and their predictions. Another tool's have no `predictor`.

    Attributes
    ----------
    model : Model or None
        The one whose training the rows are compared with.
    roles : Roles
        Those of the table's columns.
    """

    table: Table
    rows: Dataset
    predicted: Predictions
    metrics: Sequence[Metric]
    predictor: Predictor | None = None
    model: Model | None = None
    roles: Roles = field(default_factory=Roles)

    @classmethod
    def of_model(cls, model: Model, source: Source, registry: Registry) -> Self:
        """What `evaluate` measures."""
        rows, predictor = source.rows_for(model), model.predictor
        model.schema.require(rows, "weight")
        roles = source.roles if source.roles.ends else model.schema.roles
        metrics = metrics_of(registry, model.task)
        return cls(source.table, rows, predictor.predict(rows), metrics, predictor, model, roles)

    @classmethod
    def of_estimator(cls, estimator: Any, *arguments: Any, **others: Any) -> Self:
        """The same from Python, with the arguments of the estimator's `fit`."""
        if hasattr(estimator, "estimators_") or not hasattr(estimator, "_source"):
            raise InputError(
                f"This needs an intframe estimator of one target, not a {type(estimator).__name__}. Give a "
                "pipeline's last step, or for several targets, one of the models in estimators_."
            )
        return cls.of_model(estimator._model, estimator._source(*arguments, **others), Registry.installed())

    @classmethod
    def of_intervals(cls, source: Source, coverage: float, registry: Registry) -> Self:
        """What `score` measures: the roles name a target, and the lower and upper bounds around it."""
        target, lower, upper = source.roles.ends
        rows, predicted = given_intervals(source.table, target, lower, upper, coverage, source.roles.weight)
        rows = with_groups(rows, source.table, source.roles.group)
        metrics = metrics_of(registry, PREDICTION_INTERVALS)
        return cls(source.table, rows, predicted, metrics, roles=source.roles)

    @property
    def as_measured(self) -> Dataset:
        """The rows as metrics see them, with open ends closed at the target's limits."""
        return self.predictor.measured(self.rows) if self.predictor else self.rows

    def report(self, by: Any = None, bins: int | None = None) -> dict[str, Any]:
        """The metrics of `grouped`, with a model's drift, and for intervals the weak slices and a verdict."""
        found, model, rows = self.grouped(by, bins), self.model, self.as_measured
        if model is None or model.task is PREDICTION_INTERVALS:
            slices, others = weak_slices(self._variables(), rows, self.predicted)
            found["weak_slices"] = [
                {"description": text, "columns": names, **self.measured(own)} for text, names, own in slices
            ]
            rest = self.measured(np.flatnonzero(others)) if slices and others.any() else found
            found["verdict"] = verdict(found, rest, self.predicted.coverage, len(slices))
        if model is not None:
            changes = changed_columns(model.schema, model.profile, rows) if model.profile else []
            found["drift"] = {"columns": [each["column"] for each in changes], "changes": changes}
            found["drift"] |= {"compared": bool(model.profile), "misses": None}
            if isinstance(model.predictor, BandPredictor) and (own := model.predictor.calibration):
                # The calibration rows were a sample too, with weights and groups like these.
                size = own.rows * effective_groups(rows.weights, rows.groups) / len(rows)
                found["drift"]["misses"] = found["coverage_high"] < share_limits(own.coverage, size)[0]
                if found["coverage_high"] < own.coverage and not (found["drift"]["misses"] or slices):
                    found["verdict"] += (
                        f" A calibration on {own.rows:,} rows can miss by this much by chance."
                    )
            if model.schema.roles.group and not len(rows.groups) and (changes or found.get("weak_slices")):
                note("The model was fitted with groups. These rows have none, so findings may be chance.")
        return found

    def _variables(self) -> Iterator[Variable]:
        """What rows may be sliced by: a model's features, and the other columns that hold no outcome."""
        used = [*self.roles.reserved, self.roles.flag or ""]
        if self.model is not None:
            schema, joint = self.model.schema, getattr(self.predictor, "joint", False)
            yield from feature_variables(schema.features, self.rows)
            if not all(map(self.table.matches, schema.inputs)):  # They were matched by position.
                return
            # Each of several targets ignores the others.
            used += [*schema.inputs, *schema.roles.reserved, *schema.roles.ignore * joint]
        yield from other_variables(self.table, used, self.as_measured, self.predicted)

    def grouped(self, by: Any = None, bins: int | None = None) -> dict[str, Any]:
        """The metrics of all the rows, with those of each value of `by`, or of each of its `bins`.

        `by` is an array, the name of a column, "prediction" or "width".
        """
        if by is None and bins is not None:
            raise InputError(f"{setting('bins')} needs {setting('by')}, the number to cut.")
        whole = self.measured(slice(None))
        if by is None:
            return whole
        if isinstance(by, str) and by == "width" and not self.table.matches(by):
            return whole | self.by_width(bins)
        name, values = self._values(by, bins is not None)
        return whole | self._by(name, _distinct(values) if bins is None else _binned(values, bins))

    def by_width(self, bins: int | None = None) -> dict[str, Any]:
        """The metrics from the narrowest intervals to the widest."""
        if not len(self.predicted.lower) or not (self.predictor or self.predicted.side == "both"):
            raise InputError(f"These predictions have no widths. Give {setting('by')} a column.")
        # In single precision, widths that differ only by rounding share a bin.
        values = widths(self.predicted).astype(np.float32)
        return self._by("width", _binned(values, 5 if bins is None else bins))

    def _by(self, name: str, groups: list[tuple[str, Indices]]) -> dict[str, Any]:
        return {"by": name, "groups": [{"value": key, **self.measured(own)} for key, own in groups]}

    def measured(self, chosen: Indices | slice) -> dict[str, Any]:
        """The count of these rows and their metrics, with confidence limits on those that are shares."""
        given, predicted, predictor = self.rows.take(chosen), self.predicted.take(chosen), self.predictor
        rows = predictor.measured(given) if predictor else given
        found: dict[str, Any] = {"rows": rows.units(), **measure(rows, predicted, self.metrics)}
        for metric in self.metrics:
            if metric.share and found.get(metric.name) is not None:
                right = np.asarray(metric.per_row(rows, predicted), bool)
                limits = share_limits(found[metric.name], independent_rows(right, rows.weights, rows.groups))
                found[f"{metric.name}_low"], found[f"{metric.name}_high"] = limits
        return found | (predictor.report(given, predicted, self.metrics) if predictor else {})

    def _values(self, by: Any, as_numbers: bool) -> tuple[str, NDArray[Any]]:
        """The name of `by`, and its (m,) values."""
        rows, prediction = self.rows, self.predicted.prediction
        if not isinstance(by, str):
            return "by", row_values(self.table, by, "by")[rows.places]
        if by == "prediction" and not self.table.matches(by):
            return by, np.array(rows.classes, object)[prediction] if rows.classes else prediction
        table = self.table.at(np.sort(rows.places))
        column, positions = table.column(by), table.rows_at(rows.places)
        if as_numbers and holds_dates(column):
            return column.name, np.round(86_400 * read_dates(column)).astype("datetime64[s]")[positions]
        return column.name, (finite(column, read_numbers(column)) if as_numbers else column.texts)[positions]


def joint_report(evaluations: Sequence[Evaluation]) -> dict[str, Any]:
    """The share of the rows that have every target and are covered on all, with its confidence limits."""
    common = common_places(each.rows for each in evaluations)
    inside = np.array(True)
    for each in evaluations:
        own = np.isin(each.rows.places, common)
        rows, predicted = each.as_measured.take(own), each.predicted.take(own)
        inside = inside & predicted.covers(rows)
    share = float(np.average(inside, weights=rows.weights))
    limits = share_limits(share, independent_rows(inside, rows.weights, rows.groups))
    names = ("joint_coverage", "joint_coverage_low", "joint_coverage_high")
    return {"rows": rows.units(), **dict(zip(names, (share, *limits), strict=True))}


def given_intervals(
    table: Table, target: str, lower: str, upper: str, coverage: object, weight: str | None = None
) -> tuple[Dataset, Predictions]:
    """The targets and the intervals of any tool, read from a table. A missing value is an error."""
    rows = bare_rows(table)

    def refuse(marked: np.ndarray, what: str, remedy: str) -> None:
        if marked.any():
            raise InputError(f"{what} on {rows.where(marked)}. {remedy}")

    def numbers(name: str) -> Array:
        values = read_numbers(table.column(name))
        remedy = "Leave those rows out; for a side with no bound, give -inf or inf."
        refuse(np.isnan(values), f"{table.find(name)!r} is missing", remedy)
        return values

    y, low, high = numbers(target), numbers(lower), numbers(upper)
    refuse(np.isinf(y), f"{table.find(target)!r} is infinite", "Give the value that was observed.")
    empty = (low > high) | (low == np.inf) | (high == -np.inf)
    refuse(empty, "The lower bound is above the upper, or beyond all numbers,", "Are the two swapped?")
    weights = rows.weights if weight is None else numbers(weight)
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
        middle = high if side == "upper" else low if side == "lower" else (low + high) / 2
    labelled = replace(rows, weights=weights, lower=y, upper=y)
    predicted = Predictions(middle, low, high, coverage=level, side=side)
    return labelled.take(weights > 0), predicted.take(weights > 0)


def row_values(table: Table, given: Any, what: str) -> NDArray[Any]:
    """(n,) the column that `given` names, or `given` itself."""
    if isinstance(given, str):
        return table.text(given)
    values = np.asarray(as_cells(given, what))
    if values.shape != (len(table),):
        raise InputError(
            f"X has {len(table)} rows, so {what} must have the shape ({len(table)},), not {values.shape}."
        )
    return values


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
        name = " to ".join(spell(end) if dated else f"{end:.6g}" for end in ends)
        groups.append((name, np.flatnonzero(codes == code)))
    return groups


def share_limits(share: float, rows: float) -> tuple[float, float]:
    """Clopper and Pearson's limits for a share of independent rows."""
    from scipy.special import betaincinv

    hits, tail = share * rows, (1 - LEVEL) / 2
    low = betaincinv(hits, rows - hits + 1, tail) if share > 1e-12 else 0
    high = betaincinv(hits + 1, rows - hits, 1 - tail) if share < 1 - 1e-12 else 1
    return float(low), float(high)
