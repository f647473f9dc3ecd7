"""Regression on interval-valued targets."""

from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from intframe.contract import Loss, PBox
from intframe.contract.notes import Notes
from intframe.estimators.distribution import DistributionEstimator
from intframe.estimators.keywords import with_settings
from intframe.tasks import INTERVAL_TARGETS
from intframe.tasks.interval_targets import PointPredictor, best_point


@with_settings
class IntervalTargetRegressor(RegressorMixin, DistributionEstimator):
    """One number for each row, learned from targets that are brackets, detection limits or censored times.

    `y` is (n, 2), with infinite ends where they are open. A one-dimensional `y` is a set of exact values.

    Parameters
    ----------
    {settings}

    Examples
    --------
    >>> X = np.arange(5.0).reshape(-1, 1)
    >>> y = [[-np.inf, 1], [2, 2], [3, 5], [6, 6], [7, np.inf]]
    >>> IntervalTargetRegressor(l2=0).fit(X, y).predict([[2.0]]).round(3)
    array([4.])
    """

    task = INTERVAL_TARGETS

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
        notes = Notes()
        rows = self._labelled(X, y, sample_weight, notes)
        notes.warn()
        return cast(PointPredictor, self._model.predictor).residual_pbox(rows)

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
