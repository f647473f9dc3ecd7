"""The user's own scikit-learn objects: a regressor for the intervals to surround, a basis, and a splitter."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from intframe.contract import Array, Basis, BasisContext, Dataset, Indices, Mask, Report, folds
from intframe.contract.errors import InputError, note, quietly, setting
from intframe.contract.sampling import Fold, out_of_fold
from intframe.data import arrays, inference
from intframe.data.column import listed
from intframe.data.table import Roles, Table

MAX_FOLDS = 1_000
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
    def of(cls, estimator: Any, X: Any) -> Self:
        """The setting `estimator`, checked, with the rows that it is to be fitted to."""
        if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise InputError(
                f"estimator must be an instance of a regressor with fit and predict, not {estimator!r}."
            )
        if isinstance(X, Mapping):
            import pandas as pd

            X = pd.DataFrame(X)
        return cls(estimator, X, deepcopy(X[:0]) if arrays.is_frame(X) else None)

    @property
    def is_frozen(self) -> bool:
        """Whether the user has fitted it already."""
        from sklearn.frozen import FrozenEstimator

        return isinstance(self.estimator, FrozenEstimator)

    def fit(
        self,
        rows: Dataset,
        held_out: Dataset | None,
        folds_of: Callable[[Dataset], list[Fold]],
        report: Report,
    ) -> tuple[Self, Dataset, Dataset | None]:
        """The fitted regressor, and both sets of rows with its predictions, none from a fit that saw its row.

        Training rows that no fold tests, as the first in time, are left out of the fit of the widths.
        """

        def predictions(_: int, train: Mask, test: Mask) -> Array:
            report(f"fitting {type(self.estimator).__name__} out of fold")
            return self._fitted(rows.take(train))._predictions(rows.take(test), self.X)

        if self.is_frozen:
            fitted, training = self, self.attach(rows, self.X)
        else:
            fitted, (tested, values) = self._fitted(rows), out_of_fold(folds_of(rows), predictions)
            training = with_predictions(rows.take(tested), values)
        return replace(fitted, X=None), training, held_out and fitted.attach(held_out, self.X)

    def attach(self, rows: Dataset, X: Any) -> Dataset:
        """The rows, which were read from `X`, with the regressor's predictions."""
        return with_predictions(rows, self._predictions(rows, X))

    def _fitted(self, rows: Dataset) -> Self:
        if (rows.lower != rows.upper).any():
            raise InputError(
                "An unfitted estimator needs point targets. Fit it, and put it in a FrozenEstimator."
            )
        return replace(self, estimator=_fitted(self.estimator, _rows_of(self.X, rows.places), rows))

    def _arranged(self, X: Any) -> Any:
        """`X` as a frame with the columns that the regressor was fitted to, in their order."""
        from sklearn.utils import _safe_indexing

        if self.layout is None:
            return X
        if isinstance(X, Mapping) or (isinstance(X, list) and isinstance(X[0], Mapping)):
            one_row = isinstance(X, Mapping) and not any(map(np.ndim, X.values()))
            X = type(self.layout)([X] if one_row else X)
            if hasattr(X, "astype"):  # LightGBM and its like need the categories to be declared again.
                categories = self.layout.select_dtypes("category")
                X = X.astype({name: "category" for name in categories if name in X})
        if not arrays.is_frame(X):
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
    if arrays.is_frame(X) or max(getattr(X, "shape", ())[1:], default=0) <= _MOST_FEATURES:
        with suppress(InputError):
            return arrays.as_table(X)
    return arrays.as_table(np.empty((_length(X), 0)))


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
            width = len(quietly(inference.learn_features, alone, Roles(), np.ones(len(table)))[0].names)
        except InputError:
            width = room + 1
        if width > room:
            unused.append(name)
        else:
            room -= width
    if unused:
        note(f"Your estimator gets every column. The widths cannot use {listed(unused)}.")
    return replace(roles, ignore=(*roles.ignore, *unused))


@dataclass(frozen=True, eq=False)
class Custom(Basis):
    """A transformer gives its output as terms. A regressor gives one term, out of fold on the training rows.

    Both see the encoded features as an array, and the middle of each target.
    """

    name = "custom"
    unfitted: ClassVar[tuple[Any, ...]] = ()

    parts: tuple[Any, ...]

    @classmethod
    def of(cls, parts: object) -> type["Custom"]:
        """The basis class that fits this estimator, or these."""
        listed = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
        usable = [hasattr(part, "fit") and (_predicts(part) or hasattr(part, "transform")) for part in listed]
        if not (listed and all(usable)):
            raise InputError(
                f"The basis cannot be {parts!r}. Give linear, pairwise, rbf, boosted or auto; or in Python, "
                "a Basis class, a scikit-learn transformer or regressor, or a list of them."
            )
        return type("Custom", (cls,), {"unfitted": listed})

    @classmethod
    def fit_transform(cls, rows: Dataset, context: BasisContext) -> tuple["Custom", Array]:
        try:
            fitted = [
                (_regressor_term if _predicts(part) else _transformer_terms)(part, rows, context)
                for part in cls.unfitted
            ]
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"The basis could not be fitted. {type(error).__name__}: {error}") from error
        return Custom(tuple(part for part, _ in fitted)), np.column_stack([terms for _, terms in fitted])

    def transform(self, features: Array) -> Array:
        methods = (part.predict if _predicts(part) else part.transform for part in self.parts)
        return np.column_stack([_dense(method(features)) for method in methods])

    def state(self) -> dict[str, Any]:
        raise InputError(
            "A model whose basis is your own scikit-learn estimator cannot be saved, because a model file "
            "holds only data and no code. Use pickle, or write the basis as a plugin."
        )


def _transformer_terms(part: Any, rows: Dataset, context: BasisContext) -> tuple[Any, Array]:
    """The fitted transformer, and its output on the training rows."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    part, finite = clone(part), np.isfinite([rows.lower, rows.upper]).all()
    middle = (rows.lower + rows.upper) / 2 if finite else None
    weighted = np.ptp(rows.weights) and has_fit_parameter(part, "sample_weight")
    keywords = {"sample_weight": rows.weights} if weighted else {}
    # An encoder of the target cross-fits in fit_transform, and leaks in fit and then transform.
    if hasattr(part, "fit_transform"):
        return part, _dense(part.fit_transform(rows.features, middle, **keywords))
    return part, _dense(part.fit(rows.features, middle, **keywords).transform(rows.features))


def _regressor_term(part: Any, rows: Dataset, context: BasisContext) -> tuple[Any, Array]:
    """The fitted regressor, and its predictions of the training rows, out of fold if those can be split."""
    if rows.open_ended.any():
        raise InputError(
            f"A regressor in the basis needs finite targets, unlike those on {rows.where(rows.open_ended)}. "
            f"Use the boosted basis, or close the ends with {setting('min')} and {setting('max')}."
        )

    def predictions(_: int, train: Mask, test: Mask) -> Array:
        context.report(f"fitting {type(part).__name__} out of fold")
        fold = _fitted(part, rows.features[train], rows.take(train))
        return _dense(fold.predict(rows.features[test])).ravel()

    whole = _fitted(part, rows.features, rows)
    own = [(~test, test) for test in folds(len(rows), 5, rows.groups, rows.labels, context.seed)]
    return whole, out_of_fold(own, predictions)[1] if own else _dense(whole.predict(rows.features)).ravel()


def user_folds(cv: Any, X: Any, y: Any, groups: Any) -> tuple[tuple[Indices, Indices], ...]:
    """The row numbers of the training and test rows of each fold that a splitter makes."""
    from sklearn.model_selection import check_cv

    try:
        pairs = check_cv(cv).split(X, y, *([] if groups is None else [groups]))
        rows = np.arange(np.shape(y)[0])
        given = tuple((rows[train], rows[test]) for train, test in islice(pairs, MAX_FOLDS + 1))
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"cv could not split the rows. {error}") from error
    if not 0 < len(given) <= MAX_FOLDS or any(np.isin(test, train).any() for train, test in given):
        raise InputError(
            f"cv must give from 1 to {MAX_FOLDS} folds, each with no test row in its training rows."
        )
    return given


def _fitted(estimator: Any, X: Any, rows: Dataset) -> Any:
    """A copy of the regressor, fitted to the middle of each target."""
    from sklearn.base import clone

    estimator = clone(estimator)
    estimator.fit(X, rows.lower / 2 + rows.upper / 2, **_fit_keywords(estimator, rows))
    return estimator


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


def _predicts(part: Any) -> bool:
    from sklearn.base import is_regressor

    return hasattr(part, "predict") and (not hasattr(part, "transform") or bool(is_regressor(part)))


def _dense(terms: Any) -> Array:
    return np.asarray(terms.toarray() if hasattr(terms, "toarray") else terms, float)
