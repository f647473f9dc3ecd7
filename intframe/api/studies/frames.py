"""`compare` and `curve` for Python callers, as DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from intframe.api.budget_curve import curve_of_table
from intframe.api.comparison import compare_on_table
from intframe.api.entrants import Entry
from intframe.api.evaluation import row_values
from intframe.api.findings import flat_table
from intframe.api.parallel import Runner
from intframe.api.study import Design
from intframe.contract import InputError, Task
from intframe.contract.errors import with_keywords
from intframe.contract.notes import issuing_warnings
from intframe.data.arrays import from_arrays
from intframe.fit.splitters import with_user_folds
from intframe.registry import Registry
from intframe.settings import DEFAULTS, Settings

_OWN_KEYWORDS = ("methods", "splits", "folds", "sample_weight", "groups", "jobs", "scheduler", "by_split")


@issuing_warnings()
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
    metric: str | None = None,
    by_split: bool = False,
    **keywords: Any,
) -> pd.DataFrame:
    """Fit several methods on the same splits, beside a constant, and test their differences.

    Parameters
    ----------
    X, y
        As for an estimator's ``fit``.
    methods : sequence of str or Method, optional
        A name may carry its own options, penalties, solver and basis: ``"surrogate:l2=0:basis=rbf"``.
    splits : int, optional
        The number of 80/20 splits; 5 if there are no `folds`. Under ``time`` they keep the rows' order.
    folds : str or array-like of shape (n,), optional
        Stored folds, or the name of their column in `X`.
    sample_weight, groups : array-like of shape (n,), optional
        As for an estimator's ``fit``.
    jobs : int
        Local processes; -1 for one on each core.
    scheduler : str, optional
        The address of a Dask scheduler, to run on instead.
    metric : str, optional
        The test metric on which the methods' differences are tested.
    by_split : bool
        Give one row for each method and split, in place of the means.
    **keywords
        Those of the estimators, such as ``budget``, ``coverage``, ``basis`` and ``l2``.

    Returns
    -------
    DataFrame
        One row for each method, with each metric's mean and standard error. ``attrs["tests"]`` holds the
        paired differences from the best method, and Friedman's test.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (200, 1))
    >>> y = 3 * X[:, 0] + X[:, 0] * rng.standard_normal(200)
    >>> table = compare(X, y, ["linreg", "surrogate"], coverage=0.8, l2=0)
    >>> list(table["method"])
    ['linreg', 'surrogate', 'constant']
    >>> table.attrs["tests"]["metric"], table.attrs["tests"]["best"]
    ('interval_score', 'surrogate')
    """
    runner = Runner(jobs, scheduler)
    design = _design(X, y, methods, splits, folds, sample_weight, groups, keywords, "metric")
    findings = compare_on_table(design, runner, metric).worded(with_keywords)
    table: pd.DataFrame = flat_table(findings.by_split if by_split else findings.summary)
    table = table if by_split else table.set_index("method", drop=False).rename_axis(None)
    table.attrs["tests"] = findings.tests
    return table


@issuing_warnings()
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
    by_split: bool = False,
    **keywords: Any,
) -> pd.DataFrame:
    """Trace the training and test error of several methods against the budget.

    Parameters
    ----------
    X, y, methods
        As for `compare`. The usual methods are ``surrogate`` and ``direct``.
    budgets : sequence of float, optional
        Mean widths; by default, eight that suit the data.
    splits, folds, sample_weight, groups, jobs, scheduler, by_split, **keywords
        As for `compare`, without a goal.

    Returns
    -------
    DataFrame
        One row for each method and budget. For ``exact``, ``bound`` is a proved least training error.

    Examples
    --------
    >>> X = np.arange(20.0).reshape(-1, 1)
    >>> y = X[:, 0] + np.tile([-1, 1], 10)
    >>> points = curve(X, y, ["svr"], budgets=[1, 3], splits=1, l2=0)
    >>> points.query("method == 'svr' and budget == 3")["train_error"].item()
    0.0
    """
    runner = Runner(jobs, scheduler)
    design = _design(X, y, methods, splits, folds, sample_weight, groups, keywords, "budgets")
    findings = curve_of_table(design, budgets, runner).worded(with_keywords)
    table: pd.DataFrame = flat_table(findings.by_split if by_split else findings.summary)
    return table


def _design(
    X: Any,
    y: Any,
    methods: Any,
    splits: int | None,
    folds: Any,
    sample_weight: Any,
    groups: Any,
    keywords: dict[str, Any],
    *also_taken: str,
) -> Design:
    for name in keywords.keys() - DEFAULTS.keys():
        nearest = get_close_matches(name, [*DEFAULTS, *_OWN_KEYWORDS, *also_taken], 1)
        remedy = f"Did you mean {nearest[0]}?" if nearest else "It takes those of the estimators."
        raise InputError(f"A study has no keyword {name!r}. {remedy}")
    table, roles = from_arrays(X, y, Task.INTERVAL_TARGETS, sample_weight, groups)
    roles = replace(roles, ignore=(folds,) if isinstance(folds, str) else ())
    if methods is not None:
        methods = methods.split(",") if isinstance(methods, str) else methods
        methods = list(methods) if np.iterable(methods) else [methods]
    stored = None if folds is None else row_values(table, folds, "folds")
    if np.iterable(keywords.get("cv")):
        keywords["cv"] = list(keywords["cv"])  # A generator would serve only the first method.
    adapt = partial(with_user_folds, X=X, y=y, groups=groups)
    return Design(Registry.installed(), table, roles, methods, Settings(**keywords), splits, stored, adapt)
