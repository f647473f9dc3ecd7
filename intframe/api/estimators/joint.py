"""Prediction intervals for several targets at once."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from intframe.api.estimators.distribution import shaped_like
from intframe.api.estimators.predictor import IntervalPredictor
from intframe.api.fitting import Source
from intframe.api.joint import fit_targets
from intframe.contract import InputError
from intframe.contract.notes import issuing_warnings
from intframe.data.arrays import as_table, is_frame
from intframe.fit.model import Model
from intframe.modelfile import save_models


class JointIntervalPredictor(MultiOutputMixin, RegressorMixin, BaseEstimator):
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
        sources = self._sources(X, Y, sample_weight, groups, counts=counts)
        models = fit_targets(sources, self._template._recipe())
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
        if not is_frame(like):
            return np.stack(
                [each._intervals(X, like, coverage, **query) for each in self._fitted.values()], axis=2
            )
        columns: dict[str, Any] = {}
        for target, each in self._fitted.items():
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
        pairs = zip(self._fitted.values(), self._paired(X, Y), strict=True)
        return float(np.mean([each.score(X, source.y, sample_weight) for each, (_, source) in pairs]))

    def save(self, path: str | Path) -> None:
        """Write all the targets' models as one file, for `intframe.load` and the command line.

        Parameters
        ----------
        path : str or Path
        """
        save_models([each.model_ for each in self._fitted.values()], path)

    @property
    def _fitted(self) -> dict[str, IntervalPredictor]:
        check_is_fitted(self)
        return self.estimators_

    @property
    def _template(self) -> IntervalPredictor:
        if not isinstance(self.estimator, IntervalPredictor | None):
            raise InputError(
                "estimator must be an IntervalPredictor, such as IntervalPredictor(estimator=yours)."
            )
        return self.estimator or IntervalPredictor()

    def _sources(self, X: Any, Y: Any, *arguments: Any, **others: Any) -> list[Source]:
        """One for each target."""
        if not is_frame(Y) and np.ndim(Y) != 2:
            raise InputError(f"Y must have a column for each target, but its shape is {np.shape(Y)}.")
        table = as_table(Y)
        names = table.columns if table.named else [f"y{1 + j}" for j in range(len(table.columns))]
        targets = [pd.Series(cells, name=name) for name, cells in zip(names, table.cells, strict=True)]
        return [self._template._source(X, y, *arguments, **others) for y in targets]

    def _paired(self, X: Any, Y: Any, *arguments: Any, **others: Any) -> list[tuple[Model, Source]]:
        """Each target's model with its labelled rows: by name, or else by position."""
        fitted, given = (
            self._fitted,
            {each.y.name: each for each in self._sources(X, Y, *arguments, **others)},
        )
        if len(given) == len(fitted) and (given.keys().isdisjoint(fitted) or not as_table(Y).named):
            given = dict(zip(fitted, given.values(), strict=True))
        if given.keys() != fitted.keys():
            raise InputError(
                f"Y has the columns {', '.join(given)}. The model's targets are {', '.join(fitted)}."
            )
        return [(each.model_, given[name]) for name, each in fitted.items()]
