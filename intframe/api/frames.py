"""`evaluate` for Python callers, as a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intframe.api.estimators.base import IntervalEstimator
from intframe.api.report import grouping, model_reporter, report_by
from intframe.contract import InputError
from intframe.contract.notes import Notes
from intframe.data.files.arguments import from_arrays
from intframe.data.files.arrays import as_cells
from intframe.data.files.table import Table
from intframe.registry import Registry
from intframe.tasks.recipes import metrics_of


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
    model, notes = estimator._model, Notes()
    table, roles = from_arrays(estimator._readable(X), y, model.task.kind, sample_weight, groups)
    rows = model.labelled(table, notes, roles, X)
    model.schema.require(rows, "weight")
    predicted = model.predictor.predict(rows, notes)
    reporter = model_reporter(
        model.predictor, rows, predicted, metrics_of(Registry.installed(), model.task), notes
    )
    if by is None and bins is not None:
        raise InputError("bins needs by, the number to cut.")
    if by is None:
        frame = pd.DataFrame([reporter(slice(None))], index=["all"])
    else:
        named = isinstance(by, str)
        values = (
            grouping(table, rows, predicted, by, bins)[1]
            if named
            else row_values(table, by, "by")[rows.places]
        )
        frame = pd.DataFrame(report_by(reporter, values, bins)).set_index("value")
    notes.warn()
    # A table within the report, such as that of the classes, has no place in a cell.
    return frame.drop(columns=[name for name in frame if isinstance(frame[name].iloc[0], list)])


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
