"""`evaluate`: the metrics of labelled rows, with their weak slices, their drift and a verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from intframe.api.evaluation import Evaluation, share_limits
from intframe.api.fitting import Source
from intframe.api.joint import by_target, for_each_target
from intframe.api.trust.conditions import other_variables
from intframe.api.trust.drift import changed_columns
from intframe.api.trust.slices import weak_slices
from intframe.api.trust.text import verdict
from intframe.contract import InputError, setting
from intframe.contract.notes import issuing_warnings, note
from intframe.contract.sampling import effective_groups
from intframe.data.variables import Variable, feature_variables
from intframe.fit.model import Model
from intframe.registry import Registry
from intframe.tasks.intervals.joint import common_places
from intframe.tasks.intervals.predictor import BandPredictor

Record = dict[str, Any]

_FINDINGS = ("verdict", "weak_slices", "drift", "targets")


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

    parts = evaluations(estimator, X, y, sample_weight, groups, entry=entry, counts=counts)
    report = full_report(parts, by, bins)
    targets = report.get("targets", {})
    if by is None:
        records = {**targets, "all" + "_" * ("all" in targets): report}
    else:
        records = {each.pop("value"): each for each in report["groups"]}
    frame = pd.DataFrame(records.values(), pd.Index(list(records), name=None if by is None else "value"))
    frame.attrs.update({name: report[name] for name in _FINDINGS if name in report})
    # A table within the report, such as that of the classes, has no place in a cell.
    return frame.drop(
        columns=[name for name in frame if name in _FINDINGS or isinstance(frame[name].iloc[0], list)]
    )


def evaluations(estimator: Any, *arguments: Any, **others: Any) -> list[Evaluation]:
    """One for each target of a fitted estimator, from the arguments of its `fit`."""
    if hasattr(estimator, "_paired"):
        pairs: list[tuple[Model, Source]] = estimator._paired(*arguments, **others)
    elif hasattr(estimator, "_source"):
        pairs = [(estimator._model, estimator._source(*arguments, **others))]
    else:
        kind = type(estimator).__name__
        raise InputError(f"This needs an intframe estimator, not a {kind}. Give a pipeline's last step.")
    return for_each_target(lambda pair: Evaluation.of_model(*pair, Registry.installed()), pairs)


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
        found["verdict"] = verdict(found, rest, evaluation.predicted.coverage, len(slices))
    if model is None:
        return found
    changes = changed_columns(model.schema, model.profile, rows) if model.profile else []
    columns = [each["column"] for each in changes]
    found["drift"] = {"columns": columns, "changes": changes, "compared": bool(model.profile), "misses": None}
    if isinstance(model.predictor, BandPredictor) and (own := model.predictor.calibration):
        # The calibration rows were a sample too, with weights and groups like these.
        size = own.rows * effective_groups(rows.weights, rows.groups) / len(rows)
        found["drift"]["misses"] = found["coverage_high"] < share_limits(own.coverage, size)[0]
        if found["coverage_high"] < own.coverage and not (found["drift"]["misses"] or slices):
            found["verdict"] += f" A calibration on {own.rows:,} rows can miss by this much by chance."
        if model.predictor.joint:
            found["verdict"] += " That is for this target alone, and the promise is for all together."
    if isinstance(model.predictor, BandPredictor) and evaluation.rows.digest() == model.predictor.digest:
        found["verdict"] += " But the model was fitted to these very rows, so new ones may be covered less."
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
