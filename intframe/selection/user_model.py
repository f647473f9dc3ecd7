"""The user's own regressor, whose predictions the intervals surround."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Dataset, Indices, InputError, Mask, Session, setting
from intframe.recipe import Recipe
from intframe.selection.splitters import Split, first_tests, folds_of


@dataclass(frozen=True, eq=False)
class UserModel:
    """The user's own regressor. Until it is fitted, it holds `X` as that was passed."""

    estimator: Any
    X: Any = None

    @classmethod
    def of(cls, recipe: Recipe, X: Any) -> Self | None:
        """That of the recipe, if it has one."""
        return None if recipe.settings.estimator is None else cls(recipe.settings.estimator, X)

    def fit(self, split: Split, recipe: Recipe, session: Session) -> tuple[Self, Split]:
        """The fitted regressor, and the rows with its predictions, none from a fit that saw its row.

        Training rows that no fold tests, as the first in time, are left out of the fit of the widths.
        """
        from sklearn.frozen import FrozenEstimator

        if isinstance(self.estimator, type):
            raise InputError(
                f"estimator must be an instance, such as {self.estimator.__name__}(), and not a class."
            )
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise InputError(f"estimator must be a regressor with fit and predict, not {self.estimator!r}.")
        rows = split.training
        if isinstance(self.estimator, FrozenEstimator):
            fitted, training = self, self.attach(rows, self.X)
        else:
            fitted, predictions = self._fitted(rows), np.full(len(rows), np.nan)
            for train, test in first_tests(folds_of(rows, recipe, 5)):
                session.report(f"fitting {type(self.estimator).__name__} out of fold")
                predictions[test] = self._fitted(rows.take(train))._predictions(rows.take(test), self.X)
            tested: Mask = ~np.isnan(predictions)
            training = _with_predictions(rows.take(tested), predictions[tested])
        calibration = None if split.calibration is None else fitted.attach(split.calibration, self.X)
        return replace(fitted, X=None), Split(training, calibration)

    def attach(self, rows: Dataset, X: Any) -> Dataset:
        """The rows, which were read from `X`, with the regressor's predictions."""
        return _with_predictions(rows, self._predictions(rows, X))

    def _fitted(self, rows: Dataset) -> Self:
        from sklearn.base import clone
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        if (rows.lower != rows.upper).any():
            raise InputError(
                "An unfitted estimator needs point targets. Fit it, and put it in a FrozenEstimator."
            )
        estimator, weights = clone(self.estimator), {}
        if np.ptp(rows.weights):
            last, prefix = estimator, ""
            while isinstance(last, Pipeline):
                prefix, last = f"{prefix}{last.steps[-1][0]}__", last.steps[-1][1]
            if not has_fit_parameter(last, "sample_weight"):
                raise InputError(
                    f"{type(last).__name__} takes no {setting('sample_weight')}. Fit it yourself, and put it "
                    "in a FrozenEstimator."
                )
            weights = {f"{prefix}sample_weight": rows.weights}
        return replace(self, estimator=estimator.fit(_rows_of(self.X, rows.places), rows.lower, **weights))

    def _predictions(self, rows: Dataset, X: Any) -> Array:
        predictions = np.asarray(self.estimator.predict(_rows_of(X, rows.places)), float)
        if predictions.size != len(rows):
            raise InputError(
                f"The estimator gave the shape {predictions.shape}, not one number for each row."
            )
        broken = ~np.isfinite(predictions.ravel())
        if broken.any():
            raise InputError(f"The estimator gave no finite prediction on {rows.where(broken)}.")
        return predictions.ravel()


def _rows_of(X: Any, places: Indices) -> Any:
    from sklearn.utils import _safe_indexing

    return X if np.array_equal(places, np.arange(len(X))) else _safe_indexing(X, places)


def _with_predictions(rows: Dataset, predictions: Array) -> Dataset:
    """The predictions are what the intervals surround, and the last feature of the widths."""
    features = np.column_stack([rows.features, predictions])
    return replace(rows, features=features, names=(*rows.names, "prediction"), around=predictions)
