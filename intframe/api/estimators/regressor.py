"""Regression on interval-valued targets."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from intframe.api.estimators.distribution import DistributionEstimator, shaped_like
from intframe.api.inference import bootstrap, estimates_frame, summarise
from intframe.contract import Array, ErrorModel, InputError, Loss, PBox, Task, setting
from intframe.contract.notes import issuing_warnings
from intframe.fit.linear import Query
from intframe.settings import DEFAULT_COVERAGE
from intframe.tasks.targets import PointPredictor, best_point


class IntervalTargetRegressor(RegressorMixin, DistributionEstimator, task=Task.INTERVAL_TARGETS):
    """One number for each row, learned from targets that are brackets, detection limits or censored times.

    `y` is (n, 2), with infinite ends where they are open. A one-dimensional `y` is a set of exact values, or
    of cells such as ``"<0.5"``. The default method, ``tobit``, has a likelihood, and gives standard
    errors, quantiles, intervals and chances of exceeding. Here `coverage` goes with `side`, and calibrates
    one bound on held-out rows.

    Parameters
    ----------
    {settings}

    Examples
    --------
    >>> X = np.arange(5.0).reshape(-1, 1)
    >>> y = [[-np.inf, 1], [2, 2], [2, 3], [6, 6], [7, np.inf]]
    >>> IntervalTargetRegressor().fit(X, y).predict([[2.0]]).round(1)
    array([3.6])
    """

    _predictor: PointPredictor

    @property
    def error_model_(self) -> ErrorModel | None:
        """The fitted distribution and log sigma, in the units of `coef_`; None without a likelihood."""
        return self._predictor.error_model

    @issuing_warnings()
    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return the estimates with their standard errors, tests and confidence limits.

        The errors need a likelihood, no penalty and a basis that is not learned. Otherwise they are NaN,
        and a warning names the remedy. After a fit with groups or unequal weights they are the sandwich
        form. Weights are sampling weights, of which only the ratios matter.

        Parameters
        ----------
        level : float, default=0.95
            The confidence of the limits.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``z``, ``p_value``, ``lower`` and ``upper``, indexed by term: the
            intercept, the slopes and ``log(sigma)``. Each category is stated against its reference level.
            Its ``attrs`` hold the log-likelihood, the AIC, the reference levels and the kind of errors.

        See Also
        --------
        bootstrap : The same table for a method without a likelihood.

        Examples
        --------
        >>> y = [[-np.inf, 1], [2, 2], [2, 3], [6, 6], [7, np.inf]]
        >>> model = IntervalTargetRegressor().fit(np.arange(5.0).reshape(-1, 1), y)
        >>> model.summary()["std_error"].round(2).tolist()
        [0.85, 0.36, 0.45]
        """
        return estimates_frame(summarise(self._model, level))

    @issuing_warnings()
    def bootstrap(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        replicates: int = 200,
        level: float = 0.95,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Return the table of `summary`, with errors from fitting again under random weights.

        Parameters
        ----------
        X, y, sample_weight, groups
            Those of `fit`. A group's rows share one random weight.
        replicates : int, default=200
        level : float, default=0.95
        progress : bool, default=True
            Show a bar on a terminal or in a notebook.

        Returns
        -------
        DataFrame
        """
        from rich.console import Console
        from rich.progress import Progress

        model, source, console = self._model, self._source(X, y, sample_weight, groups), Console(stderr=True)
        shown = progress and (console.is_terminal or console.is_jupyter)
        with Progress(console=console, transient=True, disable=not shown) as bar:
            task = bar.add_task("bootstrap", total=replicates)
            estimates = bootstrap(model, source, self._recipe(), replicates, lambda *_: bar.advance(task))
        return estimates_frame(summarise(model, level, estimates))

    def _intervals(self, X: Any, like: Any, coverage: Any = None, **query: Any) -> Any:
        usual = None if self._predictor.bound else DEFAULT_COVERAGE
        return super()._intervals(X, like, usual if coverage is None else coverage, **query)

    def predict_range(self, X: Any) -> Any:
        """Return the least and the greatest prediction on each box. It needs a fit with ``boxes=True``.

        Parameters
        ----------
        X : array-like of shape (n, d, 2), or DataFrame

        Returns
        -------
        ndarray of shape (n, 2), or DataFrame
            For a DataFrame, a frame with its index, and the columns ``lower`` and ``upper``. The range is
            that of the fitted function, and no prediction interval.

        Examples
        --------
        >>> boxes = [[[0, 1]], [[2, 3]], [[4, 5]]]
        >>> model = IntervalTargetRegressor("minimax", boxes=True, l2=0).fit(boxes, [1, 5, 9])
        >>> model.predict_range([[[1, 4]]]).round(3).tolist()
        [[2.0, 8.0]]
        """
        if not self._model.schema.boxed:
            raise InputError(f"The model has no interval features. Fit it with {setting('boxes', True)}.")
        columns = self._columns(X)
        return shaped_like(X, {name: columns[name] for name in ("lower", "upper")})

    @issuing_warnings()
    def impute(self, X: Any, y: Any) -> Array:
        """Return the expected value of each target, given its features and its own interval.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            An exact value is kept, and a missing one gets the mean given its features.
        """
        source = self._source(X, y)
        encoded = self._encoded(np.empty((len(source.table), 0)) if X is None else X)
        rows = self._model.schema.with_targets(encoded, source.table, source.roles)
        imputed: Array = self._predictor.columns(rows, Query(impute=True))["imputed"]
        return imputed

    @issuing_warnings()
    def pbox(self, X: Any, y: Any, sample_weight: Any = None) -> PBox:
        """Return the p-box of the residuals ``y - prediction``.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        PBox
        """
        return self._predictor.residual_pbox(self._source(X, y, sample_weight).rows_for(self._model))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return one less the mean squared distance to the intervals over the best constant's.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            R^2 for exact values. Where one constant lies in every interval, one less the distance itself.
        """
        rows, metrics = self._scored(X, y, sample_weight)
        constant = best_point(rows.lower, rows.upper, rows.weights)
        distances = Loss("squared").least(rows.lower - constant, rows.upper - constant)
        own = metrics["interval_mse"]
        return -np.inf if own is None else 1 - own / (float(np.average(distances, weights=rows.weights)) or 1)
