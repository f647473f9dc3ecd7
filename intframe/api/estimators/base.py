"""What the estimators share."""

import inspect
import textwrap
import warnings
from dataclasses import field, fields, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from intframe.api.export import write_model
from intframe.api.fitting import Source, fit, pyomo_model
from intframe.contract import Array, Dataset, InputError, Result, Task
from intframe.contract.errors import issuing_warnings, quietly
from intframe.data.arrays import as_table, from_arrays, is_frame
from intframe.fit.constraints.reports import ConstraintReport
from intframe.fit.model import Metrics, Model, Query
from intframe.fit.recipe import Recipe
from intframe.fit.user_objects import table_for_widths
from intframe.modelfile import save_models
from intframe.registry import installed
from intframe.settings import ABOUT, DEFAULTS, Settings
from intframe.tasks import TASKS, recipes


class ModelEstimator(BaseEstimator):
    """An estimator that holds a model of each of its targets, once it is fitted."""

    @property
    def _models(self) -> list[Model]:
        check_is_fitted(self)
        return [each.model_ for each in getattr(self, "estimators_", {"": self}).values()]

    def save(self, path: str | Path) -> None:
        """Write the model as JSON, for `intframe.load` and the command line.

        Parameters
        ----------
        path : str or Path
        """
        save_models(self._models, path)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of `X` in `fit`."""
        return len(self._models[0].schema.offered)

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns of `X` in `fit`, if it had any."""
        if not self._models[0].schema.named:
            raise AttributeError("The model was fitted without column names.")
        return np.array(self._models[0].schema.offered, object)


class IntervalEstimator(ModelEstimator):
    """An estimator whose keywords are the command line's flags.

    A subclass that names a `task` gets a keyword for each of that task's settings, and their descriptions in
    place of `{settings}` in its docstring.
    """

    task: ClassVar[Task]
    model_: Model

    if TYPE_CHECKING:

        def __init__(self, method: Any = ..., **settings: Any) -> None: ...

    def __init_subclass__(cls, task: Task | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if task is None:
            return
        own = [each for each in fields(Settings) if task in ABOUT[each.name].tasks]
        spec = [(f.name, f.type, field(default=f.default, kw_only=f.name != "method")) for f in own]
        cls.__init__ = vars(make_dataclass(cls.__name__, spec))["__init__"]  # type: ignore[method-assign]
        described = "\n".join(_described(each.name, str(each.type)) for each in own)
        cls.task, cls.__doc__ = task, inspect.cleandoc(cls.__doc__ or "").replace("{settings}", described)

    @issuing_warnings()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        entry: Any = None,
        counts: Any = None,
        solution: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
            A frame may have columns of text and of dates.
        y : array-like of shape (n,) or (n, 2)
            Targets or labels; or lower and upper ends, infinite where open.
        sample_weight : array-like of shape (n,), optional
            A weight of 2 counts as the row twice.
        groups : array-like of shape (n,), optional
            Rows of one group stay on one side of every split.
        entry : array-like of shape (n,), optional
            Delayed entry, for ``tobit``: a row was seen only because its target is above this.
        counts : array-like of shape (n,), optional
            How many rows each row stands for. The result is that of the table with the rows repeated.
        solution : str or Path, optional
            The file of another solver's solution of the model that `export` wrote for these rows. It is
            checked against that model, and takes the place of the final solve.

        Returns
        -------
        self
        """
        if not is_frame(y) and getattr(y, "shape", ())[1:] == (1,):
            text = "A column-vector y was passed when a 1d array was expected. It is read as one."
            warnings.warn(text, DataConversionWarning, stacklevel=2)
        recipe = self._recipe(one_model=solution is not None)
        source = self._source(X, y, sample_weight, groups, entry=entry, counts=counts)
        (self.model_,) = fit([source], recipe, solution=solution)
        return self

    @issuing_warnings()
    def to_pyomo(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **others: Any) -> Any:
        """Return the Pyomo model that `fit` would solve, to inspect, extend or solve yourself.

        Parameters
        ----------
        X, y, sample_weight, groups, **others
            As for `fit`. The others are ``counts`` and ``entry``.

        Returns
        -------
        ConcreteModel
            Its objective is in the target's units, and its variables are on scaled data. Read an answer from
            ``intercept_in_data_units[output]`` and ``slope_in_data_units[output, feature]``.
        """
        return pyomo_model(self._source(X, y, sample_weight, groups, **others), self._recipe(one_model=True))

    def export(
        self, path: str | Path, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **others: Any
    ) -> None:
        """Write the model of `to_pyomo` for another solver, whose solution `fit` can read back.

        Parameters
        ----------
        path : str or Path
            It ends in ``.lp``, ``.mps`` or ``.nl``.
        X, y, sample_weight, groups, **others
            As for `fit`. The others are ``counts`` and ``entry``.
        """
        write_model(self.to_pyomo(X, y, sample_weight, groups, **others), path)

    def predict(self, X: Any) -> Any:
        """Predict one value for each row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._columns(X)["prediction"]

    @property
    def result_(self) -> Result:
        """The final solve: its status, objective, bound, gap, solver, seconds and trace."""
        return self._model.result

    @property
    def coef_(self) -> Array:
        """(outputs, terms) slopes in the data's own units, before calibration. See ``result_.outputs``."""
        return self._model.basis.as_named(self.result_.coefficients)[:, 1:]

    @property
    def intercept_(self) -> Array:
        """(outputs,) intercepts in the data's own units, before calibration."""
        return self._model.basis.as_named(self.result_.coefficients)[:, 0]

    @property
    def terms_(self) -> tuple[str, ...]:
        """The names of the terms that `coef_` multiplies."""
        return self._model.predictor.terms

    @property
    def constraints_(self) -> tuple[ConstraintReport, ...]:
        """Each side constraint's ``text``, ``slack`` and ``dual`` price, in the data's own units."""
        return self._model.predictor.constraints

    @property
    def tuned_(self) -> dict[str, float]:
        """The values that cross-validation or a search chose."""
        return self._model.tuned

    @property
    def train_metrics_(self) -> Metrics:
        """The metrics on the rows that were fitted."""
        return self._model.train

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self, "missing", None) != "error"
        tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def _predictor(self) -> Any:
        return self._model.predictor

    def _source(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **others: Any) -> Source:
        table, roles = from_arrays(self._readable(X), y, self.task, sample_weight, groups, **others)
        return Source(table, roles, X, y, groups)

    def _labelled(self, *arguments: Any, **others: Any) -> list[tuple[Model, Source]]:
        """Each target's model with its rows, from the arguments of `fit`."""
        return [(self._model, self._source(*arguments, **others))]

    def _recipe(self, one_model: bool = False) -> Recipe:
        # Not get_params: a subclass may have keywords of its own, and pass others up.
        settings = Settings(**{name: value for name, value in vars(self).items() if name in DEFAULTS})
        recipe = recipes.make_recipe(installed(), settings, TASKS[self.task], one_model)
        if recipe.task.kind is not self.task:
            raise InputError(
                f"The method {recipe.method.name} is for {recipe.task.kind}, and {type(self).__name__} "
                f"is for {self.task}. Change the method or the estimator."
            )
        return recipe

    def _readable(self, X: Any) -> Any:
        """`X`, without what only the user's own estimator can read."""
        return X if X is None or getattr(self, "estimator", None) is None else table_for_widths(X)

    def _encoded(self, X: Any) -> Dataset:
        return self._model.encode(as_table(self._readable(X)), X)

    @issuing_warnings(depth=2)
    def _columns(self, X: Any, **query: Any) -> dict[str, Any]:
        return self._model.predictor.columns(self._encoded(X), Query(**query))

    @issuing_warnings(depth=2)
    def _scored(self, X: Any, y: Any, sample_weight: Any) -> tuple[Dataset, Metrics]:
        """The rows as metrics see them, and their metrics. Rows that cannot be scored get a warning."""
        predictor, rows = self._model.predictor, self._source(X, y, sample_weight).rows_for(self._model)
        known = recipes.metrics_of(installed(only=("metrics",)), self._model.task)
        metrics = [each for each in known if each.in_training]
        found = predictor.measure(rows, quietly(predictor.predict, rows), metrics)
        return predictor.measured(rows), found


def _described(name: str, annotation: str) -> str:
    """A setting as an entry of a docstring's `Parameters`."""
    about = ABOUT[name]
    kind = "{" + ", ".join(map(repr, about.choices)) + "}" if about.choices else annotation
    meaning = textwrap.indent(textwrap.fill(f"{about.help} {about.python}", 96), "    ")
    return f"{name} : {kind}, default={DEFAULTS[name]!r}\n{meaning}"


class DistributionEstimator(IntervalEstimator):
    """An estimator of intervals, quantiles and chances of exceeding."""

    def predict_interval(
        self,
        X: Any,
        coverage: Any = None,
        *,
        budget: float | None = None,
        confidence: bool = False,
        prediction: bool = False,
    ) -> Any:
        """Predict an interval for each row.

        A regression on interval targets gives the central intervals of its likelihood, or after a fit with
        `side`, its calibrated bounds. It takes no `budget` and no `confidence`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
            It may also be a dict of one row, a list of such dicts, or a sparse matrix.
        coverage : float or list of float, optional
            Other levels than the model's own, which for a likelihood is 0.9.
        budget : float, optional
            Rescale the widths so that their mean over these rows is this.
        confidence : bool, default=False
            Add a third column, the estimated chance that each interval covers.
        prediction : bool, default=False
            Add a last column, ``prediction``, which is what `predict` gives.

        Returns
        -------
        ndarray or DataFrame
            Lower and upper edges, of shape (n, 2); or (n, 2, k) for a list of levels, in the order given. For
            a frame of pandas or Polars, a frame of the same kind with any index, and the columns ``lower``
            and ``upper``, or ``lower_50``, ``upper_50`` and so on.
        """
        return self._intervals(X, X, coverage, budget=budget, confidence=confidence, prediction=prediction)

    def _intervals(self, X: Any, like: Any, coverage: Any = None, **query: Any) -> Any:
        """The intervals of `X`, as a frame if `like` is one."""
        levels = tuple(coverage) if np.ndim(coverage) else coverage
        confidence, prediction = query.pop("confidence", False), query.pop("prediction", False)
        if isinstance(confidence, str):
            raise InputError(f"confidence must be True or False, not {confidence!r}.")
        columns = self._columns(X, coverage=levels, confidence=bool(confidence), **query)
        points = {"prediction": columns.pop("prediction")}
        if is_frame(like) or "lower" in columns:
            return shaped_like(like, columns | points if prediction else columns)
        each = 2 + bool(confidence)
        nested = shaped_like(like, columns).reshape(-1, len(columns) // each, each).transpose(0, 2, 1)
        repeated = np.broadcast_to(points["prediction"][:, None, None], nested[:, :1].shape)
        return np.concatenate([nested, repeated], axis=1) if prediction else nested

    def predict_quantiles(self, X: Any, quantiles: Any) -> Any:
        """Predict quantiles of the target, which never cross.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        quantiles : list of float
            Levels between 0 and 1.

        Returns
        -------
        ndarray or DataFrame of shape (n, k)
            For a DataFrame, a frame with its index, and columns such as ``q_10``.
        """
        if not np.size(quantiles):
            raise InputError("Give one or more quantiles, such as [0.1, 0.5, 0.9].")
        columns = self._columns(X, quantiles=tuple(np.ravel(quantiles)))
        return shaped_like(X, {name: values for name, values in columns.items() if name.startswith("q_")})

    def predict_exceedance(self, X: Any, threshold: Any) -> Array:
        """Predict the chance that the target is above a value.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n, d)
        threshold : float

        Returns
        -------
        ndarray of shape (n,)
        """
        if np.ndim(threshold) or np.asarray(threshold).dtype.kind not in "fiu":
            raise InputError(f"The threshold must be one number, not {threshold!r}.")
        chances: Array = self._columns(X, exceeds=float(threshold))["exceeds"]
        return chances


def predict_interval(estimator: Any, X: Any, **keywords: Any) -> Any:
    """Predict intervals through a fitted `Pipeline` or search, however they are nested.

    Parameters
    ----------
    estimator : estimator
        Its last step, or its ``best_estimator_``, is an intframe estimator or holds one in the same way.
    X : array-like or DataFrame
        As for the outermost ``predict``.
    **keywords
        Those of `IntervalPredictor.predict_interval`, such as ``coverage``.

    Returns
    -------
    ndarray or DataFrame
        As from `IntervalPredictor.predict_interval`. A DataFrame gives a frame with its index.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from intframe import IntervalPredictor
    >>> steps = make_pipeline(StandardScaler(), IntervalPredictor("linreg", budget=2, l2=0))
    >>> predict_interval(steps.fit([[1], [2], [3]], [10, 20, 30]), [[4]]).round(6)
    array([[39., 41.]])
    """
    given = X
    while not hasattr(estimator, "_intervals"):
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            for _, step in estimator.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "refit"):
            check_is_fitted(estimator, "best_estimator_", msg="%(name)s needs a fit with refit=True first.")
            estimator = estimator.best_estimator_
        else:
            raise InputError(
                f"{type(estimator).__name__} makes no intervals. Give an IntervalPredictor, or a Pipeline or "
                "a search that ends in one. For intervals around it, use IntervalPredictor(estimator=...)."
            )
    return estimator._intervals(X, given, **keywords)


def shaped_like(X: Any, columns: dict[str, Array]) -> Any:
    """The columns side by side: for a frame, one of its kind with any index, and else an array."""
    if not is_frame(X):
        return np.column_stack(list(columns.values()))
    if type(X).__module__.startswith("polars"):
        return type(X)(columns)
    return pd.DataFrame(columns, index=getattr(X, "index", None))
