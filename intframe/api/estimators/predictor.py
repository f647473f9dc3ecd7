"""Prediction intervals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from intframe.api.estimators.distribution import DistributionEstimator, shaped_like
from intframe.api.recalibration import recalibrate, update
from intframe.api.trust.explanation import explain
from intframe.contract import Task
from intframe.contract.notes import issuing_warnings
from intframe.data.arrays import is_frame
from intframe.fit.linear import Query
from intframe.registry import Registry
from intframe.tasks.intervals.calibration import Calibration
from intframe.tasks.intervals.predictor import BandPredictor


class IntervalPredictor(RegressorMixin, DistributionEstimator, task=Task.PREDICTION_INTERVALS):
    """Prediction intervals with a mean width of at most `budget`, or with a `coverage`.

    Parameters
    ----------
    {settings}

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 5, (500, 1))
    >>> y = 10 * X[:, 0] + X[:, 0] * rng.standard_normal(500)
    >>> model = IntervalPredictor("surrogate", coverage=0.9).fit(X, y)
    >>> lower, upper = model.predict_interval(X).T
    >>> round(float(np.mean((lower <= y) & (y <= upper))), 1)
    0.9
    >>> model.predict_interval([[2.0]], coverage=[0.5, 0.8, 0.95]).shape
    (1, 2, 3)
    """

    _predictor: BandPredictor

    @property
    def calibrate(self) -> Calibrate:
        """Call ``calibrate(X, y)`` to calibrate on rows of your choice. As a truth value, it is the keyword.

        The call takes `fit`'s ``sample_weight``, ``groups`` and ``counts``, and a new ``coverage`` or
        ``assurance``. It replaces any earlier calibration, and returns the model.
        """
        return Calibrate(self)

    @calibrate.setter
    def calibrate(self, value: bool) -> None:
        self.__dict__["calibrate"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's keywords.

        Parameters
        ----------
        deep : bool, default=True
            Add those of an ``estimator`` or a ``basis`` of your own.

        Returns
        -------
        dict
        """
        return {**super().get_params(deep), "calibrate": vars(self)["calibrate"]}

    @property
    def calibration_(self) -> Calibration | None:
        """The calibration's ``coverage``, ``rows``, held-out ``mean_width`` and ``guarantee``, if any."""
        return self._predictor.calibration

    @issuing_warnings()
    def update(self, X: Any, y: Any, *, batch_id: str | int | None = None) -> Self:
        """Feed further outcomes to a model with ``calibration="online"``.

        Parameters
        ----------
        X, y
            As for `fit`, in the order of time. One batch gives the same as its rows one by one.
        batch_id : str or int, optional
            A name for these outcomes. A batch that repeats one of the last 100 changes nothing, so a job can
            be retried. Without a name it is recognised by its values, unless it is one row or a few digits.

        Returns
        -------
        self
        """
        self.model_, _ = update(self._model, self._source(X, y), batch_id)
        return self

    @issuing_warnings()
    def explain(self, X: Any, coverage: float | None = None) -> Any:
        """Say what each column adds to the width of each row's interval, over that of a typical row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        coverage : float, optional
            Another level than the model's own, or its highest.

        Returns
        -------
        DataFrame
            Shapley values in the target's units, with a column for each one that the model reads. A row's sum
            and ``attrs["typical_width"]`` add up to its width, which for one bound alone is the distance from
            the prediction. ``attrs["typical_row"]`` holds that row. A Polars frame gets one, without those.
        """
        effects, typical = explain(self._model, self._encoded(X), Query(coverage=coverage))
        frame = shaped_like(X, effects) if is_frame(X) else pd.DataFrame(effects)
        getattr(frame, "attrs", {}).update(typical)
        return frame

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return minus the mean interval score, so that higher is better.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        float
            For one bound alone, it is minus the pinball loss.
        """
        metrics = self._scored(X, y, sample_weight)[1]
        loss = metrics.get("pinball_loss", metrics["interval_score"])
        return -np.inf if loss is None else -loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the score is not an R^2
        return tags


@dataclass(frozen=True, eq=False)
class Calibrate:
    """`IntervalPredictor.calibrate`, which is both a constructor keyword and a method."""

    _owner: IntervalPredictor

    @issuing_warnings()
    def __call__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        counts: Any = None,
        coverage: Any = None,
        assurance: Any = None,
    ) -> IntervalPredictor:
        model, source = self._owner._model, self._owner._source(X, y, sample_weight, groups, counts=counts)
        self._owner.model_, _ = recalibrate(model, source, Registry.installed(), coverage, assurance)
        return self._owner

    def __bool__(self) -> bool:
        return bool(vars(self._owner)["calibrate"])

    def __eq__(self, other: object) -> bool:
        return bool(self) == other

    def __repr__(self) -> str:
        return repr(bool(self))
