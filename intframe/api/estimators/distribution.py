"""The predictions of any estimator that knows more of the target than one number."""

from typing import Any

import numpy as np

from intframe.api.estimators.base import IntervalEstimator, shaped_like
from intframe.contract import Array, InputError
from intframe.data.arrays import is_frame


class DistributionEstimator(IntervalEstimator):
    """An estimator of intervals, quantiles and chances of exceeding."""

    def predict_interval(
        self,
        X: Any,
        *,
        budget: float | None = None,
        confidence: bool = False,
        coverage: Any = None,
        prediction: bool = False,
    ) -> Any:
        """Predict an interval for each row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
            It may also be a dict of one row, a list of such dicts, or a sparse matrix.
        budget : float, optional
            Rescale the widths so that their mean over these rows is this.
        confidence : bool, default=False
            Add a third column, the estimated chance that each interval covers.
        coverage : float or list of float, optional
            Other levels than the model's own.
        prediction : bool, default=False
            Add a last column, ``prediction``, which is what `predict` gives.

        Returns
        -------
        ndarray or DataFrame
            Lower and upper edges, of shape (n, 2); or (n, 2, k) for a list of levels, in the order given. For
            a frame of pandas or Polars, a frame of the same kind with any index, and the columns ``lower``
            and ``upper``, or ``lower_50``, ``upper_50`` and so on.
        """
        return self._intervals(
            X, X, budget=budget, confidence=confidence, coverage=coverage, prediction=prediction
        )

    def _intervals(
        self,
        X: Any,
        like: Any,
        *,
        budget: float | None = None,
        confidence: bool = False,
        coverage: Any = None,
        prediction: bool = False,
    ) -> Any:
        """The intervals of `X`, as a frame if `like` is one."""
        levels = tuple(coverage) if np.ndim(coverage) else coverage
        if isinstance(confidence, str):
            raise InputError(f"confidence must be True or False, not {confidence!r}.")
        columns = self._columns(X, budget=budget, confidence=bool(confidence), coverage=levels)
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
