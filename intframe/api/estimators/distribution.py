"""The predictions of any estimator that knows more of the target than one number."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from intframe.api.estimators.base import IntervalEstimator
from intframe.contract import Array, InputError
from intframe.data.arrays import is_frame


class DistributionEstimator(IntervalEstimator):
    """An estimator of intervals, quantiles and chances of exceeding."""

    def predict_interval(
        self,
        X: Any,
        coverage: Any = None,
        *,
        budget: float | None = None,
        confidence: bool = False,
        prediction: bool = False,
    ) -> Any:
        """Predict an interval for each row.

        A regression on interval targets gives the central intervals of its likelihood, or after a fit with
        `side`, its calibrated bounds. It takes no `budget` and no `confidence`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
            It may also be a dict of one row, a list of such dicts, or a sparse matrix.
        coverage : float or list of float, optional
            Other levels than the model's own, which for a likelihood is 0.9.
        budget : float, optional
            Rescale the widths so that their mean over these rows is this.
        confidence : bool, default=False
            Add a third column, the estimated chance that each interval covers.
        prediction : bool, default=False
            Add a last column, ``prediction``, which is what `predict` gives.

        Returns
        -------
        ndarray or DataFrame
            Lower and upper edges, of shape (n, 2); or (n, 2, k) for a list of levels, in the order given. For
            a frame of pandas or Polars, a frame of the same kind with any index, and the columns ``lower``
            and ``upper``, or ``lower_50``, ``upper_50`` and so on.
        """
        return self._intervals(X, X, coverage, budget=budget, confidence=confidence, prediction=prediction)

    def _intervals(
        self, X: Any, like: Any, coverage: Any = None, *, prediction: bool = False, **query: Any
    ) -> Any:
        """The intervals of `X`, as a frame if `like` is one."""
        levels = tuple(coverage) if np.ndim(coverage) else coverage
        confidence = query.pop("confidence", False)
        if isinstance(confidence, str):
            raise InputError(f"confidence must be True or False, not {confidence!r}.")
        columns = self._columns(X, coverage=levels, confidence=bool(confidence), **query)
        points = {"prediction": columns.pop("prediction")}
        if is_frame(like) or "lower" in columns:
            return shaped_like(like, columns | points if prediction else columns)
        each = 2 + bool(confidence)
        nested = shaped_like(like, columns).reshape(-1, len(columns) // each, each).transpose(0, 2, 1)
        repeated = np.broadcast_to(points["prediction"][:, None, None], nested[:, :1].shape)
        return np.concatenate([nested, repeated], axis=1) if prediction else nested

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Predict quantiles of the target, which never cross.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        quantiles : list of float
            Levels between 0 and 1.

        Returns
        -------
        ndarray or DataFrame of shape (n, k)
            For a DataFrame, a frame with its index, and columns such as ``q_10``.
        """
        if not np.size(quantiles):
            raise InputError("Give one or more quantiles, such as [0.1, 0.5, 0.9].")
        columns = self._columns(X, quantiles=tuple(np.ravel(quantiles)))
        return shaped_like(X, {name: values for name, values in columns.items() if name.startswith("q_")})

    def predict_exceedance(self, X: Any, threshold: Any) -> Array:
        """Predict the chance that the target is above a value.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        threshold : float

        Returns
        -------
        ndarray of shape (n,)
        """
        if np.ndim(threshold) or np.asarray(threshold).dtype.kind not in "fiu":
            raise InputError(f"The threshold must be one number, not {threshold!r}.")
        chances: Array = self._columns(X, exceeds=float(threshold))["exceeds"]
        return chances


def predict_interval(estimator: Any, X: Any, **keywords: Any) -> Any:
    """Predict intervals through a fitted `Pipeline` or search, however they are nested.

    Parameters
    ----------
    estimator : estimator
        Its last step, or its ``best_estimator_``, is an intframe estimator or holds one in the same way.
    X : array-like or DataFrame
        As for the outermost ``predict``.
    **keywords
        Those of `IntervalPredictor.predict_interval`, such as ``coverage``.

    Returns
    -------
    ndarray or DataFrame
        As from `IntervalPredictor.predict_interval`. A DataFrame gives a frame with its index.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from intframe import IntervalPredictor
    >>> steps = make_pipeline(StandardScaler(), IntervalPredictor("linreg", budget=2, l2=0))
    >>> predict_interval(steps.fit([[1], [2], [3]], [10, 20, 30]), [[4]]).round(6)
    array([[39., 41.]])
    """
    given = X
    while not hasattr(estimator, "_intervals"):
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "refit"):
            check_is_fitted(estimator, "best_estimator_", msg="%(name)s needs a fit with refit=True first.")
            estimator = estimator.best_estimator_
        else:
            raise InputError(
                f"{type(estimator).__name__} makes no intervals. Give an IntervalPredictor, or a Pipeline or "
                "a search that ends in one. For intervals around it, use IntervalPredictor(estimator=...)."
            )
    return estimator._intervals(X, given, **keywords)


def shaped_like(X: Any, columns: dict[str, Array]) -> Any:
    """The columns side by side: for a frame, one of its kind with any index, and else an array."""
    if not is_frame(X):
        return np.column_stack(list(columns.values()))
    if type(X).__module__.startswith("polars"):
        return type(X)(columns)
    return pd.DataFrame(columns, index=getattr(X, "index", None))
