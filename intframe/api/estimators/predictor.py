"""Prediction intervals, for one target or for several at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from intframe.api.estimators.base import DistributionEstimator, ModelEstimator, shaped_like
from intframe.api.fitting import Source, fit
from intframe.api.recalibration import recalibrate, update
from intframe.api.trust.explanation import explain
from intframe.contract import InputError, Task
from intframe.contract.errors import issuing_warnings
from intframe.data.arrays import as_table, is_frame
from intframe.fit.model import Model, Query
from intframe.registry import installed
from intframe.tasks.intervals.band import Calibration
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
        self._owner.model_, _ = recalibrate(model, source, installed(), coverage, assurance)
        return self._owner

    def __bool__(self) -> bool:
        return bool(vars(self._owner)["calibrate"])

    def __eq__(self, other: object) -> bool:
        return other == bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


class JointIntervalPredictor(MultiOutputMixin, RegressorMixin, ModelEstimator):
    """Prediction intervals that cover all of a row's targets at once.

    Parameters
    ----------
    estimator : IntervalPredictor, optional
        How to fit each target. Its coverage, and any other guarantee, holds for all of them together.

    Attributes
    ----------
    estimators_ : dict
        The fitted `IntervalPredictor` of each target, by its name. An array's targets are y1, y2 and so on.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> Y = X + rng.normal(size=(500, 3))
    >>> JointIntervalPredictor(IntervalPredictor("linreg")).fit(X, Y).predict_interval(X).shape
    (500, 2, 3)
    """

    estimators_: dict[str, IntervalPredictor]

    def __init__(self, estimator: IntervalPredictor | None = None) -> None:
        self.estimator = estimator

    @issuing_warnings()
    def fit(self, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None, counts: Any = None) -> Self:
        """Fit a model of each target, and calibrate them together.

        Parameters
        ----------
        X, sample_weight, groups, counts
            As for `IntervalPredictor.fit`.
        Y : array-like or DataFrame of shape (n, k)
            One column for each target. A row that lacks any of them is left out.

        Returns
        -------
        self
        """
        models = fit(self._sources(X, Y, sample_weight, groups, counts=counts), self._template._recipe())
        self.estimators_ = {model.schema.roles.ends[0]: clone(self._template) for model in models}
        for estimator, model in zip(self.estimators_.values(), models, strict=True):
            estimator.model_ = model
        return self

    def predict(self, X: Any) -> Any:
        """Predict each target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
        """
        return np.column_stack([each.predict(X) for each in self._fitted.values()])

    def predict_interval(
        self, X: Any, coverage: Any = None, *, confidence: bool = False, prediction: bool = False
    ) -> Any:
        """Predict an interval for each target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        coverage : float or list of float, optional
            Other levels than the model's own.
        confidence, prediction : bool, default=False
            As for `IntervalPredictor.predict_interval`, for each target. A frame always has the predictions.

        Returns
        -------
        ndarray or DataFrame
            Lower and upper edges, of shape (n, 2, k); a list of levels adds a last axis. For a frame, a frame
            with the columns ``A_prediction``, ``A_lower`` and ``A_upper`` for each target ``A``.
        """
        return self._intervals(X, X, coverage, confidence=confidence, prediction=prediction)

    def _intervals(self, X: Any, like: Any, coverage: Any = None, **query: Any) -> Any:
        """The intervals of `X`, as a frame if `like` is one."""
        fitted = self._fitted
        if not is_frame(like):
            return np.stack([each._intervals(X, like, coverage, **query) for each in fitted.values()], axis=2)
        columns: dict[str, Any] = {}
        for target, each in fitted.items():
            own = each._intervals(X, like, coverage, **query | {"prediction": True})
            columns |= {f"{target}_{name}": own[name].to_numpy() for name in ("prediction", *own.columns)}
        return shaped_like(like, columns)

    def score(self, X: Any, Y: Any, sample_weight: Any = None) -> float:
        """Return the mean of the targets' `IntervalPredictor.score`, each in its own units.

        Parameters
        ----------
        X, Y, sample_weight
            As for `fit`.

        Returns
        -------
        float
        """
        pairs = zip(self._fitted.values(), self._labelled(X, Y), strict=True)
        return float(np.mean([each.score(X, source.y, sample_weight) for each, (_, source) in pairs]))

    @property
    def _fitted(self) -> dict[str, IntervalPredictor]:
        check_is_fitted(self)
        return self.estimators_

    @property
    def _template(self) -> IntervalPredictor:
        if not isinstance(self.estimator, IntervalPredictor | None):
            raise InputError("Give an IntervalPredictor, such as IntervalPredictor(estimator=yours).")
        return self.estimator or IntervalPredictor()

    def _sources(self, X: Any, Y: Any, *arguments: Any, **others: Any) -> list[Source]:
        """One for each target."""
        if not is_frame(Y) and np.ndim(Y) != 2:
            raise InputError(f"Y must have a column for each target, but its shape is {np.shape(Y)}.")
        table = as_table(Y)
        names = table.columns if table.named else [f"y{1 + j}" for j in range(len(table.columns))]
        targets = [pd.Series(cells, name=name) for name, cells in zip(names, table.cells, strict=True)]
        return [self._template._source(X, y, *arguments, **others) for y in targets]

    def _labelled(self, X: Any, Y: Any, *arguments: Any, **others: Any) -> list[tuple[Model, Source]]:
        """Each target's model with its labelled rows: by name, or else by position."""
        fitted = self._fitted
        given = {each.y.name: each for each in self._sources(X, Y, *arguments, **others)}
        if len(given) == len(fitted) and (given.keys().isdisjoint(fitted) or not as_table(Y).named):
            given = dict(zip(fitted, given.values(), strict=True))
        if given.keys() != fitted.keys():
            raise InputError(f"Y has the columns {', '.join(given)}. The targets are {', '.join(fitted)}.")
        return [(each.model_, given[name]) for name, each in fitted.items()]
