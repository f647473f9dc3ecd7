"""`compare` and `curve` for Python callers, as DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from intframe.contract import Task
from intframe.contract.notes import Notes
from intframe.evaluation.budget_curve import curve_of_table
from intframe.evaluation.comparison import compare_on_table
from intframe.evaluation.frames import row_values
from intframe.evaluation.parallel import Runner
from intframe.evaluation.study import Design, Entry
from intframe.io.table import from_arrays
from intframe.registry import Registry
from intframe.settings import Settings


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
    table, roles = from_arrays(X, y, Task.INTERVAL_TARGETS, sample_weight, groups)
    roles = replace(roles, ignore=(folds,) if isinstance(folds, str) else ())
    entries = methods.split(",") if isinstance(methods, str) else methods
    stored = None if folds is None else row_values(table, folds, "folds")
    return Design(Registry.installed(), table, roles, entries, Settings(**keywords), splits, stored)
