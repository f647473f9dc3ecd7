"""`evaluate` for Python callers, as a DataFrame."""

from typing import Any

import pandas as pd

from intframe.api.estimators.base import IntervalEstimator
from intframe.api.report import evaluate_model
from intframe.contract.notes import issuing_warnings
from intframe.data.arrays import from_arrays
from intframe.registry import Registry


@issuing_warnings()
def evaluate(
    estimator: IntervalEstimator,
    X: Any,
    y: Any,
    *,
    by: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    bins: int | None = None,
) -> pd.DataFrame:
    """Measure a fitted estimator on labelled rows.

    Parameters
    ----------
    estimator : IntervalPredictor, IntervalTargetRegressor or IntervalFeatureClassifier
    X, y, sample_weight
        As for ``fit``.
    by : str or array-like of shape (n,), optional
        Report each value apart: those of a column of `X`, those given, or for "prediction", the model's own.
    groups : array-like of shape (n,), optional
        Rows of one group are not independent, which widens the confidence limits.
    bins : int, optional
        Cut the number that `by` gives into this many equal shares of the rows.

    Returns
    -------
    DataFrame
        The metrics with confidence limits: one row, ``all``, or one for each value of `by`.

    Examples
    --------
    >>> from intframe import IntervalPredictor
    >>> X = np.arange(200.0).reshape(-1, 1)
    >>> y = X[:, 0] + np.tile([-1.0, 1.0], 100)
    >>> model = IntervalPredictor("linreg", budget=3, l2=0).fit(X, y)
    >>> evaluate(model, X, y, by="prediction", bins=2)[["rows", "coverage"]].values.tolist()
    [[100.0, 1.0], [100.0, 1.0]]
    """
    model = estimator._model
    table, roles = from_arrays(estimator._readable(X), y, model.task.kind, sample_weight, groups)
    rows = model.labelled(table, roles, X)
    report, _ = evaluate_model(model, table, rows, Registry.installed(), by, bins)
    frame = (
        pd.DataFrame([report], ["all"]) if by is None else pd.DataFrame(report["groups"]).set_index("value")
    )
    # A table within the report, such as that of the classes, has no place in a cell.
    return frame.drop(columns=[name for name in frame if isinstance(frame[name].iloc[0], list)])
