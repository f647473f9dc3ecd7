"""Regression on interval-valued targets."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from intframe.api.estimators.base import DistributionEstimator, shaped_like
from intframe.api.inference import summarise, term_tests, terms_frame
from intframe.contract import Array, ErrorModel, InputError, Loss, PBox, Task, setting
from intframe.contract.errors import issuing_warnings
from intframe.data.arrays import is_frame
from intframe.fit.model import Query
from intframe.settings import DEFAULT_COVERAGE
from intframe.tasks.targets import PointPredictor, best_point


class _NoCovarianceError(InputError, AttributeError):
    """As an `AttributeError`, it lets `hasattr` and a notebook's display pass over `covariance_`."""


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
    def summary(self, *, level: float = 0.95, errors: str | None = None, wald: bool = False) -> pd.DataFrame:
        """Return the estimates with their standard errors, tests and confidence limits.

        The errors need a likelihood, no penalty and a basis that is not learned. Otherwise they are NaN,
        and a warning names the remedy. Weights are sampling weights, of which only the ratios matter.

        Parameters
        ----------
        level : float, default=0.95
            The confidence of the limits.
        errors : {"model", "robust"}, optional
            From the observed information, or the sandwich. The default is robust after a fit with groups or
            unequal weights, and else model.
        wald : bool, default=False
            Give normal limits and p-values, as survreg does. They are too narrow on few rows, for which
            the default corrects. ``std_error`` and ``z`` are the same either way.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``z``, ``p_value``, ``lower`` and ``upper``, indexed by term: the
            intercept, the slopes and ``log(sigma)``. Each category is stated against its reference level.
            Under a log target, ``ratio``, ``ratio_lower`` and ``ratio_upper`` are the exponentials.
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
        return terms_frame(summarise(self._model, level=level, errors=errors, wald=wald))

    @property
    def covariance_(self) -> pd.DataFrame:
        """The covariance of the estimates of `summary`, with its terms as index and as columns."""
        try:
            estimates = self._predictor.covaried()
        except InputError as error:
            raise _NoCovarianceError(error.message) from None
        root = np.where(np.isnan(estimates.values)[:, None], np.nan, estimates.root)
        terms = pd.Index([line.term for line in estimates.lines], name="term")
        return pd.DataFrame(root @ root.T, terms, terms)

    @issuing_warnings()
    def contrast(
        self, text: str, *, level: float = 0.95, errors: str | None = None, wald: bool = False
    ) -> pd.Series:
        """Estimate a linear function of the coefficients, and test whether it is 0.

        Parameters
        ----------
        text : str
            Such as ``"land=farm - land=town"`` or ``"10 * depth"``, with the terms as `summary` names them.
            A reference level stands for 0.
        level, errors, wald
            As for `summary`.

        Returns
        -------
        Series
            A row like those of `summary`.

        Examples
        --------
        >>> y = [[-np.inf, 1], [2, 2], [2, 3], [6, 6], [7, np.inf]]
        >>> model = IntervalTargetRegressor().fit(np.arange(5.0).reshape(-1, 1), y)
        >>> model.contrast("10 * x1")[["std_error"]].round().tolist()
        [4.0]
        """
        report = summarise(self._model, level=level, errors=errors, wald=wald, contrast=[text])
        return terms_frame(report, "contrasts").iloc[0]

    @issuing_warnings()
    def test_terms(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        entry: Any = None,
        counts: Any = None,
        errors: str | None = None,
    ) -> pd.DataFrame:
        """Test each term, with the levels of a category or the columns of a spline together.

        A term is tested in the model without the interactions that contain it (type II). The test is by
        likelihood ratio if the rows are given. Without them, or with robust errors or constraints, it is
        Wald's.

        Parameters
        ----------
        X, y, sample_weight, groups, entry, counts : optional
            Those of `fit`.
        errors : {"model", "robust"}, optional
            As for `summary`.

        Returns
        -------
        DataFrame
            ``df``, ``statistic`` and ``p_value``, indexed by term. ``attrs["test"]`` names the test.
        """
        estimates, training = self._predictor.covaried(errors), None
        if X is not None or y is not None:
            training = self._source(X, y, sample_weight, groups, entry=entry, counts=counts), self._recipe()
        return terms_frame(term_tests(self._model, estimates, training), "tests")

    def estimate(
        self,
        X: Any,
        what: str | None = None,
        *,
        quantile: float | None = None,
        exceeds: float | None = None,
        level: float | None = 0.95,
        errors: str | None = None,
        wald: bool = False,
    ) -> Any:
        """Estimate each row's mean, a quantile or a chance of exceeding, with confidence limits.

        The limits allow for the uncertainty of the coefficients and of sigma. They are no prediction
        interval. Give one of `what`, `quantile` and `exceeds`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
            None stands for one row of a model without features.
        what : {"mean"}, optional
            The mean of the target as it is observed, which is within any `min` and `max`.
        quantile : float, optional
            The level of a quantile.
        exceeds : float, optional
            The value that the target is to be above.
        level : float or None, default=0.95
            The confidence of the two limits together. None leaves them out, as a fit without errors must.
        errors, wald
            As for `summary`.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper``.

        Examples
        --------
        >>> y = ["<1", "<1", 1.5, 2, 2.5, 4]
        >>> model = IntervalTargetRegressor(log_target=True, intercept_only=True).fit(None, y)
        >>> model.estimate(None, "mean", level=0.9).round(1).to_numpy().tolist()
        [[2.0, 1.0, 19.2]]
        """
        given = [each for each in (what, quantile, exceeds) if each is not None]
        if len(given) != 1 or not (what == "mean" if what is not None else isinstance(given[0], Real)):
            raise InputError("Ask for one thing: 'mean', a number as quantile, or a number as exceeds.")
        asked = {"mean": bool(what), "quantiles": () if quantile is None else (quantile,), "exceeds": exceeds}
        rows = np.empty((1, 0)) if X is None else X
        columns = self._columns(rows, **asked, limits=level, errors=errors, wald=bool(wald))
        own = list(columns.values())[-1 if level is None else -3 :]
        named = dict(zip(("estimate", "lower", "upper"), own, strict=False))
        return shaped_like(X, named) if is_frame(X) else pd.DataFrame(named)

    @issuing_warnings()
    def bootstrap(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        entry: Any = None,
        counts: Any = None,
        replicates: int = 200,
        level: float = 0.95,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Return the table of `summary`, with errors from fitting again under random weights.

        Parameters
        ----------
        X, y, sample_weight, groups, entry, counts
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

        training = self._source(X, y, sample_weight, groups, entry=entry, counts=counts), self._recipe()
        console = Console(stderr=True)
        shown = progress and (console.is_terminal or console.is_jupyter)
        with Progress(console=console, transient=True, disable=not shown) as bar:
            task = bar.add_task("bootstrap", total=replicates)
            report = summarise(
                self._model, training, lambda *_: bar.advance(task), level=level, replicates=replicates
            )
        return terms_frame(report)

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
    def impute(self, X: Any, y: Any, *, entry: Any = None) -> Array:
        """Return the expected value of each target, given its features and its own interval.

        Parameters
        ----------
        X, y, entry
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,)
            An exact value is kept, and a missing one gets the mean given its features.
        """
        source = self._source(X, y, entry=entry)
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
        self._refuse_entry("pbox")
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
        self._refuse_entry("score")
        rows, metrics = self._scored(X, y, sample_weight)
        constant = best_point(rows.lower, rows.upper, rows.weights)
        distances = Loss("squared").least(rows.lower - constant, rows.upper - constant)
        own = metrics["interval_mse"]
        return -np.inf if own is None else 1 - own / (rows.mean(distances) or 1)

    def _refuse_entry(self, name: str) -> None:
        if self._model.schema.roles.entry is not None:
            raise InputError(f"{name} cannot allow for delayed entry. Use the log_likelihood of evaluate.")
