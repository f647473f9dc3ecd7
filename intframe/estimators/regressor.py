"""Regression on interval-valued targets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from intframe.contract import Loss, Method, Solver, Task, Tunable
from intframe.contract.notes import Notes
from intframe.estimators.base import IntervalEstimator
from intframe.fitting.constant import best_point
from intframe.fitting.metrics import residual_pbox
from intframe.fitting.pbox import PBox
from intframe.fitting.settings import DEFAULT_METHODS


class IntervalTargetRegressor(RegressorMixin, IntervalEstimator):
    """One number for each row, learned from targets that are brackets, detection limits or censored times.

    `y` is (n, 2), with infinite ends where they are open. A one-dimensional `y` is a set of exact values.
    The keywords are those of `IntervalPredictor`.
    """

    task = Task.INTERVAL_TARGETS

    def __init__(
        self,
        method: str | Method = DEFAULT_METHODS[task],
        *,
        basis: Any = "linear",
        l1: Tunable = 0.0,
        l2: Tunable | None = None,
        options: Mapping[str, Any] | None = None,
        solver: str | Solver = "auto",
        time_limit: float | None = None,
        random_state: int | None = 0,
        min: float | None = None,
        max: float | None = None,
        log_target: bool = False,
        missing: str = "impute",
    ) -> None:
        self.method, self.options = method, options
        self.basis, self.l1, self.l2 = basis, l1, l2
        self.solver, self.time_limit, self.random_state = solver, time_limit, random_state
        self.min, self.max, self.log_target, self.missing = min, max, log_target, missing

    def pbox(self, X: Any, y: Any, sample_weight: Any = None) -> PBox:
        """The p-box of the residuals `y - prediction`."""
        rows = self._labelled(X, y, sample_weight, Notes())
        return residual_pbox(self._model, rows, self._model.predict(rows, Notes()))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """One less the mean squared distance to the intervals over the best constant's: R^2 for exact values.

        Where one constant lies in every interval, it is one less the distance itself.
        """
        rows = self._model.target.closed(self._labelled(X, y, sample_weight, Notes()))
        constant = best_point(rows.lower, rows.upper, rows.weights)
        distances = Loss("squared").least(rows.lower - constant, rows.upper - constant)
        own = self._metrics(rows)["interval_mse"]
        return -np.inf if own is None else 1 - own / (float(np.average(distances, weights=rows.weights)) or 1)
