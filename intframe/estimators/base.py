"""What the three estimators share."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from intframe.contract import Array, InputError, Result, Task
from intframe.contract.dataset import Dataset
from intframe.contract.notes import Notes
from intframe.estimators.model_file import save_model
from intframe.fitting.export import pyomo_model
from intframe.fitting.fit import fit_model
from intframe.fitting.metrics import Metrics, metrics
from intframe.fitting.model import Model, Predictions
from intframe.fitting.settings import Settings, make_settings
from intframe.io.arrays import is_frame
from intframe.io.table import as_table, from_arrays
from intframe.preprocessing.schema import Schema, prepare
from intframe.registry import Registry

if TYPE_CHECKING:
    from pyomo.environ import ConcreteModel


class IntervalEstimator(BaseEstimator):
    """An estimator whose constructor keywords are the command line's flags.

    Attributes:
        result_: status, objective, bound, gap, solver and seconds.
        coef_, intercept_: (outputs, terms) and (outputs,), in the data's own units and before calibration.
            The outputs are named in `result_.outputs`.
        terms_: the names of the terms that `coef_` multiplies.
        tuned_: the values that cross-validation or a search chose.
        train_metrics_: the metrics on the rows that were fitted.
        model_: the fitted model, as the model file holds it. Its insides may change between releases.
    """

    task: ClassVar[Task]
    model_: Model

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Args:
            X: (n, d) an array, or a DataFrame that may have text columns.
            y: (n,) targets or labels, or (n, 2) lower and upper ends, infinite where open.
            sample_weight: (n,) a weight of 2 counts as the row twice.
            groups: (n,) rows of one group stay on one side of every split.
        """
        if not is_frame(y) and getattr(y, "shape", ())[1:] == (1,):
            text = "A column-vector y was passed when a 1d array was expected. It is read as one."
            warnings.warn(text, DataConversionWarning, stacklevel=2)
        notes = Notes()
        self.model_ = fit_model(*self._prepared(X, y, sample_weight, groups, notes), notes)
        notes.warn()
        return self

    def to_pyomo(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> ConcreteModel:
        """The Pyomo model that `fit` would solve, to inspect, extend or solve yourself.

        Its objective is in the target's units and its variables are on scaled data. Read an answer from
        the expressions `intercept_in_data_units[output]` and `slope_in_data_units[output, feature]`.
        """
        notes = Notes()
        model = pyomo_model(*self._prepared(X, y, sample_weight, groups, notes)[1:], notes)
        notes.warn()
        return model

    def save(self, path: str | Path) -> None:
        """Write the model as JSON, for `intframe.load` and the command line."""
        save_model(self._model, path)

    def predict(self, X: Any) -> Any:
        """(n,) the point predictions."""
        return self._predictions(X).prediction

    @property
    def result_(self) -> Result:
        return self._model.result

    @property
    def coef_(self) -> Array:
        return self.result_.coefficients[:, 1:]

    @property
    def intercept_(self) -> Array:
        return self.result_.coefficients[:, 0]

    @property
    def terms_(self) -> tuple[str, ...]:
        return self._model.terms

    @property
    def tuned_(self) -> dict[str, float]:
        return self._model.tuned

    @property
    def train_metrics_(self) -> Metrics:
        return self._model.train

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema.offered)

    @property
    def feature_names_in_(self) -> Any:
        if not self._model.schema.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self._model.schema.offered, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "missing", None) != "error"
        tags.input_tags.string = True
        return tags

    @property
    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _prepared(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, notes: Notes
    ) -> tuple[Schema, Dataset, Settings]:
        keywords = self.get_params(deep=False)
        missing, calibrate_by = keywords.pop("missing"), keywords.pop("calibrate_by", None)
        settings = make_settings(Registry.installed(), **keywords)
        if settings.method.task is not self.task:
            raise InputError(
                f"The method {settings.method.name} is for {settings.method.task}, and {type(self).__name__} "
                f"is for {self.task}. Change the method or the estimator."
            )
        table, roles = from_arrays(X, y, self.task, sample_weight, groups, calibrate_by)
        return *prepare(table, replace(roles, missing=missing), self.task, notes), settings

    def _predictions(self, X: Any, budget: float | None = None, confidence: bool = False) -> Predictions:
        model, notes = self._model, Notes()
        predicted = model.predict(
            model.schema.encode(as_table(X), notes), notes, budget=budget, confidence=confidence
        )
        notes.warn(depth=2)
        return predicted

    def _labelled(self, X: Any, y: Any, sample_weight: Any, notes: Notes, groups: Any = None) -> Dataset:
        table, roles = from_arrays(X, y, self.task, sample_weight, groups)
        return self._model.schema.labelled(table, notes, roles)

    def _metrics(self, rows: Dataset) -> Metrics:
        return metrics(self._model, rows, self._model.predict(rows, Notes()))
