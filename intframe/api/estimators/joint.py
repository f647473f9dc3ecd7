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
        models = fit_targets(self._sources(X, Y, sample_weight, groups, counts), self._template._recipe())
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

    def predict_interval(self, X: Any, coverage: Any = None) -> Any:
        """Predict an interval for each target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        coverage : float or list of float, optional
            Other levels than the model's own.

        Returns
        -------
        ndarray or DataFrame
            Lower and upper edges, of shape (n, 2, k); a list of levels adds a last axis. For a frame, a frame
            with the columns ``A_prediction``, ``A_lower`` and ``A_upper`` for each target ``A``.
        """
        if not is_frame(X):
            return np.stack([each.predict_interval(X, coverage) for each in self._fitted.values()], axis=2)
        levels = tuple(coverage) if np.ndim(coverage) else coverage
        parts = {target: each._columns(X, coverage=levels) for target, each in self._fitted.items()}
        return shaped_like(X, {f"{target}_{key}": own[key] for target, own in parts.items() for key in own})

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
        return float(np.mean([each.score(X, source.y, sample_weight) for each, source in self._paired(X, Y)]))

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

    def _sources(
        self, X: Any, Y: Any, sample_weight: Any = None, groups: Any = None, counts: Any = None
    ) -> list[Source]:
        """One for each target."""
        if not is_frame(Y) and np.ndim(Y) != 2:
            raise InputError(f"Y must have a column for each target, but its shape is {np.shape(Y)}.")
        table = as_table(Y)
        names = table.columns if table.named else [f"y{1 + j}" for j in range(len(table.columns))]
        targets = [pd.Series(cells, name=name) for name, cells in zip(names, table.cells, strict=True)]
        return [self._template._source(X, y, sample_weight, groups, counts=counts) for y in targets]

    def _paired(self, *arguments: Any) -> list[tuple[IntervalPredictor, Source]]:
        """Each target's estimator with its labelled rows, matched by name or else by position."""
        fitted, sources = self._fitted, self._sources(*arguments)
        if len(sources) != len(fitted):
            raise InputError(
                f"Y has {len(sources)} columns, and the model's targets are {', '.join(fitted)}."
            )
        named = {source.y.name: source for source in sources}
        sources = [named[name] for name in fitted] if named.keys() == fitted.keys() else sources
        return list(zip(fitted.values(), sources, strict=True))
