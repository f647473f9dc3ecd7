"""The user's own regressor, whose predictions the intervals surround."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from intframe.contract import Array, Dataset, Indices, InputError, Mask, Session, setting
from intframe.contract.notes import note, quietly
from intframe.data.arrays import as_table, is_frame
from intframe.data.column import listed
from intframe.data.inference import learn_features
from intframe.data.roles import Roles
from intframe.data.table import Table
from intframe.fit.recipe import Recipe
from intframe.fit.splitters import folds_of, out_of_fold
from intframe.fit.task import Split

_MOST_FEATURES = 1_000
"""Around the user's regressor, the widths are fitted to no more encoded features than this."""


@dataclass(frozen=True, eq=False)
class UserModel:
    """The user's own regressor.

    Attributes
    ----------
    X
        Until it is fitted, `X` as that was passed.
    layout
        If `X` was a frame, its columns without any rows.
    """

    estimator: Any
    X: Any = None
    layout: Any = None

    @classmethod
    def of(cls, recipe: Recipe, X: Any) -> Self | None:
        """That of the recipe, if it has one."""
        estimator = recipe.settings.estimator
        if estimator is None:
            return None
        if isinstance(X, Mapping):
            import pandas as pd

            X = pd.DataFrame(X)
        return cls(estimator, X, deepcopy(X[:0]) if is_frame(X) else None)

    @property
    def is_frozen(self) -> bool:
        """Whether the user has fitted it already."""
        from sklearn.frozen import FrozenEstimator

        return isinstance(self.estimator, FrozenEstimator)

    def fit(self, split: Split, recipe: Recipe, session: Session) -> tuple[Self, Split]:
        """The fitted regressor, and the rows with its predictions, none from a fit that saw its row.

        Training rows that no fold tests, as the first in time, are left out of the fit of the widths.
        """
        if isinstance(self.estimator, type):
            raise InputError(
                f"estimator must be an instance, such as {self.estimator.__name__}(), and not a class."
            )
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, "predict")):
            raise InputError(f"estimator must be a regressor with fit and predict, not {self.estimator!r}.")
        rows = split.training
        if self.is_frozen:
            fitted, training = self, self.attach(rows, self.X)
        else:

            def predictions(_: int, train: Mask, test: Mask) -> Array:
                session.report(f"fitting {type(self.estimator).__name__} out of fold")
                return self._fitted(rows.take(train))._predictions(rows.take(test), self.X)

            fitted = self._fitted(rows)
            tested, values = out_of_fold(folds_of(rows, recipe, 5), predictions)
            training = with_predictions(rows.take(tested), values)
        calibration = None if split.calibration is None else fitted.attach(split.calibration, self.X)
        return replace(fitted, X=None), replace(split, training=training, calibration=calibration)

    def attach(self, rows: Dataset, X: Any) -> Dataset:
        """The rows, which were read from `X`, with the regressor's predictions."""
        return with_predictions(rows, self._predictions(rows, X))

    def _fitted(self, rows: Dataset) -> Self:
        from sklearn.base import clone

        if (rows.lower != rows.upper).any():
            raise InputError(
                "An unfitted estimator needs point targets. Fit it, and put it in a FrozenEstimator."
            )
        estimator = clone(self.estimator)
        estimator.fit(_rows_of(self.X, rows.places), rows.lower, **_fit_keywords(estimator, rows))
        return replace(self, estimator=estimator)

    def _arranged(self, X: Any) -> Any:
        """`X` as a frame with the columns that the regressor was fitted to, in their order."""
        from sklearn.utils import _safe_indexing

        if self.layout is None:
            return X
        if isinstance(X, Mapping) or (isinstance(X, list) and isinstance(X[0], Mapping)):
            one_row = isinstance(X, Mapping) and not any(map(np.ndim, X.values()))
            X = type(self.layout)([X] if one_row else X)
            if hasattr(X, "astype"):  # LightGBM and its like need the categories to be declared again.
                X = X.astype(
                    {name: "category" for name in self.layout.select_dtypes("category") if name in X}
                )
        if not is_frame(X):
            return X
        # LightGBM writes a space in a name as an underscore.
        given = [str(name) for name in getattr(X, "column_names", X.columns)]
        positions = {name.replace(" ", "_"): position for position, name in enumerate(given)}
        positions |= {name: position for position, name in enumerate(given)}
        names = list(getattr(self.estimator, "feature_names_in_", ()))
        if not (names and positions.keys() >= set(names)):
            names = [str(name) for name in getattr(self.layout, "column_names", self.layout.columns)]
        order = [positions[name] for name in names if name in positions]
        return _safe_indexing(X, order, axis=1) if order and order != list(range(len(given))) else X

    def _predictions(self, rows: Dataset, X: Any) -> Array:
        predictions = np.asarray(self.estimator.predict(_rows_of(self._arranged(X), rows.places)), float)
        if predictions.size != len(rows):
            raise InputError(
                f"The estimator gave the shape {predictions.shape}, not one number for each row."
            )
        broken = ~np.isfinite(predictions.ravel())
        if broken.any():
            raise InputError(f"The estimator gave no finite prediction on {rows.where(broken)}.")
        return predictions.ravel()


def table_for_widths(X: Any) -> Table:
    """`X` as a table. What only the user's regressor can read, such as a list of texts, has no columns."""
    if is_frame(X) or max(getattr(X, "shape", ())[1:], default=0) <= _MOST_FEATURES:
        with suppress(InputError):
            return as_table(X)
    return as_table(np.empty((_length(X), 0)))


def roles_for_widths(table: Table, roles: Roles) -> Roles:
    """The roles, without the columns that only the user's regressor can use."""
    if roles.intercept_only or len(table.columns) == table.appended:
        return replace(roles, intercept_only=True)
    resolved, room, unused = roles.resolve(table), _MOST_FEATURES, []
    declared = resolved.references(table)
    for name in (name for name in resolved.offered(table.columns) if name not in declared):
        cells = table.cells[table.columns.index(name)]
        alone = replace(table, columns=(name,), cells=(cells,), appended=0, matrix=None)
        try:
            width = len(quietly(learn_features, alone, Roles(), np.ones(len(table)))[0][0].names)
        except InputError:
            width = room + 1
        if width > room:
            unused.append(name)
        else:
            room -= width
    if unused:
        note(f"Your estimator gets every column. The widths cannot use {listed(unused)}.")
    return replace(roles, ignore=(*roles.ignore, *unused))


def _fit_keywords(estimator: Any, rows: Dataset) -> dict[str, Any]:
    """The rows' weights and groups, under the names by which scikit-learn passes them on."""
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    given: dict[str, Any] = {"sample_weight": rows.weights} if np.ptp(rows.weights) else {}
    given |= {"groups": rows.groups} if len(rows.groups) else {}
    if get_config()["enable_metadata_routing"]:
        router = MetadataRouter(owner="IntervalPredictor")
        router.add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        return dict(router.route_params(caller="fit", params=given).estimator.fit)
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return {f"{step}__{name}": value for name, value in _fit_keywords(last, rows).items()}
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # a search
        wanted = get_routing_for_object(estimator.cv).consumes("split", given)
        return _fit_keywords(estimator.estimator, rows) | {name: given[name] for name in wanted}
    if "sample_weight" in given and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__} takes no {setting('sample_weight')}. Turn on scikit-learn's "
            "metadata routing; or fit it yourself, and put it in a FrozenEstimator."
        )
    return {name: value for name, value in given.items() if has_fit_parameter(estimator, name)}


def _length(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def _rows_of(X: Any, places: Indices) -> Any:
    from sklearn.utils import _safe_indexing

    if np.array_equal(places, np.arange(_length(X))):
        return X
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, places)


def with_predictions(rows: Dataset, predictions: Array) -> Dataset:
    """The predictions are what the intervals surround, and the last feature of the widths."""
    features = np.column_stack([rows.features, predictions])
    return replace(rows, features=features, names=(*rows.names, "prediction"), around=predictions)
