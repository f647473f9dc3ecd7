"""Intervals from an estimator that sits inside a scikit-learn `Pipeline` or search."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from intframe.api.estimators.distribution import DistributionEstimator
from intframe.contract import InputError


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
    while not isinstance(estimator, DistributionEstimator):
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
