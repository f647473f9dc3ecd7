"""A fitted model in memory: a linear model, the predictor that a task makes of it, and the fit's record.

`modelfile` maps it to a file.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from intframe.contract import Basis, Calibrator, Dataset, Metric, Predictions, Result
from intframe.contract.design import row_blocks
from intframe.contract.errors import InputError, IntframeError, note, setting
from intframe.contract.problem import Array, Indices, Mask, Task, products
from intframe.data.schema import Schema
from intframe.data.table import Roles, Table
from intframe.fit.constraints.reports import ConstraintReport
from intframe.fit.gaps import with_gap_features
from intframe.fit.profile import Profile
from intframe.fit.scaling import TargetScale
from intframe.fit.user_objects import UserModel
from intframe.settings import Settings

Metrics = dict[str, float | None]
"""An infinite or unknown value is None."""

_BLOCK_CELLS = 2**22
"""New rows go through the basis in blocks of this many terms, so memory does not grow with the basis."""


@dataclass(frozen=True)
class Query:
    """What `predict` is asked for, besides the model's usual columns.

    Attributes
    ----------
    budget : float or None
        Rescale the widths to this mean.
    confidence : bool
        Add each interval's estimated chance of covering.
    coverage : float, tuple of float or None
        Other levels than the model's own. A tuple gives numbered columns, even for one level.
    quantiles : tuple of float
    exceeds : float or None
        Add the chance that the target is above this.
    impute : bool
        Add the expected value inside each row's own interval target.
    mean : bool
        Add the mean of the target.
    limits : float or None
        Add confidence limits at this level to the mean, the quantiles and the chance; or without any of
        them, to the prediction.
    errors : str or None
        "model" or "robust", for the limits.
    wald : bool
        Give the limits of the delta method, with no correction for few rows.
    """

    budget: float | None = None
    confidence: bool = False
    coverage: float | tuple[float, ...] | None = None
    quantiles: tuple[float, ...] = ()
    exceeds: float | None = None
    impute: bool = False
    mean: bool = False
    limits: float | None = None
    errors: str | None = None
    wald: bool = False

    def allow(self, *names: str, because: str) -> None:
        """Refuse whatever is asked for beyond `names`."""
        for each in fields(self):
            if each.name not in names and getattr(self, each.name) is not each.default:
                raise InputError(f"This model cannot give {setting(each.name)}, because {because}.")


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel:
    """Outputs that are linear in a basis's terms: what a solve leaves, whatever the task.

    Attributes
    ----------
    terms : tuple of str
        The names of the basis's terms.
    result : Result
        In the data's own units, or under a transform of the target, in those of the transform.
    unit : float
        The scale of the target, in its own units.
    constraints : tuple of ConstraintReport
        The user's side constraints.
    marked : tuple of int
        The features whose gaps the basis gets as further features.
    """

    basis: Basis
    terms: tuple[str, ...]
    result: Result
    target: TargetScale
    unit: float
    constraints: tuple[ConstraintReport, ...] = ()
    marked: tuple[int, ...] = ()

    def outputs(self, rows: Dataset) -> Array:
        """(outputs, m) the linear outputs on the fitted scale."""
        values = np.empty((len(self._coefficients), len(rows)))
        rows = with_gap_features(rows, self.marked)
        for block in row_blocks(len(rows), len(self.terms) + 1, _BLOCK_CELLS):
            values[:, block] = self.on_terms(self.basis.transform(rows.features[block]))
        broken = ~np.isfinite(values.sum(axis=0))
        if broken.any():
            self.basis.check_rows(rows)
            raise InputError(
                f"The features are too large to predict from on {rows.where(broken)}. Check their units."
            )
        return values

    def on_terms(self, terms: Array) -> Array:
        """(outputs, m) the linear outputs of rows that have been through the basis."""
        with np.errstate(over="ignore", invalid="ignore"):
            return products(self._coefficients[:, 1:], terms) + self._coefficients[:, :1]

    @property
    def _coefficients(self) -> Array:
        """A row for each output. A task adds the rows of what it learns after the solve."""
        return self.result.coefficients


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor(LinearModel, ABC):
    """A fitted model of one task. It holds all that prediction needs, and nothing of the method.

    Attributes
    ----------
    calibrator : Calibrator or None
        The fitted plugin, if the task calibrates.
    """

    calibrator: Calibrator | None = None

    @abstractmethod
    def predict(self, rows: Dataset, outputs: Array | None = None) -> Predictions:
        """The model's usual predictions, as metrics see them. Pass the `outputs` if they are known."""

    @abstractmethod
    def columns(self, rows: Dataset, query: Query) -> dict[str, Any]:
        """The columns that `predict` writes, by name."""

    @abstractmethod
    def functions(self) -> dict[str, Array]:
        """The (1 + terms,) coefficients that `show` prints, by name."""

    @abstractmethod
    def check(self) -> None:
        """Raise `ValueError` if the parts, as a file gave them, do not fit together."""

    def summary(self) -> dict[str, Any]:
        """What the task adds to the report of `fit` and `show`."""
        return {}

    def description(self, epsilon: float, delta: float) -> dict[str, Any]:
        """What the task adds to the report of `show` alone. The arguments are those of its VC bounds."""
        return {}

    @property
    def level(self) -> float | None:
        """The coverage that the predictions aim at, if any."""
        return None

    def remarks(self) -> list[str]:
        """Sentences that tell how to read `functions`."""
        return []

    def at_training_time(self) -> "Predictor":
        """The predictor that the training rows are measured with."""
        return self

    def measured(self, rows: Dataset) -> Dataset:
        """The labelled rows as metrics see them."""
        return self.target.closed(rows)

    def report(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> dict[str, Any]:
        """What the task adds to the report of `evaluate`."""
        return {}

    def measure(self, rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> Metrics:
        """The value of each metric that applies to these labelled rows."""
        return measure(self.measured(rows), predicted, metrics)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that prediction needs, and a record of the fit.

    Attributes
    ----------
    settings : Settings
        What was asked for, as plain values.
    providers : dict
        The distribution of the "method NAME", the "basis NAME" and any "calibrator NAME".
    schema : Schema
        How to read new rows.
    predictor : Predictor
        The basis, the coefficients and whatever else the task has learned.
    tuned : dict
        The values that cross-validation or a search chose.
    rows : int
        Those used, for fitting and for calibration.
    train : dict
        The metrics on the rows that were fitted.
    choices : dict
        What ``method="auto"`` chose.
    profile : Profile or None
        A summary of the training rows. Files of formats 1 and 2 have none.
    user_model : UserModel or None
        The user's own regressor, which the intervals surround.
    """

    task: Task
    settings: Settings
    providers: Mapping[str, str]
    schema: Schema
    predictor: Predictor
    tuned: dict[str, float]
    rows: int
    train: Metrics
    warnings: tuple[str, ...]
    choices: dict[str, str] = field(default_factory=dict)
    user_model: UserModel | None = None
    profile: Profile | None = None

    @property
    def basis(self) -> Basis:
        """The fitted basis."""
        return self.predictor.basis

    @property
    def result(self) -> Result:
        """The final solve, in the data's own units."""
        return self.predictor.result

    def encode(self, table: Table, X: Any = None) -> Dataset:
        """Every row of the table, to predict. `X` is the table as a Python caller passed it."""
        rows = self.schema.encode(table)
        return rows if self.user_model is None else self.user_model.attach(rows, X)

    def labelled(self, table: Table, roles: Roles | None = None, X: Any = None) -> Dataset:
        """The rows that have a target, with it. `roles` names the target, weight and group anew."""
        rows = self.schema.labelled(table, roles)
        return rows if self.user_model is None else self.user_model.attach(rows, X)


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Labelled rows in the target's own units, and their (outputs, m) values from fits that left them out."""

    rows: Dataset
    outputs: Array

    def take(self, rows: Indices | Mask | slice) -> "HeldOutPredictions":
        """Some of the rows."""
        return HeldOutPredictions(self.rows.take(rows), self.outputs[:, rows])


@np.errstate(invalid="ignore")
def measure(rows: Dataset, predicted: Predictions, metrics: Iterable[Metric]) -> Metrics:
    """The value of each metric that applies, also under any delayed entry. One that fails gets a warning."""
    found = {}
    for metric in (each for each in metrics if each.takes_entry or not len(rows.entries)):
        try:
            if (value := metric.value(rows, predicted)) is not None:
                found[metric.name] = finite(value)
        except Exception as error:
            reason = error.message if isinstance(error, IntframeError) else repr(error)
            note(f"The metric {metric.name} failed, and is left out: {reason}")
    return found


def finite(value: float | np.floating | None) -> float | None:
    """The value as strict JSON can hold it."""
    return float(value) if value is not None and np.isfinite(value) else None


def percent(level: float) -> str:
    """A share as it stands in a column's name: 50, or 97.5."""
    return f"{100 * level:.10g}"
