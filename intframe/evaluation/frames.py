"""`evaluate`, `compare` and `curve` for Python callers, as DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intframe.contract import InputError, Task
from intframe.contract.notes import Notes
from intframe.estimators.base import IntervalEstimator
from intframe.evaluation.budget_curve import curve_of_table
from intframe.evaluation.comparison import compare_on_table
from intframe.evaluation.parallel import Runner
from intframe.evaluation.report import report, report_by
from intframe.evaluation.study import Design, Entry
from intframe.io.arrays import as_cells
from intframe.io.table import Table, from_arrays
from intframe.registry import Registry


def evaluate(
    estimator: IntervalEstimator,
    X: Any,
    y: Any,
    *,
    by: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> pd.DataFrame:
    """A fitted estimator's metrics with confidence limits: one row, `all`, or one for each value of `by`.

    Args:
        by: the name of a column of `X`, or (n,) values.
        groups: (n,) rows of one group are not independent, which widens the limits.
    """
    model, notes = estimator._model, Notes()
    table, roles = from_arrays(X, y, model.task, sample_weight, groups)
    rows = model.schema.labelled(table, notes, roles)
    predicted = model.predict(rows, notes)
    notes.warn()
    if by is None:
        return pd.DataFrame([report(model, rows, predicted)], index=["all"])
    reports = report_by(model, rows, predicted, _values(table, by, "by")[table.rows_at(rows.places)])
    return pd.DataFrame(reports).set_index("value")


def compare(
    X: Any,
    y: Any,
    methods: Sequence[Entry] | None = None,
    *,
    splits: int | None = None,
    folds: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Fit methods on the same splits. One row for each and for a constant, with means and standard errors.

    Args:
        methods: names, which may carry options (`minimin:loss=squared`), or `Method` objects.
        splits: the number of 80/20 splits; 5 if there are no `folds`.
        folds: stored folds, as the name of a column of `X` or as (n,) values.
        jobs, scheduler: local processes, or the address of a Dask scheduler.
        keywords: those of the estimators, such as `budget`, `coverage`, `basis` and `l2`.
    """
    notes = Notes()
    design = _design(X, y, methods, splits, folds, sample_weight, groups, keywords)
    records = compare_on_table(design, Runner(jobs, scheduler), notes)
    notes.warn()
    return pd.json_normalize(records, sep="_").set_index("method", drop=False).rename_axis(None)


def curve(
    X: Any,
    y: Any,
    methods: Sequence[Entry] | None = None,
    *,
    budgets: Sequence[float] | None = None,
    splits: int | None = None,
    folds: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Training and test error against budget: one row for each method and budget. See `compare`."""
    notes = Notes()
    design = _design(X, y, methods, splits, folds, sample_weight, groups, keywords)
    records = curve_of_table(design, budgets, Runner(jobs, scheduler), notes)
    notes.warn()
    return pd.json_normalize(records, sep="_")


def _design(
    X: Any,
    y: Any,
    methods: Sequence[Entry] | None,
    splits: int | None,
    folds: Any,
    sample_weight: Any,
    groups: Any,
    keywords: dict[str, Any],
) -> Design:
    calibrate_by, missing = keywords.pop("calibrate_by", None), keywords.pop("missing", "impute")
    table, roles = from_arrays(X, y, Task.INTERVAL_TARGETS, sample_weight, groups, calibrate_by)
    roles = replace(roles, missing=missing, ignore=(folds,) if isinstance(folds, str) else ())
    entries = methods.split(",") if isinstance(methods, str) else methods
    stored = None if folds is None else _values(table, folds, "folds")
    return Design(Registry.installed(), table, roles, entries, keywords, splits, stored)


def _values(table: Table, given: Any, what: str) -> NDArray[Any]:
    if isinstance(given, str):
        return table.text(given)
    values = np.asarray(as_cells(given, what))
    if values.shape != (len(table),):
        raise InputError(
            f"X has {len(table)} rows, so {what} must have the shape ({len(table)},), not {values.shape}."
        )
    return values
