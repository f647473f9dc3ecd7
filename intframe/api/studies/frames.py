"""`compare` and `curve` for Python callers, as DataFrames."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from pandas import DataFrame

from intframe.api.fitting import Source
from intframe.api.studies.design import Design
from intframe.api.studies.results import Comparison
from intframe.api.studies.runner import Runner
from intframe.api.tables import flat_table
from intframe.contract import InputError, Method, Task
from intframe.contract.errors import did_you_mean, issuing_warnings
from intframe.data.arrays import from_arrays
from intframe.data.table import BESIDE_X
from intframe.registry import installed
from intframe.settings import DEFAULTS, Settings

Methods = Sequence[str | Method | type[Method]] | None


@issuing_warnings()
def compare(X: Any, y: Any, methods: Methods = None, *, by_split: bool = False, **keywords: Any) -> DataFrame:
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
    shuffle : bool
        Split at random even if neighbouring rows are related. Copies of a row still stay on one side.
    sample_weight, groups : array-like of shape (n,), optional
        As for an estimator's ``fit``.
    jobs : int
        Local processes; -1 for one on each core.
    scheduler : str, optional
        The address of a Dask scheduler, to run on instead.
    metric : str, optional
        The test metric on which the methods' differences are tested.
    relative_budget : float, optional
        The budget, as a multiple of the width that ``sqrconf`` needs on all the rows for a coverage of 90%.
    by_split : bool
        Give one row for each method and split, in place of the means.
    **keywords
        Those of the estimators, such as ``budget``, ``coverage``, ``basis`` and ``l2``; and ``entry`` and
        ``counts``, as for ``fit``.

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
    comparison = _run(X, y, Design(methods), ("metric", "relative_budget"), keywords)
    table: DataFrame = flat_table(comparison.rows() if by_split else comparison.summary())
    table = table if by_split else table.set_index("method", drop=False).rename_axis(None)
    table.attrs["tests"] = comparison.tests()
    return table


@issuing_warnings()
def curve(X: Any, y: Any, methods: Methods = None, *, by_split: bool = False, **keywords: Any) -> DataFrame:
    """Trace the training and test error of several methods against the budget.

    Parameters
    ----------
    X, y, methods
        As for `compare`. The usual methods are ``surrogate`` and ``direct``.
    budgets : sequence of float, optional
        Mean widths; by default, eight that suit the data.
    relative_budgets : sequence of float, optional
        In their place, multiples of the width that ``sqrconf`` needs on all the rows for a coverage of 90%.
    splits, folds, shuffle, sample_weight, groups, jobs, scheduler, by_split, **keywords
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
    comparison = _run(X, y, Design(methods, tune_once=True), ("budgets", "relative_budgets"), keywords)
    table: DataFrame = flat_table(comparison.rows() if by_split else comparison.summary(partly=True))
    return table


def _run(X: Any, y: Any, design: Design, own: tuple[str, ...], keywords: dict[str, Any]) -> Comparison:
    """Give each keyword to the part that takes it. The design's include the caller's `own`."""
    parts = ("splits", "folds", "shuffle", *own), ("jobs", "scheduler"), (*BESIDE_X.values(),), (*DEFAULTS,)
    for name in keywords.keys() - (known := [*chain(*parts), "methods", "by_split"]):
        raise InputError(f"A study has no keyword {name!r}. {did_you_mean(name, known, 'keywords')}")
    plan, running, arrays, settings = ({k: v for k, v in keywords.items() if k in part} for part in parts)
    design, runner = replace(design, **plan), Runner(**running)
    table, roles = from_arrays(X, y, Task.INTERVAL_TARGETS, **arrays)
    roles = replace(roles, ignore=(design.folds,) if isinstance(design.folds, str) else ())
    if np.iterable(settings.get("cv")):
        settings["cv"] = list(settings["cv"])  # A generator would serve only the first method.
    source = Source(table, roles, X, y, arrays.get("groups"))
    return runner.run(design.set_up(installed(), source, Settings(**settings)))[0]
