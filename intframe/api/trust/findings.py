"""`evaluate`: the metrics of labelled rows, with their weak slices, their drift and a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api.evaluation import Evaluation, share_limits
from intframe.api.fitting import by_target
from intframe.api.tables import Record
from intframe.api.trust.slices import TOLERATED_MISSES, divergence, other_variables, weak_slices
from intframe.contract import Dataset, InputError, setting
from intframe.contract.errors import issuing_warnings, note, sharing_warnings
from intframe.contract.sampling import effective_groups
from intframe.data.column import listed
from intframe.data.schema import Schema
from intframe.fit.profile import Profile, Variable, column_shares, feature_variables
from intframe.registry import installed
from intframe.tasks.intervals.joint import common_places
from intframe.tasks.intervals.predictor import BandPredictor

_FINDINGS = ("verdict", "weak_slices", "drift", "targets")
_FALSE_ALARMS = 0.05
"""The chance of finding drift in any column, for rows from the same source, is kept below this."""
_LEAST_CHANGE, _LEAST_RATIO = 0.05, 2
"""A change is worth reporting if a share moves by this much, or is multiplied or divided by this."""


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
        For several targets all that is about their ``joint_coverage``, and ``attrs["targets"]`` holds the
        report on each. Without `by`, each also gets a row.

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

    parts = evaluations_of(estimator, X, y, sample_weight, groups, entry=entry, counts=counts)
    report = full_report(parts, by, bins)
    targets = report.get("targets", {})
    if by is None:
        records = {**targets, "all" + "_" * ("all" in targets): report}
    else:
        records = {each.pop("value"): each for each in report["groups"]}
    frame = pd.DataFrame(records.values(), pd.Index(list(records), name=None if by is None else "value"))
    frame.attrs.update({name: report[name] for name in _FINDINGS if name in report})
    # The table of the classes has no place in a cell.
    return frame.drop(columns=[*_FINDINGS, "classes"], errors="ignore")


def evaluations_of(estimator: Any, *arguments: Any, **others: Any) -> list[Evaluation]:
    """One for each target of a fitted estimator, from the arguments of its `fit`."""
    if not hasattr(estimator, "_labelled"):
        kind = type(estimator).__name__
        raise InputError(f"This needs an intframe estimator, not a {kind}. Give a pipeline's last step.")
    pairs, registry = estimator._labelled(*arguments, **others), installed()
    return [Evaluation.of_model(model, source, registry) for model, source in sharing_warnings(pairs)]


def full_report(parts: Sequence[Evaluation], by: Any, bins: int | None) -> Record:
    """The metrics and the findings of one target; or those of several together, and of each."""
    if len(parts) == 1:
        return _report(parts[0], _variables(parts[0]), by, bins)
    if isinstance(by, str) and by in ("prediction", "width") and not parts[0].table.matches(by):
        raise InputError(f"Each of several targets has its own {by}. Give {setting('by')} a column.")
    common, variables = common_places(each.rows for each in parts), [list(_variables(each)) for each in parts]
    shared = set.intersection(*({each.name for each in own} for own in variables))
    whole = np.isin(parts[0].rows.places, common)
    kept = (replace(each, values=each.values[whole]) for each in variables[0] if each.name in shared)
    joint = _report(Evaluation.together(parts, common), kept, by, bins)
    reports = (_report(each, own, by, bins) for each, own in zip(parts, variables, strict=True))
    groups = {"groups": list(map(_as_joint, joint["groups"]))} if "groups" in joint else {}
    return by_target([each.model for each in parts if each.model], reports) | _as_joint(joint) | groups


def _as_joint(record: Record) -> Record:
    return {"joint_" + name if name.startswith("coverage") else name: value for name, value in record.items()}


def _report(evaluation: Evaluation, variables: Iterable[Variable], by: Any, bins: int | None) -> Record:
    """The metrics, with a model's drift, and for prediction intervals the weak slices and a verdict."""
    found, model, rows = evaluation.grouped(by, bins), evaluation.model, evaluation.as_measured
    if model is None or isinstance(model.predictor, BandPredictor):
        slices, others = weak_slices(variables, rows, evaluation.predicted)
        found["weak_slices"] = [
            {"description": text, "columns": names, **evaluation.measured(own)} for text, names, own in slices
        ]
        rest = evaluation.measured(np.flatnonzero(others)) if slices and others.any() else found
        level = evaluation.predicted.coverage
        promise = f", where {100 * level:g}% was promised." if level else "."
        covered = f"Of {found['rows']:,} outcomes, {found['coverage']:.1%} lie inside their intervals"
        found["verdict"] = f"{_verdict(found, rest, level, len(slices))} {covered}{promise}"
    if model is None:
        return found
    changes = changed_columns(model.schema, model.profile, rows) if model.profile else []
    columns = [each["column"] for each in changes]
    found["drift"] = {"columns": columns, "changes": changes, "compared": bool(model.profile), "misses": None}
    if isinstance(predictor := model.predictor, BandPredictor):
        if own := predictor.calibration:
            # The calibration rows were a sample too, with weights and groups like these.
            size = own.rows * effective_groups(rows.weights, rows.groups) / len(rows)
            found["drift"]["misses"] = found["coverage_high"] < share_limits(own.coverage, size)[0]
            if found["coverage_high"] < own.coverage and not (found["drift"]["misses"] or slices):
                found["verdict"] += f" A calibration on {own.rows:,} rows can miss by this much by chance."
        if predictor.joint:
            found["verdict"] += " That is for this target alone, and the promise is for all together."
        if evaluation.rows.digest() == predictor.digest:
            found["verdict"] += " The model was fitted to these very rows, so new ones may be covered less."
    if model.schema.roles.group and not len(rows.groups) and (changes or found.get("weak_slices")):
        note("The model was fitted with groups. These rows have none, so findings may be chance.")
    return found


def _variables(evaluation: Evaluation) -> Iterator[Variable]:
    """What rows may be sliced by: a model's features, and the other columns that hold no outcome."""
    table, used = evaluation.table, [*evaluation.roles.reserved, evaluation.roles.flag or ""]
    if evaluation.model is not None:
        schema = evaluation.model.schema
        yield from feature_variables(schema.features, evaluation.rows)
        if not all(map(table.matches, schema.inputs)):  # They were matched by position.
            return
        used += [*schema.inputs, *schema.roles.reserved]
        if getattr(evaluation.predictor, "joint", False):  # Each of several targets ignores the others.
            used += schema.roles.ignore
    yield from other_variables(table, used, evaluation.as_measured, evaluation.predicted)


def changed_columns(schema: Schema, profile: Profile, rows: Dataset) -> list[dict[str, Any]]:
    """For each column that differs, the clearest of its changes. The largest come first."""
    found: list[dict[str, Any]] = []
    for old, (variable, new) in zip(profile.columns, column_shares(schema, rows, profile), strict=True):
        shares, sizes = np.array([old.shares, new.shares]), np.array([old.rows, new.rows])
        if variable.levels:  # It is no change to have fewer new levels than were expected.
            shares[1, -2] = shares[:, -2].max()
        evidence = (sizes * divergence(shares, np.average(shares, axis=0, weights=sizes))).sum(axis=0)
        multiplied = [side.max(axis=0) > _LEAST_RATIO * side.min(axis=0) for side in (shares, 1 - shares)]
        evidence *= np.any([np.ptp(shares, axis=0) >= _LEAST_CHANGE, *multiplied], axis=0)
        # The likelihood ratio of two shares must pass a bound that allows for all cells of all columns.
        if evidence[cell := evidence.argmax()] > np.log(len(profile.columns) * len(evidence) / _FALSE_ALARMS):
            if cell < len(old.edges):
                above = shares[0, cell] > 0.5  # The smaller side reads better.
                text = f"{'>' if above else '<='} {variable.text(float(f'{old.edges[cell]:.6g}'))}"
                shares = np.abs(1 - shares - shares[:, -1:]).round(5) if above else shares
            else:
                text = f"= {variable.levels[cell]}" if cell < len(variable.levels) else "is missing"
            change = {"column": variable.name, "description": f"{variable.name} {text}"}
            found.append(change | {"training": shares[0, cell].item(), "now": shares[1, cell].item()})
    return sorted(found, key=lambda change: -abs(change["now"] - change["training"]))


def _verdict(whole: Record, others: Record, level: float | None, slices: int) -> str:
    """Whether the promise was kept, by the metrics of all the rows and of those outside the weak slices."""
    kinds = "one kind of row" if slices == 1 else f"{slices} kinds of row"
    worse = f"It is clearly lower for {kinds}." if slices else "No kind of row stands out."
    if level is None:
        return f"This model was fitted for a width, and promises no coverage. {worse}"
    if others["coverage_high"] < level and 1 - others["coverage"] > TOLERATED_MISSES * (1 - level):
        return f"The intervals fall short: coverage is low throughout the table. {worse}"
    if whole["coverage_high"] < level:
        if slices:
            return f"The intervals fall short for {kinds}. They cover {others['coverage']:.1%} of the rest."
        return f"The intervals fall slightly short of their level. {worse}"
    if slices:
        return f"The intervals keep their promise on average, but fall short for {kinds}."
    if whole["coverage_low"] < 1 - 2.5 * (1 - level) and level < 1:
        return "These rows are too few to tell whether the intervals keep their promise."
    return f"The intervals keep their promise on these rows. {worse}"


def slice_lines(document: Record) -> Iterator[str]:
    """A line for each weak slice, and for a model, what to do about them."""
    for each in (found := document.get("weak_slices", ())):
        covered = f"{each['coverage']:.1%} of {each['rows']:,} rows are covered"
        sides = f"{each['missed_below']:.0%} fall below their intervals and {each['missed_above']:.0%} above"
        yield f"Where {each['description']}, {covered}: {sides}."
    if found and "drift" in document:
        (name, *second), first = found[0]["columns"], found[0]["description"]
        how = f"a column that marks them in {setting('calibrate_by')}"
        if not second and first.startswith(f"{name} = "):
            how = setting("calibrate_by", name)
        yield f"To cover the rows where {first}, fit again with {how}."


def drift_lines(document: Record, most: int) -> Iterator[str]:
    """A line for each of the `most` changed columns, and one if the misses have changed too."""
    if (drift := document.get("drift")) is None:
        return
    if not drift["compared"]:
        yield "This model's file is too old to hold a summary of its columns. To see drift, fit it again."
    for each in drift["changes"][:most]:
        shares = f"{each['now']:.1%} of these rows, against {each['training']:.1%} in training"
        yield f"Drift: {each['description']} in {shares}."
    if drift["columns"][most:]:
        yield f"There is also drift in {listed(drift['columns'][most:])}."
    if drift["misses"]:
        yield "Misses are more frequent than the calibration explains. Calibrate again on recent rows."
