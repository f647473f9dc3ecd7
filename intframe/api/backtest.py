"""`backtest` for Python callers, as a DataFrame."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from intframe.api.estimators.predictor import IntervalPredictor
from intframe.api.replay import run_backtest
from intframe.contract import InputError
from intframe.contract.notes import issuing_warnings, quietly
from intframe.data.arrays import from_arrays, is_frame
from intframe.data.writing import beside
from intframe.fit.splitters import with_user_folds


@issuing_warnings()
def backtest(
    estimator: IntervalPredictor, X: Any, y: Any, *, start: float = 0.5, delay: int | None = None
) -> pd.DataFrame:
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

    Returns
    -------
    DataFrame
        A row for each predicted row, with its target and the columns of ``intframe predict``, under its index
        in `X`. ``attrs["metrics"]`` holds the metrics.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 1))
    >>> y = X[:, 0] + rng.standard_normal(2000) + 5 * (np.arange(2000) > 1200)
    >>> rows = backtest(IntervalPredictor("quantile", l2=0, calibration="online"), X, y)
    >>> len(rows), round(rows.attrs["metrics"]["coverage"], 1)
    (1000, 0.9)
    """
    if not isinstance(estimator, IntervalPredictor):
        raise InputError(
            f"backtest takes an IntervalPredictor, then X and y, not a {type(estimator).__name__}."
        )
    if delay is not None:
        estimator = clone(estimator).set_params(delay=delay)
    recipe = with_user_folds(estimator._recipe(), X, y, None)
    table, roles = from_arrays(estimator._readable(X), y, recipe.task.kind)
    run = run_backtest(table, roles, recipe, start, X=X)
    index = X.index[run.rows.places] if is_frame(X) and hasattr(X, "index") else run.rows.places
    ends = zip(roles.ends, (run.rows.lower, run.rows.upper), strict=False)
    frame = quietly(beside, dict(ends), run.columns, table.columns).set_axis(index)
    frame.attrs["metrics"] = run.report
    return frame
